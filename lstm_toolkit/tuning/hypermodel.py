"""Any estimator as a Keras Tuner `HyperModel`."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import keras
import keras_tuner
import numpy as np
from sklearn.base import clone

from lstm_toolkit.runs.state import plain
from lstm_toolkit.tasks.folds import Folds, reusing
from lstm_toolkit.tasks.settings import declaration, parse
from lstm_toolkit.training import loop
from lstm_toolkit.tuning.space import default_space, read_space

OBJECTIVE = "val_loss"


class HyperModel(keras_tuner.HyperModel):
    """Tune an estimator with any of Keras Tuner's tuners.

        hypermodel = HyperModel(TextClassifier(), {"units": [32, 64], "dropout": {"min": 0.1, "max": 0.5}})
        tuner = keras_tuner.RandomSearch(hypermodel, objective="val_loss", max_trials=10)
        tuner.search(table)
        best = hypermodel.estimator_for(tuner.get_best_hyperparameters()[0]).train(table)

    `search` takes the data that `train` takes, and leaves out the rows that `train` would test on.
    Under Hyperband, a trial trains for `tuner/epochs` out of `max_epochs` of its usual schedule.
    """

    def __init__(
        self,
        estimator: Any,
        space: dict[str, Any] | None = None,
        folds: int | None = None,
        max_epochs: int = 9,
    ) -> None:
        super().__init__()
        self.estimator, self.fold_count, self.max_epochs = estimator, folds, max_epochs
        if space is None:
            fixed = [each.name for each in fields(estimator) if getattr(estimator, each.name) != each.default]
            space = default_space(estimator.public_name(), fixed)
        self.space = read_space(type(estimator), space)
        self._data: Any = None
        self._prepared: dict = {}

    def prepare(self, data: Any, test_apart: bool = False) -> Folds:
        """Read and split `data`, once. With `test_apart`, none of it is kept back for a test."""
        if data is not self._data:
            self._data, self._prepared = data, {}
            self.folds = clone(self.estimator).folds(data, self.fold_count, test_apart)
        return self.folds

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        for name, dimension in self.space.items():
            if values := dimension.choices or dimension.times:
                # Keras Tuner takes values of one type only, and sends booleans to workers as numbers.
                is_simple = set(map(type, values)) in ({int}, {float}, {str})
                hp.Choice(name, values if is_simple else [str(value) for value in values])
            else:
                declare = hp.Int if isinstance(dimension.low, int) else hp.Float
                declare(name, dimension.low, dimension.high, sampling="log" if dimension.log else "linear")

    def settings_for(self, values: dict[str, Any]) -> dict[str, Any]:
        """The estimator's settings for a trial's values. A setting without a value keeps its default."""
        settings = {}
        for name in filter(values.__contains__, self.space):
            value, dimension = values[name], self.space[name]
            if dimension.times:
                default = self.folds.default(name)
                value = max(1, round(value * default)) if isinstance(default, int) else value * default
            elif isinstance(value, str):
                value = parse(declaration(type(self.estimator), name), value)
            if isinstance(value, float):  # Short to read, and the same after a trip to a worker.
                value = float(f"{value:.6g}" if dimension.choices else f"{value:.3g}")
            settings[name] = plain(value)
        return settings

    def estimator_for(self, hp: keras_tuner.HyperParameters) -> Any:
        """An unfitted estimator with a trial's settings."""
        return clone(self.estimator).set_params(**self.settings_for(hp.values))

    def share_of_training(self, values: dict[str, Any]) -> float:
        return min(1.0, values.get("tuner/epochs", self.max_epochs) / self.max_epochs)

    def run(self, hp: keras_tuner.HyperParameters) -> tuple[float, list[dict[str, float]]]:
        """Return a trial's mean validation loss over the folds, and its last learning curve."""
        losses = []
        for fold in range(self.folds.count):
            estimator = self.estimator_for(hp).set_params(verbose=0)
            with (
                reusing(self._prepared.setdefault(fold, {})),
                loop.shortened(self.share_of_training(hp.values)),
            ):
                losses.append(self.folds.loss(estimator, fold))
        return float(np.mean(losses)), estimator.history_

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """Keras Tuner demands a model here, but an estimator's depends on its data: `fit` builds that one."""
        self.declare_hyperparameters(hp)
        return keras.Sequential([keras.Input((1,)), keras.layers.Identity()])

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        data: Any,
        callbacks: Sequence = (),
        **_: Any,
    ) -> dict:
        self.prepare(data)
        logs = {OBJECTIVE: self.run(hp)[0]}
        keras.callbacks.CallbackList(list(callbacks), model=model).on_epoch_end(
            0, logs
        )  # Hyperband needs its checkpoint.
        return logs
