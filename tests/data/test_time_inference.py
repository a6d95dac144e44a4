"""Time formats, calendars and layouts. Each case must reproduce and continue the times it was built from."""

import json
from datetime import UTC

import dateutil.tz
import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data.long_frame import LongFrameReader, ReaderSettings, fit_reader
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.errors import InputError
from lstm_toolkit.runs.migrations.stored_run import StoredRun
from lstm_toolkit.runs.migrations.time_axis import migrate_format_1


def create_frame(times, name="date"):
    return pd.DataFrame({name: times, "y": np.arange(len(times)) + 0.5})


def fit(frame, **settings):
    """Return the reader as a run restores it, and the panel."""
    reader, panel = fit_reader(frame, ReaderSettings(**settings))
    restored = LongFrameReader.from_json(json.loads(json.dumps(reader.to_json())))
    assert restored == reader
    return restored, panel


def list_times(panel, step_count=None):
    steps = np.arange(step_count or panel.lengths[0])
    return panel.axis.times(panel.ticks(np.zeros_like(steps), steps)).tolist()


def assert_continues(frame, expected_times, **settings):
    """Fit on all but the last four rows, then read the next row alone."""
    reader, panel = fit(frame[:-4], **settings)
    assert panel.lengths.tolist() == [len(frame) - 4]
    assert list_times(panel, len(frame)) == list(expected_times)
    assert list_times(reader.read(frame[-4:-3])) == [expected_times[-4]]
    return panel


def create_range(start, count, frequency):
    return pd.date_range(start, periods=count, freq=frequency)


@pytest.mark.parametrize(
    ("pattern", "start", "count", "frequency"),
    [
        *[(pattern, "2023-01-01", 369, "D") for pattern in ("%y/%m/%d", "%d.%m.%y", "%m/%d/%y", "%y%m%d")],
        *[(pattern, "2022-05-01", 35, "D") for pattern in ("%y-%m-%d", "%d-%m-%y", "%Y%j")],
        *[
            (pattern, "2015-01-01", 40, "MS")
            for pattern in ("%d/%m/%Y", "%m/%d/%Y", "%m/%y", "%y-%m", "%b-%y")
        ],
        *[(pattern, "2019-06-03", 99, "7D") for pattern in ("%G-W%V", "%GW%V", "%G%V", "%G-%V", "%G-W%V-%u")],
        *[(pattern, "2024-03-05", 90, "h") for pattern in ("%Y%m%d%H", "%Y%m%d%H%M", "%d/%m/%Y %H:%M")],
        *[(pattern, "2008-01-01", 40, "MS") for pattern in ("%y%m", "%y-%b", "%b %y")],
        ("%d%m%Y", "2021-01-01", 90, "D"),
        ("FY%Y", "2005-01-01", 12, "YS"),
        ("%Y%m", "2018-01-01", 14, "MS"),
        ("%m/%d/%y", "1955-01-31", 700, "ME"),
        ("%b-%y", "1949-01-01", 144, "MS"),
    ],
)
def test_format_with_regular_axis_is_selected(pattern, start, count, frequency):
    times = create_range(start, count, frequency)
    assert_continues(create_frame(times.strftime(pattern)), times)


@pytest.mark.parametrize("template", ["Q{q}-{yy}", "{q}Q{yy}", "{yy}Q{q}", "Q{q}/{y}", "{y}{q}", "{y}0{q}"])
def test_quarters_are_parsed(template):
    times = create_range("1997-01-01", 24, "QS")
    texts = [template.format(q=time.quarter, y=time.year, yy=f"{time:%y}") for time in times]
    assert_continues(create_frame(texts), times)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_times_are_utc_instants(unit):
    times = create_range("2022-10-29", 200, "15min")
    frame = create_frame(times.as_unit(unit).asi8, "t")
    assert_continues(frame, times)
    assert_continues(frame, times.tz_localize(UTC), timezone="Europe/Rome")
    assert list_times(fit(frame, time_format="steps")[1]) == frame["t"].tolist()


def test_year_span_is_not_a_year_and_month():
    frame = create_frame([f"{year}-{(year + 1) % 100:02}" for year in range(2001, 2012)])
    assert_continues(frame, create_range("2001", 11, "YS"))


def test_hour_24_is_the_next_midnight():
    frame = create_frame([f"2024-02-0{day} {hour:02}:00" for day in (1, 2) for hour in range(1, 25)])
    assert_continues(frame, create_range("2024-02-01 01:00", 48, "h"))


def test_decimal_years_are_months():
    assert_continues(
        create_frame((1960 + np.arange(40) / 12).round(3), "time"), create_range("1960", 40, "MS")
    )


@pytest.mark.parametrize("start", [200_001, 202_401, 10**9, 30_000])
def test_counter_stays_integer(start):
    assert fit(create_frame(start + np.arange(40), "step"))[1].axis == TimeAxis("integer")


@pytest.mark.parametrize(
    ("texts", "time_format", "last_time"),
    [
        (create_range("2022-03-01", 12, "D").strftime("%d/%m/%Y"), "dmy", pd.Timestamp("2022-03-12")),
        (create_range("2022-03-01", 12, "D").strftime("%d/%m/%y"), "mdy", pd.Timestamp("2022-12-03")),
        (create_range("2022-03-01", 61, "D").strftime("%b %d"), "rows", 60),
        (create_range("2022-01-01", 365, "D").strftime("%d/%m"), "rows", 364),
        (create_range("2022-01-01", 31, "D").strftime("%d-%b"), "rows", 30),
        ([f"Dec-{year}" for year in range(11, 20)], "%b-%y", pd.Timestamp("2019-12-01")),
        ([f"visit {letter}" for letter in "abcdef"], "rows", 5),
    ],
)
def test_ambiguous_column_requires_time_format(texts, time_format, last_time):
    with pytest.raises(InputError, match="time_format="):
        fit(create_frame(texts))
    assert list_times(fit(create_frame(texts), time_format=time_format)[1])[-1] == last_time


def test_invalid_date_does_not_change_the_format():
    texts = create_range("2023-01-01", 365, "D").strftime("%d.%m.%y").tolist()
    texts[58] = "31.02.23"
    with pytest.raises(InputError, match=r"row 58: '31\.02\.23' is not a date"):
        fit(create_frame(texts))


@pytest.mark.parametrize("time_format", ["%d.%m.%Y", "%Q", "iso"])
def test_wrong_time_format_is_named(time_format):
    with pytest.raises(InputError, match=f"time_format={time_format}"):
        fit(create_frame(["03/25/2024", "03/26/2024"]), time_format=time_format)


def test_dates_half_converted_by_a_spreadsheet_require_time_format():
    times = create_range("2021-01-01", 369, "D")
    frame = create_frame(np.where(times.day <= 12, times.strftime("%Y-%d-%m"), times.strftime("%d/%m/%Y")))
    with pytest.raises(InputError, match="time_format=ydm"):
        fit(frame)
    assert fit(frame, time_format="ydm")[1].targets[:, 0].tolist() == frame["y"].tolist()


def test_later_frame_may_use_iso_dates():
    reader, _ = fit(create_frame(create_range("2020-01-01", 20, "MS").strftime("%Y%m")))
    assert list_times(reader.read(create_frame(["2021-09-01"]))) == [pd.Timestamp("2021-09-01")]


@pytest.mark.parametrize(
    ("frequency", "patterns", "time"),
    [
        ("30min", {"Day": "%m/%d/%Y", "Start": "%I:%M %p"}, None),
        ("h", {"Date": "%Y-%m-%d", "Time": "%H.%M.%S"}, None),
        ("h", {"date": "%Y%m%d", "Hour": "%H"}, None),
        ("30min", {"date": "%Y-%m-%d", "time": "%H%M"}, None),
        ("20min", {"YEAR": "%Y", "MO": "%m", "DY": "%d", "HR": "%H", "minute": "%M"}, None),
        ("D", {"year": "%Y", "doy": "%j"}, None),
        ("7D", {"year": "%G", "week": "%V"}, None),
        ("MS", {"Year": "%Y", "Period": "%B"}, None),
        ("D", {"a": "%Y", "b": "%m", "c": "%d"}, "a,b,c"),
        ("h", {"a": "%Y-%m-%d", "b": "%H"}, ["a", "b"]),
    ],
)
def test_time_in_several_columns(frequency, patterns, time):
    times = create_range("2019-07-01", 150, frequency)
    frame = pd.DataFrame({name: times.strftime(pattern) for name, pattern in patterns.items()}).assign(y=0.5)
    assert_continues(frame, times, time=time)
    reader, _ = fit(frame, time=time)
    assert list_times(reader.read(create_frame(times, reader.roles.time))) == times.tolist()


def test_time_of_a_daily_measurement_is_not_part_of_the_axis():
    frame = create_frame(create_range("2024-01-01", 20, "D").repeat(2)).assign(ward=["a", "b"] * 20)
    reader, panel = fit(frame.assign(time=[f"08:{minute:02}" for minute in range(40)]))
    assert (reader.roles.series, str(panel.axis)) == (["ward"], "1 day")


@pytest.mark.parametrize(("name", "day_count", "time"), [("hour", 30, "date"), ("slot", 2, None)])
def test_implausible_series_column_is_not_inferred(name, day_count, time):
    frame = create_frame(create_range("2024-01-01", day_count, "D").repeat(24))
    frame[name] = np.tile(range(24), day_count)
    with pytest.raises(InputError, match=f"24 series.*time=date,{name}.*series={name}"):
        fit(frame, time=time, target="y")
    assert len(fit(frame, series=name, target="y")[1].lengths) == 24


def create_retail_calendar():
    """Return the ends of 4-5-4 periods, in years that end on the Saturday nearest to January 31."""
    year_ends = create_range(
        "2011-01-01", 14, pd.offsets.FY5253(weekday=5, startingMonth=1, variation="nearest")
    )
    offsets = pd.to_timedelta(7 * np.cumsum([0, *[4, 5, 4] * 4])[:-1], unit="D")
    return pd.DatetimeIndex([year_end + offset for year_end in year_ends for offset in offsets])


def select_times(times, predicate):
    return times[predicate(times)]


@pytest.mark.parametrize(
    ("times", "cycle_lengths"),
    [
        (
            create_range("2024-01-03 08:00", 300, pd.offsets.BusinessHour(start="08:00", end="18:00")),
            {"day": 10},
        ),
        (
            select_times(
                create_range("2024-01-01 09:30", 288 * 12, "5min"),
                lambda times: (
                    (times.day_of_week < 5) & times.isin(times[times.indexer_between_time("9:30", "15:55")])
                ),
            ),
            {"hour": 12, "day": 78, "week": 390},
        ),
        (
            select_times(
                pd.date_range("2024-03-04", periods=24 * 42, freq="h", tz="Europe/Oslo"),
                lambda times: (
                    (times.hour >= 10) & (times.hour < np.array([18] * 5 + [13, 0])[times.day_of_week])
                ),
            ),
            {"week": 43},
        ),
        (
            create_range("2024-01-01", 30, "D").repeat(3) + pd.to_timedelta([7, 12, 20] * 30, unit="h"),
            {"day": 3},
        ),
        (create_range("2020-01-01", 60, "SME"), {"year": 24}),
        (create_range("2020-01-01", 60, "SME").map(pd.offsets.BDay().rollback), {"year": 24}),
        (
            select_times(create_range("2020-01-01", 500, "D"), lambda times: times.day.isin([1, 11, 21])),
            {"year": 36},
        ),
        (create_range("2020-01-01", 40, "WOM-3FRI"), {"year": 12}),
        (pd.Timestamp("2020-02-01") + pd.to_timedelta(np.cumsum([35, 28, 28] * 9), unit="D"), {"year": 12}),
        (create_retail_calendar(), {"year": 12}),
    ],
)
def test_calendar_is_continued(times, cycle_lengths):
    axis = assert_continues(create_frame(times), times).axis
    assert axis.get_cycle_lengths().items() >= cycle_lengths.items()
    _, panel = fit(create_frame(times).drop([9, 10]))
    assert list_times(panel) == times.tolist()
    assert np.flatnonzero(np.isnan(panel.targets)).tolist() == [9, 10]


def test_cycle_lengths_of_constant_steps():
    hourly = fit(create_frame(create_range("2024", 9, "h")))[1].axis.get_cycle_lengths()
    assert list(hourly.items()) == [("day", 24), ("week", 168), ("year", 8765.82)]
    assert TimeAxis("integer").get_cycle_lengths() == {}


def test_weeks_shifted_by_a_holiday():
    mondays = create_range("2022-01-03", 70, "7D")
    shifts = pd.to_timedelta(np.isin(np.arange(70), [0, 15, 21, 51, 65]).astype(int), unit="D")
    assert_continues(create_frame(mondays + shifts), mondays)


@pytest.mark.parametrize(
    "settings", [{}, {"frequency": "10min"}, {"frequency": "10min", "aggregate": "mean"}]
)
def test_jitter_is_rounded_to_the_grid(settings):
    times = create_range("2024-05-01", 200, "10min")
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-20, 21, 200), unit="s")
    panel = assert_continues(create_frame(times + jitter), times, **settings)
    assert not np.isnan(panel.targets).any()


@pytest.mark.parametrize("frequency", ["7D", "h"])
def test_extra_time_does_not_become_a_slot(frequency):
    times = create_range("2024-01-01", 150, frequency)
    with pytest.raises(InputError, match=r"row 9.*does not fit"):
        fit(create_frame(times.insert(9, times[8] + (times[1] - times[0]) * 2 / 7)))


def test_jitter_with_a_long_outage():
    times = create_range("2024-05-01", 300, "5min")
    jitter = pd.to_timedelta(np.random.default_rng(0).normal(0, 2, 300), unit="s")
    assert list_times(fit(create_frame(times + jitter).drop(range(100, 200)))[1]) == times.tolist()


def test_random_gaps_are_not_a_calendar():
    random = np.random.default_rng(0)
    for frequency, expected in [("D", "1 day"), ("h", "1 hour")] * 10:
        times = create_range("2024-01-01", random.integers(150, 900), frequency)
        assert str(fit(create_frame(times[random.random(len(times)) < 0.7]))[1].axis) == expected


def test_mostly_empty_axis_requires_a_setting():
    days = pd.to_timedelta(np.cumsum(np.random.default_rng(0).integers(1, 22, 60)), unit="D")
    frame = create_frame(pd.Timestamp("2020-01-01") + days)
    with pytest.raises(InputError, match=r"9\d% of the steps have no row.*gaps=missing"):
        fit(frame)
    assert str(fit(frame, gaps="missing")[1].axis) == "1 day"


@pytest.mark.parametrize(
    "alias", ["QE", "YE", "W-SUN", "W-WED", "QS-FEB", "BME", "SMS", "bh", "250ms", "YE-JUN"]
)
def test_pandas_alias_names_the_axis(alias):
    times = create_range("2001-01-01", 30, alias)
    assert_continues(create_frame(times), times, frequency=alias)


@pytest.mark.parametrize("alias", ["QE", "YE", "W-SUN", "W-WED", "QS-FEB", "YE-JUN", "SMS"])
def test_pandas_alias_aggregates_as_resample_does(alias):
    frame = create_frame(pd.date_range("2019-02-12", "2023-08-22"))
    _, panel = fit(frame, frequency=alias, aggregate="sum")
    actual = pd.Series(panel.targets[:, 0], list_times(panel)).dropna()
    assert actual.to_dict() == frame.resample(alias, on="date")["y"].sum().iloc[1:-1].to_dict()


@pytest.mark.parametrize(
    "zone", ["dateutil/America/Chicago", dateutil.tz.tzutc(), dateutil.tz.tzoffset(None, 3600)]
)
def test_dateutil_zone(zone):
    times = pd.date_range("2024-03-08", periods=90, freq="h", tz=zone)
    assert_continues(create_frame(times), times)


@pytest.mark.parametrize(
    ("headers", "times"),
    [
        ([f"{year} [YR{year}]" for year in range(2001, 2007)], list(range(2001, 2007))),
        ([f"d_{day}" for day in range(1, 7)], list(range(1, 7))),
        ([f"1/{day}/20" for day in range(22, 28)], create_range("2020-01-22", 6, "D").tolist()),
    ],
)
def test_column_per_period(headers, times):
    values = pd.DataFrame(np.arange(18).reshape(3, 6) + 0.5, columns=headers)
    frame = pd.concat(
        [pd.DataFrame({"region": list("nns"), "item": list("aba"), "code": [7, 8, 9]}), values], axis=1
    )
    reader, panel = fit(frame)
    assert (reader.roles.series, list_times(panel)) == (["region", "item"], times)
    assert panel.targets[:, 0].tolist() == values.to_numpy().ravel().tolist()
    assert list_times(reader.read(frame.drop(columns=headers[:-2]))) == times[-2:]


def test_row_per_year_and_column_per_month():
    months = create_range("2010", 36, "MS")
    frame = pd.DataFrame(np.arange(36).reshape(3, 12) + 0.5, columns=months[:12].strftime("%b"))
    _, panel = fit(frame.assign(Year=[2010, 2011, 2012], Annual=1.5))
    assert (list_times(panel), panel.targets[:, 0].tolist()) == (months.tolist(), list(np.arange(36) + 0.5))


@pytest.mark.parametrize("times", [create_range("2024", 5, "D"), create_range("2024", 5, "D").date, range(5)])
def test_unnamed_index_levels(times):
    reader, panel = fit(pd.Series(0.5, pd.MultiIndex.from_product([["a", "b"], times])))
    assert (reader.roles.time, reader.roles.series, panel.lengths.tolist()) == ("time", ["series"], [5, 5])


def test_category_is_matched_ignoring_case_and_unseen_future_category_is_rejected():
    frame = create_frame(range(4), "t").assign(promo=["Yes", "No"] * 2)
    reader, panel = fit(frame, future="promo")
    np.testing.assert_array_equal(
        reader.read_future(frame.assign(promo=["yes", "NO "] * 2)).future, panel.future
    )
    unseen = frame.assign(promo=["Yes", None, "No", "Y"])
    assert np.isnan(reader.read(unseen).future[3, 0])
    for read in (reader.read_future, lambda frame: reader.read(frame.assign(y=[1, 2, 3, np.nan]))):
        with pytest.raises(InputError, match=r"row 3: 'Y' was not seen in training.*'No', 'Yes'"):
            read(unseen)


@pytest.mark.parametrize("settings", [{"gaps": "zero"}, {"aggregate": "sum", "frequency": "W"}])
def test_later_values_change_neither_the_reader_nor_earlier_steps(settings):
    frame = create_frame(create_range("2024-01-01", 70, "D")).assign(price=np.arange(70.0)).drop([20, 62])
    changed = frame.copy()
    changed.loc[63:, ["y", "price"]] *= -50
    (reader, panel), (other_reader, other) = (
        fit(each, future="price", **settings) for each in (frame, changed)
    )
    assert reader == other_reader
    assert panel.cut(0, panel.lengths * 9 // 10).digest() == other.cut(0, other.lengths * 9 // 10).digest()


@pytest.mark.parametrize(
    ("axis", "time", "tick"),
    [
        ({"unit": "day", "weekmask": "1111100"}, "2024-03-05", np.busday_count("0001-01-01", "2024-03-05")),
        ({"unit": "month", "day_of_month": 31, "weekmask": "1111100"}, "2024-03-29", 54 * 12 + 2),
        ({"unit": "day", "step": 7}, "1970-01-09", 8),
    ],
)
def test_format_1_axis_keeps_its_ticks(axis, time, tick):
    defaults = {"step": 1, "weekmask": "1111111", "day_of_month": 1, "time_of_day": 0, "zone": None}
    roles = {
        "time": "date",
        "targets": ["y"],
        "series": [],
        "past": [],
        "future": [],
        "static": [],
        "categories": {},
    }
    stored = dict.fromkeys(["frequency", "timezone", "aggregate", "gaps", "decimal"])
    stored |= {"roles": roles, "axis": defaults | axis, "dayfirst": True, "in_periods": False}
    migrate_format_1(StoredRun({"estimator": "Forecaster"}, {"reader": stored}))
    panel = LongFrameReader.from_json(stored).read(create_frame([f"{pd.Timestamp(time):%d/%m/%Y}"]))
    assert (panel.starts.tolist(), list_times(panel)) == ([tick], [pd.Timestamp(time)])
