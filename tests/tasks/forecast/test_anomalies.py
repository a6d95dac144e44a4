import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import Forecaster, InputError
from lstm_toolkit.cli.main import main

SPIKE, SHIFT = 300, 500


@pytest.fixture(scope="module")
def frame():
    """The meter `a` has a spike within its daily range, and then a level shift. `b` has neither."""
    steps, rng = np.arange(700), np.random.default_rng(0)
    values = 100 + 30 * np.sin(steps * 2 * np.pi / 24) + rng.normal(size=(2, 700))
    values[0] += 15 * (steps == SPIKE) + 12 * (steps >= SHIFT)
    values[0, 100] = np.nan
    times = np.tile(pd.date_range("2024-01-01", periods=700, freq="h"), 2)
    return pd.DataFrame({"meter": np.repeat(["a", "b"], 700), "time": times, "load": values.ravel()})


@pytest.fixture(scope="module")
def result(frame):
    return Forecaster(verbose=0).detect_anomalies(frame)


def test_spike_and_shift_are_separate_events_with_few_false_alarms(frame, result):
    assert list(result) == ["meter", "time", "target", "actual", "forecast", "score", "is_anomaly", "event"]
    np.testing.assert_array_equal(result["actual"], frame["load"])
    assert result["is_anomaly"][[SPIKE, SHIFT, SHIFT + 5]].all()
    assert result["event"][SPIKE] != result["event"][SHIFT] == result["event"][SHIFT + 5]
    assert result["event"].isna().equals(~result["is_anomaly"])
    assert result["is_anomaly"].drop([SPIKE, *range(SHIFT, SHIFT + 100)]).sum() <= 3
    assert result["score"][200:SHIFT].idxmax() == SPIKE and np.isnan(result["score"][100])


def test_scores_do_not_depend_on_later_values(frame, result):
    changed = frame.assign(load=frame["load"].where(frame.index % 700 < 400, -50 * frame["load"]))
    model = Forecaster(verbose=0, epochs=0).fit(frame)
    scores = [model.detect_anomalies(table)["score"][:400] for table in (frame, changed)]
    np.testing.assert_allclose(*scores, rtol=1e-3)


def test_forecasts_follow_a_series_that_leaves_a_constant(rng):
    values = np.append(np.full(500, 10.0), rng.normal(50, 1, 100))
    result = Forecaster(verbose=0).detect_anomalies(pd.DataFrame({"t": range(600), "y": values}))
    assert result["is_anomaly"][500] and not result["is_anomaly"][:500].any()
    assert result["forecast"][520:].between(40, 60).all()


def test_series_column_with_a_result_name_is_rejected(frame):
    with pytest.raises(InputError, match="Rename the data's column 'event'"):
        Forecaster(verbose=0).detect_anomalies(frame.rename(columns={"meter": "event"}))


def test_detect_command_scores_new_rows_against_stored_history(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Forecaster(verbose=0).fit(frame[frame.index % 700 < SPIKE]).save("run")
    frame[frame.index % 700 >= SPIKE].to_csv("new.csv", index=False)
    assert main(["detect", "run", "--data", "new.csv", "--out", "flags.csv", "--plot", "flags.png"]) == 0
    flags = pd.read_csv("flags.csv")
    assert len(flags) == 800 and flags["is_anomaly"][0] and flags["event"][0] == 1
    assert (tmp_path / "flags.png").read_bytes().startswith(b"\x89PNG")
