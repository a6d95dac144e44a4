"""Read a long frame, a row per series and time, into a `Panel`."""

import logging
import re
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.categories import canonical, category_codes, with_one_spelling
from lstm_toolkit.data.cells import cell_error
from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.frequency import AxisFit, create_named_axis, infer_axis
from lstm_toolkit.data.gaps import check_size, refuse_ambiguous_gaps, reject_sparse_axis, with_zero_gaps
from lstm_toolkit.data.layouts import (
    drop_empty_series,
    find_key_columns,
    find_period_columns,
    has_column,
    melt_periods,
    move_index_to_columns,
)
from lstm_toolkit.data.panel import BY_ROW, Panel
from lstm_toolkit.data.periods import in_unfinished_period, natural_period, period_ticks
from lstm_toolkit.data.roles import Names, Roles, find_roles, has_time_name
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.data.time_formats import TimeFormat
from lstm_toolkit.data.timeline import Timeline, list_time_columns, read_timeline
from lstm_toolkit.data.values import as_numbers, is_dates
from lstm_toolkit.data.windows import offsets
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

BLANK_KEY = "(blank)"
SUBDAILY_FREQUENCY = r"(?i)[0-9 ]*(?:s|sec|seconds?|min|minutes?|b?h|hours?|hourly)"


@dataclass(frozen=True, kw_only=True)
class ReaderSettings:
    """The settings of `Forecaster` that determine how a table is read."""

    target: Names = None
    time: Names = None
    series: Names = None
    past: Names = ()
    future: Names = ()
    static: Names = ()
    categorical: Names = ()
    time_format: str | None = None
    frequency: str | int | None = None
    timezone: str | None = None
    aggregate: str | None = None
    gaps: str | None = None
    decimal: str | None = None
    dayfirst: bool | None = None

    @classmethod
    def from_attributes(cls, source: object) -> ReaderSettings:
        return cls(**{field.name: getattr(source, field.name) for field in fields(cls)})


def fit_reader(frame: pd.DataFrame, settings: ReaderSettings) -> tuple[LongFrameReader, Panel]:
    """Infer the column roles, time format and calendar. Return their reader, and `frame` as it reads it."""
    frame, roles = _infer_roles(move_index_to_columns(frame), settings)
    frame, series, keys = _identify_series(frame, roles, merges_repeats=bool(settings.aggregate))
    timeline, time_format = read_timeline(
        frame, series, roles, TimeFormat(settings.time_format), settings.dayfirst, settings.timezone
    )
    axis, fit, in_periods = _infer_calendar(timeline, settings)
    if time_format.name not in (settings.time_format, None, "steps"):
        logger.info("Reading the times with time_format=%s, from %s.", time_format.name, timeline.times.min())
    reader = LongFrameReader(
        roles,
        axis,
        time_format,
        in_periods,
        settings.aggregate,
        settings.gaps,
        settings.decimal,
        settings.dayfirst,
        fit.axis if in_periods and fit.axis.tolerance and fit.axis.unit in ("elapsed", "clock") else None,
    )
    panel, present = reader._build_panel(frame, keys, timeline, is_regular=fit.is_regular)
    if settings.gaps is None:
        refuse_ambiguous_gaps(panel, present, timeline, roles.targets, summed=settings.aggregate == "sum")
        if settings.frequency is None:
            reject_sparse_axis(panel, present, timeline)
    return reader, with_zero_gaps(panel, present, None) if settings.gaps == "zero" else panel


@dataclass(frozen=True)
class LongFrameReader:
    """Reads every frame with the column roles, time format and calendar that `fit_reader` inferred."""

    roles: Roles
    axis: TimeAxis
    time_format: TimeFormat
    in_periods: bool  # whether rows are grouped into periods, rather than lying on the axis already
    aggregate: str | None
    gaps: str | None
    decimal: str | None
    dayfirst: bool | None
    jitter_grid: TimeAxis | None = None  # Times are rounded to it first, so that 01:59:59.98 is in hour 2.

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> LongFrameReader:
        records = {"roles": Roles, "axis": TimeAxis, "time_format": TimeFormat, "jitter_grid": TimeAxis}
        return cls(
            **stored | {key: record(**stored[key]) for key, record in records.items() if stored.get(key)}
        )

    def apply_overrides(self, settings: ReaderSettings) -> LongFrameReader:
        """Return a copy that follows the settings that may change after `fit`."""
        time_format = replace(self.time_format, name=settings.time_format or self.time_format.name)
        return replace(self, time_format=time_format, decimal=settings.decimal, dayfirst=settings.dayfirst)

    def read(self, frame: pd.DataFrame, only_future: bool = False, until: int | None = None) -> Panel:
        """Read history, or with `only_future` a frame of known-future covariates, ignoring all else in it.

        For a partition of a frame, `until` is the `last_tick` of the whole.
        """
        frame, roles = move_index_to_columns(frame), self.roles
        if roles.period_column and not has_column(frame, roles.period_column):
            periods = find_period_columns(frame, min_count=1)[1]
            if len(periods):
                frame = drop_empty_series(frame, periods) if roles.period_column == roles.time else frame
                frame = melt_periods(frame, periods, roles.period_column, roles.targets[0])
        frame, series, keys = _identify_series(frame, roles, merges_repeats=bool(self.aggregate))
        timeline, _ = read_timeline(
            frame, series, roles, self.time_format, self.dayfirst, self.axis.zone, self.axis
        )
        panel, present = self._build_panel(frame, keys, timeline, only_future=only_future)
        return with_zero_gaps(panel, present, until) if self.gaps == "zero" and not only_future else panel

    def read_future(self, frame: pd.DataFrame) -> Panel:
        """Read known-future covariates. A frame without series columns, such as holidays, serves all."""
        if not self.roles.future:
            raise InputError(
                "The model has no known-future covariates. Name them with future= when training."
            )
        if self.time_format.name == "rows":
            raise InputError(
                "With time_format=rows, a future table has no times. Append its rows to the history instead, "
                "with an empty target."
            )
        frame = move_index_to_columns(frame)
        is_shared = not any(has_column(frame, name) for name in self.roles.series)
        roles = replace(self.roles, static=[], series=[] if is_shared else self.roles.series)
        return replace(self, roles=roles).read(frame, only_future=True)

    def _build_panel(
        self,
        frame: pd.DataFrame,
        keys: pd.DataFrame,
        timeline: Timeline,
        is_regular: bool = True,
        only_future: bool = False,
    ) -> tuple[Panel, np.ndarray]:
        """Return the panel, and a mask of its steps that have a row in `frame`."""
        axis, series, ticks = self.axis, timeline.series, self._compute_ticks(timeline, is_regular)
        values = {}
        for role in BY_ROW:
            names, dtype = getattr(self.roles, role), "float64" if role == "targets" else "float32"
            values[role] = np.full((len(frame), len(names)), np.nan, dtype)
            for index, name in enumerate(names if role == "future" or not only_future else []):
                values[role][:, index] = self._parse_values(frame, name, role)[timeline.rows]
        self._check_categories(frame, timeline, values["targets"], only_future)
        if self.aggregate:
            series, ticks, values = self._aggregated(timeline, axis, ticks, values)
        starts = ticks[np.flatnonzero(np.diff(series, prepend=-1))]
        steps = (ticks - starts[series]) // axis.step
        lengths = steps[np.flatnonzero(np.diff(series, append=-1))] + 1
        check_size(timeline, axis, lengths)
        rows, present = offsets(lengths)[series] + steps, np.zeros(lengths.sum(), bool)
        present[rows] = True
        for role, array in values.items():
            values[role] = np.full((len(present), array.shape[1]), np.nan, array.dtype)
            values[role][rows] = array
        return Panel(axis, keys, starts, lengths, static=self._static(frame, timeline), **values), present

    def _compute_ticks(self, timeline: Timeline, is_regular: bool) -> np.ndarray:
        if self.in_periods:
            grid, times = self.jitter_grid, timeline.times
            ticks = period_ticks(self.axis, grid.times(grid.ticks(times)) if grid else times)
        else:
            ticks = self.axis.ticks(timeline.times)
        timeline.check_no_stray(self.axis, ticks)
        if not self.in_periods:
            timeline.check_on_axis(self.axis, ticks, is_regular)
        if not self.aggregate:
            timeline.check_no_repeats(self.axis, ticks)
        return ticks

    def _parse_values(self, frame: pd.DataFrame, name: str, role: str) -> np.ndarray:
        column = frame[find_column(frame, name, role.removesuffix("s"))]
        if role == "targets" or name not in self.roles.categories:
            return as_numbers(column, self.decimal).to_numpy()
        return category_codes(column, self.roles.categories[name])

    def _check_categories(
        self, frame: pd.DataFrame, timeline: Timeline, targets: np.ndarray, only_future: bool
    ) -> None:
        """Reject an unseen future category after a series' last known target. Others count as missing."""
        for name, categories in self.roles.categories.items():
            is_future = name in self.roles.future
            if name in self.roles.series or (only_future and not is_future) or not has_column(frame, name):
                continue
            column = frame[find_column(frame, name, "categorical")]
            distinct = column.drop_duplicates()
            unseen = distinct[np.isnan(category_codes(distinct, categories)) & canonical(distinct).notna()]
            if unseen.empty:
                continue
            has_target = pd.Series(~np.isnan(targets[::-1]).all(axis=1))
            in_history = has_target.groupby(timeline.series[::-1]).cummax().to_numpy()[::-1]
            future_cells = column.iloc[timeline.rows[~in_history]]
            if is_future and future_cells.isin(unseen).any():
                raise cell_error(
                    future_cells[future_cells.isin(unseen)],
                    "was not seen in training, so its effect is unknown. Use a known category, such as "
                    f"{', '.join(map(repr, categories[:10]))}.",
                )
            logger.warning("%s", cell_error(unseen, "was not seen in training, and counts as missing."))

    def _static(self, frame: pd.DataFrame, timeline: Timeline) -> np.ndarray:
        static = np.full((len(timeline.firsts), len(self.roles.static)), np.nan, "float32")
        for index, name in enumerate(self.roles.static):
            if not has_column(frame, name):
                continue  # known series keep their stored value
            values = self._parse_values(frame, name, "static")[timeline.rows]
            first = pd.Series(values).groupby(timeline.series).first().to_numpy()
            if (differs := np.abs(values - first[timeline.series]) > 0).any():
                raise cell_error(
                    frame[find_column(frame, name, "static")].iloc[timeline.rows[differs]],
                    "differs from the series' first value, so it is not static. Use past= or future=.",
                )
            static[:, index] = first
        return static

    def _aggregated(
        self, timeline: Timeline, axis: TimeAxis, ticks: np.ndarray, values: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Combine a period's rows: targets as `aggregate` says, numbers by mean, categories by the last."""
        is_new = np.append(True, (np.diff(timeline.series) != 0) | (np.diff(ticks) != 0))
        period, combined = np.cumsum(is_new), {}
        known = np.flatnonzero(~np.isnan(values["targets"]).all(axis=1))
        if self.in_periods and known.size:
            unfinished = known[in_unfinished_period(timeline.subset(known), axis, ticks[known])]
            values["targets"][unfinished] = np.nan
            if unfinished.size:
                periods = ", ".join(map(str, axis.times(np.unique(ticks[unfinished])[-3:])))
                logger.info(
                    "Leaving out %d rows of periods covered only in part: %s.", unfinished.size, periods
                )
        for role, array in values.items():
            groups = pd.DataFrame(array).groupby(period, sort=False)
            if role == "targets":
                result = groups.agg(self.aggregate).where(groups.count() > 0).to_numpy()
            else:
                is_category = [name in self.roles.categories for name in getattr(self.roles, role)]
                result = np.where(is_category, groups.last(), groups.mean())
            combined[role] = result.astype(array.dtype)
        return timeline.series[is_new], ticks[is_new], combined


def _infer_roles(frame: pd.DataFrame, settings: ReaderSettings) -> tuple[pd.DataFrame, Roles]:
    """Return `frame` in the long layout, and the roles of its columns."""
    time, target, series, period_column = settings.time, settings.target, settings.series, None
    kind, periods = find_period_columns(frame)
    is_time_part = kind in ("month", "clock")
    # A setting or a column that already holds the target or the time rules out a column per period.
    names = [name for name in (target, None if is_time_part else time) if name is not None]
    is_long = any(not isinstance(name, str) or has_column(frame, name.split(",")[0]) for name in names)
    labels = [name for name in frame.columns if name not in periods.index]
    if len(periods) and not is_time_part:
        is_long |= any(has_time_name(name) or is_dates(frame[name]) for name in labels)
    if len(periods) and not is_long:
        target = target or "value"
        period_column = kind if is_time_part else str(time or kind)
        if not is_time_part:
            frame = drop_empty_series(frame, periods)
            time, series = period_column, find_key_columns(frame, labels) if series is None else series
        logger.info("Reading %d columns as periods, into %r and %r.", len(periods), period_column, target)
        frame = melt_periods(frame, periods, period_column, str(target))
    if settings.time_format == "rows" and not time and not any(map(has_time_name, frame.columns)):
        frame, time = frame.assign(step=range(len(frame))), "step"
    # Rows that are to be combined repeat their times anyway, so repeats then reveal no series.
    infer_series = settings.aggregate is None
    infer_clock = infer_series or bool(re.fullmatch(SUBDAILY_FREQUENCY, str(settings.frequency)))
    covariates = {key: getattr(settings, key) for key in ("past", "future", "static", "categorical")}
    roles = find_roles(frame, time, infer_series, infer_clock, target=target, series=series, **covariates)
    return frame, replace(roles, period_column=period_column)


def _identify_series(
    frame: pd.DataFrame, roles: Roles, merges_repeats: bool
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """Return `frame` with one spelling per series, each row's series index, and the key of each series."""
    names, frame = [find_column(frame, name, "series") for name in roles.series], frame.copy(deep=False)
    series = np.zeros(len(frame), np.int64)
    has_times = bool(roles.time_parts) or has_column(frame, roles.time)
    for name in names:
        if roles.period_column == roles.time and frame[name].hasnans:  # such as a country without provinces
            frame[name] = frame[name].astype("str").fillna(BLANK_KEY)
        others = [*(list_time_columns(frame, roles).values() if has_times else []), *set(names) - {name}]
        frame[name] = with_one_spelling(frame[name], frame[others] if others and not merges_repeats else None)
        codes, spellings = pd.factorize(frame[name], use_na_sentinel=False)
        codes = pd.factorize(canonical(pd.Series(spellings)))[0][codes]
        if (codes < 0).any():
            raise InputError(
                f"Column {name!r}, row {frame.index[codes.argmin()]}: the series has no name. "
                "Fill it in, or remove the row."
            )
        series = pd.factorize(series * len(spellings) + codes)[0]
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(series), prepend=-1))
    keys = {key: frame[name].iloc[first_rows].array for key, name in zip(roles.series, names, strict=True)}
    return frame, series, pd.DataFrame(keys, index=range(len(first_rows)))


def _infer_calendar(timeline: Timeline, settings: ReaderSettings) -> tuple[TimeAxis, AxisFit, bool]:
    """Return the axis, the fit of the rows' own times, and whether rows are grouped into periods."""
    named = None if settings.frequency is None else create_named_axis(settings.frequency, timeline.times)
    # With gaps=zero, an hour or a weekday that never has a row holds zeros too.
    allow_closed = settings.gaps != "zero"
    fit = infer_axis(timeline.times, timeline.series, None if settings.aggregate else named, allow_closed)
    axis, in_periods = fit.axis, bool(settings.aggregate and (named or not fit.is_regular))
    if in_periods:
        timeline.check_no_stray(axis, axis.ticks(timeline.times))  # or it would decide the period's length
        axis = named or natural_period(timeline)
    if not allow_closed and named is None and axis.has_business_days:
        axis = replace(axis, cycle=0, slots=(), origin=0)
    return axis, fit, in_periods
