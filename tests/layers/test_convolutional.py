"""The compiled `ConvLSTM2D` against Keras's layer, and against the portable path for what Keras lacks."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.kernels import frames
from lstm_toolkit.layers import ConvLSTM2D, compiled, fast_paths
from tests import oracle
from tests.layers.helpers import assert_all_close, normal, outputs_and_gradients, randomise

EVERYTHING = {"return_sequences": True, "return_state": True}


@pytest.fixture
def divisions(monkeypatch):
    """The `(teams, members)` of each pass that runs, with six threads however little the work."""
    seen, run = [], frames.run_teams
    monkeypatch.setattr(compiled, "thread_count", lambda: 6)
    monkeypatch.setattr(frames, "WORK_A_THREAD", 1)
    monkeypatch.setattr(
        frames, "run_teams", lambda *given: (seen.append((len(given[2]), len(given[2][0]))), run(*given))
    )
    return seen


def built(layer, x):
    layer.build(x.shape)
    return randomise(layer, np.random.default_rng(1), 1 / np.sqrt(np.prod(layer.weights[1].shape[:3])))


def assert_agree(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_all_close(one / np.abs(other).max(initial=1), other / np.abs(other).max(initial=1), 2e-5)


@pytest.mark.parametrize("seed", range(16))
def test_any_geometry_matches_keras(seed, divisions):
    rng = np.random.default_rng(seed)
    size = (int(rng.integers(1, 6)), seed % 8 + 1)
    spacing = (
        {} if seed < 8 else {rng.choice(["strides", "dilation_rate"]).item(): (seed % 3 + 1, seed % 2 + 1)}
    )
    settings = spacing | {"padding": rng.choice(["same", "valid"]).item(), "go_backwards": seed % 3 == 0}
    settings |= {"use_bias": seed % 5 > 0, "filters": int(rng.choice([1, 5, 16, 19])), "kernel_size": size}
    x = normal(rng, rng.integers(1, 4), 3, *rng.integers(15, 22, 2), rng.choice([1, 3, 18]))
    ours, stock = (built(kind(**settings | EVERYTHING), x) for kind in (ConvLSTM2D, keras.layers.ConvLSTM2D))
    assert_agree(outputs_and_gradients(ours, x, training=bool(seed % 2)), outputs_and_gradients(stock, x))
    assert len(divisions) >= 2


@pytest.mark.parametrize(
    "settings",
    [
        EVERYTHING | {"cell_clip": 0.4},
        EVERYTHING | {"go_backwards": True, "zero_output_for_mask": True},
        EVERYTHING | {"dropout": 0.3, "recurrent_dropout": 0.3},
        {"go_backwards": True},
    ],
)
def test_masks_states_and_variants_match_the_portable_path(settings, rng, divisions):
    x, mask = normal(rng, 5, 4, 7, 6, 2), tf.constant(oracle.awkward_mask(rng, 5, 4))
    state = [normal(rng, 5, 7, 6, 17) for _ in "hc"]

    def results():
        layer = built(ConvLSTM2D(17, 3, padding="same", peephole=True, seed=1, **settings), x)
        return outputs_and_gradients(layer, x, state, graph=True, mask=mask, training=True)

    with fast_paths(False):
        expected = results()
    assert not divisions
    assert_agree(results(), expected)
    assert divisions == [(1, 4)] * 2


def test_threads_that_share_a_frame_agree_with_one_thread(rng, divisions, monkeypatch):
    x = normal(rng, 2, 3, 24, 70, 2)
    layer = built(ConvLSTM2D(4, 3, padding="same", peephole=True, **EVERYTHING), x)
    shared = [outputs_and_gradients(layer, x, training=True) for _ in range(2)]
    assert_all_close(*shared, 0)
    monkeypatch.setattr(compiled, "thread_count", lambda: 1)
    assert_agree(shared[0], outputs_and_gradients(layer, x, training=True))
    assert set(divisions) == {(2, 3), (1, 1)}


def test_a_state_of_another_size_is_refused(rng):
    with pytest.raises(ValueError, match="must have shape"):
        ConvLSTM2D(2, 3)(normal(rng, 1, 2, 5, 5, 1), initial_state=[normal(rng, 1, 5, 5, 2)] * 2)


def test_a_filter_too_wide_for_the_kernel_takes_the_portable_path(rng, divisions):
    x = normal(rng, 1, 2, 4, 10, 1)
    ours, stock = (built(kind(2, (1, 9)), x) for kind in (ConvLSTM2D, keras.layers.ConvLSTM2D))
    assert_all_close(ours(x), stock(x))
    assert not divisions
