"""Which path a layer takes, and that exports stay portable."""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.layers import LSTM, compiled, cudnn, fast_paths, paths
from tests.layers.helpers import assert_all_close, normal, outputs_and_gradients


@pytest.fixture
def model():
    return keras.Sequential([keras.Input((4, 3)), LSTM(5)])


def test_keras_predict_and_eager_calls_are_compiled(model, rng, kernel_calls):
    x = normal(rng, 2, 4, 3)
    assert_all_close(model.predict(x, verbose=0), model(x))
    assert kernel_calls == ["forward", "forward"]


def test_an_inference_function_is_portable_unless_asked(model, rng, kernel_calls):
    x = normal(rng, 2, 4, 3)
    expected = tf.function(model)(x)
    assert not kernel_calls
    with fast_paths(True):
        assert_all_close(tf.function(model)(x), expected)
    assert kernel_calls == ["forward"]


def test_no_export_holds_a_callback_even_with_training_forced_on(rng, tmp_path):
    class Sampling(keras.Model):
        def __init__(self):
            super().__init__()
            self.always_training, self.inner = LSTM(4, return_sequences=True), LSTM(5)
            self.traced = tf.function(self.inner, input_signature=[tf.TensorSpec((None, 4, 4))])

        def call(self, x):
            return self.traced(self.always_training(x, training=True))

    model = Sampling()
    model.inner.build((None, 4, 4))
    model.predict(normal(rng, 2, 4, 3), verbose=0)
    with fast_paths(True):
        model.export(tmp_path / "keras", verbose=False)
    tf.saved_model.save(model, str(tmp_path / "tensorflow"))
    for folder in tmp_path.iterdir():
        assert b"PyFunc" not in (folder / "saved_model.pb").read_bytes()


def test_gradients_without_training_and_from_a_persistent_tape(model, rng):
    x = normal(rng, 2, 4, 3)
    with fast_paths(False):
        expected = outputs_and_gradients(model, x)
    assert_all_close(outputs_and_gradients(model, x), expected)
    for call in (model, tf.function(model)):
        with tf.GradientTape(persistent=True) as tape:
            y = call(x, training=True)
        assert_all_close(tape.gradient(y, model.weights), tape.gradient(y, model.weights), 0)


@pytest.mark.parametrize("graph", [False, True])
def test_a_second_derivative_is_refused_rather_than_wrong(graph, model, rng):
    x = normal(rng, 2, 4, 3)

    def penalty_gradient():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = model(x, training=True)
            penalty = inner.gradient(y, x) ** 2
        return outer.gradient(penalty, model.weights[0])

    run = tf.function(penalty_gradient, autograph=False) if graph else penalty_gradient
    with pytest.raises(NotImplementedError, match="fast_paths"):
        run()
    with fast_paths(False):
        assert np.abs(run()).max() > 0


@pytest.mark.parametrize(
    ("cores", "setting", "variable", "threads"),
    [(8, 0, "", 8), (8, 3, "5", 3), (8, 0, "5", 5), (2, 6, "", 2)],
)
def test_threads_follow_tensorflow_and_the_affinity(cores, setting, variable, threads, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    monkeypatch.setattr(tf.config.threading, "get_intra_op_parallelism_threads", lambda: setting)
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", variable)
    assert compiled.thread_count() == threads


@pytest.fixture
def cudnn_runs(monkeypatch):
    """A pretend GPU: Keras's cuDNN routine runs as written, around a CPU stand-in for the one CUDA op."""
    runs = tf.Variable(0)

    def stand_in(input, input_h, input_c, params, sequence_lengths, **_):
        runs.assign_add(1)
        features, units = input.shape[-1], input_h.shape[-1]
        kernel, recurrent, bias = tf.split(params, [4 * units * features, 4 * units * units, 8 * units])
        h, c, outputs = input_h[:, 0], input_c[:, 0], []
        for t, x in enumerate(tf.unstack(input, axis=1)):
            z = x @ tf.transpose(tf.reshape(kernel, (-1, features))) + h @ tf.transpose(
                tf.reshape(recurrent, (-1, units))
            )
            i, f, g, o = tf.split(z + sum(tf.split(bias, 2)), 4, axis=1)
            real = t < sequence_lengths[:, None]
            c = tf.where(real, tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g), c)
            h = tf.where(real, tf.sigmoid(o) * tf.tanh(c), h)
            outputs.append(tf.where(real, h, 0.0))
        return tf.stack(outputs, 1), h[:, None], c[:, None], None, None

    monkeypatch.setattr(paths, "has_gpu", lambda: True)
    monkeypatch.setattr(cudnn.keras_rnn, "_is_gpu_available", lambda: True)
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", stand_in)
    return runs


@pytest.mark.parametrize(
    ("settings", "mask", "taken"),
    [
        ({}, None, True),
        ({}, [[1, 1, 1], [1, 0, 0]], True),
        (
            {"return_sequences": True, "zero_output_for_mask": True, "go_backwards": True},
            [[1, 1, 0], [1, 0, 0]],
            True,
        ),
        ({}, [[1, 1, 1], [0, 1, 1]], False),
        ({}, [[1, 1, 1], [0, 0, 0]], False),
        ({}, [[1, 0, 1], [1, 1, 1]], False),
        ({"return_sequences": True}, [[1, 1, 1], [1, 0, 0]], False),
        ({"peephole": True}, None, False),
        ({"use_cudnn": False}, None, False),
    ],
)
def test_cudnn_is_taken_only_where_it_gives_the_same_result(
    settings, mask, taken, cudnn_runs, rng, kernel_calls
):
    layer, x = LSTM(4, **settings), normal(rng, 2, 3, 5)
    layer.build(x.shape)
    arguments = {"mask": mask and tf.constant(np.bool_(mask)), "training": True}
    actual = outputs_and_gradients(layer, x, graph=True, **arguments)
    with fast_paths(False):
        assert_all_close(actual, outputs_and_gradients(layer, x, **arguments))
    assert int(cudnn_runs) == taken
    assert not kernel_calls
    assert layer.supports_jit == ("peephole" in settings or "use_cudnn" in settings)


def test_an_export_made_on_a_gpu_does_not_use_cudnn(cudnn_runs, model, rng, tmp_path, monkeypatch):
    x = normal(rng, 2, 4, 3)
    expected = model.predict(x, verbose=0)
    assert int(cudnn_runs) == 1
    monkeypatch.setattr(cudnn, "run", lambda *_: pytest.fail("the export traced cuDNN"))
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(str(tmp_path))
    assert_all_close(served.serve(x), expected)


def test_demanding_cudnn_without_it_is_an_error():
    with pytest.raises(ValueError, match="use_cudnn"):
        LSTM(4, peephole=True, use_cudnn=True)
