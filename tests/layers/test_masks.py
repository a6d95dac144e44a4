"""Padding changes neither outputs nor gradients, in either direction and through stacks."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.layers import (
    LSTM,
    Bidirectional,
    ConvLSTM2D,
    MaxPooling,
    MultiplicativeLSTM,
    fast_paths,
    paths,
)
from tests import oracle
from tests.layers.helpers import assert_all_close, normal, outputs_and_gradients, randomise

SEQUENCES = {"return_sequences": True}
BACKWARD = SEQUENCES | {"go_backwards": True}
STACKS = {
    "backward": lambda: [LSTM(4, **BACKWARD), MaxPooling()],
    "backward twice": lambda: [MultiplicativeLSTM(4, **BACKWARD), LSTM(3, **BACKWARD), LSTM(3)],
    "bidirectional": lambda: [Bidirectional(LSTM(4, peephole=True, **SEQUENCES)), LSTM(3)],
    "bidirectional GRU": lambda: [Bidirectional(keras.layers.GRU(4, **SEQUENCES), "sum"), MaxPooling()],
    "reversed bidirectional": lambda: [
        Bidirectional(LSTM(4, **BACKWARD), backward_layer=LSTM(2, **SEQUENCES)),
        Bidirectional(LSTM(3)),
    ],
}


def run_stack(model, inputs):
    """Return the summed outputs' gradients after the outputs."""
    with tf.GradientTape() as tape:
        outputs = model(inputs)
        loss = tf.reduce_sum(outputs * np.arange(1, outputs.shape[-1] + 1, dtype=np.float32))
    return [outputs, *tape.gradient(loss, model.trainable_weights)]


@pytest.mark.filterwarnings("error:.*does not support masking")
@pytest.mark.parametrize("name", STACKS)
def test_padded_batch_matches_unpadded_rows(name, rng):
    model = randomise(
        keras.Sequential([keras.Input((None, 3)), keras.layers.Masking(), *STACKS[name]()]), rng
    )
    mask = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 1, 1], [1, 0, 1, 0, 0]], bool)
    inputs = normal(rng, 3, 5, 3).numpy() * mask[:, :, None]
    with fast_paths(False):
        outputs, *gradients = zip(
            *(run_stack(model, row[valid][None]) for row, valid in zip(inputs, mask, strict=True)),
            strict=True,
        )
    assert_all_close(run_stack(model, inputs), [np.concatenate(outputs), *map(sum, gradients)])


def test_bidirectional_stack_matches_the_oracle_after_saving(rng, tmp_path):
    first, second = Bidirectional(LSTM(4, peephole=True, **SEQUENCES)), LSTM(3, go_backwards=True)
    model = randomise(keras.Sequential([keras.Input((None, 2)), keras.layers.Masking(), first, second]), rng)
    mask = oracle.awkward_mask(rng, 5, 6)
    inputs = normal(rng, 5, 6, 2).numpy() * mask[:, :, None]

    def run_oracle(layer, values):
        state = np.zeros((5, layer.units))
        weights = {weight.name: weight.numpy() for weight in layer.weights}
        return oracle.run(weights, values, state, state, mask, layer.go_backwards)

    forward, backward = (
        run_oracle(layer, inputs)[0] for layer in (first.forward_layer, first.backward_layer)
    )
    expected = run_oracle(second, np.concatenate([forward, backward[:, ::-1]], axis=2))[1]
    model.save(tmp_path / "model.keras")
    assert_all_close(keras.saving.load_model(tmp_path / "model.keras")(inputs), expected)


@pytest.mark.parametrize("merge_mode", ["concat", None])
def test_bidirectional_gives_masks_to_sequences_and_not_to_states(merge_mode, rng):
    mask = tf.constant([[True, False, False]])
    layer = Bidirectional(LSTM(2, return_state=True, **SEQUENCES), merge_mode)
    outputs = layer(normal(rng, 1, 3, 2), mask=mask)
    masks = [getattr(output, "_keras_mask", None) for output in outputs]
    assert masks[-4:] == [None] * 4
    assert [each.numpy().tolist() for each in masks[:-4]] == [[[True, False, False]]] * (
        1 if merge_mode else 2
    )


def test_convolutional_mask_is_reversed_with_the_output(rng):
    layer = ConvLSTM2D(2, 2, return_state=True, **BACKWARD)
    with fast_paths(False):
        outputs, _, _ = layer(normal(rng, 1, 3, 4, 4, 1), mask=tf.constant([[True, True, False]]))
    assert outputs._keras_mask.numpy().tolist() == [[False, True, True]]
    assert not outputs.numpy()[0, 0].any() and outputs.numpy()[0, 1:].all()


def test_layer_saved_with_cudnn_loads_without_a_gpu(rng, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(paths, "has_gpu", lambda: True)
        model = randomise(
            keras.Sequential([keras.Input((None, 2)), Bidirectional(LSTM(3, use_cudnn=True))]), rng
        )
        model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    reference = keras.Sequential([keras.Input((None, 2)), keras.layers.Bidirectional(keras.layers.LSTM(3))])
    reference.set_weights(model.get_weights())
    inputs = normal(rng, 2, 4, 2)
    assert_all_close(loaded(inputs), reference(inputs))
    assert loaded.layers[0].forward_layer.get_config()["use_cudnn"] is True


def test_convolutional_positional_arguments_match_keras(rng):
    arguments = (3, 2, (2, 1), "same", None, 1, "relu")
    inputs = normal(rng, 2, 3, 5, 4, 2)
    reference, layer = keras.layers.ConvLSTM2D(*arguments), ConvLSTM2D(*arguments)
    for each in (reference, layer):
        each.build(inputs.shape)
    layer.set_weights(randomise(reference, rng).get_weights())
    assert_all_close(outputs_and_gradients(layer, inputs), outputs_and_gradients(reference, inputs))


def test_global_channels_first_is_rejected_unless_overridden():
    config = ConvLSTM2D(2, 3).get_config()
    keras.config.set_image_data_format("channels_first")
    try:
        with pytest.raises(ValueError, match=r"image_data_format.*channels_first"):
            ConvLSTM2D(2, 3)
        for layer in (ConvLSTM2D(2, 3, data_format="channels_last"), ConvLSTM2D.from_config(config)):
            assert layer.compute_output_shape((1, 4, 6, 5, 1)) == (1, 4, 3, 2)
    finally:
        keras.config.set_image_data_format("channels_last")
