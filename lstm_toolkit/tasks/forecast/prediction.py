"""Run a forecasting network on NumPy batches.

Tracing takes longer than fitting one short series. Networks of one structure therefore share a traced
function, which takes the weights as arguments.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.layers import fast_paths
from lstm_toolkit.tasks.forecast import legacy
from lstm_toolkit.training.prediction import Predictor, input_specs

type Predict = Callable[[dict[str, np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class _Structure:
    """A model that compares equal to every model with the same layers."""

    description: str
    model: keras.Model = field(compare=False)


@lru_cache(maxsize=8)
def _trace_model(structure: _Structure) -> Callable[..., tf.Tensor]:
    model = structure.model

    def call_model(inputs: dict[str, tf.Tensor], weights: list[tf.Tensor]) -> tf.Tensor:
        with keras.StatelessScope(state_mapping=list(zip(model.weights, weights, strict=True))):
            return model(inputs, training=False)

    weight_specs = [tf.TensorSpec(weight.shape, weight.dtype) for weight in model.weights]
    with fast_paths(True):
        return tf.function(call_model, autograph=False).get_concrete_function(
            input_specs(model), weight_specs
        )


def create_predictor(model: keras.Model, is_legacy: bool) -> Predict:
    if is_legacy:
        predictor = Predictor(model)
        return lambda inputs: predictor(legacy.select_inputs(inputs, model))
    layers = [(type(layer), layer.get_config() | {"name": None}) for layer in model.layers]
    function, specs = _trace_model(_Structure(repr(layers), model)), input_specs(model)

    def predict(inputs: dict[str, np.ndarray]) -> np.ndarray:
        tensors = {name: tf.convert_to_tensor(inputs[name], spec.dtype) for name, spec in specs.items()}
        return function(tensors, [tf.convert_to_tensor(weight.value) for weight in model.weights]).numpy()

    return predict
