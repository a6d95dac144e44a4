import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.escape import unescape

from lstm_toolkit import InputError
from lstm_toolkit.data import table_writers
from lstm_toolkit.data.formulas import FORMULA_START, NUMBER, escape_formula, unescape_formulas
from lstm_toolkit.data.output import beside_input
from lstm_toolkit.data.table_writers import check_table_extension, write_table

TABLE = pd.DataFrame(
    {
        "=text": ["=1+1", "+", "#N/A", " é\t很 ", "007", "'-"],
        "float": [0.1 + 0.2, 5e8 + 1e-7, -1e-300, 1.0, 2.5, 1 / 3],
        "integer": [1, -2, 3, 4, 5, 10**14 + 1],
        "flag": [True, False] * 3,
    }
)


def write_chunks(path, *chunks):
    with path.open("wb") as stream:
        write_table(iter(chunks), stream, path)
    return path


def read_json_lines(path):
    return pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines()))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.parquet", pd.read_parquet),
        ("a.jsonl", read_json_lines),
        ("a.json", lambda path: pd.DataFrame(json.loads(path.read_bytes()))),
        ("a.XLSX", lambda path: pd.read_excel(path, dtype={"=text": str}, keep_default_na=False)),
    ],
)
def test_typed_formats_hold_exact_values(tmp_path, name, read):
    actual = read(write_chunks(tmp_path / name, TABLE[:2], TABLE[2:]))
    pd.testing.assert_frame_equal(actual, TABLE, check_exact=True)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.tsv.bz2", "a.xz", "a.2024-01-31"])
def test_delimited_formats_are_escaped_and_reversible(tmp_path, name):
    path = write_chunks(tmp_path / name, TABLE[:2], TABLE[2:])
    actual = pd.read_csv(path, sep="\t" if "tsv" in name else ",", dtype=str, keep_default_na=False)
    assert actual["'=text"].tolist() == ["'=1+1", "'+", "#N/A", " é\t很 ", "007", "''-"]
    assert unescape_formulas(actual["'=text"]).tolist() == TABLE["=text"].tolist()
    assert list(map(float, actual["float"])) == TABLE["float"].tolist()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("'=+-1a \t", max_size=4), min_size=1))
def test_formula_escape_is_safe_and_reversible(texts):
    escaped = list(map(escape_formula, texts))
    assert not any(FORMULA_START.match(text) and not NUMBER.fullmatch(text) for text in escaped)
    assert unescape_formulas(pd.Series(escaped)).tolist() == texts


def test_gzip_header_names_the_output(tmp_path):
    with (tmp_path / ".partial").open("wb") as stream:
        write_table([TABLE], stream, Path("result.jsonl.gz"))
    content = (tmp_path / ".partial").read_bytes()
    assert b"result.jsonl\0" in content and json.loads(gzip.decompress(content).splitlines()[0])["flag"]


def test_parquet_unifies_types_that_differ_between_chunks(tmp_path):
    first = pd.DataFrame({"label": [np.nan], "value": [1], "id": [7], "mixed": [None]})
    second = pd.DataFrame({"label": ["a", "b"], "value": 1.5, "id": "x", "mixed": [1, "y"]})
    actual = pd.read_parquet(write_chunks(tmp_path / "a.parquet", first, second)).fillna("missing")
    assert actual.to_dict("list") == {
        "label": ["missing", "a", "b"],
        "value": [1, 1.5, 1.5],
        "id": ["7", "x", "x"],
        "mixed": ["missing", "1", "y"],
    }


def test_dates_missing_values_and_repeated_names(tmp_path):
    local = pd.Timestamp("2024-03-31 03:00", tz="Europe/Paris")
    row = [local, local.tz_localize(None), pd.Period("2024Q1"), np.nan, np.inf, 2**60 + 1, "a\x01\r_x0041_"]
    table = pd.DataFrame([row], columns=["zoned", "naive", "period", "x", "x", "id", "text"])
    assert json.loads(write_chunks(tmp_path / "a.jsonl", table).read_bytes()) == {
        "zoned": "2024-03-31T03:00:00+02:00", "naive": "2024-03-31T03:00:00", "period": "2024Q1",
        "x": None, "x.1": "inf", "id": 2**60 + 1, "text": row[-1],
    }  # fmt: skip
    *cells, text = list(openpyxl.load_workbook(write_chunks(tmp_path / "a.xlsx", table)).active.values)[1]
    assert cells == ["2024-03-31T03:00:00+02:00", row[1], "2024Q1", None, "inf", str(2**60 + 1)]
    assert unescape(text) == row[-1]
    actual = pd.read_parquet(write_chunks(tmp_path / "a.parquet", table, table))
    assert actual.drop(columns="x").iloc[1].tolist() == row[:3] + row[4:]


def test_xlsx_holds_no_formula(tmp_path):
    sheet = openpyxl.load_workbook(write_chunks(tmp_path / "a.xlsx", TABLE)).active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_xlsx_limits_raise_instead_of_truncating(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="32,767 characters"):
        write_chunks(tmp_path / "a.xlsx", pd.DataFrame({"text": ["a" * 40_000]}))
    monkeypatch.setattr(table_writers, "MAX_XLSX_ROWS", 10)
    with pytest.raises(InputError, match="10 rows"):
        write_chunks(tmp_path / "a.xlsx", TABLE, TABLE)


@pytest.mark.parametrize(
    "name", ["a.xls", "a.ods", "a.feather", "a.zip", "a.html", "a.png", "a.parquet.gz", "a.tar.gz", "a.h5"]
)
def test_extension_of_another_format_is_rejected(name):
    with pytest.raises(InputError, match=r"Use \.parquet"):
        check_table_extension(Path(name))


def test_predicting_on_an_output_twice_keeps_column_names_unique():
    table = answers = pd.DataFrame({"prediction": [1]})
    table = beside_input(beside_input(table, answers), answers)
    assert list(table) == ["prediction_given", "prediction_given_given", "prediction"]
