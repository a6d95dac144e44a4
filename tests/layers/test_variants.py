"""Each variant against an independent oracle, and the kernel's gradients against the portable path."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.layers import (
    LSTM,
    AttentionPooling,
    ConvLSTM2D,
    MaxPooling,
    MultiplicativeLSTM,
    fast_paths,
    look_inside,
)
from tests import oracle
from tests.layers.helpers import assert_all_close, normal, outputs_and_gradients, randomise

VARIANTS = [
    {},
    {"peephole": True},
    {"projection": 3},
    {"cell_clip": 0.4},
    {"peephole": True, "projection": 21, "cell_clip": 0.7, "go_backwards": True},
]


def built(layer, rng, *shape):
    layer.build(shape)
    return randomise(layer, rng)


def named(layer):
    return {weight.name: weight.numpy() for weight in layer.weights}


@pytest.mark.parametrize("kind", [LSTM, MultiplicativeLSTM])
@pytest.mark.parametrize("settings", VARIANTS)
def test_both_paths_match_the_equations_and_each_others_gradients(kind, settings, rng, kernel_calls):
    layer = built(kind(9, return_sequences=True, return_state=True, **settings), rng, 5, 6, 4)
    x, mask = normal(rng, 5, 6, 4), oracle.awkward_mask(rng, 5, 6)
    state = [normal(rng, 5, size) for size in layer.state_size]
    compiled = outputs_and_gradients(layer, x, state, mask=tf.constant(mask), training=True)
    with fast_paths(False):
        portable = outputs_and_gradients(layer, x, state, mask=tf.constant(mask), training=True)
    assert kernel_calls == ["forward", "backward"]
    truth = oracle.run(named(layer), x, *state, mask, layer.go_backwards, cell_clip=settings.get("cell_clip"))
    assert_all_close(portable[:3], truth[:3])
    assert_all_close(compiled, portable)


@pytest.mark.parametrize("kind", [LSTM, MultiplicativeLSTM])
def test_both_dropouts_stay_compiled_and_match_the_portable_path(kind, rng, kernel_calls):
    layers = [kind(7, projection=5, dropout=0.3, recurrent_dropout=0.4, seed=1) for _ in range(2)]
    compiled, portable = (built(layer, np.random.default_rng(1), 4, 5, 6) for layer in layers)
    x = normal(rng, 4, 5, 6)
    actual = outputs_and_gradients(compiled, x, graph=True, training=True)
    with fast_paths(False):
        assert_all_close(actual, outputs_and_gradients(portable, x, training=True))
    assert kernel_calls == ["forward", "backward"]
    assert not np.allclose(actual[0], compiled(x, training=True))
    assert_all_close(compiled(x), oracle.run(named(compiled), x, np.zeros((4, 5)), np.zeros((4, 7)))[1])


def test_peepholes_and_clipping_match_tensorflows_block_lstm(rng):
    layer = built(LSTM(6, peephole=True, cell_clip=0.5, return_sequences=True), rng, 3, 7, 4)
    x, zeros = normal(rng, 3, 7, 4), tf.zeros((3, 6))
    kernel, recurrent, bias, (p_i, p_f, p_o) = layer.get_weights()
    order = np.arange(24).reshape(4, 6)[[0, 2, 1, 3]].ravel()  # BlockLSTM's gates are i, g, f, o.
    h = tf.raw_ops.BlockLSTM(
        seq_len_max=7, x=tf.transpose(x, (1, 0, 2)), cs_prev=zeros, h_prev=zeros,
        w=np.vstack([kernel, recurrent])[:, order], wci=p_i, wcf=p_f, wco=p_o, b=bias[order],
        forget_bias=0.0, cell_clip=0.5, use_peephole=True,
    ).h  # fmt: skip
    assert_all_close(layer(x), tf.transpose(h, (1, 0, 2)))


def test_the_order_and_shapes_of_weights():
    layer = LSTM(5, peephole=True, projection=2)
    layer.build((None, None, 3))
    assert [(weight.name, weight.shape) for weight in layer.weights] == [
        ("kernel", (3, 20)), ("recurrent_kernel", (2, 20)), ("bias", (20,)),
        ("peephole", (3, 5)), ("projection", (5, 2)),
    ]  # fmt: skip


def test_chrono_spreads_memory_times_up_to_the_gap():
    layer = LSTM(500, chrono=1000, seed=0)
    layer.build((None, None, 1))
    i, f, g, o = np.split(layer.cell.bias.numpy(), 4)
    np.testing.assert_allclose(np.quantile(np.exp(f), [0, 0.5, 1]), [1, 500, 1000], atol=60)
    assert_all_close([i, g, o], [-f, 0 * f, 0 * f])


@pytest.mark.parametrize(
    "settings",
    [
        {"projection": 0},
        {"projection": True},
        {"cell_clip": -1},
        {"chrono": 1},
        {"dropout": 1.5},
        {"peephole": "no"},
    ],
)
def test_a_bad_argument_is_named(settings):
    with pytest.raises(ValueError, match=f"`{next(iter(settings))}` must be"):
        LSTM(4, **settings)


@pytest.mark.parametrize(
    "settings", [{"padding": "same"}, {"strides": 2, "go_backwards": True}, {"dilation_rate": 2}]
)
def test_convolutional_layer_matches_keras(settings, rng):
    ours, stock = (
        built(
            kind(3, (3, 2), return_sequences=True, return_state=True, **settings),
            np.random.default_rng(1),
            2,
            4,
            7,
            6,
            2,
        )
        for kind in (ConvLSTM2D, keras.layers.ConvLSTM2D)
    )
    x = normal(rng, 2, 4, 7, 6, 2)
    assert_all_close(outputs_and_gradients(ours, x), outputs_and_gradients(stock, x))


def test_convolutional_peepholes_act_on_each_pixel_as_the_equations_say(rng):
    layer = built(ConvLSTM2D(3, 1, peephole=True), rng, None, None, None, None, 2)
    x, zeros = normal(rng, 1, 5, 2, 4, 2).numpy(), np.zeros((8, 3))
    weights = {name: value.squeeze() for name, value in named(layer).items()}
    pixels = x[0].reshape(5, 8, 2).swapaxes(0, 1)
    assert_all_close(layer(x), oracle.run(weights, pixels, zeros, zeros)[1].reshape(1, 2, 4, 3))


def test_pooling_matches_numpy_and_ignores_masked_steps(rng):
    attention = built(AttentionPooling(4, return_weights=True), rng, 5, 6, 3)
    x, mask = normal(rng, 5, 6, 3).numpy(), oracle.awkward_mask(rng, 5, 6)
    kernel, bias, query = attention.get_weights()
    weights = np.exp(np.tanh(x @ kernel + bias) @ query)[..., 0] * mask
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-30)
    expected = (weights[..., None] * x).sum(1)
    largest = np.stack(
        [row[real].max(0) if real.any() else np.zeros(3) for row, real in zip(x, mask, strict=True)]
    )
    x[~mask] = np.nan
    assert_all_close(attention(x, mask=mask), [expected, weights])
    assert_all_close(MaxPooling()(x, mask=mask), largest)


def test_look_inside_gives_every_gate_of_both_directions_in_time_order(rng):
    both = keras.layers.Bidirectional(LSTM(4, peephole=True, name="reader"))
    model = keras.Sequential([keras.layers.Masking(), both])
    mask = oracle.awkward_mask(rng, 5, 6)
    x, zeros = normal(rng, 5, 6, 3).numpy() * mask[..., None], np.zeros((5, 4))
    assert list(look_inside(model, x)) == ["forward_reader", "backward_reader"]
    seen = look_inside(randomise(model, rng), x)
    for layer, order in ((both.forward_layer, 1), (both.backward_layer, -1)):
        outputs, _, _, gates = oracle.run(named(layer), x, zeros, zeros, mask, layer.go_backwards)
        inside = seen[layer.name]
        assert_all_close(np.stack(inside[:4], 2)[mask], gates[:, ::order][mask])
        assert_all_close(inside.hidden[mask], outputs[:, ::order][mask])
        assert_all_close(inside.hidden, inside.output * np.tanh(inside.cell))
        assert np.isnan(inside.forget[~mask]).all()


@pytest.mark.parametrize("backwards", [False, True])
def test_return_maximum_is_max_pooling_on_both_paths(backwards, rng, kernel_calls):
    fused = built(LSTM(19, projection=17, go_backwards=backwards, return_maximum=True), rng, 5, 6, 4)
    x, mask = normal(rng, 5, 6, 4), oracle.awkward_mask(rng, 5, 6)
    outputs = oracle.run(named(fused), x, np.zeros((5, 17)), np.zeros((5, 19)), mask, backwards)[0]
    compiled = outputs_and_gradients(fused, x, graph=True, mask=tf.constant(mask), training=True)
    assert_all_close(compiled[0], MaxPooling()(outputs, mask=mask[:, :: -1 if backwards else 1]))
    with fast_paths(False):
        assert_all_close(compiled, outputs_and_gradients(fused, x, mask=tf.constant(mask), training=True))
    assert kernel_calls == ["forward", "backward"]
