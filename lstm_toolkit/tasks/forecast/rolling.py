"""Forecast from given origins, and choose a backtest's origins."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral

import numpy as np

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.data.windows import Windows
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import progress
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.forecasts import FORECAST_ARRAYS, Forecasts, check_size
from lstm_toolkit.tasks.forecast.plan import Plan
from lstm_toolkit.tasks.forecast.prediction import Predict

DEFAULT_WINDOWS = 5


def predict_examples(
    predict: Predict, inputs: WindowInputs, examples: np.ndarray, report: Callable[[int], object] = int
) -> np.ndarray:
    """Return `(examples, outputs, horizon)`, and call `report` with the size of each finished batch."""
    quantiles = np.empty(
        (len(examples), len(inputs.plan.outputs), inputs.plan.horizon), inputs.plan.precision
    )
    for indices in inputs.group_by_length(examples):
        quantiles[indices] = predict(inputs(examples[indices]))
        report(len(indices))
    return quantiles


def forecast(predict: Predict, inputs: WindowInputs, examples: np.ndarray, roles: Roles) -> Forecasts:
    panel, series = inputs.panel, examples["series"]
    with progress("Forecasting", len(examples), "windows") as bar:
        quantiles = predict_examples(predict, inputs, examples, bar.update)
    first_tick = panel.ticks(series, examples["origin"] - examples["first"])
    return Forecasts(
        roles, inputs.plan, panel.axis, panel.keys, series, examples["target"], first_tick, quantiles
    )


def forecast_windows(
    predict: Predict, inputs: WindowInputs, windows: Windows, roles: Roles
) -> tuple[np.ndarray, Forecasts]:
    """Return the examples of `windows`, and their forecasts."""
    check_size(inputs.count(windows), inputs.plan.horizon)
    examples = inputs.examples(replace(windows, lengths=inputs.panel.lengths))
    return examples, forecast(predict, inputs, examples, roles)


def inputs_of(panel: Panel, plan: Plan) -> WindowInputs:
    """Add a horizon of empty steps to each series, so that windows past its end know their dates."""
    check_size(len(panel.lengths) * panel.targets.shape[1], plan.horizon)
    return WindowInputs(panel.cut(0, panel.ends + plan.horizon), plan)


def choose_origins(
    ends: np.ndarray, seen: np.ndarray, plan: Plan, windows: int | None, stride: int | None
) -> Windows:
    """Lay out a backtest. `seen` is the number of steps of each series that the model was trained on."""
    for name, value in (("windows", windows), ("stride", stride)):
        if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= 10**9):
            raise InputError(f"{name}={value!r} is not allowed: it must be a whole number, at least 1.")
    stride, last = stride or plan.horizon, ends - plan.horizon
    # A short series gets fewer windows, so that a third of it remains as history.
    fitting = np.minimum((last - np.maximum(ends // 3, 2)) // stride + 1, windows or DEFAULT_WINDOWS)
    start = np.where(fitting > 0, last - (fitting - 1) * stride, ends)
    origins = Windows(
        ends, plan.lookback, plan.horizon, stride, min_history=1, align="start", start=start, stop=ends
    )
    if windows is None and ((seen > 0) & (seen < ends)).any():
        return replace(origins, start=np.where(seen > 0, seen, start), min_future=1)
    if not len(origins):
        raise InputError(
            f"No series is long enough to backtest a horizon of {plan.horizon}: the longest has {ends.max()} "
            "steps, and a third of a series must remain as history."
        )
    return origins


def one_by_one(origins: Windows) -> Iterator[Windows]:
    """Yield the first window of every series, then the second, and so on."""
    for number in range(origins.counts.max()):
        start = np.add(origins.start, number * origins.stride)
        stop = np.minimum(start + origins.horizon, origins.lengths)
        yield replace(origins, start=start, stop=stop, stride=origins.horizon)


def join_folds(folds: list[tuple[np.ndarray, Forecasts]]) -> tuple[np.ndarray, Forecasts]:
    """Join results of `forecast_windows` on one panel, in the order of series, origin and target."""
    arrays: dict = {
        name: np.concatenate([getattr(fold, name) for _, fold in folds]) for name in FORECAST_ARRAYS
    }
    order = np.lexsort((arrays["target"], arrays["first_tick"], arrays["series"]))
    examples = np.concatenate([examples for examples, _ in folds])[order]
    return examples, replace(folds[0][1], **{name: values[order] for name, values in arrays.items()})
