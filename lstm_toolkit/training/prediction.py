"""Call a model on NumPy batches through one traced function, on the compiled path."""

from typing import Any

import keras
import tensorflow as tf

from lstm_toolkit.layers import fast_paths


def input_specs(model: keras.Model) -> Any:
    """The inputs of a functional model, nested as it takes them, for a batch of any size."""
    return keras.tree.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), model.input)


class Predictor:
    """`keras.Model.predict` spends tens of milliseconds a call on setting up; this spends almost none."""

    def __init__(self, model: keras.Model) -> None:
        self._specs = input_specs(model)
        with fast_paths(True):
            traced = tf.function(lambda inputs: model(inputs, training=False), autograph=False)
            self._function = traced.get_concrete_function(self._specs)

    def __call__(self, inputs: Any) -> Any:
        tensors = tf.nest.map_structure(
            lambda x, spec: tf.convert_to_tensor(x, spec.dtype), inputs, self._specs
        )
        return tf.nest.map_structure(lambda output: output.numpy(), self._function(tensors))
