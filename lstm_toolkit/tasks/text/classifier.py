"""`TextClassifier`: from raw texts to calibrated labels."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data import tokens
from lstm_toolkit.data.batching import in_row_order, prediction_batches, training_batches
from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.directories import SplitData
from lstm_toolkit.data.examples import Examples, as_groups
from lstm_toolkit.data.text.vocabulary import conceal_rare_tokens, is_concealed
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.layers import Gates, look_inside
from lstm_toolkit.messages import progress
from lstm_toolkit.tasks.classification.calibration import calibrate
from lstm_toolkit.tasks.classification.classifier import Classifier
from lstm_toolkit.tasks.classification.labels import read_labels
from lstm_toolkit.tasks.folds import reused
from lstm_toolkit.tasks.text import bulk, files
from lstm_toolkit.tasks.text import inputs as text_inputs
from lstm_toolkit.tasks.text.baseline import tfidf_scorer
from lstm_toolkit.tasks.text.encoding import Encoded, Encoder, count_words
from lstm_toolkit.tasks.text.network import embedded_words, lstm_scores, with_words_dropped
from lstm_toolkit.tasks.text.ngrams import fit_ngrams
from lstm_toolkit.tasks.text.settings import TextClassifierSettings
from lstm_toolkit.training import loop
from lstm_toolkit.training.prediction import Predictor

_SHORT_TEXT = 60  # tokens on average
_ROWS_AT_ONCE = 10_000


class TextClassifier(TextClassifierSettings, Classifier):
    """A bidirectional LSTM over words, joined with a linear path over n-grams.

        model = TextClassifier().fit(texts, labels)
        model.predict(["A joy from start to finish."])

    `fit` also takes a table alone, whose columns `text=` and `label=` name. Give a list of labels for
    each row where a text may have several. `TextClassifierSettings` lists the arguments.

    Attributes:
        vocabulary_: The token of each id. One that occurs in fewer than two training rows is a digest.
        columns_: The `text` columns and the `label` column, if it was fitted on a table.
    """

    baseline_name = "TF-IDF and a linear SVM"
    stored = (*Classifier.stored, "vocabulary_", "columns_", "normalizes_unicode_", "conceals_rare_tokens_")
    vocabulary_: list[str]
    normalizes_unicode_: bool  # Both are false in a run of format 1.
    conceals_rare_tokens_: bool
    columns_: dict[str, Any]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_label = True
        return tags

    def read(self, path: Path) -> pd.DataFrame | SplitData[pd.DataFrame]:
        """Read a table, a file of fastText lines, or a directory of texts for each class."""
        return files.read_labeled_texts(Path(path), self._create_reader(), self._get_column_renames())

    def _get_column_renames(self) -> dict[str, str]:
        """Map the columns `text` and `label` of a layout without a header to the names that are expected."""
        names = {"text": self.text, "label": self.label} | (self._known_columns() or {})
        return {
            key: name[0]
            for key in ("text", "label")
            if len(name := keras.tree.flatten(names[key])) == 1 and name[0]
        }

    def _examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> Examples:
        times = entity_candidates = None
        if isinstance(X, pd.DataFrame):
            columns = self._columns_of(X, with_label=labelled and y is None)
            if labelled and y is None:
                y = X[columns["label"]]
            if labelled and not hasattr(self, "columns_"):
                self.columns_ = columns
                if not isinstance(self.group, bool | None):
                    groups = X[find_column(X, self.group, "group")]
                elif self.group is not False and groups is None and self.time is None:
                    roles = [*columns["text"], columns.get("label")]
                    entity_candidates = X[[name for name in X.columns if name not in roles]]
                if self.time is not None:
                    times = text_inputs.as_times(X[find_column(X, self.time, "time")], self.dayfirst)
            X = X[columns["text"]]
        texts = text_inputs.as_texts(X)
        if not labelled:
            return Examples(texts, np.zeros(len(texts), np.uint64))
        if not len(texts):
            raise InputError("There are no texts.")
        targets = read_labels(y, len(texts), self.separator)
        if entity_candidates is not None:
            groups = text_inputs.find_entity_ids(entity_candidates, targets)
        return Examples(texts, text_inputs.text_keys(texts), targets, as_groups(groups, len(texts)), times)

    def _columns_of(self, frame: pd.DataFrame, with_label: bool) -> dict[str, Any]:
        """Training's columns where there were any, though a lone column of texts may have any name."""
        if not self._known_columns() and not self._has_model():
            return text_inputs.find_columns(frame, self, with_label)
        known: dict[str, Any] = {"text": self.text, "label": self.label} | (self._known_columns() or {})
        if frame.shape[1] == 1 and (not isinstance(known["text"], list | tuple) or len(known["text"]) == 1):
            known["text"] = list(frame.columns)
        return text_inputs.find_columns(frame, TextClassifierSettings(**known), with_label)

    @cached_property
    def _encoder(self) -> Encoder:
        return self._create_encoder(self.vocabulary_)

    def _create_encoder(self, vocabulary: list[str]) -> Encoder:
        return Encoder(
            vocabulary, self.chosen_["max_tokens"], self.chosen_["characters"], self.normalizes_unicode_
        )

    def _fit_encoded(self, examples: Examples, training: np.ndarray, validation: np.ndarray) -> None:
        counts = reused("counts", None, lambda: count_words(examples.inputs[training]))
        if not counts:
            raise InputError("All the training texts are empty. Is that the right column?")
        chosen = self._choose(**self._defaults(len(training), sum(counts.values()) / len(training)))
        embedded, first_table = embedded_words(counts, chosen)
        vocabulary = list(dict.fromkeys([*embedded, *counts])) if chosen.ngrams else embedded
        encoding, targets = (tuple(vocabulary), chosen.max_tokens, chosen.characters), examples.targets
        encoded = reused("encoded", encoding, lambda: Encoder(*encoding).encode(examples.inputs))
        self.vocabulary_ = conceal_rare_tokens(
            vocabulary, encoded.rows["words"][training], examples.index_duplicates().unit_ids[training]
        )
        self.normalizes_unicode_ = self.conceals_rare_tokens_ = True

        inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in encoded.rows}
        scores = [
            lstm_scores(
                inputs["words"],
                tokens.FIRST_WORD + len(embedded),
                chosen,
                self._score_layer(targets[training]),
            )
        ]
        network = keras.Model({"words": inputs["words"]}, scores[0])
        if first_table is not None:
            network.get_layer("embedding").set_weights([first_table])
        validation_scores = [self._train_lstm(network, encoded, targets, training, validation, chosen)]
        if chosen.ngrams:
            layer, unseen = reused(
                "ngrams", encoding, lambda: fit_ngrams(encoded, targets, training, len(self.classes_))
            )
            scores.append(layer(inputs))
            validation_scores.append(unseen[validation])
        self._calibrate(inputs, scores, validation_scores, targets[validation])

    def _train_lstm(
        self,
        network: keras.Model,
        encoded: Encoded,
        targets: np.ndarray,
        training: np.ndarray,
        validation: np.ndarray,
        chosen: Any,
    ) -> np.ndarray:
        """Train the recurrent path, and return its scores for the validation rows."""
        predict, held = Predictor(network), Encoded({"words": encoded.rows["words"][validation]})

        def batches(rng: np.random.Generator) -> Iterator[tuple]:
            for batch in training_batches(encoded.lengths[training], chosen.batch_size, rng):
                rows = training[batch]
                yield (
                    {"words": with_words_dropped(encoded.rows["words"][rows], chosen.word_dropout, rng)},
                    targets[rows],
                )

        def validate() -> float:
            return calibrate([self._run(predict, held)], targets[validation])[1]

        steps = math.ceil(len(training) / chosen.batch_size)
        schedule = loop.Schedule(chosen.epochs, steps, chosen.learning_rate, chosen.seed)
        self.history_ = loop.fit(
            network, self._loss, batches, schedule, validate if len(validation) else None
        )
        return self._run(predict, held)

    def _defaults(self, rows: int, mean_tokens: float) -> dict[str, Any]:
        """Short texts are cheap, and hold less evidence each: they get more units, epochs and features."""
        short = mean_tokens < _SHORT_TEXT
        batch_size = self.batch_size or int(np.clip(2 ** round(math.log2(rows / 700)), 32, 256))
        steps = math.ceil(rows / batch_size)
        return {
            "units": 128 if short else 64,
            "embedding_size": 128 if short else 64,
            "layers": 1,
            "bidirectional": True,
            # A few classes are soon memorised from short texts; many need all the units that they can get.
            "dropout": 0.5 if short and len(self.classes_) <= 5 and not self._several else 0.3,
            "word_dropout": 0.15 if short else 0.1,
            # In long texts, rare words are mostly names, by which an LSTM learns topics in place of labels.
            # Few words, and wide first embeddings that only a frequent word outgrows, hold that back.
            "vocabulary_size": 30_000 if short or self.vectors else 10_000,
            "embedding_spread": 0.03 if short else 0.3,
            "batch_size": batch_size,
            "epochs": int(np.clip(round((2800 if short else 2200) / steps), 2, 10 if steps > 20 else 30)),
            "learning_rate": 5e-3 if short else 7e-3,
            "characters": short and self.ngrams,
        }

    def _run(self, predict: Predictor, encoded: Encoded) -> np.ndarray:
        batches = prediction_batches(encoded.lengths)
        if not batches:
            return np.zeros((0, len(self.classes_)), np.float32)
        return in_row_order([predict(encoded.batch(batch)) for batch in batches], batches)

    @cached_property
    def _bulk(self) -> bulk.BulkPredictor:
        return bulk.BulkPredictor(self.model_)

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        parts = []
        with progress("Predicting", len(inputs), "texts") as bar:
            for start in range(0, len(inputs), _ROWS_AT_ONCE):
                encoded = self._encoder.encode(inputs[start : start + _ROWS_AT_ONCE])
                in_bulk = encoded.lengths.sum() >= bulk.LEAST_TOKENS and bulk.fits(self.model_)
                parts.append(self._bulk(encoded) if in_bulk else self._run(self._predict_batch, encoded))
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    def look_inside(self, text: str) -> tuple[list[str], dict[str, Gates]]:
        """Return the text's tokens as the model reads them, and each LSTM's gates at every token."""
        check_is_fitted(self)
        texts = text_inputs.as_texts([text])
        inputs = self._encoder.encode(texts).batch(np.arange(1))
        return self._encoder.words(texts[0]), look_inside(self.model_, inputs)

    def _baseline_scorer(self, examples: Examples, inputs: np.ndarray) -> Callable[[np.ndarray], tuple]:
        return tfidf_scorer(examples, inputs, len(self.classes_))

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        if path is None or future is not None:
            raise InputError("This model needs a file of texts, given with --data, and takes no --future.")
        columns = None
        for chunk in files.read_text_chunks(
            path, self._create_reader(), self._get_column_renames(), _ROWS_AT_ONCE
        ):
            columns = columns or self._columns_of(chunk, with_label=False)["text"]
            found = self.predict_proba(text_inputs.as_texts(chunk[columns]))
            yield self._prediction_table(chunk, found, self.separator or ";")

    def _serving(self) -> Serving:
        words = [word for word in self.vocabulary_ if not is_concealed(word)]
        texts = [
            "",
            " ".join(words[:9]),
            " ".join(words[:1000] * 2),
            "Déjà VU, naïve café cafe\u0301!",
            "这部电影很好看。",
        ]
        encoder = self._encoder
        return Serving(
            function=lambda text: self._served(self.model_(encoder.padded(text))),
            inputs={"text": tf.TensorSpec([None], tf.string)},
            sample={"text": texts},
            expected={"probabilities": self.predict_proba(texts)},
            resources=[encoder.table],
        )
