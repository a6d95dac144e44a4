"""A program as a LiteRT model for one example at a time, in built-in operations only."""

from functools import partial

import tensorflow as tf

from lstm_toolkit.export.program import Program
from lstm_toolkit.export.recurrence import call_with, loop

_LACKING = ("Expm1", "Log1p", "Asinh", "FloorDiv")


def convert(program: Program, quantize: bool = False) -> bytes:
    """With `quantize`, large weight matrices are stored as 8-bit integers."""
    # A `TensorArray` needs Flex operations unless its element shape is static.
    function = program.traceable(call_with(partial(loop, static_lists=True)), _LACKING).get_concrete_function(
        *program.specs(batch=1)
    )
    module = tf.Module()
    module.held = list(function.variables)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
    return converter.convert()
