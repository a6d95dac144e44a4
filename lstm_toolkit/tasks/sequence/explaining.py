"""Attribute a sequence's label or number to its steps and features."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import pad
from lstm_toolkit.errors import InputError
from lstm_toolkit.layers import Gates, look_inside
from lstm_toolkit.tasks.classification.classifier import Classifier
from lstm_toolkit.tasks.classification.explaining import LabelOdds
from lstm_toolkit.tasks.explanation import Explanation
from lstm_toolkit.tasks.sequence.references import wandering
from lstm_toolkit.training.attribution import Attributor, Effort

# Random filters make each point dear and the score rough, so that the full effort takes seconds.
_QUICK = Effort(first_points=9, most_points=65, tolerance=0.02)


class _Number:
    """A regressor's counterpart of `LabelOdds`: its answer, less the mean that float32 would blur."""

    def __init__(self, regressor: Any) -> None:
        self.scale, self.sources = regressor.target_scale_, regressor.model_.outputs

    def __call__(self, outputs: list, _: Any) -> Any:
        return outputs[0][:, 0] * self.scale

    def selections(self, inputs: np.ndarray, label: Any) -> list[np.ndarray]:
        if label is not None:
            raise InputError("label= is for classifiers, and this model predicts a number. Leave it out.")
        return [np.ones(1)] * len(inputs)

    def subject(self, *_: Any) -> dict[str, Any]:
        return {}


class Explainer:
    """A blank sequence has the same length, and lies at or around each feature's median in training."""

    def __init__(self, estimator: Any, network: keras.Model | None = None) -> None:
        """`network` is the part of the model that takes sequences, where that is not all of it."""
        self.estimator, self.network = estimator, network or estimator.model_
        is_classifier = isinstance(estimator, Classifier)
        self.answer = LabelOdds(estimator, self.network) if is_classifier else _Number(estimator)
        self.preparation = self.network.get_layer("preparation")
        self.attributor = Attributor(self.network, [self.network.input], [], self.answer.sources, self.answer)

    def __call__(self, X: Any, label: Any = None, quick: bool = False) -> Iterator[Explanation]:
        inputs, names = self.named_inputs(X)
        if not len(inputs):
            return
        effort = _QUICK if quick else Effort()
        offset = getattr(self.estimator, "target_mean_", 0.0)
        for row, selection in enumerate(self.answer.selections(inputs, label)):
            sequence = self.batch(inputs[row : row + 1])[0]
            blanks = self._blanks(sequence)
            paths = [self.attributor.integrate([sequence], selection, [blank], effort) for blank in blanks]
            shares = [
                (sequence - blank) * path.gradients[0] for blank, path in zip(blanks, paths, strict=True)
            ]
            yield Explanation(
                names[row] | self.answer.subject(selection, paths[0].score),
                paths[0].score + offset,
                float(np.mean([path.reference for path in paths])) + offset,
                self.framed(np.nan_to_num(np.mean(shares, axis=0))),
            )

    def _blanks(self, sequence: np.ndarray) -> list[np.ndarray]:
        """Each has the gaps of `sequence`."""
        level = 0 * sequence + np.array(self.preparation.centre, np.float32)
        if not self.preparation.own_scale:
            return [level]
        return [
            level + path.astype(np.float32)
            for path in wandering(len(level), np.array(self.preparation.motion))
        ]

    def named_inputs(self, X: Any) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """The inputs, and what names each: its number, and any id columns."""
        layout = getattr(self.estimator, "columns_", {}).get("layout")
        if not isinstance(X, pd.DataFrame) or layout not in ("long", "recording"):
            inputs = self.estimator._given(X, labelled=False).inputs
            return inputs, [{"row": row} for row in range(len(inputs))]
        examples, ids = self.estimator._named_examples(X, None, None, labelled=False)
        ids = ids.rename(columns={name: f"{name}_given" for name in ("row", "label", "probability")})
        ids.insert(0, "row", range(len(examples)))
        return examples.inputs, ids.to_dict("records")

    def batch(self, inputs: np.ndarray) -> Any:
        return pad(inputs, np.nan)

    def framed(self, shares: np.ndarray) -> pd.DataFrame:
        """A wide table has a column for each step of a feature, and the first of those names it."""
        names = getattr(self.estimator, "columns_", {}).get("features", range(shares.shape[1]))
        names = [name[0] if isinstance(name, list) else name for name in names]
        return pd.DataFrame(shares, pd.RangeIndex(len(shares), name="step"), names)

    def gates(self, inputs: np.ndarray) -> dict[str, Gates]:
        """Each LSTM's gates for a few inputs, at the steps that the convolutions leave."""
        recurrent_path = keras.Model(self.network.input, self.network.get_layer("scores").output)
        return look_inside(recurrent_path, self.batch(inputs))
