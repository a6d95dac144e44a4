"""Adam on a one-cycle schedule, in as few operations as TensorFlow allows.

Keras's Adam takes a dozen operations a variable, and rewrites every row of an embedding at each step.
"""

import math

import tensorflow as tf

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_WARM_UP = 0.15  # of all steps


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak learning rate: a straight rise, then half a cosine down to nothing."""
    done = (step + 0.5) / steps
    if done < _WARM_UP:
        return done / _WARM_UP
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))


class Adam:
    """Clips the gradients' joint norm at 1. Of an embedding, only the rows in the batch are touched."""

    def __init__(self, variables: list[tf.Variable], weight_decay: float) -> None:
        self.variables, self.weight_decay = variables, weight_decay
        self.means = [tf.Variable(tf.zeros_like(variable), trainable=False) for variable in variables]
        self.squares = [tf.Variable(tf.zeros_like(variable), trainable=False) for variable in variables]

    @property
    def moments(self) -> list[tf.Variable]:
        return [*self.means, *self.squares]

    def apply(self, gradients: list, rate: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Take step number `step`, from 1. Returns the norm of the gradients before clipping."""
        gradients = [
            _merged(gradient) if isinstance(gradient, tf.IndexedSlices) else gradient
            for gradient in gradients
        ]
        norm = tf.linalg.global_norm(gradients)
        scale = 1 / tf.maximum(norm, 1.0)
        power_1, power_2 = _BETA_1**step, _BETA_2**step
        for variable, mean, square, gradient in zip(
            self.variables, self.means, self.squares, gradients, strict=True
        ):
            if isinstance(gradient, tf.IndexedSlices):
                rows, values = gradient.indices, gradient.values * scale
                new_mean = _BETA_1 * tf.gather(mean, rows) + (1 - _BETA_1) * values
                new_square = _BETA_2 * tf.gather(square, rows) + (1 - _BETA_2) * tf.square(values)
                size = rate * tf.sqrt(1 - power_2) / (1 - power_1)
                mean.scatter_update(tf.IndexedSlices(new_mean, rows))
                square.scatter_update(tf.IndexedSlices(new_square, rows))
                variable.scatter_sub(
                    tf.IndexedSlices(size * new_mean * tf.math.rsqrt(new_square + _EPSILON**2), rows)
                )
            elif gradient is not None:
                if self.weight_decay and len(variable.shape) > 1:
                    variable.assign_sub(rate * self.weight_decay * variable)
                tf.raw_ops.ResourceApplyAdam(
                    var=variable.handle, m=mean.handle, v=square.handle, grad=gradient * scale, lr=rate,
                    beta1=_BETA_1, beta2=_BETA_2, beta1_power=power_1, beta2_power=power_2, epsilon=_EPSILON,
                )  # fmt: skip
        return norm


def _merged(gradient: tf.IndexedSlices) -> tf.IndexedSlices:
    """Add up the gradients of a row that the batch used several times."""
    rows, places = tf.unique(gradient.indices)
    return tf.IndexedSlices(tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows)
