import random
from contextlib import suppress
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data.values import as_dates, as_labels, as_numbers, is_dates, is_numeric, label_key
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.classification.labels import read_labels

NAN = float("nan")


def column(*cells, dtype=None):
    return pd.Series(cells, index=range(2, len(cells) + 2), name="x", dtype=dtype)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " -2.5 ", "+1e3", ".5", "007"], [1, -2.5, 1000, 0.5, 7]),
        (["1,5", "1,234", "1,5E-3"], [1.5, 1.234, 0.0015]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["1 234,5", "1\u202f234", "1'234"], [1234.5, 1234, 1234]),
        (["$1,200.50", "-€3", "4 €", "12%"], [1200.5, -3, 4, 12]),
        (["−3.5", "(4.25)", "5-"], [-3.5, -4.25, -5]),
        (["NA", "1", None, "n/a", "-", "#DIV/0!", " ", "1"], [NAN, 1, NAN, NAN, NAN, NAN, NAN, 1]),
        ([1, 2], [1, 2]),
        ([1.234, None], [1.234, NAN]),
        ([Decimal("1.234"), None], [1.234, NAN]),
        ([1.5, "2.5", None], [1.5, 2.5, NAN]),
    ],
)
def test_numbers(cells, expected):
    pd.testing.assert_series_equal(as_numbers(column(*cells)), column(*expected, dtype="float64"))
    assert is_numeric(column(*cells))


@pytest.mark.parametrize(("decimal", "expected"), [(".", [1.234, 987]), (",", [1234, 987])])
def test_the_setting_decides_the_decimal_mark(decimal, expected):
    assert list(as_numbers(column("1.234", "987"), decimal)) == expected


@pytest.mark.parametrize(
    ("cells", "decimal", "message"),
    [
        (["987", "1,234"], None, "Column 'x', row 3: '1,234'.*decimal="),
        ([f"1.2{n}" for n in range(10, 40)] + ["1,5"], None, "row 2: '1.210'.*decimal="),
        (["1", "NA", "1", "about 2"], None, "row 5: 'about 2' is not a number"),
        (["1.5", "2.5", "3,5"], None, "row 4: '3,5' does not fit"),
        (["1,5"], ".", "row 2: '1,5' does not fit: decimal=. is set"),
        (["1", "1e999"], None, "row 3: '1e999' is not a finite number"),
        ([1, np.inf], None, "row 3: 'inf' is not a finite number"),
        (["1"], "comma", "decimal='comma' is not allowed"),
    ],
)
def test_faults_in_numbers(cells, decimal, message):
    with pytest.raises(InputError, match=message):
        as_numbers(column(*cells), decimal)


DAYS = pd.DatetimeIndex(["2024-03-05", "2024-05-25", "1999-12-01"]).as_unit("us")


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y"],
        *["%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", "%a %d/%m/%Y", "%Y年%m月%d日"],
    ],
)
def test_spellings_of_days(spelling):
    texts = column(*DAYS.strftime(spelling), "NA", None)
    pd.testing.assert_series_equal(as_dates(texts), column(*DAYS, None, None, dtype="datetime64[us]"))
    assert is_dates(texts)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-03", "2024-03-01"),
        ("03/2024", "2024-03-01"),
        ("Mar-24", "2024-03-01"),
        ("05-Mar-72", "1972-03-05"),
        ("March 2024", "2024-03-01"),
        ("2024M03", "2024-03-01"),
        ("2024-Q2", "2024-04-01"),
        ("Q2 2024", "2024-04-01"),
        (2024, "2024-01-01"),
        (20240305, "2024-03-05"),
        (date(2024, 3, 5), "2024-03-05"),
        (pd.Period("2024-03"), "2024-03-01"),
        (pd.Timestamp("2024-03-05 14:30"), "2024-03-05 14:30"),
        ("2024-03-05T14:30:15.25", "2024-03-05 14:30:15.25"),
        ("3/25/2024 2:30 PM", "2024-03-25 14:30"),
        ("25.3.2024, 14:30", "2024-03-25 14:30"),
        ("1/1/24 0:00", "2024-01-01"),
        ("Tue, 05 Mar 2024 14:30:00 GMT", "2024-03-05 14:30Z"),
        ("2024-03-05 14:30:00 -0330", "2024-03-05 18:00Z"),
        ("2024-03-05 14:30 GMT+1", "2024-03-05 13:30Z"),
    ],
)
def test_other_dates_and_times(cell, expected):
    assert as_dates(column(cell)).iloc[0] == pd.Timestamp(expected)


@pytest.mark.parametrize(("dayfirst", "expected"), [(True, "2024-02-01"), (False, "2024-01-02")])
def test_the_setting_decides_day_and_month_but_not_iso_dates(dayfirst, expected):
    dates = as_dates(column("01/02/2024", "2024-03-04"), dayfirst)
    assert list(dates) == [pd.Timestamp(expected), pd.Timestamp("2024-03-04")]


def test_daylight_saving_keeps_instants_and_local_midnights():
    days = pd.date_range("2024-03-29", periods=5, tz="Europe/Paris")
    dates = as_dates(column(*[day.isoformat() for day in days]))
    assert list(dates) == list(days)
    assert list(dates.dt.hour) == [0] * 5


def test_offsets_of_several_places_come_in_utc():
    dates = as_dates(column("2024-01-01T12:00+09:00", "2024-01-01T12:00Z"))
    assert list(dates.dt.hour) == [3, 12]


@pytest.mark.parametrize(
    ("cells", "dayfirst", "message"),
    [
        (["01/01/2024", "01/02/2024"], None, "Column 'x', row 3: '01/02/2024'.*dayfirst="),
        (["13/01/2024", "14/01/2024", "01/15/2024"], None, "row 4.*other rows have the day first"),
        (["13/01/2024"], False, "row 2.*dayfirst=false puts the month first"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], None, "row 3.*no UTC offset"),
        (["2024-01-01"], "yes", "dayfirst='yes' is not allowed"),
        *[
            (["2024-01-01", cell], None, "row 3.*is not a date")
            for cell in ["Total", "2024-02-30", "2024-13-01", "12:30", "May", "today", "2024.5", "1 2 2024"]
        ],
    ],
)
def test_faults_in_dates(cells, dayfirst, message):
    with pytest.raises(InputError, match=message):
        as_dates(column(*cells), dayfirst)


@pytest.mark.parametrize(
    ("cells", "numeric", "dates"),
    [
        (["good", "bad"], False, False),
        (["2023", "2024"], True, False),
        (["01/02/2024", "03/04/2024"], False, True),
        (["M1", "M22"], False, False),
        (["May", "June"], False, False),
        ([None, None], False, False),
        ([["a"], ["b"]], False, False),
        ([*map(str, range(20)), "l2"], True, False),
        (list(DAYS), False, True),
    ],
)
def test_meaning_of_a_column(cells, numeric, dates):
    assert (is_numeric(column(*cells)), is_dates(column(*cells))) == (numeric, dates)


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_labels_take_their_commonest_spelling(dtype):
    labels = as_labels(column("good", "Good ", "Good", "NA", "na", None, " ", dtype=dtype))
    assert list(labels.iloc[:5]) == ["Good", "Good", "Good", "NA", "NA"]
    assert list(labels.index[labels.isna()]) == [7, 8]


def test_labels_that_are_not_text_are_unchanged():
    pd.testing.assert_series_equal(as_labels(column(1, 2)), column(1, 2))
    assert list(as_labels(column(1, "a", "A", ["b"], "a"))) == [1, "a", "a", ["b"], "a"]
    assert [label_key(label) for label in [" CAFE\u0301 ", "café", 1]] == ["café", "café", 1]


def test_fuzz_numbers_come_back_in_every_style():
    rng = random.Random(0)
    for _ in range(50):
        numbers = [round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 9), 2) for _ in range(10)]
        style = str.maketrans(",.", rng.choice([",.", ".,", " ,", "'."]))
        assert list(as_numbers(column(*[f"{number:,.2f}".translate(style) for number in numbers]))) == numbers


def test_fuzz_anything_else_is_read_or_refused_clearly():
    rng = random.Random(0)
    pieces = [
        *"-+.,/: TZe%$()\n٣",
        "1",
        "01",
        "13",
        "99",
        "234",
        "2024",
        "0000",
        "Mar",
        "10:30",
        "2024-03-05",
    ]
    for _ in range(150):
        cells = column(*["".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(rng.randint(0, 2))])
        for parse, fits in [(as_numbers, is_numeric), (as_dates, is_dates)]:
            assert fits(cells) in (True, False)
            with suppress(InputError):
                assert parse(cells).index.equals(cells.index)


def test_whole_number_dates_beside_a_gap():
    assert list(as_dates(column(20240305, None))) == [pd.Timestamp("2024-03-05"), pd.NaT]


def test_the_last_day_of_9999_with_an_offset():
    assert list(as_dates(column("9999-12-31 23:00-05:00", "2024-01-01 00:00+02:00")).dt.hour) == [4, 22]


def test_a_gap_in_a_list_of_labels_is_no_class():
    with pytest.raises(InputError, match="no label"):
        read_labels(["a", float("nan"), "b"], 3)


def test_labels_that_look_alike_are_one_class():
    labels = ["Très bon", "Très bon", "tre\u0300s  bon", "Très bon\0", "\ufeffTrès\xa0bon"]
    assert set(as_labels(pd.Series(labels))) == {"Très bon"}
