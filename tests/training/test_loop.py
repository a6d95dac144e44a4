import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit import InputError
from lstm_toolkit.training import loop
from lstm_toolkit.training.optimizer import Adam, one_cycle


def test_adam_matches_keras_on_dense_and_sparse_gradients(rng):
    start = np.float32(rng.normal(size=(3, 4)))
    ours, theirs = [tf.Variable(start), tf.Variable(start)], [keras.Variable(start), keras.Variable(start)]
    optimizer, reference = Adam(ours, 0.0), keras.optimizers.Adam(0.1, epsilon=1e-8, global_clipnorm=1.0)
    for step in range(1, 6):
        dense = tf.constant(rng.normal(size=(3, 4)) / step**2, tf.float32)
        sparse = tf.IndexedSlices(tf.concat([dense, dense[:1]], 0), tf.constant([2, 0, 1, 0]), (3, 4))
        optimizer.apply([dense, sparse], tf.constant(0.1), tf.constant(float(step)))
        reference.apply([dense, tf.convert_to_tensor(sparse)], theirs)
    np.testing.assert_allclose([v.numpy() for v in ours], [v.numpy() for v in theirs], atol=1e-4)


def test_one_cycle_rises_to_its_peak_and_falls_to_nothing():
    rates = np.array([one_cycle(step, 200) for step in range(200)])
    assert rates.max() == pytest.approx(1, abs=0.01)
    assert (np.diff(rates[:30]) > 0).all() and (np.diff(rates[30:]) < 0).all()
    assert 0 < rates[-1] < 1e-3


@pytest.fixture
def line():
    x = keras.Input((1,))
    return keras.Model(x, keras.layers.Dense(1)(x))


def doubling(rng):
    return [(x, 2 * x) for x in np.float32(rng.normal(size=(10, 8, 1)))]


def test_early_stopping_restores_the_best_epochs_weights(line):
    scores, seen = iter([3, 1, *[2] * 8]), []

    def validate():
        seen.append(line.get_weights()[0])
        return next(scores)

    history = loop.fit(
        line, keras.losses.mean_squared_error, doubling, loop.Schedule(10, 10, 0.05, 0), validate
    )
    assert [epoch["validation"] for epoch in history] == [3, 1, *[2] * 6]
    assert line.get_weights()[0] == seen[1] != seen[-1]
    assert history[-1]["loss"] < history[0]["loss"]


def test_a_loss_that_is_not_finite_stops_with_its_likely_cause(line):
    with pytest.raises(InputError, match=r"diverged.*learning_rate"):
        loop.fit(line, keras.losses.mean_squared_error, doubling, loop.Schedule(3, 10, 1e30, 0))


def test_the_last_update_is_checked_too(line):
    with pytest.raises(InputError, match="diverged"):
        loop.fit(line, keras.losses.mean_squared_error, doubling, loop.Schedule(1, 1, 1e30, 0))


def test_a_validation_score_that_is_not_finite_picks_no_epoch(line):
    with pytest.raises(InputError, match="validation score is not finite"):
        loop.fit(line, keras.losses.mean_squared_error, doubling, loop.Schedule(3, 2, 0.1, 0), lambda: np.nan)
