"""Containers, layouts and the reader settings."""

import bz2
import gzip
import io
import json
import logging
import lzma
import zipfile
from compression import zstd

import pandas as pd
import pytest

from lstm_toolkit.cli.jobs import checked_settings
from lstm_toolkit.data.output import write_csv
from lstm_toolkit.data.tables import decoding, get_content_suffix, read_chunks, read_table, read_text
from lstm_toolkit.data.values import as_numbers
from lstm_toolkit.errors import InputError
from tests.data.test_tables import cells, write  # noqa: F401

# ruff: noqa: F811

CSV = b"day,units\n2024-01-01,5\n2024-01-02,7\n"
COLUMNS = {"day": ["2024-01-01", "2024-01-02"], "units": ["5", "7"]}


def create_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def write_workbook(path, sheets):
    with pd.ExcelWriter(path) as writer:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
    return path


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd.compress,
    "zip": lambda content: create_zip({"data/a.csv": content, "__MACOSX/data/._a.csv": "x"}),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_file_is_read_within_limits(write, monkeypatch, suffix):
    compress, name = COMPRESSORS[suffix], f"a.csv.{suffix}"
    path = write(compress(CSV), name)
    assert cells(read_table(path)) == COLUMNS
    assert (read_text(path), get_content_suffix(path)) == (CSV.decode(), ".csv")
    with pytest.raises(InputError, match=r"damaged or cut short|not a readable"):
        read_table(write(compress(CSV * 99)[:-15], name))
    monkeypatch.setattr(decoding, "MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(InputError, match="the limit for a compressed file"):
        read_table(write(compress(CSV * 99), name))


def test_zip_member_determines_format(write):
    archive = create_zip({"README.txt": "Sales.", "a.parquet": pd.DataFrame(COLUMNS).to_parquet()})
    assert cells(read_table(write(archive, "a.zip"))) == COLUMNS
    assert cells(read_table(write(create_zip({"a.jsonl": '{"n": 1}'}), "a.zip"))) == {"n": [1]}


def test_zip_with_several_tables_requires_sheet(write):
    path = write(create_zip({"train.csv": CSV, "test.csv": b"units,day\n9,2024-01-03\n"}), "a.zip")
    with pytest.raises(InputError, match=r"'train.csv', 'test.csv'.*sheet="):
        read_table(path)
    assert cells(read_table(path, sheet="train.csv")) == COLUMNS
    assert list(read_table(path, sheet="all")["units"]) == ["5", "7", "9"]


def test_sheets_with_equal_columns_require_sheet(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"2021": {"a": [1, 2], "b": 0}, "2022": {"a": [3, 4], "b": 0}})
    with pytest.raises(InputError, match=r"'2021', '2022'.*sheet=all"):
        read_table(path)
    assert list(read_table(path, sheet=2022)["a"]) == [3, 4]
    table = read_table(path, sheet="all")
    assert list(table["a"]) == [1, 2, 3, 4]
    assert table.index.is_unique
    with pytest.raises(InputError, match=r"sheet='2023' is not in .* '2021', '2022'"):
        read_table(path, sheet="2023")


def test_expected_name_selects_sheet(tmp_path, caplog):
    sheets = {"About": {"key": ["unit", "source"], "meaning": "x"}, "Data": {"t": range(9), "rain": 2}}
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    assert list(read_table(path, ["Rain"])) == ["t", "rain"]
    assert "and not 'About'" in caplog.text
    with pytest.raises(InputError, match="several tables"):
        read_table(path)
    with pytest.raises(InputError, match=r"'Data' in .* has other columns"):
        read_table(path, sheet="all")


EQUIVALENT_TEXTS = {
    "aligned with spaces": "  day         units\n  2024-01-01      5 \n  2024-01-02      7 \n",
    "semicolon terminator": "day,units\n2024-01-01,5;\n2024-01-02,7;\n",
    "write.table": '"day" "units"\n"1" 2024-01-01 5\n"2" 2024-01-02 7\n',
    "write.table with commas": '"day","units"\n"11",2024-01-01,5\n"14",2024-01-02,7\n',
    "column levels": "Field,units\nShop,north\nday,\n2024-01-01,5\n2024-01-02,7\n",
    "units row": "day,units\n,kg\n2024-01-01,5\n2024-01-02,7\n",
    "horizontal rule": "day,units\n---,-----\n2024-01-01,5\n2024-01-02,7\n",
    "savetxt": "# Exported, in May\n#\n# day units\n2024-01-01 5\n2024-01-02 7\n",
    "total": CSV.decode() + "Grand Total,12\n",
    "subtotal": "day,units\n2024-01-01,5\nSumme,5\n2024-01-02,7\nSumme,7\n",
    "footnote": CSV.decode() + "\nSource: our tills\n",
}


@pytest.mark.parametrize("name", EQUIVALENT_TEXTS)
def test_layout_gives_same_table(write, name):
    assert cells(read_table(write(EQUIVALENT_TEXTS[name]))) == COLUMNS


def test_total_row_after_sample_is_reported(write, caplog):
    with caplog.at_level(logging.INFO):
        table = read_table(write("shop,day,units\n" + "north,2024-01-01,5\n" * 300 + "TOTAL,,1500\n"))
    assert len(table) == 300
    assert "Row 302 of" in caplog.text


@pytest.mark.parametrize(
    ("content", "row_count"),
    [
        ("shop,day,units\nnorth,2024-01-01,5\nTotal,2024-01-01,5\n", 2),
        ("text,stars\nFine,4\nTotal rubbish,1\nAverage,3\n", 3),
        ("text,stars\nFine,unrated\nGood,4\nBad,1\nDull,2\nNice,5\nPoor,1\n", 6),
        ("day,a,b\n2024-01-01,closed,closed\n" + "2024-01-02,1,2\n" * 9, 10),
        ("id,text\nfirst,Fine\n" + "".join(f"{index},Good\n" for index in range(9)), 10),
        ("time\n2024-01-01 10:00\n2024-01-01 11:00\n", 2),
        ("text\n4 8 15 16\n23 42 4 8\n", 2),
        ("source,target\ntoday,unknown\n" + "May 5 2021,2021-05-05\n" * 20, 21),
        ("text\nreturn 1;\nx = 2;\n", 2),
    ],
)
def test_data_rows_are_kept_unchanged(write, content, row_count):
    table = read_table(write(content))
    assert table.to_csv(index=False, lineterminator="\n") == content
    assert len(table) == row_count


def test_text_after_unquoted_line_break_is_not_a_note(write):
    with pytest.raises(InputError, match="row 4 has only 1 of 2 cells"):
        read_table(write("id,text\n1,Fine\n2,It was\nfar too long\n3,Dull\n"))


def test_repeated_names_are_joined_across_header_rows(write):
    content = "Price,Close,Close,Open\nTicker,AA,BB,AA\nDate,,,\n2024-01-01,1,2,3\n2024-01-02,4,5,6\n"
    assert list(read_table(write(content))) == ["Date", "Close AA", "Close BB", "Open AA"]


def test_row_names_that_are_not_row_numbers_are_kept(write):
    table = read_table(write('"rain" "sun"\n"1990" 1.5 2\n"1991" 2.5 3\n'))
    assert cells(table) == {"column 1": ["1990", "1991"], "rain": ["1.5", "2.5"], "sun": ["2", "3"]}


def test_extra_cell_without_quoted_header_is_not_row_name(write):
    with pytest.raises(InputError, match="row 2 has 3 cells"):
        read_table(write("t,x\n1,1,5\n2,2,5\n"))


def test_text_spilled_into_unnamed_columns_is_rejoined(write):
    content = "label,text,,\n" + "ok,see you soon,,\n" * 250 + "ad,win a car,call now,today\n"
    table = read_table(write(content))
    assert (list(table), table["text"].iloc[-1]) == (["label", "text"], "win a car,call now,today")
    with pytest.raises(InputError, match="cell 3, 'ad', has no column name"):
        read_table(write("text,label,,\n" + "see you soon,ok,,\n" * 250 + "win,now,ad,\n"))


@pytest.mark.parametrize(
    ("first_line", "row_count"), [("Cancel", 3), ("Review", 3), ("text", 2), ("Body", 2)]
)
def test_text_list_has_header_only_if_expected(write, first_line, row_count):
    path = write(f"{first_line}\nThe parcel never came.\nPlease call me back.\n", "a.txt")
    assert len(read_table(path, ["body"])) == row_count


RECORDS = [{"text": "Fine", "n": 1}, {"text": "Dull", "n": 2}]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=1),
        json.dumps({"version": 1, "data": RECORDS}, indent=1),
        pd.DataFrame(RECORDS).to_json(),
        pd.DataFrame(RECORDS).to_json(orient="records", lines=True),
    ],
)
def test_json_document_is_read(write, content):
    assert cells(read_table(write(content, "a.json"))) == {"text": ["Fine", "Dull"], "n": [1, 2]}


@pytest.mark.parametrize(
    ("frequency", "last_time"),
    [("quarterly", "2001-10-01"), ("half_hourly", "2001-04-01 01:00"), ("10_minutes", "2001-04-01 00:20")],
)
def test_tsf_becomes_long_table(write, frequency, last_time):
    header = f"@attribute name string\n@attribute start date\n@frequency {frequency}\n@data\n"
    path = write(header + "a:1999-01-01 00-00-00:1,2\nb:2001-04-01 00-00-00:3,?,5.125\n", "a.tsf")
    table = pd.concat(read_chunks(path, 2))
    assert cells(table[["name", "value"]]) == {"name": list("aabbb"), "value": [1, 2, 3, None, 5.125]}
    assert table["time"].iloc[-1] == pd.Timestamp(last_time)
    assert list(table.index) == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="line 5: it has 2 values, and 3 are declared"):
        read_table(write(header + "a:1,2\n", "a.tsf"))


def test_arff_cells_are_unquoted(write):
    header = (
        "% note\n@RELATION r\n@ATTRIBUTE 'the text' STRING\n@attribute x real\n@attribute class{a,b}\n@DATA\n"
    )
    table = read_table(write(header + "'It\\'s, well',1.250, a\n\"?\",?,b\n", "a.arff"))
    assert cells(table) == {"the text": ["It's, well", "?"], "x": ["1.250", None], "class": ["a", "b"]}
    assert as_numbers(table["x"]).iloc[0] == 1.25


def test_relational_arff_becomes_long_table(write):
    header = (
        "@attribute s relational\n@attribute t0 numeric\n@attribute t1 numeric\n@end s\n@attribute y {a}\n"
    )
    table = read_table(write(header + "@data\n'1,2\\n3,4',a\n", "a.arff"))
    expected = {"sequence": [7, 7], "step": [0, 1], "channel 1": [1, 2], "channel 2": [3, 4], "y": ["a", "a"]}
    assert cells(table) == expected


def test_unnamed_parquet_index_is_kept_if_it_holds_dates(tmp_path):
    days, path = pd.date_range("2024-01-01", periods=2), tmp_path / "a.parquet"
    pd.DataFrame({"n": [1, 2]}, days).to_parquet(path)
    assert cells(read_table(path)) == {"n": [1, 2], "time": list(days)}
    pd.DataFrame({"n": [1, 2]}, days.to_period("D")).to_parquet(path)
    assert list(read_table(path)) == ["n", "time"]
    pd.DataFrame({"n": [1, 2, 3]}, [5, 9, 2]).to_parquet(path)
    assert list(read_table(path)) == ["n"]


def test_escaped_formulas_round_trip(write):
    frame = pd.DataFrame({"=name": ["+", "-", "=1+1", "'=x", "'tis", "-3"], "label": "@a"})
    write_csv(frame, stream := io.StringIO())
    assert cells(read_table(write(stream.getvalue()))) == cells(frame)
    assert list(read_table(write("text\n@you hello\n'@me hi'\n"))["text"]) == ["@you hello", "'@me hi'"]


@pytest.mark.parametrize(
    ("content", "setting", "expected"),
    [
        ("a\n£5\n".encode("cp1252"), "encoding=cp1252", {"a": ["£5"]}),
        ("a:b\n1:2\n", "delimiter=:", {"a": ["1"], "b": ["2"]}),
        ("a\tb,c\n1\t2,3\n", "delimiter=tab", {"a": ["1"], "b,c": ["2,3"]}),
        ("name  kind\nx\ty\n", "delimiter=whitespace", {"name": ["x"], "kind": ["y"]}),
        ("a,b\n1,2\n", "delimiter=none", {"a,b": ["1,2"]}),
        ("a,b\n1,2\n", "header=false", {"column 1": ["a", "1"], "column 2": ["b", "2"]}),
        ("400,700\n1,9\n", "header=true", {"400": ["1"], "700": ["9"]}),
        ("x,y\na,b\n1,2\n", "header=2", {"a": ["1"], "b": ["2"]}),
        ("a;b\n-200,0;n.d.\n-2000;x\n", "na_values=-200,N.D.", {"a": [None, "-2000"], "b": [None, "x"]}),
    ],
)
def test_setting_overrides_inference(write, content, setting, expected):
    assert cells(read_table(write(content), **checked_settings("Tagger", {}, [setting]))) == expected


@pytest.mark.parametrize("setting", ["encoding=klingon", "encoding=zlib", "delimiter=;;", "header=0"])
def test_invalid_setting_is_rejected(setting):
    with pytest.raises(InputError, match=setting.partition("=")[0] + "="):
        checked_settings("Tagger", {}, [setting])


def test_wrong_encoding_and_header_errors_name_setting(write):
    with pytest.raises(InputError, match=r"not valid utf-8 .* encoding="):
        read_table(write("a\ncafé\n".encode("cp1252")), encoding="utf-8")
    with pytest.raises(InputError, match="header=9 is not a filled row"):
        read_table(write(CSV), header=9)


def test_pound_prices_parse_whichever_code_page_is_detected(write):
    assert list(as_numbers(read_table(write("price\n£5.50\n£7\n".encode("cp1252")))["price"])) == [5.5, 7]
