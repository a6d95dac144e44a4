"""What `predict` promises, on data whose truth is known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import lstm_toolkit
from lstm_toolkit import Forecaster, InputError

BOUNDS = ["lower_95", "lower_80", "forecast", "upper_80", "upper_95"]


def in_order(forecasts):
    return forecasts.sort_values(["shop", "target", "day"], ignore_index=True)


def test_forecasts_find_the_true_demand_promotions_included(model, shops):
    forecasts = model.predict(future=shops.plans)
    assert list(forecasts) == [
        "shop",
        "day",
        "target",
        "forecast",
        "lower_80",
        "upper_80",
        "lower_95",
        "upper_95",
    ]
    units = forecasts.query("target == 'units'").merge(shops.week, validate="1:1")
    assert len(units) == 20 * 7
    miss = (units["forecast"] / units["demand"] - 1).abs()
    assert miss.mean() < 0.07
    assert miss[units["offer"] == "leaflet"].mean() < 0.1
    assert (np.diff(forecasts[BOUNDS], axis=1) > 0).all()
    assert forecasts.query("target == 'balance'")["forecast"].min() < -3
    assert (model.plan_.seasons, str(model.reader_.axis)) == ([7], "1 day")


def test_nothing_but_declared_covariates_is_read_past_the_origin(model, shops):
    expected = in_order(model.predict(shops.train, shops.plans))
    # The same week as blank rows of the history, and as a future frame that gives the answers away.
    blank = shops.week.assign(units=np.nan, balance=np.nan, visitors=1e6)
    assert_frame_equal(in_order(model.predict(pd.concat([shops.train, blank]))), expected)
    assert_frame_equal(
        in_order(model.predict(shops.train, shops.whole.assign(units=-1, visitors=1e6))), expected
    )
    assert_frame_equal(in_order(model.predict(future=shops.plans)), expected, rtol=1e-4, atol=1e-4)
    before = model.predict(shops.train.assign(visitors=130), shops.plans)
    assert not np.allclose(in_order(before)["forecast"], expected["forecast"])


def test_new_rows_alone_continue_the_training_data(model, shops):
    later = shops.whole[shops.whole["day"] < "2023-10-20"]
    expected = in_order(model.predict(later, shops.whole))
    assert expected["day"].min() == pd.Timestamp("2023-10-20")
    assert_frame_equal(in_order(model.predict(later.drop(shops.train.index), shops.whole)), expected)


def test_a_forecast_does_not_depend_on_the_other_series(model, shops):
    together = in_order(model.predict(shops.train, shops.plans).query("shop == 3"))
    assert_frame_equal(
        in_order(model.predict(shops.train.query("shop == 3"), shops.plans)), together, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(
    ("history", "low", "high"),
    [
        ([0.0] * 60, 0, 0),
        ([0.1] * 60, 0.1, 0.1),
        ([-4.0] * 60, -4, -4),
        ([7.0], 7, 7),
        ([7.0, 9.0, 8.0], 5, 11),
        ([-50.0, -52, -48, -51, -49, -50, -53] * 9, -56, -44),
        ([3e12, 4e12, 5e12, 4e12, 3e12, 4e12, 5e12] * 9, 2e12, 6e12),
        ([0.0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0] * 6, 0, 1),
    ],
)
def test_odd_unseen_series_get_sensible_forecasts(model, history, low, high):
    days = pd.date_range("2024-01-01", periods=len(history) + 7)
    frame = pd.DataFrame({"shop": 99, "day": days, "offer": "plain", "price": 5, "visitors": 100})
    frame["units"] = frame["balance"] = pd.Series(history)
    forecasts = model.predict(frame).query("target == 'units'")
    assert forecasts["forecast"].between(np.float32(low), np.float32(high)).all()
    assert (np.diff(forecasts[BOUNDS], axis=1) >= 0).all()
    assert forecasts["lower_95"].min() >= 0 or min(history) < 0
    assert (forecasts["upper_95"] > forecasts["forecast"]).all()


def test_a_target_with_no_history_is_left_empty_and_reported(model, shops, caplog):
    forecasts = model.predict(shops.train.query("shop == 0").assign(balance=np.nan), shops.plans)
    assert forecasts["forecast"].isna().tolist() == [False] * 7 + [True] * 7
    assert "'balance' of the series with shop=0" in caplog.text


def test_future_covariates_must_reach_the_horizon_and_may_be_shared(model, shops):
    with pytest.raises(InputError, match=r"'offer', 'price' at 1 .* from 2023-10-11.*shop=3\. Give"):
        model.predict(future=shops.plans.drop(shops.plans.query("shop == 3").index[2]))
    one = shops.plans.query("shop == 3")
    shared, own = model.predict(future=one.drop(columns="shop")), model.predict(future=shops.plans)
    assert_frame_equal(shared.query("shop == 3"), own.query("shop == 3"))


def test_a_saved_or_pickled_forecaster_gives_the_same_answers(model, shops, tmp_path):
    model.save(tmp_path / "run")
    for again in (lstm_toolkit.load(tmp_path / "run"), pickle.loads(pickle.dumps(model))):
        assert_frame_equal(again.predict(future=shops.plans), model.predict(future=shops.plans))
        assert_frame_equal(again.holdout_.points, model.holdout_.points)
        assert again.metrics_ == model.metrics_
    assert clone(model).get_params() == model.get_params()


def test_a_huge_meter_keeps_its_small_steps():
    readings = pd.Series(1e10 + 3 * np.arange(200.0), pd.date_range("2024-01-01", periods=200, freq="B"))
    forecasts = Forecaster(5, levels=50, verbose=0).fit(readings).predict()
    np.testing.assert_allclose(forecasts["forecast"] - 1e10, 3 * np.arange(200, 205), atol=1)
    assert forecasts["time"].tolist() == pd.date_range("2024-01-01", periods=205, freq="B")[-5:].tolist()
    assert list(forecasts)[-2:] == ["lower_50", "upper_50"]


def test_three_values_are_enough_and_the_lack_of_a_score_is_said():
    model = Forecaster(4, epochs=1, verbose=0).fit(pd.DataFrame({"t": [10, 20, 30], "y": [5, 6, 5]}))
    forecasts = model.predict()
    assert forecasts["t"].tolist() == [40, 50, 60, 70]
    assert forecasts["forecast"].between(4, 7).all()
    assert model.verdict() == "There were no held-out values to score."


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"horizon": 10**6}, 9, "horizon=1000000 is not allowed"),
        ({"levels": (80, 100)}, 9, "levels="),
        ({"target": "yy"}, 9, "Did you mean 'y'"),
        ({"target": "y", "time": "cutoff"}, 9, "Rename the data's column 'cutoff'"),
        ({"target": "empty"}, 9, "'empty' has no values"),
        ({"target": "y"}, 1, "No series has two steps"),
    ],
)
def test_faults_are_named_before_any_training(settings, rows, message):
    frame = pd.DataFrame({"t": range(rows), "cutoff": range(rows), "y": 1.5, "empty": np.nan})
    with pytest.raises(InputError, match=message):
        Forecaster(**settings, verbose=0).fit(frame)
