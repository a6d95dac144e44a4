"""Metrics, the baseline and calibration, against figures worked out by hand, scikit-learn and theory."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, root_mean_squared_error

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.tasks.forecast.baseline import forecast_theta, naive_errors, seasonal_naive
from lstm_toolkit.tasks.forecast.calibration import compute_interval_factor
from lstm_toolkit.tasks.forecast.metrics import scores

nan = np.nan
SHARES = [0.025, 0.1, 0.5, 0.9, 0.975]


def test_metrics_agree_with_scikit_learn_and_skip_unknown_values():
    random = np.random.default_rng(0)
    actual, quantiles = random.normal(size=(30, 4)), np.sort(random.normal(size=(30, 5, 4)), axis=1)
    actual[random.random(actual.shape) < 0.2] = nan
    known = ~np.isnan(actual)
    truth, predicted = actual[known], [quantiles[:, number][known] for number in range(5)]
    found = scores(actual, quantiles, np.ones(30), [80, 95]).iloc[0]
    assert found["points"] == known.sum()
    assert found["mae"] == pytest.approx(mean_absolute_error(truth, predicted[2]))
    assert found["rmse"] == pytest.approx(root_mean_squared_error(truth, predicted[2]))
    pinballs = [
        mean_pinball_loss(truth, one, alpha=share) for one, share in zip(predicted, SHARES, strict=True)
    ]
    assert found["pinball"] == pytest.approx(np.mean(pinballs))
    assert found["coverage_80"] == pytest.approx(np.mean((predicted[1] <= truth) & (truth <= predicted[3])))
    assert found["coverage_95"] == pytest.approx(np.mean((predicted[0] <= truth) & (truth <= predicted[4])))


def test_smape_and_mase_by_hand():
    actual, forecast = np.array([[100.0, 0], [10, 10]]), np.array([[150.0, 0], [30, 10]])
    arguments = actual, np.repeat(forecast[:, None], 3, axis=1), np.array([25.0, 0.0]), [80]
    by_window = scores(*arguments, groups=np.array([[0], [1]]))
    assert by_window["smape"].tolist() == [20, 50]
    np.testing.assert_array_equal(by_window["mase"], [1, nan])
    assert scores(*arguments)["mase"].tolist() == [1]
    assert scores(*arguments, groups=np.arange(2))["mae"].tolist() == [35, 0]


def test_seasonal_naive_reaches_back_over_missing_values():
    history = np.array([[1, 2, 3, 4, nan, 6], [nan, nan, nan, nan, 8, 9]])
    assert seasonal_naive(history, season=3, horizon=4).tolist() == [[4, 2, 6, 4], [9, 8, 9, 9]]


def test_the_scale_of_mase_stays_within_a_series_and_before_the_split():
    values, nothing = np.array([[1, 2, 4, 9, nan, 1000, 50, 53.0]]).T, np.empty((8, 0))
    keys = pd.DataFrame({"name": ["long", "short"]})
    panel = Panel(
        TimeAxis("integer"), keys, np.zeros(2, int), np.array([6, 2]), values, nothing, nothing, nothing
    )
    errors = naive_errors(panel, season=2, stops=np.array([5, 2]))
    np.testing.assert_allclose(errors[:, 0], [[5, np.sqrt(29)], [3, 3]])


def create_normal_quantiles(window_count):
    return np.broadcast_to(norm.ppf(SHARES)[None, :, None], (window_count, 5, 4))


@pytest.mark.parametrize("deviation", [0.6, 1.0, 1.8])
def test_interval_factor_recovers_noise_deviation(deviation, rng):
    actual = rng.normal(0, deviation, (20_000, 4))
    actual[::7, 3:] = nan
    factor = compute_interval_factor(actual, create_normal_quantiles(20_000), [80, 95], actual.size)
    assert factor == pytest.approx(deviation, rel=0.03)


def test_few_values_or_many_zeros_barely_change_intervals(rng):
    actual = rng.normal(0, 0.3, (500, 4))
    assert 0.9 < compute_interval_factor(actual, create_normal_quantiles(500), [80, 95], value_count=20) < 1
    actual[::2] = 0
    assert compute_interval_factor(actual, create_normal_quantiles(500), [80, 95], actual.size) == 1


def test_theta_continues_half_the_trend_and_skips_missing_values():
    history = np.array([[nan, *range(10, 40)], [nan] * 28 + [1, 2, 3]], float)
    history[0, 12] = nan
    forecasts = forecast_theta(history, season=1, horizon=3)
    np.testing.assert_allclose(np.diff(forecasts[0]), 0.5, atol=0.01)
    assert forecasts[1].tolist() == [3, 3, 3]
