"""The training schema: number formats, missing values, and how an estimator loads its inputs."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from lstm_toolkit.data.tables import read_table
from lstm_toolkit.data.values import as_numbers, is_numeric
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.core.reading import ReaderMixin
from lstm_toolkit.tasks.settings import ReaderSettings
from tests.data.test_layouts import write_workbook
from tests.data.test_tables import cells, write  # noqa: F401

# ruff: noqa: F811


@dataclass(kw_only=True)
class MockEstimator(ReaderSettings, ReaderMixin):
    decimal: str | None = None
    _earlier = None

    def fit(self, data):
        """Infer the schema, and pass it through JSON as a stored run does."""
        self.table = self._fit_schema(data)
        self._restore_schema(json.loads(json.dumps(self._get_schema_state())))
        return self

    def parse_numbers(self, data):
        return as_numbers(self._load_input(data)["x"], self.decimal).tolist()


@pytest.mark.parametrize(
    ("training", "settings", "later", "expected"),
    [
        ("t;x\n1;1.234,5\n2;987\n", {}, "t;x\n3;1.052\n", [1052]),
        ("t;x\n1;1.25\n2;987\n", {}, "t;x\n3;1.052\n4;987\n", [1.052, 987]),
        ("t,x\n1,1.234\n2,987\n", {"decimal": ","}, "t,x\n3,1.052\n", [1052]),
        ('t,x\n1,"1,5"\n2,3\n', {}, 't,x\n3,"1,687"\n', [1.687]),
        ('t,x\n1,"1,234"\n2,987\n', {}, 't,x\n3,"1,687"\n', [1687]),
        ("t;x\n1;1,5\n2;2,5\n", {}, "t,x\n3,1.687\n", [1.687]),
        ("t;x\n1;1,687\n", {"decimal": ",", "delimiter": ";"}, "t,x\n3,1.5\n4,1.687\n", [1.5, 1.687]),
        ("t,x\n1,1.5\n2,2.5\n", {}, "t;x\n0,5;1,687\n", [1.687]),
        ("t:x\n1:1.5\n", {"delimiter": ":"}, "t:x\n3:2.5\n", [2.5]),
    ],
)
def test_later_file_keeps_meaning_of_numbers(write, training, settings, later, expected):
    estimator = MockEstimator(**settings).fit(write(training))
    schema = estimator.schema_
    assert estimator.parse_numbers(write(later)) == expected
    assert estimator.schema_ is schema


def test_training_encoding_applies_unless_file_is_unicode(write):
    estimator = MockEstimator(encoding="cp852").fit(write("town\nŁódź\n".encode("cp852")))
    estimator.columns_ = {"series": "town"}
    for encoding in ("cp852", "utf-8", "utf-16"):
        assert cells(estimator.read(write("town\nPłock\n".encode(encoding)))) == {"town": ["Płock"]}
    estimator.encoding = "cp1250"
    assert cells(estimator.read(write("town\nPłock\n".encode("cp1250")))) == {"town": ["Płock"]}


def test_training_header_and_sheet_apply_to_later_files(write, tmp_path):
    estimator = MockEstimator(header=2).fit(write("a,b\nt,x\n1,2\n"))
    estimator.columns_ = {"target": "x"}
    assert estimator.parse_numbers(write("a,b\nt,x\n3,4\n")) == [4]
    assert estimator.parse_numbers(write("t,x\n5,6\n7,8\n")) == [6, 8]
    path = write_workbook(tmp_path / "a.xlsx", {"old": {"t": 1, "x": [1, 2]}, "new": {"t": 1, "x": [3, 4]}})
    estimator = MockEstimator(sheet="new").fit(path)
    assert estimator.parse_numbers(path) == [3, 4]
    assert estimator.parse_numbers(write_workbook(path, {"Sheet1": {"t": 1, "x": [5, 6]}})) == [5, 6]


@pytest.mark.parametrize(
    "content",
    [
        "t,x\n1,2.310\n2,875\n3,1.004\n",
        't,x\n1,"2,310"\n2,"1,004"\n',
        't,x\n31.01.2024,"12,310"\n',
        "t,x\n1,2.310 €\n",
    ],
)
def test_ambiguous_separator_requires_decimal(write, content):
    with pytest.raises(InputError, match="Set decimal="):
        as_numbers(read_table(write(content))["x"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("t,x\n1,2.310\n2,3\n", [2.31, 3]),
        ('t,x\n1,"$2,310"\n', [2310]),
        ('t,x\n1,"2,310"\n2,"12,310"\n', [2310, 12310]),
        ("t,x\n1,2.5 kWh\n2,0\n3,:\n4,3kWh\n", [2.5, 0, np.nan, 3]),
        ("t;x\n1;CHF 1'200\n2;CHF 30\n", [1200, 30]),
        ("t;x\n1;-2,5°C\n", [-2.5]),
    ],
)
def test_numbers_with_separators_and_units_are_parsed(write, content, expected):
    column = read_table(write(content))["x"]
    assert is_numeric(column)
    np.testing.assert_array_equal(as_numbers(column), expected)


@pytest.mark.parametrize(
    "values",
    [
        ["5 kg", "300 g"],
        ["5k", "900"],
        ["SKU 1", "SKU 2"],
        ["1st", "2nd"],
        ["2XL", "3XL"],
        ["1.wav", "2.wav"],
        ["1 May", "2 May"],
    ],
)
def test_mixed_units_and_identifiers_are_not_numeric(values):
    assert not is_numeric(pd.Series(values))
    with pytest.raises(InputError, match="is not a number"):
        as_numbers(pd.Series(values))


def test_unit_must_match_training(write):
    estimator = MockEstimator().fit(write("t,x\n1,5 kg\n"))
    assert estimator.parse_numbers(write("t,x\n1,6\n")) == [6]
    with pytest.raises(InputError, match="which was in kg"):
        estimator.parse_numbers(write("t,x\n1,500 g\n"))


NOISE = np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize(
    ("values", "sentinel"),
    [(NOISE * 8, -200), (np.exp(NOISE) * 300, -200), (NOISE * 8, -99.9), (NOISE + 50, 9999), (NOISE, -999)],
)
def test_sentinel_requires_na_values(values, sentinel):
    frame = pd.DataFrame({"x": [*values, *[sentinel] * 4]})
    with pytest.raises(InputError, match=f"Set na_values={sentinel} "):
        MockEstimator().fit(frame).parse_numbers(frame)
    assert np.isnan(MockEstimator(na_values=sentinel).fit(frame).parse_numbers(frame)).sum() == 4
    assert MockEstimator(na_values=[]).fit(frame).parse_numbers(frame)[-1] == sentinel
    assert frame["x"].iloc[-1] == sentinel
    assert not frame.attrs


@pytest.mark.parametrize(
    "values",
    [
        np.where(NOISE < 0, 0, NOISE + 500),
        np.minimum(NOISE * 200 + 800, 999),
        np.maximum(NOISE * 100, -200),
        np.where(NOISE < -1.5, -100, NOISE * 5),
        np.where(NOISE < 0, -1, NOISE * 50),
        np.round(NOISE * 3.7).clip(-9),
        np.where(NOISE < 0, 999, 499),
    ],
)
def test_zeros_and_capped_values_are_not_sentinels(values):
    frame = pd.DataFrame({"x": values})
    assert MockEstimator().fit(frame).parse_numbers(frame) == values.tolist()


def test_paths_and_other_libraries_are_loaded_as_pandas(write):
    estimator, columns, path = MockEstimator(), {"t": ["a", "b"], "x": ["c", "d"]}, write("t,x\na,c\nb,d\n")
    estimator.header = True
    for data in (path, str(path), pl.DataFrame(columns), pl.LazyFrame(columns), pa.table(columns)):
        assert cells(estimator._load_input(data)) == columns
    frames, labels = estimator._load_input(([pl.DataFrame(columns)], pl.Series([1])))
    assert (cells(frames[0]), labels.tolist()) == (columns, [1])
    for data in (None, ["a.csv"], "A fine film.", ("a.csv", "b.csv")):
        assert estimator._load_input(data) == data
    with pytest.raises(InputError, match="There is no file"):
        estimator._load_input("absent.csv.gz")


def test_loaded_table_can_be_written_to_parquet(write, tmp_path):
    MockEstimator().fit(write("t;x\n1;1,5\n")).table.to_parquet(tmp_path / "a.parquet")
    assert as_numbers(pd.read_parquet(tmp_path / "a.parquet")["x"]).tolist() == [1.5]
