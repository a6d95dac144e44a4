"""At every point, a stream must answer as `predict` does for all the steps so far."""

from functools import cache

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import lstm_toolkit
from lstm_toolkit import InputError, SequenceClassifier, SequenceRegressor
from tests.exports import operators, responsive, served

MODELS = {
    "strided": (SequenceClassifier, {"cell": "peephole", "shorten": 8, "layers": 2}),
    "odd stride": (SequenceRegressor, {"cell": "gru", "shorten": 3}),
    "unstrided": (SequenceClassifier, {"cell": "multiplicative", "shorten": 1, "projection": 4}),
    "plain": (SequenceRegressor, {"cell": "rnn", "network": "plain"}),
}


@cache
def trained(name):
    kind, settings = MODELS[name]
    x = np.random.default_rng(0).normal(size=(18, 20, 2))
    x[:, 3, 0] = np.nan if name != "plain" else 0
    model = kind(units=6, epochs=1, bidirectional=False, verbose=0, **settings).fit(x, [0, 1, 2] * 6)
    return responsive(model)


def whole(model, sequences):
    return getattr(model, "predict_proba", model.predict)(sequences)


@pytest.fixture
def x(rng):
    """Three streams with gaps: in single features, over whole steps, and at the very start."""
    x = np.float32(rng.normal(size=(3, 70, 2)))
    x[0, 2::3, 1] = x[1, 9:21] = x[1, 62:] = x[2, :3] = np.nan
    return x


@pytest.mark.parametrize("name", MODELS)
def test_any_mix_of_steps_and_chunks_gives_the_answer_so_far(name, x):
    model, answers, ends = trained(name), [], np.cumsum([1, 1, 5, 4, *[1] * 12, 2, 30, 1, 1, 9, 3, 1])
    stream = model.stream(3)
    for part in np.split(x, ends[:-1], axis=1):
        answers.append(stream.step(part[:, 0]) if part.shape[1] == 1 else stream.chunk(part))
    expected = whole(model, [row[:end] for end in ends for row in x])
    np.testing.assert_allclose(np.concatenate(answers), expected, atol=1e-5)
    assert np.ptp(expected, axis=0).max() > 0.01


def test_streams_at_different_places_in_a_stride_share_a_call(x):
    model = trained("strided")
    stream, starts = model.stream(3), [0, 3, 14]
    for row in (1, 2):
        stream.chunk(x[None, row, : starts[row]], rows=[row])
    stream.chunk([row[start : start + 20] for row, start in zip(x, starts, strict=True)])
    found = stream.step(x[range(3), np.add(starts, 20)])
    expected = whole(model, [row[: start + 21] for row, start in zip(x, starts, strict=True)])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_stream_goes_on_after_its_model_and_state_are_reloaded(x, tmp_path):
    model = trained("strided")
    stream = model.stream()
    stream.chunk(x[0, :27])
    with pytest.raises(InputError, match="infinity"):
        stream.step([np.inf, 0])
    stream.save(tmp_path / "state.npz")
    model.save(tmp_path / "run")
    later = lstm_toolkit.load(tmp_path / "run").stream()
    later.restore(tmp_path / "state.npz")
    np.testing.assert_allclose(later.chunk(x[0, 27:]), whole(model, x[:1])[0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("strided", "saved_model"),
        ("strided", "onnx"),
        ("odd stride", "litert"),
        ("unstrided", "onnx"),
        ("plain", "litert"),
    ],
)
def test_exports_take_and_give_the_state(name, format, x, tmp_path):
    model, folder = trained(name), tmp_path / "out"
    model.export(folder, format)
    loaded = tf.saved_model.load(folder) if format == "saved_model" else None
    state = model.stream(3).state
    for program, values, end in (("stream", x[:, :2], 2), ("step", x[:, 2], 3), ("stream", x[:, 3:], 70)):
        request = {"values": values, "state": state}
        if loaded:
            found = loaded.signatures[program](**tf.nest.map_structure(tf.constant, request))
        else:
            found = served(folder, request, program)
        state, answers = found["next_state"], found.get("probabilities", found.get("prediction"))
        np.testing.assert_allclose(answers, whole(model, x[:, :end]), atol=1e-5)
    if loaded:
        assert b"PyFunc" not in (folder / "saved_model.pb").read_bytes()
    if (name, format) == ("strided", "onnx"):
        assert operators(folder / "stream.onnx").count("LSTM") == 2
        session = onnxruntime.InferenceSession(folder / "step.onnx")  # as docs/streaming.md shows it
        size = next(each.shape[1] for each in session.get_inputs() if each.name == "state")
        state = np.zeros((1, size), np.float32)
        for reading in x[1]:
            request = {"values": reading[None], "state": state}
            probabilities, state = session.run(["probabilities", "next_state"], request)
        np.testing.assert_allclose(probabilities, whole(model, x[1:2]), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "with bidirectional=false[.]"),
        ({"bidirectional": False, "random_filters": 24}, "with random_filters=0"),
    ],
)
def test_a_model_that_cannot_stream_names_the_setting(settings, fix, rng):
    model = SequenceClassifier(units=4, epochs=1, verbose=0, **settings).fit(
        rng.normal(size=(8, 9)), [0, 1] * 4
    )
    with pytest.raises(InputError, match=fix):
        model.stream()
