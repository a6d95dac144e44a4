"""Forecasts at the defaults on small series whose right answer is known."""

import holidays
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from pandas.testing import assert_frame_equal

from lstm_toolkit import Forecaster, InputError


def create_frame(values, frequency="D", **columns):
    dates = pd.date_range("2021-01-04", periods=len(values), freq=frequency)
    return pd.DataFrame({"date": dates, "sales": values, **columns})


def fit_forecaster(frame, horizon=None, **settings):
    return Forecaster(horizon, target="sales", verbose=0, **settings).fit(frame)


def create_weekly_pattern(rng, step_count, noise=2.0):
    return 100 + 12 * np.sin(np.arange(step_count) * 2 * np.pi / 7) + rng.normal(0, noise, step_count)


def test_short_series_is_forecast_zero_shot_from_several_origins(rng):
    truth = np.tile(rng.uniform(50, 150, 12), 5)
    model = fit_forecaster(create_frame(truth[:41] + rng.normal(size=41), "MS"))
    error = np.abs(model.predict()["forecast"] - truth[41:53]).mean()
    assert model.chosen_["epochs"] == 0 and error < 2
    assert model.holdout_.points["cutoff"].nunique() >= 10
    assert model.metrics_["model"]["mae"] < 3


def test_level_shift_is_followed_with_narrow_intervals(rng):
    forecasts = fit_forecaster(
        create_frame(create_weekly_pattern(rng, 200) + 150 * (np.arange(200) >= 184)), 7
    ).predict()
    assert forecasts["forecast"].between(215, 285).all()
    assert forecasts["lower_95"].min() > 100 and forecasts["upper_95"].max() < 500


@pytest.mark.parametrize("steps_back", [1, 7, 14])
def test_outlier_is_not_repeated(steps_back, rng):
    values = create_weekly_pattern(rng, 200)
    values[-steps_back] = 9000
    assert fit_forecaster(create_frame(values), 14).predict()["forecast"].between(75, 135).all()


@pytest.mark.parametrize(
    "values",
    [np.arange(1.0, 115), 500 - 3 * np.arange(114.0), 20 + 5 * np.sin(np.arange(114) * 2 * np.pi / 7)],
)
def test_noise_free_series_is_continued_closely(values):
    forecasts = fit_forecaster(create_frame(values[:100]), 14).predict()["forecast"]
    np.testing.assert_allclose(forecasts, values[100:], atol=0.02 * np.ptp(values))


def test_sparse_event_column_may_be_empty_in_the_horizon(rng):
    event = np.where(np.arange(127) % 11 == 1, "fair", None)
    values = np.where(np.arange(127) < 120, create_weekly_pattern(rng, 127) + 80 * (event == "fair"), np.nan)
    forecasts = fit_forecaster(create_frame(values, event=event), 7, future="event").predict()["forecast"]
    assert (forecasts > 140).tolist() == (event[120:] == "fair").tolist()


def test_wrong_season_and_missing_values_do_little_harm(rng):
    values = np.where(rng.random(300) < 0.3, np.nan, 50 + rng.normal(size=300))
    values[-1] = 50
    for season in (1, 11, [7, 30]):
        assert (
            fit_forecaster(create_frame(values), 20, season=season)
            .predict()["forecast"]
            .between(49, 51)
            .all()
        )


def test_random_walk_claims_no_win(rng):
    model = fit_forecaster(create_frame(500 + rng.normal(size=600).cumsum()), 1)
    assert model.holdout_.baseline_name in ("the last value", "Theta")
    assert "beats" not in model.verdict()
    assert model.metrics_["details"]["comparison"]["outcome"] != "win"


def test_baseline_is_seasonal_naive_where_that_is_best(rng):
    values = 100 + rng.normal(size=(40, 7)).cumsum(0).ravel() * 5
    model = fit_forecaster(create_frame(values), 7, season=[7])
    points = model.holdout_.points.dropna(subset="actual")
    assert model.metrics_["details"]["baseline"] == "seasonal naive"
    expected = values[(points["date"] - pd.Timestamp("2021-01-04")).dt.days - 7]
    np.testing.assert_allclose(points["baseline"], expected, rtol=1e-6)


def test_decline_to_zero_keeps_intervals_of_positive_width(rng):
    forecasts = fit_forecaster(create_frame(np.linspace(90, 1, 90) + rng.uniform(size=90)), 14).predict()
    assert (forecasts["upper_80"] > forecasts["lower_80"]).all() and forecasts["lower_95"].min() >= 0


@pytest.mark.parametrize(("rate", "tolerance"), [(0.3, 0.15), (0.04, 0.35)])
def test_intermittent_forecasts_add_up_unless_median_is_requested(rate, tolerance, rng):
    frame = pd.concat(create_frame(rng.poisson(rate, 90), item=f"item {index}") for index in range(25))
    model = fit_forecaster(frame, 28)
    assert model.predict()["forecast"].sum() == pytest.approx(rate * 25 * 28, rel=tolerance)
    assert "RMSE" in model.verdict()
    assert model.set_params(point="median").predict()["forecast"].sum() < 100 * rate


@pytest.mark.parametrize("factor", [50, -1])
def test_held_out_forecasts_do_not_depend_on_later_values(factor, rng):
    values = create_weekly_pattern(rng, 150)
    changed = values * np.where(np.arange(150) >= 143, factor, 1)
    first, second = (fit_forecaster(create_frame(series), 7).holdout_.points for series in (values, changed))
    is_earlier = first["cutoff"] < create_frame(values)["date"][143]
    columns = ["forecast", "lower_95", "upper_95"]
    assert_frame_equal(first[is_earlier][columns], second[is_earlier][columns], rtol=1e-6)


def test_covariate_that_copies_the_target_is_rejected(rng):
    values = create_weekly_pattern(rng, 100)
    with pytest.raises(InputError, match="future='revenue' is a linear function of the target 'sales'"):
        fit_forecaster(create_frame(values, revenue=(2.5 * values).round(2)), future="revenue")


@pytest.mark.parametrize("offset", [0, -100])
def test_covariate_effect_is_learned_without_fine_tuning(offset, rng):
    is_promoted = np.append(rng.random(120) < 0.15, [False, True] * 4)
    expected = create_weekly_pattern(rng, 128, noise=0) + 60 * is_promoted + offset
    values = np.where(np.arange(128) < 120, expected + rng.normal(size=128), np.nan)
    model = fit_forecaster(create_frame(values, promotion=is_promoted), 8, future="promotion")
    np.testing.assert_allclose(model.predict()["forecast"], expected[120:], atol=9)


def test_covariate_effect_scales_with_each_series_despite_a_negative_value(rng):
    is_promoted = np.append(rng.random(100) < 0.2, [False, True])
    pattern = np.where(np.arange(102) < 100, (1 + 0.5 * is_promoted) * rng.normal(1, 0.02, 102), np.nan)
    frames = [
        create_frame(level * pattern, promotion=is_promoted, shop=f"shop {level}") for level in (10, 1000)
    ]
    frames[0].loc[5, "sales"] = -1
    forecasts = fit_forecaster(pd.concat(frames), 2, future="promotion").predict()["forecast"]
    np.testing.assert_allclose(forecasts, [10, 15, 1000, 1500], rtol=0.08)


def test_outlier_does_not_hide_the_season_without_dates(rng):
    frame = pd.DataFrame({"t": range(300), "sales": create_weekly_pattern(rng, 300)})
    frame.loc[297, "sales"] = 3000
    assert fit_forecaster(frame).plan_.seasons == [7]


def test_each_holiday_has_its_own_effect_in_predict_and_export(rng, tmp_path):
    dates = pd.date_range("2019-01-01", "2024-05-12")
    names = pd.Series(holidays.country_holidays("DE", years=range(2019, 2025), language="en_US"))
    name = pd.Series(dates.date).map(names)
    expected = create_weekly_pattern(rng, len(dates), 0) * np.select(
        [name == "Ascension Day", name.notna()], [1.5, 0.5], 1
    )
    frame = pd.DataFrame({"date": dates, "sales": expected + rng.normal(size=len(dates))})
    model = fit_forecaster(frame[:-14], 14, holidays="DE")
    forecasts = model.predict()["forecast"]
    assert model.chosen_["season"] == [7, 365] and name[-14:].count() == 2
    np.testing.assert_allclose(forecasts, expected[-14:], rtol=0.12)
    model.export(tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](
        history=frame["sales"].to_numpy()[None, :-14], time=dates[-14:].as_unit("s").asi8[None]
    )
    np.testing.assert_allclose(served["forecast"][0], forecasts, rtol=1e-4)
    with pytest.raises(InputError, match="holidays='XX' is not supported"):
        fit_forecaster(frame, holidays="XX")


def test_horizon_and_levels_can_change_after_fit(rng):
    model = fit_forecaster(create_frame(create_weekly_pattern(rng, 100)), 7)
    default, longer = model.predict(), model.predict(horizon=30, levels=[50, 80])
    assert len(longer) == 30 and (longer["lower_80"] < longer["lower_50"]).all()
    columns = ["date", "forecast", "upper_80"]
    assert_frame_equal(longer[columns][:7], default[columns], rtol=1e-5)
    assert_frame_equal(model.set_params(horizon=30, levels=[50, 80]).predict(), longer)
    assert len(model.plot().axes[0].lines[1].get_xdata()) == 30
    with pytest.raises(InputError, match="horizon=0 is not allowed"):
        model.predict(horizon=0)


def test_fine_tuning_without_gain_is_discarded(rng):
    frame = create_frame(create_weekly_pattern(rng, 300))
    harmful = fit_forecaster(frame, 7, epochs=2, learning_rate=0.1)
    assert len(harmful.history_) == 2
    np.testing.assert_allclose(
        harmful.predict()["forecast"], fit_forecaster(frame, 7).predict()["forecast"], rtol=1e-6
    )


@pytest.mark.parametrize(
    "settings", [{"pretrained": False}, {"cell": "peephole", "layers": 2, "bidirectional": True}]
)
def test_training_from_scratch_learns_the_season(settings, rng):
    model = fit_forecaster(
        create_frame(create_weekly_pattern(rng, 140)), 7, epochs=1, lookback=56, **settings
    )
    assert model.chosen_["pretrained"] is False
    np.testing.assert_allclose(model.predict()["forecast"], create_weekly_pattern(rng, 7, 0), atol=5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"units": 8, "epochs": 0}, "units=8 needs training from scratch"),
        ({"pretrained": False, "epochs": 0}, "epochs=0 needs the pretrained weights"),
        ({"season": [7, 14, 21, 28]}, "up to three lengths"),
    ],
)
def test_contradictory_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Forecaster(**settings).check()
