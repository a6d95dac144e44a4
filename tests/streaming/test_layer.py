"""A layer's stream against the layer on whole sequences, and the bookkeeping that all streams share."""

import keras
import numpy as np
import pytest

from lstm_toolkit import InputError
from lstm_toolkit.layers import LSTM, MultiplicativeLSTM, fast_paths
from lstm_toolkit.streaming import stream_layer
from tests.exports import randomised


def built(layer, features=3):
    layer.build((None, None, features))
    return randomised(layer, 0.4)


@pytest.fixture(scope="module")
def layer():
    return built(LSTM(5))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LSTM, {"use_bias": False}),
        (LSTM, {"peephole": True, "cell_clip": 0.3}),
        (MultiplicativeLSTM, {"peephole": True, "projection": 4}),
    ],
)
def test_steps_and_chunks_give_the_whole_sequence(kind, options, rng):
    layer, x = built(kind(19, return_sequences=True, **options)), np.float32(rng.normal(size=(2, 45, 3)))
    stream = stream_layer(layer, streams=2)
    parts = [stream.step(x[:, 0]), stream.chunk(x[:, 1:4]), stream.chunk(x[:, 4:44]), stream.step(x[:, 44])]
    with fast_paths(False):
        np.testing.assert_allclose(np.concatenate(parts, axis=1), layer(x), atol=1e-5)


def test_streams_move_and_restart_on_their_own(layer, rng):
    x, stream = np.float32(rng.normal(size=(3, 6, 3))), stream_layer(layer, streams=3)
    stream.chunk(x[[2, 0], :4], rows=[2, 0])
    stream.reset(rows=0)
    found = stream.chunk(x[:, 4:])
    np.testing.assert_allclose(found[:2], layer(x[:2, 4:]), atol=1e-5)
    np.testing.assert_allclose(found[2:], layer(x[2:]), atol=1e-5)


def test_a_saved_state_goes_on_in_the_same_model_only(layer, rng, tmp_path):
    x, stream, later = rng.normal(size=(6, 3)), stream_layer(layer), stream_layer(layer)
    stream.save(tmp_path / "state")
    stream.chunk(x[:5])
    stream.save(tmp_path / "state")
    later.restore(tmp_path / "state")
    np.testing.assert_array_equal(later.step(x[5]), stream.step(x[5]))
    with pytest.raises(InputError, match="another model"):
        stream_layer(built(LSTM(5, peephole=True))).restore(tmp_path / "state")
    (tmp_path / "notes").write_text("mine")
    for method in (stream.save, stream.restore):
        with pytest.raises(InputError, match="not a saved stream"):
            method(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda stream: stream.step(np.ones(3)), r"takes \(2 streams, 3 features\)"),
        (lambda stream: stream.step(np.ones((3, 2))), "got the shape"),
        (lambda stream: stream.chunk(np.ones((2, 0, 3))), "1 or more steps"),
        (lambda stream: stream.step([["a"] * 3] * 2), "array of numbers"),
        (lambda stream: stream.step(np.ones((1, 3)), rows=[2]), "from 0 to 1"),
        (lambda stream: stream.step(np.ones((2, 3)), rows=[1, 1]), "at most once"),
        (lambda stream: setattr(stream, "state", np.ones((2, 9))), r"\(streams, 10\)"),
    ],
)
def test_misuse_is_named_and_leaves_the_state(layer, misuse, message):
    stream = stream_layer(layer, streams=2)
    with pytest.raises(InputError, match=message):
        misuse(stream)
    assert not stream.state.any()


def test_a_layer_that_cannot_stream_says_why():
    with pytest.raises(InputError, match="go_backwards=False"):
        stream_layer(built(LSTM(4, go_backwards=True)))
    with pytest.raises(InputError, match="not Bidirectional"):
        stream_layer(keras.layers.Bidirectional(LSTM(4)))
