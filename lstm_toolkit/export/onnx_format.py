"""A program as an ONNX model: tf2onnx converts all but the recurrent layers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from tf2onnx import optimizer, tf_loader
from tf2onnx.convert import _convert_common, tensor_names_from_structed
from tf2onnx.onnx_opset.math import FloorMod

from lstm_toolkit.export.onnx_recurrence import MARKER, Operators
from lstm_toolkit.export.program import Program
from lstm_toolkit.export.recurrence import call_with

OPSET = 18
_LACKING = ("Expm1", "Log1p", "FloorDiv", "UnsortedSegmentSum")
# `optimize_transpose` can drop a Reshape next to an axis of size 1. ONNX Runtime merges transposes itself.
_OPTIMIZERS = {
    name: factory for name, factory in optimizer._get_optimizers().items() if name != "optimize_transpose"
}


def _keep(graph: Any, node: Any, *_: Any) -> Any:
    node.attr.clear()
    return node


def _where(graph: Any, node: Any, *_: Any) -> Any:
    """tf2onnx would multiply by the condition, which lets NaN through from the branch not taken."""
    node.type = "Where"
    return node


def _top_k(graph: Any, node: Any, *_: Any) -> Any:
    """tf2onnx would sort integers as float32, which loses most of a 64-bit hash."""
    count = graph.make_node("Cast", [node.input[1]], attr={"to": onnx.TensorProto.INT64}).output[0]
    one = graph.make_const(f"{node.name}_shape", np.ones(1, np.int64)).output[0]
    graph.replace_input(node, node.input[1], graph.make_node("Reshape", [count, one]).output[0], 1)
    graph.set_dtype(node.output[1], onnx.TensorProto.INT64)
    node.attr.clear()
    node.type = "TopK"
    return node


def _floor_mod(graph: Any, node: Any, *_: Any) -> Any:
    """tf2onnx would round a negative integer towards zero."""
    if graph.get_dtype(node.input[0]) not in (onnx.TensorProto.INT32, onnx.TensorProto.INT64):
        return FloorMod.version_7(graph, node)
    node.type = "Mod"
    return node


# tf2onnx would take the logarithms of float64, and compare integers, in float32.
_HANDLERS = dict.fromkeys([MARKER, "Log", "Greater", "Less"], _keep)
_HANDLERS |= {"SelectV2": _where, "TopKV2": _top_k, "FloorMod": _floor_mod}


@contextmanager
def _without_warnings() -> Iterator[None]:
    """They are about the markers, and about lookup tables that are no part of the model."""
    loggers = [logging.getLogger(name) for name in ("tf2onnx", "tensorflow")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@_without_warnings()
def convert(program: Program) -> bytes:
    operators = Operators()
    function = program.traceable(call_with(operators.unroll), _LACKING).get_concrete_function(
        *program.specs()
    )
    input_names, output_names = (
        [tensor.name for tensor in tensors if tensor.dtype != tf.resource]
        for tensors in (function.inputs, function.outputs)
    )
    # `tf2onnx.convert.from_function` does the same, but takes no `optimizers`.
    with tf.device("/cpu:0"):
        model, _ = _convert_common(
            tf_loader.from_function(function, input_names, output_names),
            continue_on_error=True,
            opset=OPSET,
            custom_op_handlers={name: (handler, []) for name, handler in _HANDLERS.items()},
            input_names=input_names,
            output_names=output_names,
            tensors_to_rename=tensor_names_from_structed(function, input_names, output_names),
            optimizers=_OPTIMIZERS,
        )
    operators.insert(model.graph)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.checker.check_model(model)
    return model.SerializeToString()
