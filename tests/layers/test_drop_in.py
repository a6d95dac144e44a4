"""`LSTM` against `keras.layers.LSTM`, with the same random weights."""

import inspect
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.layers import LSTM, LSTMCell
from tests import oracle
from tests.layers.helpers import assert_all_close, normal, outputs_and_gradients, randomise


def twins(rng, shape, make):
    ours, stock = make(LSTM), make(keras.layers.LSTM)
    for layer in (ours, stock):
        layer.build(shape)
    ours.set_weights(randomise(stock, rng).get_weights())
    return ours, stock


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)))
def test_outputs_states_and_gradients(flags, rng, kernel_calls):
    sequences, backwards, masked, zero = flags
    settings = {"return_sequences": sequences, "go_backwards": backwards, "zero_output_for_mask": zero}
    ours, stock = twins(rng, (6, 7, 5), lambda kind: kind(19, return_state=True, **settings))
    x, state = normal(rng, 6, 7, 5), [normal(rng, 6, 19), normal(rng, 6, 19)]
    arguments = {"mask": tf.constant(oracle.awkward_mask(rng, 6, 7)) if masked else None, "training": True}
    actual = outputs_and_gradients(ours, x, state, graph=sequences == backwards, **arguments)
    assert_all_close(actual, outputs_and_gradients(stock, x, state, **arguments))
    assert kernel_calls == ["forward", "backward"]


@pytest.mark.parametrize(
    ("settings", "compiled"),
    [
        ({"use_bias": False}, True),
        ({"unroll": True}, True),
        ({"dropout": 0.4, "seed": 3}, True),
        ({"activation": "relu"}, False),
        ({"recurrent_activation": "hard_sigmoid"}, False),
        ({"dtype": "float64"}, False),
    ],
)
def test_other_arguments(settings, compiled, rng, kernel_calls):
    ours, stock = twins(rng, (3, 4, 5), lambda kind: kind(6, **settings))
    x = normal(rng, 3, 4, 5)
    assert_all_close(*(outputs_and_gradients(layer, x, training=True) for layer in (ours, stock)))
    assert bool(kernel_calls) == compiled


def test_bidirectional(rng, kernel_calls):
    ours, stock = twins(
        rng, (5, 6, 3), lambda kind: keras.layers.Bidirectional(kind(4, return_sequences=True))
    )
    x, mask = normal(rng, 5, 6, 3), tf.constant(oracle.awkward_mask(rng, 5, 6))
    assert_all_close(*(outputs_and_gradients(layer, x, mask=mask, training=True) for layer in (ours, stock)))
    assert kernel_calls.count("backward") == 2


def test_stateful(rng):
    ours, stock = twins(rng, (2, 4, 3), lambda kind: kind(5, stateful=True))
    x = normal(rng, 2, 4, 3)
    first = stock(x)
    assert_all_close([ours(x), ours(x, training=True)], [first, stock(x)])
    ours.reset_state()
    assert_all_close(ours(x), first)


def test_cells_stack_in_the_stock_rnn(rng):
    cells = {LSTM: LSTMCell, keras.layers.LSTM: keras.layers.LSTMCell}
    ours, stock = twins(rng, (2, 4, 3), lambda kind: keras.layers.RNN([cells[kind](5), cells[kind](6)]))
    x = normal(rng, 2, 4, 3)
    assert_all_close(*(outputs_and_gradients(layer, x) for layer in (ours, stock)))


def test_training_with_initialisers_regularisers_and_constraints(rng):
    def trained(kind):
        layer = kind(
            4,
            kernel_initializer=keras.initializers.HeNormal(1),
            recurrent_initializer=keras.initializers.Orthogonal(seed=2),
            bias_initializer=keras.initializers.Constant(0.3),
            **{f"{name}_regularizer": "l2" for name in ("kernel", "recurrent", "bias", "activity")},
            **{
                f"{name}_constraint": keras.constraints.MaxNorm(0.9)
                for name in ("kernel", "recurrent", "bias")
            },
        )
        model = keras.Sequential([keras.Input((5, 3)), layer])
        model.compile("sgd", "mse")
        return model.fit(x, y, batch_size=4, shuffle=False, verbose=0).history["loss"], model.get_weights()

    x, y = normal(rng, 12, 5, 3), normal(rng, 12, 4)
    assert_all_close(trained(LSTM), trained(keras.layers.LSTM))


def test_takes_every_argument_by_name_position_or_config():
    defaults = {name: p.default for name, p in inspect.signature(keras.layers.LSTM).parameters.items()}
    del defaults["units"], defaults["kwargs"]
    stock = keras.layers.LSTM(3, name="same").get_config()
    for ours in (
        LSTM(3, **defaults, name="same"),
        LSTM(3, *defaults.values(), name="same"),
        LSTM.from_config(stock),
    ):
        config = ours.get_config()
        assert {name: config.get(name) for name in stock} == stock
        assert (ours.units, ours.activation) == (3, keras.activations.tanh)


def test_weight_files_move_both_ways(rng, tmp_path):
    x, path = normal(rng, 2, 4, 3), tmp_path / "model.weights.h5"
    models = [keras.Sequential([keras.Input((4, 3)), kind(5)]) for kind in (LSTM, keras.layers.LSTM)]
    for source, target in (models, models[::-1]):
        randomise(source, rng).save_weights(path)
        target.load_weights(path)
        assert_all_close(target(x), source(x))


def test_nan_spreads_as_in_keras(rng):
    ours, stock = twins(rng, (3, 4, 2), lambda kind: kind(5, return_sequences=True))
    x, mask = normal(rng, 3, 4, 2).numpy(), np.ones((3, 4), bool)
    x[0, 2, 1] = x[1, 1, 0] = np.nan
    mask[1, 1] = False
    actual = ours(x, mask=mask, training=True)
    assert np.isnan(actual).any(axis=(1, 2)).tolist() == [True, False, False]
    assert_all_close(actual, stock(x, mask=mask))


@pytest.mark.filterwarnings("ignore:Do not pass an `input_shape`")
def test_the_classic_model_learns_saves_and_exports(rng, tmp_path, kernel_calls):
    keras.utils.set_random_seed(0)
    x = normal(rng, 256, 6, 2).numpy()
    y = np.int32(x[:, 0, 0] > 0)
    dense = keras.layers.Dense
    model = keras.Sequential([LSTM(64, input_shape=(6, 2)), dense(64, "relu"), dense(2, "softmax")])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x, y, epochs=8, verbose=0)
    assert kernel_calls.count("backward") == 64
    assert model.evaluate(x, y, verbose=0)[1] > 0.9
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    assert_all_close(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))
    served = tf.saved_model.load(str(tmp_path / "saved"))
    assert_all_close(served.serve(x), model.predict(x, verbose=0))


def test_the_mask_reaches_the_layers_after_it(rng):
    stack = [keras.layers.Embedding(9, 4, mask_zero=True), LSTM(5, return_sequences=True), LSTM(3)]
    model = keras.Sequential([keras.Input((None,)), *stack])
    assert_all_close(randomise(model, rng)(np.array([[3, 4, 0, 0]])), model(np.array([[3, 4]])))
