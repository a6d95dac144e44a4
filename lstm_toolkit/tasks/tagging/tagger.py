"""`Tagger`: a tag for every token, such as its part of speech or its place in an entity."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data import conll
from lstm_toolkit.data.batching import BoundedBatches, object_array, pad, prediction_batches
from lstm_toolkit.data.examples import Examples, as_groups
from lstm_toolkit.data.lines import is_table, rows_or_lines
from lstm_toolkit.data.text.vocabulary import conceal_rare_tokens
from lstm_toolkit.data.tokens import FIRST_WORD, PADDING, UNKNOWN
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.layers import fast_paths
from lstm_toolkit.messages import progress, speaking
from lstm_toolkit.tasks.classification.calibration import calibrate
from lstm_toolkit.tasks.classification.labels import find_classes, is_from_file
from lstm_toolkit.tasks.core.comparison import Comparison, compare_statistics
from lstm_toolkit.tasks.supervised import Supervised
from lstm_toolkit.tasks.tagging import encoding, entities, scoring
from lstm_toolkit.tasks.tagging import inputs as tag_inputs
from lstm_toolkit.tasks.tagging.network import build_network
from lstm_toolkit.tasks.tagging.scoring import Tagged
from lstm_toolkit.tasks.tagging.serving import serving
from lstm_toolkit.tasks.tagging.settings import TaggerSettings
from lstm_toolkit.tasks.text.inputs import text_keys
from lstm_toolkit.tasks.text.network import embedded_words
from lstm_toolkit.tasks.token_losses import IGNORED, row_losses
from lstm_toolkit.training import loop
from lstm_toolkit.training.prediction import input_specs

MAX_TAGS = 1000
_TOKENS_A_BATCH, _TOKENS_A_CHUNK, _SMOOTHING = 4096, 50_000, 0.05


class Tagger(TaggerSettings, Supervised):
    """A bidirectional LSTM over words and their spellings.

        model = Tagger().fit([["Ada", "wrote", "programs"], ...], [["B-PER", "O", "O"], ...])
        model.predict([["Grace", "found", "a", "moth"], "Or give a sentence as one text."])

    `fit` also takes a table alone, such as `read` makes of a CoNLL-U file. `TaggerSettings` lists the
    arguments.

    Attributes:
        classes_: The tags.
        vocabulary_: The lower-case words that have an embedding. One of a single sentence is a digest.
        columns_: The `token`, `tag` and `sentence` columns, if it was fitted on a table.
    """

    baseline_name = "each word's most frequent tag"
    validation_metric = "error"
    stored = (
        *Supervised.stored,
        "classes_",
        "vocabulary_",
        "characters_",
        "columns_",
        "normalizes_unicode_",
        "tag_affix_",
    )
    normalizes_unicode_: bool  # false in a run of format 1
    tag_affix_: entities.Affix
    classes_: np.ndarray
    vocabulary_: list[str]
    characters_: list[str]
    columns_: dict[str, Any]

    @property
    def headline_metric(self) -> tuple[str, int]:  # type: ignore[override]
        return "entity_f1" if self._tag_scheme.marks_entities else "accuracy", 1

    def _column_names(self, frame: pd.DataFrame | None = None) -> dict[str, Any]:
        """The user's names, or else training's where this table has them too."""
        learnt = {
            key: name
            for key, name in (self._known_columns() or {}).items()
            if frame is not None and name in frame
        }
        given = {key: getattr(self, key) for key in ("token", "tag", "sentence")}
        return learnt | {key: name for key, name in given.items() if name is not None}

    def read(self, path: Path) -> pd.DataFrame:
        """Read CoNLL-U, a file with a token and its tag a line, or a table."""
        return pd.concat(
            tag_inputs.token_chunks(Path(path), _TOKENS_A_CHUNK, self._column_names(), self._create_reader())
        )

    def _examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> Examples:
        has_file_tags = is_from_file(X if y is None else y)
        if isinstance(X, pd.DataFrame):
            columns = tag_inputs.find_columns(X, self._column_names(X), with_tags=labelled and y is None)
            if not self._has_model() and not hasattr(self, "columns_"):
                self.columns_ = columns
            if labelled and groups is None:
                groups = tag_inputs.find_document_ids(X, columns)
            X, tags = tag_inputs.from_table(X, columns)
            y = tags if y is None else y
        sentences = tag_inputs.as_sentences(X)
        if not labelled:
            return Examples(sentences, np.zeros(len(sentences), np.uint64))
        keys = text_keys(object_array([" ".join(sentence) for sentence in sentences]))
        targets = tag_inputs.as_tags(y, sentences)
        if has_file_tags:
            targets = tag_inputs.merge_tag_spellings(
                targets, self.case_sensitive, getattr(self, "classes_", None)
            )
        return Examples(sentences, keys, targets, as_groups(groups, len(sentences)))

    @cached_property
    def _encoder(self) -> encoding.Encoder:
        return encoding.Encoder(self.vocabulary_, self.characters_, self.normalizes_unicode_)

    @cached_property
    def _tag_scheme(self) -> entities.TagScheme:
        return entities.TagScheme(self.classes_, self.tag_affix_)

    def _fit(self, examples: Examples) -> None:
        examples = examples.take(np.flatnonzero([len(sentence) for sentence in examples.inputs]))
        scheme = _infer_tag_scheme(examples.targets)
        self.classes_, self.tag_affix_, self.normalizes_unicode_ = scheme.classes, scheme.affix, True
        training, validation = map(examples.take, self._validation_split(examples))
        counts, self.characters_ = encoding.count_words(training.inputs, training.keys)
        chosen = self._choose(**self._defaults(len(training), sum(map(len, training.inputs))))
        vocabulary, first_table = embedded_words(counts, chosen)
        sizes = (FIRST_WORD + len(known) for known in (vocabulary, self.characters_))
        self.model_ = build_network(chosen, *sizes, len(self.classes_))  # type: ignore[call-arg]
        if first_table is not None:
            self.model_.get_layer("embedding").set_weights([first_table])

        encoded = encoding.Encoded(encoding.Encoder(vocabulary, self.characters_), training.inputs)
        word_ids = object_array([encoded.words[row] for row in encoded.rows])
        self.vocabulary_ = conceal_rare_tokens(vocabulary, word_ids, training.index_duplicates().unit_ids)
        numbers = scoring.tag_numbers(training.targets, self._tag_scheme)
        targets = object_array(scoring.by_sentence(numbers, training.inputs))
        orders = BoundedBatches(encoded.lengths, chosen.batch_size)

        def batches(rng: np.random.Generator) -> Iterator[tuple]:
            for rows in orders(rng):
                inputs = encoded.batch(rows)
                words = inputs["words"]
                words[(words != PADDING) & (rng.random(words.shape) < chosen.word_dropout)] = UNKNOWN
                yield inputs, pad(targets[rows], IGNORED)

        self.history_ = loop.fit(
            self.model_,
            partial(row_losses, usual_length=encoded.lengths.mean(), smoothing=_SMOOTHING),
            batches,
            loop.Schedule(chosen.epochs, len(orders), chosen.learning_rate, chosen.seed, weight_decay=0.05),
            (lambda: self._error(validation, self._outputs(validation.inputs))) if len(validation) else None,
        )
        self.validation_loss_ = min(epoch.get("validation", epoch["loss"]) for epoch in self.history_)
        if len(validation):
            self._calibrate(validation)

    def _defaults(self, sentences: int, tokens: int) -> dict[str, Any]:
        return {
            "units": 128,
            "layers": 2 if tokens >= 20_000 else 1,
            "bidirectional": True,
            "dropout": 0.4 if tokens < 500_000 else 0.25,
            "batch_size": max(1, round(np.clip(tokens / 100, 100, 600) * sentences / tokens)),
            "epochs": int(np.clip(round(2e6 / tokens), 3, 30)),
            "learning_rate": 8e-3,
        }

    def _calibrate(self, validation: Examples) -> None:
        """Scale the scores, so that a confidence is the share of such answers that are right."""
        scores = np.log(np.maximum(self._outputs(validation.inputs).probabilities, 1e-30))
        (scale,), _ = calibrate([scores], scoring.tag_numbers(validation.targets, self._tag_scheme))
        layer = self.model_.get_layer("scores")
        layer.set_weights([scale * weights for weights in layer.get_weights()])

    def _tagged(self, inputs: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        found = tf.nn.log_softmax(self.model_(inputs, training=False))
        return entities.best_tags(found, inputs["words"] != PADDING, self._tag_scheme), tf.exp(found)

    @cached_property
    def _tag_batch(self) -> Any:
        with fast_paths(True):
            return tf.function(self._tagged, autograph=False).get_concrete_function(input_specs(self.model_))

    def _outputs(self, inputs: np.ndarray) -> Tagged:
        encoded = encoding.Encoded(self._encoder, inputs)
        starts, total = np.cumsum(encoded.lengths) - encoded.lengths, int(encoded.lengths.sum())
        found = Tagged(np.zeros(total, np.int32), np.zeros((total, len(self.classes_)), np.float32))
        with progress("Tagging", total, "tokens") as bar:
            for rows in prediction_batches(encoded.lengths, _TOKENS_A_BATCH):
                batch = encoded.batch(rows)
                row, step = np.nonzero(batch["words"])
                answers = self._tag_batch({name: tf.constant(ids) for name, ids in batch.items()})
                for whole, part in zip(found, answers, strict=True):
                    whole[starts[rows[row]] + step] = part.numpy()[row, step]
                bar.update(len(row))
        return found

    def _baseline_outputs(self, training: Examples, inputs: np.ndarray) -> Tagged:
        numbers = scoring.tag_numbers(training.targets, self._tag_scheme)
        return scoring.most_frequent_tags(training.inputs, numbers, inputs, len(self.classes_))

    def _measure(self, examples: Examples, outputs: Tagged) -> dict[str, Any]:
        return scoring.measure(examples.targets, outputs, self._tag_scheme)

    def _compare(self, examples: Examples, outputs: Tagged, baseline_outputs: Tagged) -> Comparison:
        model, baseline = (
            scoring.compute_sentence_statistics(examples.targets, tagged, self._tag_scheme)
            for tagged in (outputs, baseline_outputs)
        )
        return compare_statistics(model, baseline, scoring.compute_error, examples.get_unit_ids())

    def _error(self, examples: Examples, outputs: Tagged) -> float:
        statistics = scoring.compute_sentence_statistics(examples.targets, outputs, self._tag_scheme)
        return float(scoring.compute_error(statistics.sum(axis=0, keepdims=True))[0])

    def _scores(self, examples: Examples, outputs: Tagged) -> dict[str, Any]:
        return super()._scores(examples, outputs) | {"error": self._error(examples, outputs)}

    def _answers(self, X: Any) -> tuple[np.ndarray, Tagged]:
        check_is_fitted(self)
        with speaking(self.verbose):
            sentences = self._given(X, labelled=False).inputs
            return sentences, self._outputs(sentences)

    def predict(self, X: Any) -> list[list]:
        """Each sentence's tags. `predict_table` also gives the tokens of sentences that came as texts."""
        sentences, found = self._answers(X)
        return [tags.tolist() for tags in scoring.by_sentence(self.classes_[found.numbers], sentences)]

    def predict_table(self, X: Any) -> pd.DataFrame:
        """A row for each token: its `sentence` from 1, the `token`, the `prediction` and its `confidence`."""
        sentences, (numbers, probabilities) = self._answers(X)
        columns = {
            "sentence": np.repeat(np.arange(1, len(sentences) + 1), [len(each) for each in sentences] or 0),
            "token": scoring.flat(sentences),
            "prediction": self.classes_[numbers],
            "confidence": probabilities[np.arange(len(numbers)), numbers].astype(float).round(6),
        }
        return pd.DataFrame(columns)

    def score(self, X: Any, y: Any = None) -> float:
        """Entity F1 where the tags mark entities, and otherwise accuracy over tokens."""
        return self.evaluate(X, y)[self.headline_metric[0]]

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        if path is None or future is not None:
            raise InputError(
                "This model needs a file of sentences, given with --data, and takes no --future."
            )
        reader = self._create_reader()
        known = {str(tag).casefold() for tag in self.classes_}
        chunks: Iterator[Any] = tag_inputs.token_chunks(path, _TOKENS_A_CHUNK, self._column_names(), reader)
        if not is_table(path, reader) and conll.Layout(path, reader).holds_sentences(known):
            chunks = (chunk["text"] for chunk in rows_or_lines(path, _TOKENS_A_CHUNK // 20, "text", reader))
        before = 0
        for chunk in chunks:
            sentences = self._given(chunk, labelled=False)
            table = self.predict_table(sentences)
            yield table.assign(sentence=table["sentence"] + before)
            before += len(sentences)

    def _serving(self) -> Serving:
        return serving(self)


def _infer_tag_scheme(tags: np.ndarray) -> entities.TagScheme:
    scheme = entities.TagScheme.infer(find_classes(scoring.flat(tags)))
    classes = find_classes(scoring.flat(object_array([scheme.convert_to_iob2(row) for row in tags])))
    if len(classes) > MAX_TAGS:
        raise InputError(
            f"There are {len(classes):,} tags, and the limit is {MAX_TAGS:,}. Is that the right column?"
        )
    return entities.TagScheme(classes, scheme.affix)
