import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from lstm_toolkit.export.litert_format import convert
from lstm_toolkit.export.program import Program
from lstm_toolkit.layers import LSTM, Bidirectional
from tests.layers.helpers import normal, randomise


def test_recurrent_layer_converts_with_a_dynamic_batch_size(rng):
    layer = Bidirectional(LSTM(3, return_sequences=True))
    layer.build((None, 5, 2))
    randomise(layer, rng)
    sequences = normal(rng, 4, 5, 2)

    def run_layer(call, row_count):
        return {"outputs": call(layer, sequences[: row_count[0]])}

    program = Program(run_layer, {"row_count": tf.TensorSpec([None], tf.int32)}, {}, {})
    runner = Interpreter(model_content=convert(program)).get_signature_runner()
    actual = runner(row_count=np.int32([3]))["outputs"]
    np.testing.assert_allclose(actual, layer(sequences[:3]), atol=1e-5)
