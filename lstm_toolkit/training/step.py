"""One training step, traced once for batches of any shape."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.training.distribution import across_replicas
from lstm_toolkit.training.optimizer import Adam
from lstm_toolkit.training.prediction import input_specs


def traced_step(
    model: keras.Model,
    loss: Callable,
    optimizer: Adam,
    some_targets: Any,
    strategy: tf.distribute.Strategy | None,
) -> Callable[..., float]:
    """Return `step(inputs, targets, rate, number)`: the loss, or NaN if a gradient is not finite."""

    def gradients_of(inputs: Any, targets: Any, weight: Any) -> tuple:
        with tf.GradientTape() as tape:
            value = weight * (tf.reduce_mean(loss(targets, model(inputs, training=True))) + sum(model.losses))
        return value, tape.gradient(value, optimizer.variables)

    def step(inputs: Any, targets: Any, numbers: tf.Tensor) -> tf.Tensor:
        compute = across_replicas(strategy, gradients_of) if strategy else gradients_of
        value, gradients = compute(inputs, targets, 1.0)
        return value + 0 * optimizer.apply(gradients, numbers[0], numbers[1])

    target_specs = tf.nest.map_structure(lambda y: tf.TensorSpec([None] * y.ndim, y.dtype), some_targets)
    specs = (input_specs(model), target_specs, tf.TensorSpec([2]))
    flat_specs = tf.nest.flatten(specs)
    traced = tf.function(lambda *flat: step(*tf.nest.pack_sequence_as(specs, flat)), autograph=False)
    function = traced.get_concrete_function(*flat_specs)

    def run(inputs: Any, targets: Any, rate: float, number: int) -> float:
        arrays = tf.nest.flatten((inputs, targets, np.array([rate, number], np.float32)))
        return float(
            function(*[tf.constant(x, spec.dtype) for x, spec in zip(arrays, flat_specs, strict=True)])
        )

    return run
