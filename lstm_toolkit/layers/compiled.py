"""The CPU kernel as a differentiable TensorFlow function."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit import kernels
from lstm_toolkit.kernels import Batch, Options, Weights, frames

_NO_SECOND_GRADIENT = (
    "The compiled LSTM has first derivatives only. For gradients of gradients, "
    "run the model inside `with lstm_toolkit.layers.fast_paths(False):`."
)


def thread_count() -> int:
    """TensorFlow's setting for one operation, within the cores that this process may use."""
    cores = os.process_cpu_count() or 1
    asked = tf.config.threading.get_intra_op_parallelism_threads() or int(
        os.getenv("TF_NUM_INTRAOP_THREADS") or 0
    )
    return min(asked, cores) if asked > 0 else cores


def call_numpy(function: Callable, inputs: list, shapes: list) -> list:
    """Call a NumPy function without copying its inputs. A result whose shape is None stays opaque."""
    if tf.executing_eagerly():
        results = function(*[np.asarray(memoryview(x)) if tf.is_tensor(x) else x for x in inputs])
        return [
            result if shape is None else tf.constant(result)
            for result, shape in zip(results, shapes, strict=True)
        ]
    results = tf.numpy_function(
        function, inputs, [tf.float32] * len(shapes), name=f"lstm_kernel_{function.__name__}"
    )
    for result, shape in zip(results, shapes, strict=True):
        result.set_shape(shape)
    return results


def run(batch: Batch, weights: Weights, options: Options, training: bool) -> tuple[Any, Any, Any]:
    """Return `(outputs, h, c)` in float32. Outputs that were not asked for are empty."""
    passes: Any = frames if options.geometry else kernels
    given = {
        name: value for name, value in (batch._asdict() | weights._asdict()).items() if value is not None
    }
    tensors = {
        name: tf.cast(value, tf.bool if name == "mask" else tf.float32) for name, value in given.items()
    }
    varied = [name for name in tensors if name in ("x", "h", "c", *Weights._fields)]

    def unpack(arrays: tuple) -> tuple[Batch, Weights, Options]:
        named = dict(zip(given, arrays, strict=True))
        return Batch(*map(named.get, Batch._fields)), Weights(*map(named.get, Weights._fields)), options  # type: ignore[arg-type]

    def forward(*arrays: np.ndarray) -> tuple:
        return passes.forward(*unpack(arrays), record=training)

    def backward(
        tape: np.ndarray, d_outputs: np.ndarray, dh: np.ndarray, dc: np.ndarray, *arrays: np.ndarray
    ) -> list:
        if not training:  # Inference keeps no tape, and few ask for its gradient.
            tape = passes.forward(*unpack(arrays), record=True)[-1]
        *d_inputs, d_weights = passes.backward(*unpack(arrays), tape, d_outputs, dh, dc)
        return [*d_inputs, *(gradient for gradient in d_weights if gradient is not None)]

    @tf.custom_gradient
    def recurrence(*values: tf.Tensor) -> tuple:
        inputs = list((tensors | dict(zip(varied, values, strict=True))).values())
        x, h, c = values[:3]
        steps = x.shape[1] if options.sequences else int(options.maximum)
        sequence_shape = (x.shape[0], steps, *h.shape[1:])
        *results, tape = call_numpy(forward, inputs, [sequence_shape, h.shape, c.shape, None])

        def gradient(*upstream: Any) -> list:
            @tf.custom_gradient
            def once(*arguments: tf.Tensor) -> tuple:
                def refuse(*_: Any) -> None:
                    raise NotImplementedError(_NO_SECOND_GRADIENT)

                return call_numpy(backward, [tape, *arguments], [value.shape for value in values]), refuse

            return once(*map(tf.convert_to_tensor, upstream), *inputs)

        return results, gradient

    return tuple(recurrence(*[tensors[name] for name in varied]))
