"""What every public layer must do."""

import importlib.util
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit import layers
from tests.layers.helpers import assert_all_close, normal, outputs_and_gradients, randomise

MAKERS = {
    "LSTM": lambda: layers.LSTM(5, peephole=True, projection=4, cell_clip=2.0, chrono=9, dropout=0.1),
    "MultiplicativeLSTM": lambda: keras.layers.Bidirectional(
        layers.MultiplicativeLSTM(5, projection=4, return_maximum=True)
    ),
    "Bidirectional": lambda: layers.Bidirectional(layers.LSTM(3, peephole=True), "sum"),
    "LSTMCell": lambda: keras.layers.RNN(layers.LSTMCell(5, peephole=True)),
    "MultiplicativeLSTMCell": lambda: keras.layers.RNN(layers.MultiplicativeLSTMCell(5)),
    "ConvLSTM2D": lambda: layers.ConvLSTM2D(2, 3, padding="same", peephole=True),
    "AttentionDecoder": lambda: layers.AttentionDecoder(4, 2, "bahdanau", dropout=0.1),
    "AttentionPooling": lambda: layers.AttentionPooling(4),
    "MaxPooling": lambda: layers.MaxPooling(),
}
each_layer = pytest.mark.parametrize("name", MAKERS)


def applied(layer, x, mask):
    if isinstance(layer, layers.AttentionDecoder):
        return layer(x[:, :2], x, memory_mask=mask)
    return layer(x, mask=mask)


def model_and_inputs(name):
    rng = np.random.default_rng(0)
    step = (4, 4, 2) if name == "ConvLSTM2D" else (3,)
    inputs = [keras.Input((None, *step)), keras.Input((None,), dtype="bool")]
    model = randomise(keras.Model(inputs, applied(MAKERS[name](), *inputs)), rng)
    return model, [np.float32(rng.normal(size=(3, 6, *step))), np.arange(6) < np.array([[6], [4], [1]])]


def test_every_public_layer_is_covered():
    public = {name for name in layers.__all__ if isinstance(getattr(layers, name), type)}
    assert {name for name in public if issubclass(getattr(layers, name), keras.Layer)} == set(MAKERS)


@each_layer
def test_config_and_keras_file(name, tmp_path):
    model, inputs = model_and_inputs(name)
    layer = model.layers[-1]
    assert type(layer).from_config(layer.get_config()).get_config() == layer.get_config()
    assert model.output.shape[-1] and model(inputs).shape.is_compatible_with(model.output.shape)
    model.save(tmp_path / "model.keras")
    assert_all_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), model(inputs), 0)


@each_layer
def test_saved_model_takes_any_batch_and_length(name, tmp_path):
    model, inputs = model_and_inputs(name)
    model.predict(inputs, verbose=0)
    model.export(tmp_path, verbose=False)
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()
    served = tf.saved_model.load(str(tmp_path))
    for given in (inputs, [part[:1, :2] for part in inputs]):
        assert_all_close(served.serve(given), model(given))


@each_layer
def test_xla(name):
    model, inputs = model_and_inputs(name)
    target = model(inputs)
    model.compile("sgd", "mse", jit_compile=True)
    assert model.jit_compile
    assert_all_close(model.predict(inputs, verbose=0), target)
    model.train_on_batch(inputs, target + 1)
    assert not model.weights or np.mean(model(inputs) - target) > 0


@each_layer
def test_padding_changes_nothing(name):
    model, (x, mask) = model_and_inputs(name)
    assert_all_close(model([x, mask])[1:2], model([x[1:2, :4], mask[1:2, :4]]))


@each_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(name, policy):
    exact, (x, mask) = model_and_inputs(name)
    keras.config.set_dtype_policy(policy)
    try:
        mixed, _ = model_and_inputs(name)
    finally:
        keras.config.set_dtype_policy("float32")
    assert mixed([x, mask]).dtype == policy.removeprefix("mixed_")
    assert all(weight.dtype == "float32" for weight in mixed.weights)
    results = [
        outputs_and_gradients(m.layers[-1], tf.constant(x), call=applied, mask=tf.constant(mask))
        for m in (mixed, exact)
    ]
    assert_all_close(*results, tolerance=0.1 if policy == "mixed_bfloat16" else 0.05)  # 8 bits against 11


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_back_ends_agree(backend, tmp_path):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed; `make test-backends` installs it")
    for name in MAKERS:
        model, inputs = model_and_inputs(name)
        model.save(tmp_path / f"{name}.keras")
        np.savez(tmp_path / name, *inputs, model(inputs))
    program = """
import pathlib, keras, numpy, lstm_toolkit.layers
for path in pathlib.Path().glob("*.keras"):
    model = keras.saving.load_model(path)
    *inputs, expected = numpy.load(path.with_suffix(".npz")).values()
    numpy.testing.assert_allclose(model.predict(inputs, verbose=0), expected, atol=1e-4)
    if model.weights:
        model.compile("sgd", "mse")
        model.train_on_batch(inputs, expected + 1)
        assert (model.predict(inputs, verbose=0) - expected).mean() > 0
    print(keras.backend.backend())
"""
    environment = os.environ | {"KERAS_BACKEND": backend}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert printed.split() == [backend] * len(MAKERS)


def test_a_layer_used_twice_in_one_graph(rng):
    class Twice(keras.Layer):
        def __init__(self):
            super().__init__()
            self.lstm = layers.LSTM(40, return_sequences=True)

        def call(self, x, training=None):
            return self.lstm(self.lstm(x, training=training), training=training) + self.lstm(
                -x, training=training
            )

    layer, x = Twice(), normal(rng, 16, 12, 40)
    layer(x)
    compiled = outputs_and_gradients(layer, x, graph=True, training=True)
    with layers.fast_paths(False):
        assert_all_close(compiled, outputs_and_gradients(layer, x, training=True))
