"""A forecaster stored in format 1 keeps its documented operations. `tests/runs` checks its predictions."""

import shutil
from pathlib import Path

import pytest

import lstm_toolkit
from lstm_toolkit import InputError
from tests.signals import sales
from tests.tasks.explaining.checks import assert_adds_up

STORED = Path(__file__).parents[2] / "runs" / "stored" / "format_1"


def load_run(name, directory):
    shutil.unpack_archive(STORED / f"{name}.zip", directory / "run")
    return lstm_toolkit.load(directory / "run")


def test_run_with_covariates_is_explained_and_exported(tmp_path):
    model = load_run("Forecaster-covariates", tmp_path)
    explanation = next(model.explanations())
    assert explanation.score == pytest.approx(model.predict()["forecast"][:7].mean(), rel=1e-5)
    assert set(explanation.attributions) == {"units", "promotion", "price", "region", "area", "calendar"}
    assert_adds_up(explanation)
    for format in ("saved_model", "onnx"):  # Each export is checked against `predict`.
        model.export(tmp_path / format, format)
    with pytest.raises(InputError, match=r"horizon=3 is not available .* format 1"):
        model.predict(horizon=3)


def test_run_is_backtested_and_continued(tmp_path):
    model, frame = load_run("Forecaster", tmp_path), sales(days=140)
    assert model.backtest(frame).count == 3 * 70
    model.set_params(warm_start=True, epochs=1).fit(frame[frame["date"] >= "2024-03-11"])
    assert model.metrics_["details"]["earlier"] > 0
    assert len(model.predict(horizon=3)) == 3 * 3
