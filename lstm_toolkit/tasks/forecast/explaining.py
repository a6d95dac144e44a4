"""Attribute a forecast to the steps of its history and of its covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from lstm_toolkit.data.roles import Roles
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.graph import inputs_of
from lstm_toolkit.tasks.explanation import Explanation
from lstm_toolkit.tasks.forecast import legacy
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.clock import Calendar
from lstm_toolkit.tasks.forecast.covariates import CovariateEncoder
from lstm_toolkit.tasks.forecast.forecaster import Forecaster
from lstm_toolkit.training.attribution import Attributor

# With these held fixed, each past value keeps the weight that the network gave it.
_FIXED_EVIDENCE = ("steps", "origins", "queries", "log_errors", "validity")


@dataclass(frozen=True)
class _Feature:
    """A symbolic tensor to attribute to, with the name of each channel."""

    tensor: keras.KerasTensor
    names: list[str]
    reaches_horizon: bool  # whether it ends with the horizon, or else with the history


class Explainer:
    """The reference window is flat at its center, with average numbers, unknown categories and no date."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster, self.plan = forecaster, forecaster._resolve_plan()
        model, middle = forecaster.model_, len(self.plan.levels)
        history, *fixed = model.get_layer("scale" if self.plan.is_legacy else "transform").output
        fixed += [
            tensor
            for name, tensor in model.input.items()
            if name not in ("history", "past", "future", "static", "clock")
        ]
        if not self.plan.is_legacy:
            evidence = inputs_of(model.get_layer("decoder").output)[0][1]
            fixed += [evidence[name] for name in _FIXED_EVIDENCE]
        self.features = list(_list_features(model, forecaster.reader_.roles))

        def average_forecast(outputs: list[tf.Tensor], weights: tf.Tensor) -> tf.Tensor:
            forecast, weights = outputs[0][:, middle], tf.cast(weights, outputs[0].dtype)
            return tf.reduce_sum(forecast * weights, axis=1) / tf.reduce_sum(weights)

        attributed = [history, *(feature.tensor for feature in self.features)]
        self.attributor = Attributor(model, attributed, fixed, model.outputs, average_forecast)

    def __call__(
        self, history: pd.DataFrame | None, future: pd.DataFrame | None = None, step: int | None = None
    ) -> Iterator[Explanation]:
        forecaster, plan, roles = self.forecaster, self.plan, self.forecaster.reader_.roles
        if step is not None and not (isinstance(step, Integral) and 1 <= step <= plan.horizon):
            raise InputError(
                f"step={step!r} is not allowed: it must be from 1 to the horizon, {plan.horizon}."
            )
        selection = np.ones(plan.horizon) if step is None else np.arange(plan.horizon) == step - 1
        panel = forecaster._last_windows(forecaster._read(history), forecaster._read_future(future), plan)
        inputs = WindowInputs(panel, plan)
        for example in inputs.list_last_examples()[:, None]:
            series, target = example["series"][0], roles.targets[example["target"][0]]
            batch = inputs(example)
            values = self.attributor.at_cut(
                legacy.select_inputs(batch, forecaster.model_) if plan.is_legacy else batch
            )
            integral = self.attributor.integrate(values, selection.astype(np.float32))
            layout = [
                ([target], False),
                *((feature.names, feature.reaches_horizon) for feature in self.features),
            ]
            parts = []
            for value, gradient, (names, reaches_horizon) in zip(
                values, integral.gradients, layout, strict=False
            ):
                stop = panel.lengths[series] - (0 if reaches_horizon else plan.horizon)
                attributions = (value * gradient).reshape(len(value), -1)
                parts.append(pd.DataFrame(attributions, np.arange(stop - len(value), stop), names))
            steps = np.arange(parts[0].index[0], panel.lengths[series])
            table = pd.concat(parts, axis=1).T.groupby(level=0, sort=False).sum(min_count=1).T.reindex(steps)
            table.index = panel.axis.times(panel.ticks(np.array([series]), steps)).rename(roles.time)
            keys = {name: column.iloc[series] for name, column in panel.keys.items()}
            subject = keys | {"target": target} | ({} if step is None else {"steps_ahead": step})
            yield Explanation(subject, integral.score, integral.reference, table)


def _list_features(model: keras.Model, roles: Roles) -> Iterator[_Feature]:
    for layer in model.layers:
        if isinstance(layer, Calendar):
            yield _Feature(layer.output, ["calendar"] * layer.output.shape[2], True)
        elif isinstance(layer, legacy.EncodeCovariates):
            role = layer.find_role(model)
            yield _Feature(layer.output, layer.name_channels(getattr(roles, role)), role == "future")
        elif isinstance(layer, CovariateEncoder):
            role, (features, effects) = layer.name.removesuffix("_encoder"), layer.output
            names = getattr(roles, role) + ["holidays"] * (len(layer.columns) - len(getattr(roles, role)))
            channel_names = np.repeat(names, [column.channel_count for column in layer.columns]).tolist()
            yield _Feature(features, channel_names, role == "future")
            if role == "future":
                yield _Feature(effects, names, True)
