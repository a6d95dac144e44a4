"""The exported function: raw history and covariates in, forecasts and bounds in the user's units out.

It only pads, looks up categories and repeats rows per target. Scaling and encoding are the network's own.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from lstm_toolkit.data.categories import SPELLING_RULES
from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.data.time_axis import DAY, SECOND, TimeAxis, local_clock
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.tasks.forecast import legacy
from lstm_toolkit.tasks.forecast.batches import create_shared_inputs
from lstm_toolkit.tasks.forecast.clock import clock_input
from lstm_toolkit.tasks.forecast.covariates import COVARIATE_ROLES
from lstm_toolkit.tasks.forecast.forecasts import Forecasts
from lstm_toolkit.tasks.forecast.plan import Plan

SAMPLE_SERIES = 4
HOLIDAY_TABLE_DAYS = (-7_305, 47_482)  # from 1950 to 2099


def make_serving(
    network: keras.Model,
    recent: Panel,
    roles: Roles,
    plan: Plan,
    forecast: Callable[[Panel, Plan], Forecasts],
) -> Serving:
    """Describe the export, with a sample on which it must agree with `forecast`."""
    panel = cut_last_windows(
        recent.select((recent.ends > 0) & (np.cumsum(recent.ends > 0) <= SAMPLE_SERIES)), plan
    )
    quantiles = forecast(panel, plan).quantiles.reshape(
        len(panel.lengths), -1, len(plan.outputs), plan.horizon
    )
    expected = {name: values.numpy() for name, values in by_output(quantiles, plan).items()}
    return Serving(
        serving_function(network, roles, plan, recent.axis),
        signature(roles, plan),
        example_request(panel, roles, plan),
        expected,
    )


def cut_last_windows(panel: Panel, plan: Plan) -> Panel:
    """Return a look-back and a horizon of each series, early enough that the covariates have values."""
    origins = np.maximum(panel.ends - plan.horizon, (panel.ends + 1) // 2)
    return panel.cut(origins - plan.lookback, origins + plan.horizon)


def signature(roles: Roles, plan: Plan) -> dict[str, tf.TensorSpec]:
    """Describe the inputs. Those that the model has no use for are left out."""
    several = [len(roles.targets)] if len(roles.targets) > 1 else []
    specs = {"history": ([None, None, *several], tf.float64)}
    for role in COVARIATE_ROLES:
        for name, columns, dtype in zip(
            (role, f"{role}_categories"), _by_kind(roles, role), (tf.float64, tf.string), strict=True
        ):
            if columns:
                specs[name] = ([None] * (1 if role == "static" else 2) + [len(columns)], dtype)
    if plan.cycles or plan.holidays:
        specs["time"] = ([None, None if plan.holidays else plan.horizon], tf.int64)
    return {name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()}


def serving_function(
    network: keras.Model,
    roles: Roles,
    plan: Plan,
    axis: TimeAxis,
    dtype: str = "float64",
) -> Callable[..., dict[str, Any]]:
    """Return the function of a request. It also takes `run`, which calls a model on its inputs.

    `dtype` is the type in which the network reads the history.
    """
    targets, horizon, lookback = len(roles.targets), plan.horizon, plan.lookback

    def serve(run: Callable[..., tf.Tensor] | None = None, **request: tf.Tensor) -> dict[str, Any]:
        history = request["history"] if targets > 1 else request["history"][:, :, None]
        batch, steps = history.shape[0] or tf.shape(history)[0], tf.shape(history)[1]
        windows = {
            role: _covariates(request, roles, role, horizon)
            for role in COVARIATE_ROLES
            if getattr(roles, role)
        }
        for role, ahead, wording in (("past", 0, ""), ("future", horizon, " plus the horizon")):
            if role in windows:
                message = f"{role} needs as many steps as history{wording}"
                tf.debugging.assert_equal(tf.shape(windows[role])[1], steps + ahead, message)
                windows[role] = _last(windows[role], lookback + ahead)
        if "static" in windows:
            windows["static"] = windows["static"][:, None]
        windows = {role: tf.cast(values, tf.float32) for role, values in windows.items()}
        if plan.holidays:
            codes = _encode_holidays(request["time"], steps, plan, axis)
            windows["future"] = tf.concat([windows["future"], codes], 2) if roles.future else codes
        if plan.cycles:
            clock = tf.stack(clock_input(request["time"][:, -horizon:]), axis=-1)
            windows["clock"] = tf.reshape(tf.cast(clock, tf.float32), (batch, horizon, 2))
        inputs = {
            name: tf.reshape(tf.tile(values, (1, targets, 1)), (batch * targets, *values.shape[1:]))
            for name, values in windows.items()
        }
        inputs |= {name: tf.constant(values[None]) for name, values in create_shared_inputs(plan).items()}
        by_target = tf.transpose(_last(history, lookback), (0, 2, 1))
        inputs["history"] = tf.reshape(tf.cast(by_target, dtype), (batch * targets, lookback))
        inputs["target"] = tf.tile(tf.range(targets), [batch])
        inputs["is_nonnegative"] = tf.tile(np.array(plan.never_negative, "float32"), [batch])
        if plan.is_legacy:
            inputs = legacy.select_inputs(
                inputs | {"history": tf.cast(inputs["history"], plan.precision)}, network
            )
        quantiles = tf.cast(run(network, inputs) if run else network(inputs, training=False), history.dtype)
        return by_output(tf.reshape(quantiles, (-1, targets, len(plan.outputs), horizon)), plan)

    return serve


def needs_history_times(plan: Plan, axis: TimeAxis) -> bool:
    """Whether the history's holidays cannot be found from the horizon's times, because steps are uneven."""
    if plan.holidays is None:
        return False
    first_tick = axis.ticks(pd.DatetimeIndex(["2020-01-06"], tz=axis.zone))[0]
    clock = local_clock(axis.times(first_tick + np.arange(2 * plan.lookback) * axis.step))
    return (axis.zone is not None and axis.step_microseconds < DAY) or bool(np.ptp(np.diff(clock)))


def _encode_holidays(time: tf.Tensor, steps: tf.Tensor, plan: Plan, axis: TimeAxis) -> tf.Tensor:
    """Return the holiday codes of a window. Times before those of the request are extrapolated."""
    assert plan.holidays
    count, length = tf.shape(time)[1], plan.lookback + plan.horizon
    if needs_history_times(plan, axis):
        tf.debugging.assert_equal(
            count, steps + plan.horizon, "time needs as many steps as history plus the horizon"
        )
    tf.debugging.assert_greater_equal(count, plan.horizon, "time needs at least the steps of the horizon")
    indices = tf.range(length) - length + count
    seconds = tf.gather(time, tf.maximum(indices, 0), axis=1)
    seconds += tf.cast(tf.minimum(indices, 0), tf.int64) * round(axis.step_microseconds / SECOND)
    first, stop = HOLIDAY_TABLE_DAYS
    days = tf.minimum(tf.maximum(tf.cast(clock_input(seconds)[0], tf.int32), first), stop - 1)
    table = plan.holidays.encode_days(np.arange(first, stop))
    return tf.reshape(tf.gather(table, days - first), (-1, length, table.shape[1]))


def by_output(quantiles: Any, plan: Plan) -> dict[str, Any]:
    """Name `(batch, targets, quantiles, horizon)`: each is `(batch, horizon)`, then targets if several."""
    steps_first = tf.transpose(quantiles, (2, 0, 3, 1))
    outputs = tf.unstack(steps_first if quantiles.shape[1] > 1 else steps_first[..., 0])
    return dict(zip(plan.outputs, outputs, strict=True))


def example_request(panel: Panel, roles: Roles, plan: Plan) -> dict[str, np.ndarray]:
    """Return the inputs that forecast the series of `panel`, each a look-back and a horizon long."""
    count = len(panel.lengths)
    history = panel.targets.reshape(count, -1, len(roles.targets))[:, : plan.lookback]
    request = {"history": history if len(roles.targets) > 1 else history[:, :, 0]}
    for role in (role for role in COVARIATE_ROLES if getattr(roles, role)):
        names, values = getattr(roles, role), getattr(panel, role).astype("float64")
        if role != "static":
            values = values.reshape(count, -1, len(names))[:, : plan.lookback if role == "past" else None]
        numeric, categorical = _by_kind(roles, role)
        request[role] = values[..., [names.index(name) for name in numeric]]
        codes = np.nan_to_num(values).astype(int)
        labels = [
            np.array(["", *roles.categories[name]], object)[codes[..., names.index(name)]]
            for name in categorical
        ]
        request[f"{role}_categories"] = np.stack(labels, axis=-1) if labels else np.empty(0)
    if plan.cycles or plan.holidays:
        seconds = local_clock(panel.axis.times(panel.ticks(*panel.row_places()))) // SECOND
        request["time"] = seconds.reshape(count, -1)[:, 0 if plan.holidays else plan.lookback :]
    return {name: request[name] for name in signature(roles, plan)}


def _by_kind(roles: Roles, role: str) -> tuple[list[str], list[str]]:
    names = getattr(roles, role)
    return [name for name in names if name not in roles.categories], [
        name for name in names if name in roles.categories
    ]


def _covariates(request: dict[str, tf.Tensor], roles: Roles, role: str, horizon: int) -> tf.Tensor:
    """Join a role's numbers and category codes, in the order in which its columns were declared."""
    numeric, categorical = _by_kind(roles, role)
    columns = {name: request[role][..., index] for index, name in enumerate(numeric)}
    for index, name in enumerate(categorical):
        labels = request[f"{role}_categories"][..., index]
        columns[name] = _codes(labels, roles.categories[name])
        if role == "future":
            is_unseen = tf.math.is_nan(columns[name]) & (labels != "")
            message = (
                f"future_categories has a category of {name!r} in the horizon that training did not have"
            )
            tf.debugging.assert_equal(tf.reduce_any(is_unseen[:, -horizon:]), False, message)
    return tf.stack([columns[name] for name in getattr(roles, role)], axis=-1)


def _codes(labels: tf.Tensor, categories: list[str]) -> tf.Tensor:
    """Number labels from 1: by an exact match, or else by the only category that differs in case."""
    spellings, indices = tf.unique(tf.reshape(labels, [-1]))
    for pattern, replacement in SPELLING_RULES:
        spellings = tf.strings.regex_replace(spellings, pattern, replacement)
    lowercase = pd.Series([category.lower() for category in categories], dtype="str").drop_duplicates(
        keep=False
    )
    exact = _look_up(spellings, pd.Series(categories))
    codes = tf.where(tf.math.is_nan(exact), _look_up(tf.strings.lower(spellings, "utf-8"), lowercase), exact)
    return tf.reshape(tf.gather(codes, indices), tf.shape(labels))


def _look_up(labels: tf.Tensor, keys: pd.Series) -> tf.Tensor:
    """Return one more than each label's index in `keys`, or NaN."""
    # Numbering the keys and the labels together needs no table that would have to be initialized.
    numbers = tf.unique(tf.concat([tf.constant(keys.tolist(), tf.string), labels], 0)).idx[len(keys) :]
    return tf.gather(np.append(keys.index + 1.0, np.nan), tf.minimum(numbers, len(keys)))


def _last(values: tf.Tensor, steps: int) -> tf.Tensor:
    """Keep the last `steps` of `(batch, time, columns)`, with NaN in front of a shorter history."""
    padded = tf.pad(values, [[0, 0], [steps, 0], [0, 0]], constant_values=np.nan)
    return tf.reshape(padded[:, -steps:], (values.shape[0] or -1, steps, values.shape[2]))
