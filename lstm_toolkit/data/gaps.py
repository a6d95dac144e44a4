"""Steps that have no row: unknown values, or days on which nothing was sold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.data.timeline import Timeline
from lstm_toolkit.errors import InputError

FREQUENT_GAPS = 0.05
MAX_EMPTY_STEPS = 50_000_000
# An axis is implausible below the first density, or below the second if few rows are one step apart.
MIN_DENSITY, MIN_SCATTERED_DENSITY = 0.1, 0.3


def check_size(line: Timeline, axis: TimeAxis, lengths: np.ndarray) -> None:
    """Refuse a frame whose empty steps alone would fill the memory."""
    if lengths.sum() - len(line.rows) > MAX_EMPTY_STEPS:
        longest = lengths.argmax()
        first, last = line.firsts[longest], line.lasts[longest]
        rows = line.column.index[line.rows[[first, last]]]
        raise InputError(
            f"At a step of {axis}, the series have over {MAX_EMPTY_STEPS:,} empty steps. The longest runs "
            f"from {line.times[first]} (row {rows[0]}) to {line.times[last]} (row {rows[1]}). Correct a "
            "wrong time, or choose longer periods with frequency= and aggregate=."
        )


def refuse_ambiguous_gaps(
    panel: Panel, present: np.ndarray, line: Timeline, names: list[str], summed: bool
) -> None:
    """Stop where a count is never zero but often absent: exports of sales omit the days without any."""
    if present.all():
        return
    series, steps = panel.row_places()
    in_history = steps < panel.ends[series]
    absent = ~present & in_history
    for name, values in zip(names, panel.targets.T, strict=True):
        known = values[~np.isnan(values)]
        is_count = known.size and (known > 0).all() and (summed or (known % 1 == 0).all())
        if is_count and absent.sum() > FREQUENT_GAPS * in_history.sum():
            gap = absent.argmax()
            time = panel.axis.times(panel.ticks(series[[gap]], steps[[gap]]))[0]
            after = np.argmax((line.series == series[gap]) & (line.times > time))
            before, after = line.column.index[line.rows[[after - 1, after]]]
            raise InputError(
                f"{name!r} is never zero, but {absent.sum() / in_history.sum():.0%} of the steps have no "
                f"row, first {time}, between rows {before} and {after}. Set gaps=zero if an absent row "
                "means that nothing was sold or counted, or gaps=missing if the value is unknown."
            )


def reject_sparse_axis(panel: Panel, present: np.ndarray, timeline: Timeline) -> None:
    """Reject an inferred axis on which few steps have a row in any series."""
    if present.mean() >= MIN_SCATTERED_DENSITY:
        return
    series, steps = panel.row_places()
    tick_gaps = np.diff(np.unique(panel.ticks(series[present], steps[present]))) / panel.axis.step
    density = (len(tick_gaps) + 1) / (tick_gaps.sum() + 1)
    if density < (MIN_SCATTERED_DENSITY if np.median(tick_gaps) > 1 else MIN_DENSITY):
        raise InputError(
            f"Column {timeline.column.name!r} runs from {timeline.times.min()} to {timeline.times.max()} at "
            f"a step of {panel.axis}, and {1 - present.mean():.0%} of the steps have no row. Set "
            "time_format= if these times are misread, frequency= and aggregate= for longer periods, or else "
            "gaps=zero or gaps=missing."
        )


def with_zero_gaps(panel: Panel, present: np.ndarray, until: int | None) -> Panel:
    """Make absent targets zero. With dates, series run on to the frame's last day, having sold nothing.

    For a piece of a frame, `until` is the tick of that day.
    """
    ends, last = panel.ends, panel.last_tick if until is None else until
    if panel.axis.unit != "integer" and last is not None:
        ends = np.where(ends > 0, (last - panel.starts) // panel.axis.step + 1, 0)
    longer = panel.cut(0, np.maximum(panel.lengths, ends))
    series, steps = longer.row_places()
    absent = steps < ends[series]
    absent[steps < panel.lengths[series]] &= ~present
    longer.targets[absent] = 0
    # Left empty, a known-future covariate would tell the model exactly which days sell nothing.
    carried = {
        role: np.where(absent[:, None], pd.DataFrame(values).groupby(series).ffill(), values).astype(
            "float32"
        )
        for role, values in (("past", longer.past), ("future", longer.future))
    }
    return replace(longer, past=carried["past"], future=carried["future"])
