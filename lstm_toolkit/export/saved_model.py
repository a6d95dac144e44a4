"""A SavedModel that takes raw input and gives the final answer, in TensorFlow's own operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.export.program import TOLERANCE, Derive, Program
from lstm_toolkit.export.recurrence import call_with, loop
from lstm_toolkit.layers import fast_paths
from lstm_toolkit.runs.outputs import write_output_directory


@dataclass
class Serving:
    """What a task serves, and a sample on which the export must agree with the estimator."""

    function: Callable[..., dict[str, tf.Tensor]]  # takes the inputs by name
    inputs: dict[str, tf.TensorSpec]
    sample: dict[str, Any]  # made up, so that an export needs no training data
    expected: dict[str, np.ndarray]  # the estimator's own values of the outputs that `derive` does not give
    resources: Sequence[Any] = ()  # lookup tables that the functions use
    further: dict[str, Serving] = field(default_factory=dict)  # more signatures, by name
    derive: Sequence[Derive] = ()


def check_agreement(
    actual: dict[str, Any],
    expected: dict[str, np.ndarray],
    tolerance: float = TOLERANCE,
    derive: Sequence[Derive] = (),
) -> None:
    """Raise `RuntimeError` unless `actual` matches `expected` within `tolerance`, and `derive` exactly."""
    outputs = {name: np.asarray(values) for name, values in actual.items()}
    _compare_outputs(outputs, expected, tolerance)
    for function in derive:
        _compare_outputs(outputs, function(outputs), 0)


def _compare_outputs(
    actual: dict[str, np.ndarray], expected: dict[str, np.ndarray], tolerance: float
) -> None:
    for name, values in expected.items():
        output = actual.get(name)
        if output is None or output.shape != values.shape:
            is_equal = False
        elif values.dtype.kind == "f":
            scale = max(1.0, float(np.abs(values[np.isfinite(values)]).max(initial=0)))
            is_equal = np.allclose(output, values, rtol=0, atol=tolerance * scale, equal_nan=True)
        else:
            is_equal = _decode_strings(output) == _decode_strings(values)
        if not is_equal:
            raise RuntimeError(f"The export's {name!r} differs from the estimator's, so it was not written.")


def _decode_strings(values: np.ndarray) -> list[object]:
    """Flatten `values`. TensorFlow returns strings as UTF-8 bytes."""
    return [value.decode() if isinstance(value, bytes) else value for value in values.ravel().tolist()]


def write_saved_model(
    model: keras.Model, serving: Serving, path: Path, programs: dict[str, Program] | None = None
) -> None:
    """Write `serving` as the signature `serving_default`, and each of `programs` under its own name."""
    served = {"serving_default": serving} | serving.further
    served |= {
        name: Serving(partial(each.function, call_with(loop)), each.inputs, each.sample, each.expected)
        for name, each in (programs or {}).items()
    }
    signatures = {name: _signature(each) for name, each in served.items()}
    module = tf.Module()
    module.model_variables = [variable.value for variable in model.variables]
    module.resources = list(serving.resources)
    module.serve = signatures["serving_default"]

    with write_output_directory(path, "saved_model") as draft, fast_paths(False):
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(draft), signatures, options)
        except tf.errors.OpError as error:  # how TensorFlow reports a full disk
            raise OSError(f"Could not write {path.name}: {error.message}") from error
        loaded = tf.saved_model.load(str(draft))
        for name, each in served.items():
            sample = {key: tf.constant(each.sample[key], spec.dtype) for key, spec in each.inputs.items()}
            check_agreement(loaded.signatures[name](**sample), each.expected, derive=each.derive)


def _signature(serving: Serving) -> Any:
    return tf.function(
        lambda *inputs: serving.function(**dict(zip(serving.inputs, inputs, strict=True))),
        [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in serving.inputs.items()],
        autograph=False,
    )
