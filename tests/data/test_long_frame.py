"""Reading long frames. pandas' own date ranges are the oracle for every kind of time axis."""

import json

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data.long_frame import LongFrameReader, ReaderSettings, fit_reader
from lstm_toolkit.data.season import resolve_seasons
from lstm_toolkit.errors import InputError


def reader_for(frame, **settings):
    return fit_reader(frame, ReaderSettings(**settings))[0]


def read(frame, **settings):
    return fit_reader(frame, ReaderSettings(**settings))[1]


def infer_season(panel):
    return round([*resolve_seasons(panel, None), 1][0])


def series_of(times, values=None):
    return pd.DataFrame({"time": times, "y": np.arange(len(times)) + 0.5 if values is None else values})


def as_series(panel):
    return pd.Series(panel.targets[:, 0], panel.axis.times(panel.ticks(*panel.row_places())))


@pytest.mark.parametrize(
    ("frequency", "zone", "season"),
    [
        *[("15min", None, 96), ("h", None, 24), ("D", None, 7), ("B", None, 5), ("W-WED", None, 52)],
        *[("MS", None, 12), ("ME", None, 12), ("BME", None, 12), ("BMS", None, 12), ("QE", None, 4)],
        *[("QS-FEB", None, 4), ("YS", None, 1), ("28D", None, 13), ("10s", None, 360)],
        *[("h", "Europe/Berlin", 24), ("D", "America/New_York", 7), ("MS", "Australia/Sydney", 12)],
        (pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"), None, 5),
        (pd.DateOffset(months=1), None, 12),
    ],
)
def test_shuffled_times_with_gaps_land_on_their_axis_and_continue(frequency, zone, season):
    times = pd.date_range("1996-03-20", periods=410 if frequency != "YS" else 60, freq=frequency, tz=zone)
    frame = series_of(times[:-10]).drop([7, 8, 30]).sample(frac=1, random_state=0)
    panel = read(frame)
    expected = frame.set_index("time")["y"].reindex(times)
    found = as_series(panel.cut(0, panel.lengths + 10))
    assert found.index.tolist() == times.tolist()
    np.testing.assert_array_equal(found, expected)
    assert infer_season(panel) == season


def test_local_six_hour_readings_keep_their_clock_time_over_daylight_saving():
    times = pd.date_range("2024-03-25", periods=60, freq="6h").tz_localize("Europe/Berlin")
    assert as_series(read(series_of(times))).index.tolist() == times.tolist()


def test_local_midnights_kept_as_utc_are_daily():
    times = pd.date_range("2024-03-01", periods=90, tz="Europe/London").tz_convert("UTC")
    panel = read(series_of(times))
    assert str(panel.axis) == "1 day"
    assert panel.targets[:, 0].tolist() == (np.arange(90) + 0.5).tolist()


def test_the_hour_that_repeats_in_autumn_needs_a_time_zone():
    times = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/Berlin")
    frame = series_of(times.tz_localize(None).astype("str"))
    with pytest.raises(InputError, match=r"Rows 26 and 27 have the same time.*aggregate=.*timezone="):
        read(frame)
    assert as_series(read(frame, timezone="Europe/Berlin")).index.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("written", "step"),
    [([10, 15, 25, 30], "5"), (["2019", "2020", "2021"], "1"), ([202311, 202312, 202401], "1 month")],
)
def test_whole_numbers_are_steps_unless_they_spell_months(written, step):
    assert str(read(series_of(written)).axis) == step


def test_series_of_unequal_length_keep_their_own_weekday():
    frames = [
        series_of(pd.date_range(start, periods=size, freq="7D"))
        for start, size in [("2024-01-01", 9), ("2024-01-10", 4)]
    ]
    frame = pd.concat(frames, keys=["a", "b"], names=["shop"]).reset_index(0)
    panel = read(frame, series="shop")
    assert panel.lengths.tolist() == [9, 4]
    assert as_series(panel).index.tolist() == frame["time"].tolist()


def test_columns_are_inferred_where_only_one_fits():
    days = pd.date_range("2024-01-01", periods=20).strftime("%d.%m.%Y").tolist()
    frame = pd.DataFrame({"day": days * 2, "shop": ["a"] * 20 + ["b"] * 20, "units": ["1,5", "2,5"] * 20})
    reader = reader_for(frame)
    assert (reader.roles.time, reader.roles.series, reader.roles.targets) == ("day", ["shop"], ["units"])
    assert reader.read(frame).targets[:2, 0].tolist() == [1.5, 2.5]
    with pytest.raises(InputError, match=r"'units', 'price'.*target="):
        reader_for(frame.assign(price=1.0))
    # Alone, these two dates could be read either way.
    stored = LongFrameReader.from_json(json.loads(json.dumps(reader.to_json())))
    later = stored.read(frame[:2].assign(day=["01.02.2024", "02.02.2024"]))
    assert as_series(later).index.tolist() == pd.date_range("2024-02-01", periods=2).tolist()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("2204-01-06", r"row 5: '2204-01-06 00:00' lies far from the other times"),
        ("1024-01-06", r"row 5: .* lies far"),
        ("2024-01-05", r"Rows 4 and 5 have the same time.*aggregate="),
        (None, "row 5: the time is empty"),
    ],
)
def test_a_wrong_date_is_named(wrong, message):
    times = pd.date_range("2024-01-01", periods=100).strftime("%Y-%m-%d %H:%M").tolist()
    times[5] = wrong and wrong + " 00:00"
    with pytest.raises(InputError, match=message):
        read(series_of(times))


def test_a_time_between_the_steps_is_named():
    times = pd.date_range("2024-01-01", periods=50, freq="h").insert(3, pd.Timestamp("2024-01-01 02:20"))
    with pytest.raises(InputError, match=r"row 3: .*usual step of 1 hour.*aggregate="):
        read(series_of(times))


def test_too_many_empty_steps_are_refused_before_any_is_made():
    with pytest.raises(InputError, match="empty steps"):
        read(series_of([*range(20), *range(10**12, 10**12 + 20)]))


def transactions(until):
    random = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=40).repeat(30)
    times = days + pd.to_timedelta(random.integers(9 * 3600, 18 * 3600, len(days)), unit="s")
    frame = series_of(times, random.integers(1, 5, len(days)))
    return frame[frame["time"] < until]


@pytest.mark.parametrize(
    ("until", "last_day"), [("2024-02-09 12:00", "2024-02-08"), ("2024-02-10", "2024-02-09")]
)
def test_transactions_become_days_without_an_unfinished_last_one(until, last_day):
    frame = transactions(until)
    with pytest.raises(InputError, match="aggregate=sum"):
        read(frame)
    expected = frame.resample("D", on="time")["y"].sum()[:last_day]
    assert as_series(read(frame, aggregate="sum")).dropna().to_dict() == expected.to_dict()


@pytest.mark.parametrize(("frequency", "rule", "full"), [("W", "W-MON", 7), ("monthly", "MS", 28)])
def test_days_become_longer_periods_without_partial_ones(frequency, rule, full):
    frame = series_of(pd.date_range("2024-01-10", "2024-06-20"))
    periods = frame.resample(rule, on="time", label="left", closed="left")["y"]
    found = as_series(read(frame, aggregate="sum", frequency=frequency)).dropna()
    assert found.to_dict() == periods.sum()[periods.count() >= full].to_dict()


def test_repeated_times_are_combined_and_nothing_is_dropped():
    frame = series_of(
        pd.date_range("2024-01-01", periods=5).repeat([1, 2, 1, 1, 2]), [1, 2, 4, 5, np.nan, 6, 8]
    )
    np.testing.assert_array_equal(read(frame, aggregate="mean").targets[:, 0], [1, 3, 5, np.nan, 7])


def test_frequent_gaps_in_a_count_that_is_never_zero_need_a_decision():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 1, 4, 5, 0, 1, 2], unit="D")
    frame = series_of(days, [3, 1, 2, 5, 7, np.nan, 9]).assign(
        item=list("aaaabbb"), price=[1, 2, 3, 4, 5, 6, 7]
    )
    settings = {"series": "item", "future": "price"}
    with pytest.raises(InputError, match=r"2024-01-03.*between rows 1 and 2.*gaps=zero.*gaps=missing"):
        read(frame, **settings)
    nan = np.nan
    np.testing.assert_array_equal(
        read(frame, gaps="missing", **settings).targets.T, [[3, 1, nan, nan, 2, 5, 7, nan, 9]]
    )
    zeros = read(frame, gaps="zero", **settings)
    np.testing.assert_array_equal(zeros.targets.T, [[3, 1, 0, 0, 2, 5, 7, nan, 9, 0, 0, 0]])
    assert zeros.future[:, 0].tolist() == [1, 2, 2, 2, 3, 4, 5, 6, 7, 7, 7, 7]
    # A count that records its zeros, or a measurement, has simply not been taken.
    for values in (frame["y"] - 1, frame["y"] + 0.5):
        assert np.isnan(read(frame.assign(y=values), **settings).targets[2, 0])


def test_categories_and_series_names_match_whether_typed_or_text():
    frame = series_of([1, 2, 3, 1, 2, 3]).assign(shop=[7, 7, 7, 8, 8, 8], promo=[True, False, True] * 2)
    reader = reader_for(frame, series="shop", future="promo")
    typed = reader.read(frame)
    text = reader.read(frame[::-1].astype("str").assign(promo=["TRUE", "FALSE", "maybe"] * 2))
    assert text.find_in(typed).tolist() == [1, 0]
    np.testing.assert_array_equal(text.future[:3, 0], [np.nan, *typed.future[1:3, 0]])


def test_a_static_column_that_changes_is_named():
    with pytest.raises(InputError, match=r"'size', row 2.*not static"):
        read(series_of([1, 2, 3]).assign(size=[5, 5, 6]), static="size")


def test_a_target_cannot_be_known_in_advance():
    with pytest.raises(InputError, match="both target= and future="):
        read(series_of([1, 2, 3]), target="y", future="y")


@pytest.mark.parametrize("season", [1, 4, 7, 12, 24, 52])
def test_without_dates_the_season_is_found_under_trend_and_noise(season):
    random, steps = np.random.default_rng(season), np.arange(400)
    values = 3 * np.sin(2 * np.pi * steps / season) + 0.05 * steps + random.normal(size=400)
    assert infer_season(read(series_of(steps, values))) == season


def test_a_random_walk_has_no_season():
    walks = np.random.default_rng(0).normal(size=(10, 500)).cumsum(axis=1)
    assert [infer_season(read(series_of(np.arange(500), walk))) for walk in walks] == [1] * 10


@pytest.mark.parametrize(("weekend_drop", "expected"), [(0, [24]), (3, [24, 168])])
def test_longer_season_is_found_without_dates(weekend_drop, expected):
    steps, noise = np.arange(1000), np.random.default_rng(0).normal(size=1000)
    values = 5 * np.sin(2 * np.pi * steps / 24) - weekend_drop * (steps // 24 % 7 > 4) + noise
    assert resolve_seasons(read(series_of(steps, values)), [24]) == expected


@pytest.mark.parametrize(
    ("day_count", "requested", "expected"),
    [(300, None, [7]), (800, None, [7, 365.2425]), (800, [365, 7], [7, 365.2425]), (800, [1], [])],
)
def test_daily_seasons_follow_calendar_and_length(day_count, requested, expected):
    panel = read(series_of(pd.date_range("2024-01-01", periods=day_count)))
    assert resolve_seasons(panel, requested) == pytest.approx(expected)


def test_half_a_monday_is_unfinished_in_a_shop_that_closes_at_weekends():
    frame = transactions("2024-02-05 13:00").query("time.dt.day_of_week < 5")
    found = as_series(read(frame, aggregate="count")).dropna()
    assert found.to_dict() == dict.fromkeys(pd.bdate_range("2024-01-01", "2024-02-02"), 30)


def test_a_mistyped_year_does_not_turn_days_of_transactions_into_months():
    frame = transactions("2025-01-01")
    frame.loc[7, "time"] = pd.Timestamp("2042-01-01 10:11:12")
    with pytest.raises(InputError, match=r"row 7: .* lies far"):
        read(frame, aggregate="sum")


def test_combining_repeats_keeps_the_weekday_of_weekly_rows():
    sundays = pd.date_range("2024-01-07", periods=6, freq="7D")
    assert as_series(read(series_of(sundays.repeat(2), 1.5), aggregate="sum")).to_dict() == dict.fromkeys(
        sundays, 3
    )


def test_unknown_time_zone_is_rejected():
    with pytest.raises(InputError, match="timezone=Europe/Berlin"):
        read(series_of(pd.date_range("2024-01-01", periods=9)), timezone="Europe/Berlni")


def test_a_fixed_utc_offset_is_kept():
    times = [f"2024-01-0{day}T00:00+05:30" for day in range(1, 6)]
    assert as_series(read(series_of(times))).index.tolist() == pd.to_datetime(times).tolist()


@pytest.mark.parametrize("frequency", ["D", "MS", "h"])
def test_a_spreadsheets_day_numbers_are_dates_in_a_column_of_that_name(frequency):
    times = pd.date_range("2024-01-01", periods=30, freq=frequency)
    serials = 45292 + (times - times[0]) / pd.Timedelta(days=1)
    frame = pd.DataFrame({"Order date": [f"{serial:.6f}" for serial in serials], "y": 0.5})
    assert list(as_series(read(frame)).index) == list(times)


def test_a_model_of_whole_steps_never_meets_day_numbers():
    steps = pd.DataFrame({"day": np.arange(30), "y": 0.5})
    reader = reader_for(steps)
    assert as_series(reader.read(steps.assign(day=steps["day"] + 45292))).index[0] == 45292
    assert as_series(read(series_of(np.arange(30) + 45292))).index[0] == 45292


def test_stray_case_and_spaces_do_not_part_a_series():
    names = ["north  end ", "North End", "North End", "NORTH END", *"aaaaAAAA"]
    frame = series_of(np.tile(np.arange(4), 3)).assign(shop=names)
    panel = read(frame, series="shop")
    assert panel.keys["shop"].tolist() == ["North End", "a", "A"]  # `a` and `A` share their times.
    assert panel.lengths.tolist() == [4, 4, 4]
    north, later = (read(frame[:4].assign(shop=name), series="shop") for name in ("North End", "north end"))
    assert later.find_in(north).tolist() == [0]
