"""Layouts that publishers use, and ordinary data that resembles them."""

import json

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data.tables import decoding, read_table
from lstm_toolkit.data.values import as_numbers
from lstm_toolkit.data.values.missing import check_sentinels
from lstm_toolkit.errors import InputError
from tests.data.test_tables import cells, write  # noqa: F401
from tests.data.test_time_inference import assert_continues, create_frame, create_range, fit, list_times

# ruff: noqa: F811

DAYS = [f"2024-01-{day:02}" for day in range(1, 21)]
ROWS = "".join(f"{day},{index}\n" for index, day in enumerate(DAYS))


@pytest.mark.parametrize(
    "content",
    [
        "# Terms of use, in brief\n#\n" * 25 + "day,rain\n" + ROWS,
        "latitude,longitude,zone\n1.5,2.5,GMT\n\nday,rain\n" + ROWS,
        "day,rain\nTransform:,5\n" + ROWS,
    ],
)
def test_metadata_above_data_is_left_out(write, content):
    assert cells(read_table(write(content))) == {"day": DAYS, "rain": list(map(str, range(20)))}


def test_names_and_units_in_comments_are_the_header(write):
    table = read_table(write("#YEAR MO DY WIND GUST\n#yr mo dy m/s m/s\n" + "2024 1 2 3.5 4\n" * 9, "a.txt"))
    assert (list(table), len(table)) == (["YEAR", "MO", "DY", "WIND", "GUST"], 9)


def test_total_in_date_column_may_have_text_cells(write):
    assert len(read_table(write("day,n,shop\n" + ROWS.replace("\n", ",a\n") + "Total,190,All\n"))) == 20


@pytest.mark.parametrize(
    "content",
    [
        "stars,text\n" + "4,fine\n" * 30 + "average,2 slow for me\nunrated,\n",
        "grade,day,points\n" + "good,2024-01-01,5\naverage,,3\n" * 9,
        "day,note,n\n,no reading,\n" + "2024-01-01,,5\n" * 9,
        "label,code\n" + "a,x = 1;\n" * 9,
        "Date Time\n" + "2024-01-01 10:00\n" * 9,
        "# of calls,a,b\n# 1,2,3\n# 2,2,3\n" + "3,4,5\n" * 9,
    ],
)
def test_rows_that_resemble_a_layout_are_unchanged(write, content):
    assert read_table(write(content)).to_csv(index=False, lineterminator="\n") == content


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("3 1 2\n" + "9 7 8\n" * 9, "a.txt"),
        ("human,iso\nyesterday,2024-01-01\n" + "May 5 2021,2021-05-05\n" * 20, "a.csv"),
        ("question,answer\n" + "1 + 2,3\n" * 20 + "sum,7\nwhat is x,\n", "a.csv"),
    ],
)
def test_texts_are_not_split_or_left_out(write, content, name):
    table = read_table(write(content, name), has_texts=True)
    assert table.to_csv(index=False, header=name == "a.csv", lineterminator="\n") == content


def test_semicolon_after_code_is_kept(write):
    content = "".join(f"give back {index}\treturn {index};\n" for index in range(9))
    assert read_table(write(content, "a.tsv"))["column 2"].iloc[-1] == "return 8;"


TABLE = pd.DataFrame({"text": ["Fine", "Dull", "Long"], "n": [1, 2, 7]})


@pytest.mark.parametrize(
    "content",
    [
        TABLE.to_json(orient="split"),
        TABLE.to_json(orient="index"),
        json.dumps(TABLE.to_dict("list")),
        json.dumps([list(TABLE), *TABLE.to_numpy().tolist()]),
        json.dumps({"count": 3, "observations": TABLE.to_dict("records")}),
    ],
)
def test_json_orientation_gives_same_table(write, content):
    assert cells(read_table(write(content, "a.json"))) == cells(TABLE)


def test_json_keeps_date_index_and_first_row_of_data(write):
    assert list(read_table(write(TABLE.set_axis(DAYS[:3]).to_json(), "a.json"))["index"]) == DAYS[:3]
    assert len(read_table(write(TABLE.to_json(orient="values"), "a.json"))) == 3


def test_repeated_tsf_attribute_counts_toward_size_limit(write, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_DECOMPRESSED_BYTES", 10_000)
    with pytest.raises(InputError, match="expands to more than"):
        read_table(write("@attribute name string\n@data\n" + "x" * 200 + ":" + "1," * 200 + "1\n", "a.tsf"))


def test_windows_1252_accent_after_several_megabytes(write):
    table = read_table(write(("text,n\n" + ("plain " * 99 + ",1\n") * 9000 + "café,2\n").encode("cp1252")))
    assert table["text"].iloc[-1] == "café"


@pytest.mark.xfail(strict=True, reason="chardet scores these as Windows-1250, in which £ is Ł")
@pytest.mark.parametrize("content", ["price\n£5\n€7\n", "day,price\n" + "2024-01-01,£5.50\n" * 30])
def test_pound_sign_alone_is_detected_as_windows_1252(write, content):
    assert "£" in read_table(write(content.encode("cp1252")))["price"].iloc[0]


def test_quoted_comma_beside_month_first_dates_is_thousands_separator(write):
    assert as_numbers(read_table(write('day,n\n1/31/2024,"2,310"\n'))["n"]).tolist() == [2310]


def test_price_with_common_ending_is_not_sentinel():
    prices = np.array([*np.arange(20) * 10 + 9.99, 999.99, 999.99])
    check_sentinels(prices, pd.Series(prices))
    prices[:20] += 0.25
    with pytest.raises(InputError, match=r"na_values=999\.99"):
        check_sentinels(prices, pd.Series(prices))


def test_wide_table_has_blank_keys_and_footnotes(write):
    content = "state,country,2001,2002,2003,2004\n,Chad,1,2,3,4\n,Peru,1,2,3,4\n"
    content += "North,Peru,5,6,7,8\nSource: a survey,,,,,\n"
    reader, panel = fit(table := read_table(write(content)))
    assert panel.keys.to_numpy().tolist() == [["(blank)", "Chad"], ["(blank)", "Peru"], ["North", "Peru"]]
    assert reader.read(table).keys.equals(panel.keys)


def test_first_numbered_column_may_name_the_series():
    frame = pd.DataFrame(np.ones((2, 6)), columns=[f"V{index}" for index in range(1, 7)]).assign(
        V1=["a", "b"]
    )
    reader, panel = fit(frame)
    assert (reader.roles.series, panel.lengths.tolist()) == (["V1"], [5, 5])


def test_constant_date_is_not_the_time():
    frame = create_frame(range(2000, 2020), "TIME_PERIOD").assign(updated="15/03/24 23:00")
    assert fit(frame)[0].roles.time == "TIME_PERIOD"


@pytest.mark.parametrize(
    ("frequency", "template", "name", "time"),
    [
        ("MS", "M{0.month:02}", "Period", None),
        ("QS", "Q{0.quarter}", "Period", None),
        ("QS", "{0.quarter}", "n", "year,n"),
    ],
)
def test_values_show_how_a_period_divides_the_year(frequency, template, name, time):
    times = create_range("2010", 40, frequency)
    frame = create_frame(times.year, "year").assign(**{name: list(map(template.format, times))})
    assert_continues(frame, times, time=time)


@pytest.mark.parametrize(
    ("name", "template"), [("settlement_period", "{}"), ("Time", "{} h"), ("Zeit", "{}:00 Uhr")]
)
def test_subdivision_of_day_is_not_inferred_as_series(name, template):
    frame = create_frame(create_range("2024", 30, "D").repeat(24))
    with pytest.raises(InputError, match=f"time=date,{name}"):
        fit(frame.assign(**{name: list(map(template.format, range(24))) * 30}), target="y")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [("month", [*range(4, 13), 1, 2, 3], "as a fiscal year does"), ("week", range(1, 54), "not an ISO week")],
)
def test_parts_of_another_calendar_require_time_format(name, values, message):
    frame = create_frame(np.repeat([2016, 2017, 2018], len(values)), "year").assign(**{name: [*values] * 3})
    with pytest.raises(InputError, match=f"{message}.*time_format=rows"):
        fit(frame)
    assert list_times(fit(frame, time_format="rows")[1]) == list(range(len(frame)))


@pytest.mark.parametrize(("frequency", "pattern"), [("YS", "%d.%m.%y"), ("YE", "%d/%m/%y")])
def test_yearly_dates_with_two_digit_year_need_no_setting(frequency, pattern):
    times = create_range("2003", 22, frequency)
    assert_continues(create_frame(times.strftime(pattern)), times)
