import copy

import numpy as np
import pandas as pd
import pytest

import lstm_toolkit
from lstm_toolkit import Forecaster, InputError
from tests.signals import SALES, sales

SEEN_UNTIL = pd.Timestamp("2024-06-30")
FRAME = sales(["north", "south", "east", "west"], days=420)
OLD = FRAME[(FRAME["date"] <= SEEN_UNTIL) & (FRAME["shop"] != "west")]


@pytest.fixture(scope="module")
def first():
    return Forecaster(**SALES, future="promotion").fit(OLD)


@pytest.fixture
def model(first):
    return copy.copy(first).set_params(warm_start=True)


def test_it_learns_a_new_effect_and_keeps_series_that_are_absent(first, model, tmp_path):
    later = FRAME[(FRAME["date"] > SEEN_UNTIL) & (FRAME["shop"] != "east")]
    model.fit(later.assign(units=later["units"] - 50 * (later["promotion"] == "yes")))
    assert model.metrics_["model"]["mase"] < 0.75 * model.metrics_["details"]["earlier"]
    assert model.plan_ == first.plan_
    model.save(tmp_path / "run")
    plans = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=440), "promotion": "no"})
    starts = lstm_toolkit.load(tmp_path / "run").predict(future=plans).groupby("shop")["date"].min()
    assert starts.astype(str).to_dict() == {
        "east": "2024-07-01",
        **dict.fromkeys(["north", "south", "west"], "2025-02-24"),
    }


@pytest.mark.parametrize("since", ["2024-01-01", "2024-06-28"])
def test_only_steps_after_training_are_scored(first, model, since):
    frame = FRAME[FRAME["date"].between(since, "2024-07-06") & (FRAME["shop"] != "west")]
    model.set_params(epochs=1).fit(frame)
    assert model.holdout_.points.dropna(subset="actual")["date"].min() == pd.Timestamp("2024-07-05")
    assert model.observed()["actual"].count() == first.observed()["actual"].count() + 3 * 6
    # Six new days cannot overrule the earlier calibration.
    scales = (estimator.model_.get_layer("output").interval_scale.numpy() for estimator in (first, model))
    np.testing.assert_allclose(*scales, rtol=0.05)


def test_it_refuses_a_period_that_it_has_seen_and_another_season(first, model):
    with pytest.raises(InputError, match="trained on this whole period"):
        model.fit(OLD)
    with pytest.raises(InputError, match="season=14 cannot apply"):
        model.set_params(season=14).fit(FRAME)
    assert model.model_ is first.model_
