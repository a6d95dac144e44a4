"""Scores come from values that the scored model has not seen, and say plainly how it did."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from lstm_toolkit import Forecaster, InputError
from lstm_toolkit.report.forecast_plot import plot_forecast


@pytest.fixture(scope="module")
def result(model, shops):
    return model.backtest(shops.whole)


def test_bands_cover_their_level_on_later_data(result):
    for _, scores in result.by_series.groupby("target"):
        assert scores["coverage_80"].mean() == pytest.approx(0.8, abs=0.05)
        assert scores["coverage_95"].mean() == pytest.approx(0.95, abs=0.03)
    assert "The model beats" in result.summary()


def test_points_hold_the_true_values(result, shops):
    points, truth = result.points.query("target == 'units'"), shops.whole.set_index(["shop", "day"])["units"]
    assert len(points) == 20 * 140
    assert points["day"].min() == shops.train["day"].max() + pd.Timedelta(days=1)
    assert ((points["day"] - points["cutoff"]).dt.days == points["steps_ahead"]).all()
    np.testing.assert_allclose(
        points["actual"], truth[zip(points["shop"], points["day"], strict=True)], rtol=1e-6
    )
    assert (points["outside_80"] == ~points["actual"].between(points["lower_80"], points["upper_80"])).all()


def test_metrics_by_series_and_step_follow_from_the_points(result, shops):
    points = result.points.assign(error=lambda points: (points["actual"] - points["forecast"]).abs())
    np.testing.assert_allclose(result.by_step["mae"], points.groupby("steps_ahead")["error"].mean())
    scale = shops.train.query("shop == 4")["units"].diff(7).abs().mean()
    one = "shop == 4 and target == 'units'"
    assert result.by_series.query(one)["mase"].item() == pytest.approx(
        points.query(one)["error"].mean() / scale
    )


def test_a_window_is_what_predict_would_have_said(result, model, shops):
    said = model.predict(shops.whole[shops.whole["day"] <= "2023-10-22"], shops.whole)
    window = result.points[result.points["cutoff"] == "2023-10-22"].reset_index(drop=True)
    assert_frame_equal(window[list(said)], said, rtol=1e-4, atol=1e-4)


def test_new_rows_alone_score_as_the_whole_history_does(result, model, shops):
    scores = model.evaluate(shops.whole.drop(shops.train.index))
    assert scores["mase"] == pytest.approx(result.metrics["model"]["mase"], rel=1e-5)
    assert scores["baseline"] == pytest.approx(result.metrics["baseline"])


def test_a_loss_is_said_plainly(result):
    worse = replace(result, forecasts=replace(result.forecasts, quantiles=3 * result.forecasts.quantiles))
    assert "The model LOSES to" in worse.summary()


def test_the_plot_marks_exactly_the_surprises(result, model, shops):
    figure = plot_forecast(result.points, model.observed(shops.whole), max_series=2)
    assert [axes.get_title("left") for axes in figure.axes] == ["0 · units", "0 · balance"]
    surprises = result.points.query("shop == 0 and target == 'units' and outside_95")["actual"]
    assert len(surprises) and figure.axes[0].lines[-1].get_ydata().tolist() == surprises.tolist()


def test_changing_held_out_values_changes_only_the_shipped_model():
    """The last 12 values are the test part of `fit`, and the last two windows of a backtest."""
    steps = np.arange(120)
    frame = pd.DataFrame({"t": steps, "y": 9 + np.sin(steps) + np.random.default_rng(0).normal(0, 0.3, 120)})
    changed = frame.assign(y=frame["y"] + 5 * (steps >= 108))
    first, second = (Forecaster(6, season=6, epochs=1, verbose=0).fit(data) for data in (frame, changed))
    before_change = [
        model.holdout_.points.query("cutoff == 107")["forecast"].tolist() for model in (first, second)
    ]
    assert len(before_change[0]) == 6 and before_change[0] == before_change[1]
    assert not np.allclose(first.predict(frame)["forecast"], second.predict(frame)["forecast"])

    # Both models have seen these values, so each must train a copy that has not.
    once = first.backtest(frame, windows=2).points
    refitted = second.backtest(changed, windows=2, refit=True).points
    assert once["cutoff"].unique().tolist() == refitted["cutoff"].unique().tolist() == [107, 113]
    np.testing.assert_allclose(once["forecast"][:6], refitted["forecast"][:6], rtol=1e-6)
    assert refitted["outside_95"][:6].all()
    with pytest.raises(InputError, match="No series is long enough"):
        first.backtest(frame[:7])
