import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeCV

from lstm_toolkit.layers import fast_paths
from lstm_toolkit.tasks.sequence import random_filters, ridge
from lstm_toolkit.tasks.sequence.preparation import Preparation, centre_and_scale


def test_preparation_matches_pandas(rng):
    x = rng.normal(5, 2, (2, 12, 2)).astype(np.float32)
    x[0, [0, 4, 5], 0] = x[0, 8, 1] = x[0, 9:] = np.nan
    channels, mask = map(np.asarray, Preparation([5, 4], [2, 3], own_scale=True, flag_gaps=True)(x))
    filled = ((pd.DataFrame(x[0, :9]) - [5, 4]) / [2, 3]).ffill().fillna(0)
    parts = [filled, filled.diff().fillna(0)]
    expected = [3 * np.arcsinh(filled / 3), *((part - part.mean()) / part.std(ddof=0) for part in parts)]
    expected += [np.tile(np.log(part.std(ddof=0)) / 2, (9, 1)) for part in parts]
    assert_allclose(channels[0, :9], np.hstack([*expected, np.isnan(x[0, :9])]), atol=2e-3)
    assert mask.sum(axis=1).tolist() == [9, 12]
    assert not channels[0, 9:].any()


def test_a_wild_value_leaves_the_scale_and_a_constant_feature_is_switched_off(rng):
    steps = np.column_stack([rng.normal(size=1000), np.full(1000, 7)])
    steps[0, 0] = 1e9
    centre, scale = centre_and_scale(steps)
    assert scale == pytest.approx([1, 0], abs=0.1)
    channels, _ = Preparation(centre, scale, False, False)(np.float32([[[3e38, 1e6]]]))
    assert np.isfinite(channels).all() and channels[0, 0, 1] == 0


@pytest.mark.parametrize("causal", [False, True])
def test_a_feature_is_the_share_of_steps_above_the_threshold(rng, causal):
    x = rng.normal(size=(1, 60, 1)).astype(np.float32)
    layer = random_filters.draw_filters(list(x), [range(1)], 48, causal, rng)
    found = np.asarray(layer(x, np.ones((1, 60), bool))).reshape(-1, 2)
    for kernels, biases, dilation, shares in zip(*layer.get_weights(), layer.dilations, found, strict=True):
        spread = np.zeros(8 * dilation + 1)
        spread[::dilation] = kernels[:, 0]
        response = np.correlate(x[0, :, 0], spread, "full")[0 if causal else 4 * dilation :][:60]
        assert shares[0] == pytest.approx(np.mean(response + biases[0] > 3), abs=0.04)


@pytest.mark.parametrize(("filters", "stride", "width"), [(1, 1, 1), (70, 3, 2), (400, 1, 12)])
def test_the_compiled_filters_match_the_portable_ones_and_their_gradient(rng, filters, stride, width):
    channels = [rng.permutation(13)[:width].tolist() for _ in range(3)]
    layer = random_filters.RandomFilters(filters, [1, 2, 9], channels, stride, causal=stride > 1)
    layer.set_weights([rng.normal(size=weights.shape) for weights in layer.get_weights()])
    present = np.arange(41) < np.array([[41], [0], [20], [1]])
    x = tf.constant(rng.normal(size=(4, 41, 13)) * present[..., None], tf.float32)
    emphasis, results = rng.normal(size=(4, 3 * filters)).astype(np.float32), []
    for fast in (False, True):
        with fast_paths(fast), tf.GradientTape() as tape:
            tape.watch(x)
            shares = layer(x, present)
        results.append((shares, tape.gradient(shares, x, tf.constant(emphasis))))
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("rows", [15, 200])
def test_ridge_is_scikit_learns_and_left_out_scores_are_those_of_fits_without_the_row(rng, rows):
    features = rng.random((rows, 40))
    targets = features @ rng.normal(size=(40, 2)) + rng.normal(3, size=(rows, 2))
    weights, bias, left_out = ridge.fit_ridge(features, targets)
    scaled = features / (features.std(axis=0) + 0.01)
    oracle = RidgeCV(40 * ridge._PENALTIES).fit(scaled, targets)
    assert_allclose(features @ weights + bias, oracle.predict(scaled), atol=1e-6)
    assert_allclose(
        left_out[:1], Ridge(oracle.alpha_).fit(scaled[1:], targets[1:]).predict(scaled[:1]), atol=1e-6
    )
