"""`Translator`: from one text to another."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.batching import BoundedBatches, in_row_order, object_array, pad, prediction_batches
from lstm_toolkit.data.examples import Examples, as_groups
from lstm_toolkit.data.lines import rows_or_lines
from lstm_toolkit.data.output import beside_input
from lstm_toolkit.data.text.normalization import normalize_tensor
from lstm_toolkit.data.tokens import PADDING
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.layers import fast_paths
from lstm_toolkit.messages import progress, speaking
from lstm_toolkit.tasks.core.comparison import Comparison
from lstm_toolkit.tasks.folds import reused
from lstm_toolkit.tasks.supervised import Supervised
from lstm_toolkit.tasks.text.inputs import text_keys
from lstm_toolkit.tasks.token_losses import row_losses, token_losses
from lstm_toolkit.tasks.translation import inputs as pair_inputs
from lstm_toolkit.tasks.translation import metrics, network
from lstm_toolkit.tasks.translation.baseline import nearest_targets
from lstm_toolkit.tasks.translation.encoding import Pairs, Side
from lstm_toolkit.tasks.translation.settings import TranslatorSettings
from lstm_toolkit.training import loop

_ROWS_AT_ONCE, _TOKENS_AT_ONCE = 10_000, 2048


class Translator(TranslatorSettings, Supervised):
    """A bidirectional encoder and an `AttentionDecoder`, over subwords or characters.

        model = Translator().fit(english, french)
        model.predict(["Where is the station?"])

    `fit` also takes a table alone, whose columns `source=` and `target=` name. A source with several right
    targets has a row for each. `TranslatorSettings` lists the arguments.

    Attributes:
        sides_: For the source and the target, the `kind` of token and the `vocabulary`.
        columns_: The `source` and `target` columns, if it was fitted on a table.
    """

    baseline_name = "the target of the most similar training source"
    headline_metric = ("bleu", 1)
    validation_metric = "loss"
    stored = (*Supervised.stored, "sides_", "reach_", "columns_")
    sides_: list[dict[str, Any]]
    reach_: list[float]  # see `network.search`
    columns_: dict[str, Any]

    def _examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> Examples:
        if isinstance(X, pd.DataFrame):
            keys = ["source", "target"] if labelled and y is None else ["source"]
            names = {"source": self.source, "target": self.target} | (self._known_columns() or {})
            columns = pair_inputs.find_columns(X, names if X.shape[1] > 1 else dict.fromkeys(keys), keys)
            if not self._has_model() and not hasattr(self, "columns_"):
                self.columns_ = columns
            X, y = X[columns["source"]], X[columns["target"]] if "target" in keys else y
        sources = pair_inputs.as_sentences(X, "source", may_be_empty=not labelled)
        if not labelled:
            return Examples(sources, np.zeros(len(sources), np.uint64))
        if y is None:
            raise InputError("A translator needs a target for each source.")
        targets = pair_inputs.as_sentences(y, "target", may_be_empty=False)
        if len(sources) != len(targets) or not len(sources):
            raise InputError(f"There are {len(sources)} sources and {len(targets)} targets. Give pairs.")
        return Examples(sources, text_keys(sources), targets, as_groups(groups, len(sources)))

    @cached_property
    def _sides(self) -> list[Side]:
        return [Side(**side) for side in self.sides_]

    def _encoded(self, examples: Examples) -> Pairs:
        return Pairs(self._sides, examples.inputs, examples.targets)

    def _fit(self, examples: Examples) -> None:
        training, validation = map(examples.take, self._validation_split(examples))
        encoding = (self.tokens, self.vocabulary_size)
        self.sides_ = reused(
            "sides",
            encoding,
            lambda: [
                asdict(Side.learnt(texts, *encoding, is_source))
                for texts, is_source in ((training.inputs, True), (training.targets, False))
            ],
        )
        pairs, held = reused("pairs", encoding, lambda: (self._encoded(training), self._encoded(validation)))
        sources, targets = pairs.source_lengths, pairs.target_lengths
        ratio = 1.5 * targets.sum() / sources.sum()
        self.reach_ = [float(ratio), float(max(5, (targets - ratio * sources).max()))]

        chosen = self._choose(**self._defaults(pairs))
        self.model_ = network.build_network(chosen, *(len(side.pieces.names) for side in self._sides))
        batches = BoundedBatches(pairs.lengths, chosen.batch_size)
        self.history_ = loop.fit(
            network.scoring(self.model_),
            partial(row_losses, usual_length=targets.mean(), smoothing=chosen.label_smoothing),
            lambda rng: map(pairs.batch, batches(rng)),
            loop.Schedule(chosen.epochs, len(batches), chosen.learning_rate, chosen.seed, weight_decay=0.05),
            (lambda: self._loss(held)) if len(validation) else None,
        )
        self.validation_loss_ = min(epoch.get("validation", epoch["loss"]) for epoch in self.history_)

    def _defaults(self, pairs: Pairs) -> dict[str, Any]:
        """A small vocabulary, as of letters or sounds, needs fewer units and less holding back."""
        tokens, is_rich = int(pairs.lengths.sum()), len(self.sides_[1]["vocabulary"]) > 500
        step_tokens = np.clip(tokens / 100, 200, 1200)
        return {
            "units": 256 if is_rich and tokens >= 100_000 else 128,
            "layers": 2 if tokens >= 100_000 else 1,
            "bidirectional": True,
            "dropout": 0.2 if is_rich or tokens < 100_000 else 0.1,
            "batch_size": max(1, round(step_tokens / pairs.lengths.mean())),
            "epochs": int(np.clip(round((3.5e6 if is_rich else 7e6) / tokens), 2, 30)),
            "learning_rate": 5e-3,
        }

    def _loss(self, pairs: Pairs) -> float:
        """Nats for each character of the targets, which does not depend on how they are cut into tokens."""
        batches = map(pairs.batch, prediction_batches(pairs.lengths, _TOKENS_AT_ONCE))
        nats = sum(
            token_losses(wanted, self._predict_batch(given)["scores"]).numpy().sum()
            for given, wanted in batches
        )
        return float(nats / pairs.characters)

    def _translated(self, source: tf.Tensor, beam_size: int, length_penalty: float) -> dict[str, tf.Tensor]:
        ids, scores = network.search(self.model_, source, self.reach_, beam_size, length_penalty)
        return {"translation": tf.strings.strip(self._sides[1].pieces.joined(ids)), "score": scores}

    @cached_property
    def _searches(self) -> Any:
        """The traced search for a `beam_size` and `length_penalty`, which may change after training."""

        @cache
        def traced(*options: Any) -> Any:
            function = tf.function(lambda source: self._translated(source, *options), autograph=False)
            with fast_paths(True):
                return function.get_concrete_function(tf.TensorSpec([None, None], tf.int32))

        return traced

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        numbers, distinct = pd.factorize(inputs)
        if not len(distinct):
            return object_array([])
        self.check()
        sources, search = self._sides[0].encode(distinct), self._searches(self.beam_size, self.length_penalty)
        batches, found = prediction_batches(np.array([len(ids) for ids in sources]), _TOKENS_AT_ONCE, 128), []
        with progress("Translating", len(sources), "texts") as bar:
            for rows in batches:
                found.append(search(tf.constant(pad(sources[rows])))["translation"].numpy())
                bar.update(len(rows))
        answers = zip(distinct, in_row_order(found, batches), strict=True)
        return object_array([answer.decode() if source else "" for source, answer in answers])[numbers]

    def _baseline_outputs(self, training: Examples, inputs: np.ndarray) -> np.ndarray:
        return nearest_targets(training.inputs, training.targets, inputs)

    def _measure(self, examples: Examples, outputs: np.ndarray) -> dict[str, Any]:
        return metrics.measure(examples.inputs, examples.targets, outputs)

    def _compare(self, examples: Examples, outputs: np.ndarray, baseline_outputs: np.ndarray) -> Comparison:
        return metrics.compare_bleu(examples, outputs, baseline_outputs)

    def _scores(self, examples: Examples, outputs: np.ndarray) -> dict[str, Any]:
        return super()._scores(examples, outputs) | {"loss": self._loss(self._encoded(examples))}

    def predict(self, X: Any) -> np.ndarray:
        """A translation for each source. An empty source gives an empty one."""
        check_is_fitted(self)
        with speaking(self.verbose):
            return self._outputs(self._given(X, labelled=False).inputs)

    def score(self, X: Any, y: Any = None) -> float:
        """BLEU, from 0 to 100."""
        return self.evaluate(X, y)["bleu"]

    def align(self, source: str, target: str | None = None) -> pd.DataFrame:
        """The attention, averaged over the decoder's layers: a row for each token of `target`, a column for
        each of `source`. By default the target is the model's own translation.
        """
        check_is_fitted(self)
        if self.attention == "none":
            raise InputError("A model trained with attention=none has no alignment.")
        texts = [source, self.predict([source])[0] if target is None else target]
        sides = [pair_inputs.as_sentences([text], "text", may_be_empty=True) for text in texts]
        given = Pairs(self._sides, *sides).batch(np.arange(1))[0]
        weights = self._predict_batch(given)["attention"][0].mean(axis=0)[:-1]
        columns, rows = (side.tokens(text[0]) for side, text in zip(self._sides, sides, strict=True))
        return pd.DataFrame(weights, rows, columns)

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        if path is None or future is not None:
            raise InputError("This model needs a file of sources, given with --data, and takes no --future.")
        reader = self._create_reader()
        chunks = rows_or_lines(path, _ROWS_AT_ONCE, "source", reader)
        if hasattr(self, "columns_") and pair_inputs.is_tab_separated_text(path, reader):
            chunks = reader.read_chunks(path, _ROWS_AT_ONCE)
        for chunk in chunks:
            yield beside_input(chunk, pd.DataFrame({"prediction": self.predict(chunk)}, chunk.index))

    def _serving(self) -> Serving:
        reader = self._sides[0]

        def translate(text: tf.Tensor) -> dict[str, tf.Tensor]:
            prepared = normalize_tensor(reader.prepared(text), reader.normalizes_unicode)
            within = tf.debugging.assert_less_equal(
                tf.strings.length(prepared, "UTF8_CHAR") - 2,
                pair_inputs.MAX_CHARACTERS,
                "A text is too long.",
            )
            with tf.control_dependencies([within]):
                source = reader.pieces.lookup_ids(prepared).to_tensor(PADDING)
            found = self._translated(source, self.beam_size, self.length_penalty)
            return found | {"translation": tf.where(prepared == "  ", "", found["translation"])}

        texts = [
            "",
            "".join(reader.vocabulary[:6]),
            "".join(reader.vocabulary[3:15]),
            "Déjà vu cafe\u0301 糟糕",
        ]
        source_ids = tf.constant(pad(reader.encode(object_array(texts))))
        scores = self._searches(self.beam_size, self.length_penalty)(source_ids)["score"].numpy()
        translations = object_array([text.encode() for text in self.predict(texts)])
        return Serving(
            function=translate,
            inputs={"text": tf.TensorSpec([None], tf.string)},
            sample={"text": texts},
            expected={"translation": translations, "score": scores},
            resources=[reader.pieces.table],
        )
