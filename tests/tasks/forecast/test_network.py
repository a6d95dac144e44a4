"""The network's candidates against plain loops, and its invariances with random weights."""

import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.tasks.forecast import network
from lstm_toolkit.tasks.forecast.candidates import LAST_CYCLE, LEVEL_WINDOWS, SHORT_SEASON_CYCLES, Candidates
from lstm_toolkit.tasks.forecast.prediction import create_predictor
from lstm_toolkit.tasks.forecast.pretraining import __main__ as pretraining
from lstm_toolkit.tasks.forecast.queries import repeat_rows
from lstm_toolkit.tasks.forecast.settings import Architecture

LEVELS = [0.1, 0.5, 0.9]


@pytest.fixture(scope="module")
def predict():
    model, rng = network.build_model(Architecture()), np.random.default_rng(0)
    for variable in model.trainable_variables:
        variable.assign(rng.normal(0, 0.05, variable.shape))
    predictor = create_predictor(model, is_legacy=False)

    def run(history, origin=(0,), is_nonnegative=1):
        shared = {
            "is_nonnegative": np.float32(is_nonnegative),
            "target": np.int32(0),
            "periods": network.create_periods([7, 30.4]),
            "origin": np.int32(origin),
            "lead": np.int32([[1, 5, 40]] * len(origin)),
            "selection": network.create_selection(LEVELS, "median"),
        }
        return predictor(repeat_rows(shared, len(history)) | {"history": history})

    return run


@pytest.fixture
def history(rng):
    values = 20 + rng.normal(size=(3, 90)).cumsum(1) + 3 * np.sin(np.arange(90) * 2 * np.pi / 7)
    return np.where(rng.random(values.shape) < 0.1, np.nan, np.abs(values))


def test_candidates_equal_weighted_means_of_past_values(history):
    values, observed = np.nan_to_num(history[0]), ~np.isnan(history[0])
    tensors = [tf.constant(array[:, None, None], tf.float32) for array in (values, observed, 0 * values)]
    candidates = Candidates.compute(*tensors, tf.constant(network.create_periods([7])))
    weights = candidates.weights.numpy().ravel()
    for origin, lead in [(89, 1), (89, 7), (60, 8), (20, 23), (3, 2)]:
        actual, validity = (
            part.numpy().ravel() for part in candidates.predict(tf.constant([origin]), tf.constant([lead]))
        )
        recent = list(range(origin, -1, -1))
        same_phase = [step for step in recent if (origin + lead - step) % 7 == 0]
        windows = {index: recent[:count] for index, count in enumerate(LEVEL_WINDOWS) if index}
        windows |= {LAST_CYCLE + index: same_phase[:count] for index, count in enumerate(SHORT_SEASON_CYCLES)}
        for index, steps in windows.items():
            assert validity[index] == observed[steps].any()
            if validity[index]:
                assert actual[index] == pytest.approx(
                    np.average(values[steps], weights=weights[steps]), rel=1e-5
                )


def test_fractional_season_follows_calendar_year():
    days = np.arange("2016-01-01", "2020-12-01", dtype="datetime64[D]")
    is_christmas = np.char.endswith(days.astype(str), "12-25")
    tensors = [
        tf.constant(array[:, None, None], tf.float32) for array in (is_christmas, days == days, days != days)
    ]
    candidates = Candidates.compute(*tensors, tf.constant(network.create_periods([365.2425])))
    forecasts, _ = candidates.predict(tf.fill([40], len(days) - 1), tf.range(1, 41))
    assert abs(forecasts.numpy()[:, LAST_CYCLE + 2, 0].argmax() - 24) <= 1


def test_left_padding_and_other_rows_have_no_effect(predict, history):
    padded = np.pad(history[:1], ((0, 0), (400, 0)), constant_values=np.nan)
    np.testing.assert_allclose(predict(padded), predict(history)[:1], rtol=1e-4)


def test_forecast_does_not_depend_on_values_after_its_origin(predict, history):
    changed = history * np.where(np.arange(90) >= 70, 9, 1)
    expected = predict(history[:, :70])
    np.testing.assert_allclose(predict(changed, origin=(20, 3))[:, :, :3], expected, rtol=1e-4)


def test_forecast_follows_unit_and_offset(predict, history):
    np.testing.assert_allclose(predict(1e12 * history), 1e12 * predict(history), rtol=1e-4)
    shifted = predict(history + 1e9, is_nonnegative=0) - 1e9
    np.testing.assert_allclose(shifted, predict(history, is_nonnegative=0), rtol=1e-3, atol=1e-3)


def test_selection_is_exact_for_normal_quantiles():
    from scipy.stats import norm

    outputs, levels = np.append(3 + 2 * norm.ppf(network.QUANTILE_LEVELS), 7), [0.001, 0.2, 0.5, 0.95]
    np.testing.assert_allclose(
        outputs @ network.create_selection(levels, "median"), norm.ppf(levels, 3, 2), rtol=1e-5
    )
    assert (outputs @ network.create_selection(levels, "mean"))[2] == pytest.approx(7)


def test_pretraining_is_reproducible_and_writes_the_shipped_layout(tmp_path):
    first, second = (pretraining.BatchSampler(np.random.default_rng(1), 0.5).sample_batch() for _ in range(2))
    np.testing.assert_equal(first, second)
    pretraining.main(["--step-fraction", "0.0001", "--out", str(tmp_path / "weights.npz")])
    shipped_path = pretraining.Path(network.__file__).with_name(network.WEIGHTS_FILE)
    with np.load(tmp_path / "weights.npz") as written, np.load(shipped_path) as shipped:
        assert [array.shape for array in written.values()] == [array.shape for array in shipped.values()]
        assert all(array.any() for array in written.values())
    assert shipped_path.stat().st_size < 2_000_000
