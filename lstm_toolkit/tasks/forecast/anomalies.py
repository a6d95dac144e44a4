"""Score each value against forecasts made before it, flag the extreme ones, and group those into events."""

import math

import numpy as np
import pandas as pd
from scipy import stats

from lstm_toolkit.data.panel import places
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.messages import progress
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.forecasts import observed_frame
from lstm_toolkit.tasks.forecast.prediction import Predict

COLUMNS = ("score", "is_anomaly", "event")
INTERVAL_LEVEL = 95.0  # the interval whose half width is the unit of an error
ORIGINS_PER_WINDOW, MIN_HISTORY_STEPS = 96, 8
MIN_SPAN, MAX_SPAN = 16, 128
MAX_ERROR = 30.0  # in standard deviations
NORMAL_MEDIAN_ERROR = stats.norm.ppf(0.75)
PRIOR_VALUE_COUNT = 100  # normal errors count as this many values when a threshold is calibrated
MAX_EVENT_GAP = 2  # unflagged steps within one event


def detect_anomalies(
    predict: Predict, inputs: WindowInputs, roles: Roles, first_ticks: np.ndarray, false_alarm_rate: float
) -> pd.DataFrame:
    """Return a row for each target and step, from each series' tick in `first_ticks` on.

    `inputs.plan` must ask for `INTERVAL_LEVEL` alone.
    """
    panel, plan = inputs.panel, inputs.plan
    span = int(np.clip(2 * plan.season, MIN_SPAN, MAX_SPAN))
    # The short leads expose spikes. The long ones expose shifts, which a one-step forecast follows at once.
    leads = np.array([1, 2, *(math.ceil(span * factor) for factor in (0.25, 0.5, 1, 1.5, 2))], "int32")
    errors, forecasts = _compute_errors(predict, inputs, leads)
    table = observed_frame(panel, roles)
    series, steps = panel.row_places()
    is_listed = np.tile(steps < panel.ends[series], inputs.targets)
    errors, groups = (
        errors[is_listed],
        (np.arange(inputs.targets)[:, None] * len(panel.ends) + series).ravel()[is_listed],
    )
    # An anomaly contaminates the forecasts that start at it. The minimum and the median ignore those.
    short_error, long_leads = np.fmin(errors[:, 0], errors[:, 1]), pd.DataFrame(errors[:, 2:])
    long_error = long_leads[long_leads.count(axis=1) >= 3].median(axis=1).reindex(long_leads.index).to_numpy()
    scores = _compute_scores(np.fmax(short_error, long_error), table["actual"], groups, span)
    # A shift makes many long-lead errors large, so their tail is taken from the short leads, and only their
    # scale from their own median.
    thresholds = _calibrate_thresholds(pd.Series(short_error), groups, false_alarm_rate)[groups]
    medians = (
        pd.DataFrame({"short_error": short_error, "long_error": long_error})
        .groupby(groups)
        .transform("median")
    )
    ratio = (
        (medians["long_error"] / medians["short_error"].clip(lower=NORMAL_MEDIAN_ERROR))
        .clip(lower=1)
        .to_numpy()
    )
    is_anomaly = (short_error > thresholds) | (long_error > thresholds * ratio)
    is_requested = np.tile(panel.ticks(series, steps) >= first_ticks[series], inputs.targets)[is_listed]
    return table.assign(
        forecast=forecasts[is_listed],
        score=scores,
        is_anomaly=is_anomaly,
        event=_number_events(is_anomaly & is_requested, groups),
    )[is_requested].reset_index(drop=True)


def _compute_errors(
    predict: Predict, inputs: WindowInputs, leads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's error at each lead in standard deviations, and its one-step forecast.

    Rows are those of `inputs.values`.
    """
    panel = inputs.panel
    errors = np.full((len(inputs.values), len(leads)), np.nan, "float32")
    forecasts, deviations = np.full(len(inputs.values), np.nan), stats.norm.ppf(0.5 + INTERVAL_LEVEL / 200)
    examples_by_count = _group_windows(inputs)
    with progress("Scoring", int(panel.ends.sum()) * inputs.targets, "values") as bar:
        for count, examples in examples_by_count.items():
            origin = np.arange(count, dtype="int32")[::-1]
            lead = np.broadcast_to(leads, (count, len(leads)))
            offsets = lead - origin[:, None] - 1
            for indices in inputs.group_by_length(examples):
                batch = examples[indices]
                lower, median, upper = (
                    predict(inputs(batch, origin, lead)).swapaxes(0, 1).reshape(3, len(batch), *lead.shape)
                )
                rows = batch["origin"][:, None, None] + offsets
                is_inside = rows < batch["stop"][:, None, None]
                rows = (rows + batch["target"][:, None, None].astype(int) * len(panel.targets))[is_inside]
                columns = np.broadcast_to(np.arange(len(leads)), is_inside.shape)[is_inside]
                error, median = inputs.values[rows] - median[is_inside], median[is_inside]
                width = np.where(error > 0, upper[is_inside] - median, median - lower[is_inside])
                errors[rows, columns] = _divide_capped(np.abs(error), width / deviations)
                forecasts[rows[columns == 0]] = median[columns == 0]
                bar.update(len(batch) * count)
    return errors, forecasts


def _compute_scores(errors: np.ndarray, values: pd.Series, groups: np.ndarray, span: int) -> np.ndarray:
    """Return the exponentially weighted root mean square of the errors, with NaN where they are.

    A value's distance from the mean of all values before it counts if that is larger. It keeps the score
    high during a long excursion, to which the forecasts adapt.
    """
    previous = values.groupby(groups).shift().groupby(groups).expanding(MIN_HISTORY_STEPS)
    distances = _divide_capped(
        np.abs(values.to_numpy() - previous.mean().to_numpy()), previous.std().to_numpy()
    )
    combined = np.where(np.isnan(errors), np.nan, np.fmax(errors, distances))
    mean_squares = pd.Series(combined**2).groupby(groups).ewm(span=span).mean().to_numpy()
    return np.where(np.isnan(errors), np.nan, np.sqrt(mean_squares))


def _divide_capped(errors: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return at most `MAX_ERROR`, and 0 for no error, also where the deviation is 0."""
    return errors / (np.maximum(deviations, errors / MAX_ERROR) + np.finfo(float).tiny)


def _group_windows(inputs: WindowInputs) -> dict[int, np.ndarray]:
    """Return windows that together make every step an origin, by the number of last steps that each serves.

    The transform's statistics end at a window's first origin. A window therefore adds at most a quarter to
    that history, and serves one origin where that history is constant and the next steps are not.
    """
    panel, lookback = inputs.panel, inputs.plan.lookback
    max_count = 1 if inputs.plan.is_bidirectional else max(min(ORIGINS_PER_WINDOW, lookback // 4), 1)
    bounds = [MIN_HISTORY_STEPS]
    while bounds[-1] < panel.ends.max():
        bounds.append(bounds[-1] + min(bounds[-1] // 4, max_count))
    series, windows, target = np.nonzero(
        (panel.ends[:, None] > bounds[:-1])[:, :, None].repeat(inputs.targets, 2)
    )
    starts, counts = np.array(bounds)[windows], np.diff(bounds)[windows]

    change_counts = (pd.DataFrame(panel.targets).ffill().diff().abs() > 0).cumsum().to_numpy()
    steps = (
        np.maximum(starts + counts - 1 - lookback, 0),
        starts - 1,
        np.minimum(starts + counts, panel.ends[series]) - 1,
    )
    at_start, at_origin, at_end = (change_counts[panel.offsets[series] + step, target] for step in steps)
    is_split = (at_start == at_origin) & (at_origin < at_end)
    rows, offsets = places(np.where(is_split, counts, 1))
    counts, starts = np.where(is_split, 1, counts)[rows], starts[rows] + offsets
    examples = inputs.create_examples(
        series[rows], target[rows], starts + counts - 1, panel.ends[series[rows]]
    )
    return {count: examples[counts == count] for count in np.unique(counts).tolist()}


def _calibrate_thresholds(errors: pd.Series, groups: np.ndarray, false_alarm_rate: float) -> np.ndarray:
    """Return each group's threshold, from an exponential tail through its 75th and 95th percentiles.

    Those are robust to a few percent of anomalies. The threshold is never below that of normal errors.
    """
    by_group, index = errors.groupby(groups), np.arange(groups.max() + 1)
    normal = stats.norm.ppf([0.875, 0.975])
    weight = (by_group.count() / (by_group.count() + PRIOR_VALUE_COUNT)).reindex(index, fill_value=0)
    low, high = (
        weight * by_group.quantile(level).reindex(index).fillna(0) + (1 - weight) * prior
        for level, prior in zip((0.75, 0.95), normal, strict=True)
    )
    tail_steps = math.log(0.05 / false_alarm_rate) / math.log(5)
    threshold = np.maximum(high + (high - low) * tail_steps, stats.norm.isf(false_alarm_rate / 2))
    return np.minimum(threshold.to_numpy(), 0.9 * MAX_ERROR)


def _number_events(is_anomaly: np.ndarray, groups: np.ndarray) -> pd.arrays.IntegerArray:
    """Number the runs of flagged rows from 1. Other rows have no number."""
    rows = np.flatnonzero(is_anomaly)
    is_first = (np.diff(rows, prepend=-np.inf) > MAX_EVENT_GAP + 1) | (np.diff(groups[rows], prepend=-1) != 0)
    events = np.zeros(len(is_anomaly), "int64")
    events[rows] = np.cumsum(is_first)
    return pd.arrays.IntegerArray(events, ~is_anomaly)
