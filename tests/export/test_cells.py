"""Every recurrent cell through both converters, against the Keras model."""

from types import SimpleNamespace

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as litert_schema

from lstm_toolkit.export.graph import run_model
from lstm_toolkit.export.portable import FORMATS, ask, write_portable
from lstm_toolkit.export.program import Portable, Program
from lstm_toolkit.export.substitutes import substituted
from lstm_toolkit.tasks.networks import recurrent_stack
from tests.exports import operators, randomised

CASES = {  # cell, projection, both ways, the last layer's output, ONNX's operator
    "lstm": ("lstm", None, False, {"return_sequences": True}, "LSTM"),
    "peephole": ("peephole", None, True, {"maximum": True}, "LSTM"),
    "gru": ("gru", None, True, {"return_sequences": False}, "GRU"),
    "rnn": ("rnn", None, True, {"maximum": True}, "RNN"),
    "multiplicative": ("multiplicative", None, True, {"return_sequences": True}, "Loop"),
    "projection": ("peephole", 3, False, {"return_sequences": False}, "Loop"),
}


def padded(rng, lengths):
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    return {"x": np.float32(rng.normal(size=(*mask.shape, 4))), "mask": np.int32(mask)}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", CASES)
def test_a_cell_gives_the_same_at_any_batch_size_and_length(case, format, rng, tmp_path):
    cell, projection, both_ways, last, operator = CASES[case]
    chosen = SimpleNamespace(
        cell=cell, units=5, projection=projection, bidirectional=both_ways, layers=2, dropout=0.3
    )
    inputs = {"x": keras.Input((None, 4), name="x"), "mask": keras.Input((None,), dtype="int32", name="mask")}
    output = recurrent_stack(inputs["x"], chosen, inputs["mask"] > 0, **last)
    model = randomised(keras.Model(inputs, output), 0.5)
    sample, other = padded(rng, [1]), padded(rng, [3, 11, 0, 1])
    program = Program(
        lambda call, **given: {"y": run_model(model, given, call)},
        {"x": tf.TensorSpec([None, None, 4]), "mask": tf.TensorSpec([None, None], tf.int32)},
        sample,
        {"y": model(sample).numpy()},
    )
    write_portable(Portable({"model": program}, lambda *_: None), tmp_path / "out", FORMATS[format])
    np.testing.assert_allclose(ask(tmp_path / "out", other)["y"], model(other), atol=1e-5)

    if format == "litert":
        flat = litert_schema.ModelT.InitFromPackedBuf((tmp_path / "out" / "model.tflite").read_bytes())
        assert not any(code.customCode for code in flat.operatorCodes)  # which Flex operations have
        return
    recurrent = [
        kind for kind in operators(tmp_path / "out" / "model.onnx") if kind in ("LSTM", "GRU", "RNN", "Loop")
    ]
    assert recurrent == [operator] * (4 if operator == "Loop" and both_ways else 2)
    if case == "peephole":
        node = next(n for n in onnx.load(tmp_path / "out" / "model.onnx").graph.node if n.op_type == "LSTM")
        assert node.input[4] and node.input[7]  # lengths and peepholes
        assert onnx.helper.get_node_attr_value(node, "direction") == b"bidirectional"


@pytest.mark.parametrize(
    ("name", "function", "values"),
    [
        ("Expm1", tf.math.expm1, np.float32([-20, -1e-7, 0, 0.009, 0.011, 9])),
        ("Log1p", tf.math.log1p, np.float32([-0.9, -1e-7, 0, 0.009, 0.011, 1e9])),
        ("Asinh", tf.asinh, np.float32([-1e12, -0.1, 0, 2, 1e12])),
        ("FloorDiv", lambda x: x // 86400, np.int64([-86401, -1, 0, 86399, 4102444799, 4102444800])),
        (
            "UnsortedSegmentSum",
            lambda x: tf.math.unsorted_segment_sum(x, [2, 0, 2], 4),
            np.float32([1, 2, 4]),
        ),
    ],
)
def test_a_substitute_replaces_its_operation_and_agrees_with_it(name, function, values):
    @tf.function(autograph=False)
    def traced(x):
        with substituted([name]):
            return function(x)

    concrete = traced.get_concrete_function(tf.constant(values))
    assert concrete.outputs[0].op.inputs[0].op.type != name
    np.testing.assert_allclose(concrete(values), function(tf.constant(values)), rtol=2e-5)
