"""`predict_file` works a piece at a time, and gives what `predict_table` gives for the whole file."""

import copy

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import SequenceClassifier
from lstm_toolkit.tasks.sequence import inputs
from tests import signals

SEQUENCES, HEIGHTS, _ = signals.bumps(12)
LONG = signals.long_table(SEQUENCES, HEIGHTS > 0).drop(columns="label")


@pytest.fixture(scope="module")
def model():
    tiny = {"network": "plain", "units": 4, "epochs": 1, "verbose": 0}
    return SequenceClassifier(**tiny).fit(SEQUENCES, HEIGHTS > 0)


def wide():
    steps = {f"{name}_{step}": SEQUENCES[:, step, at] for at, name in enumerate("xyz") for step in range(32)}
    return pd.DataFrame(steps).assign(id=range(12))


def dated():
    """Only the first sequence shows that the day comes first."""
    days = np.where(LONG["id"] == "s0", "25/01/2024", "02/01/2024")
    return LONG.assign(step=[f"{day} 10:{step:02}" for day, step in zip(days, LONG["step"], strict=True)])


TABLES = {
    "wide": (wide, 5, 3),
    "long": (lambda: LONG, 50, 8),
    "stray case": (lambda: LONG.assign(id=LONG["id"].mask(LONG.index == 63, "S1")), 63, 7),
    "sorted by time": (lambda: LONG.sort_values("step", kind="stable"), 50, 8),
    "dated": (dated, 50, 8),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(model, tmp_path, monkeypatch, name):
    make, rows, count = TABLES[name]
    make().to_csv(path := tmp_path / "data.csv", index=False)
    monkeypatch.setattr(inputs, "_ROWS_AT_ONCE", rows)
    parts = list(model.predict_file(path))
    assert len(parts) == count
    found = pd.concat(parts)
    assert [cell.lstrip("s") for cell in found["id"]] == [str(number) for number in range(12)]
    np.testing.assert_allclose(found["probability_True"], model.predict_proba(SEQUENCES)[:, 1], atol=1e-5)


def test_recordings(model, tmp_path, monkeypatch):
    LONG.to_csv(path := tmp_path / "data.csv", index=False)
    monkeypatch.setattr(inputs, "_ROWS_AT_ONCE", 100)
    model = copy.copy(model).set_params(window=16)
    monkeypatch.setattr(model, "_check_fitted_params", lambda: None)
    parts = list(model.predict_file(path))
    assert len(parts) == 4
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), model.predict_table(path), atol=1e-5)


def test_a_ts_file(model, tmp_path, monkeypatch):
    lines = [":".join(",".join(map(str, channel)) for channel in sequence.T) for sequence in SEQUENCES]
    (path := tmp_path / "data.ts").write_text("\n".join(["@data", *lines]))
    monkeypatch.setattr(inputs, "_VALUES_AT_ONCE", 5 * SEQUENCES[0].size)
    parts = list(model.predict_file(path))
    assert [part["line"].tolist() for part in parts] == [[2, 3, 4, 5, 6], [7, 8, 9, 10, 11], [12, 13]]
    found = pd.concat(parts)["probability_True"]
    np.testing.assert_allclose(found, model.predict_proba(SEQUENCES)[:, 1], atol=1e-5)
