"""The ONNX and LiteRT exports of the sequence and audio estimators."""

import json

import numpy as np
import pytest

from lstm_toolkit import AudioClassifier, InputError, SequenceClassifier, SequenceRegressor
from lstm_toolkit.data.batching import pad
from lstm_toolkit.export.portable import FORMATS
from tests.exports import operators, responsive, served

QUICK = {"units": 8, "epochs": 1, "verbose": 0}


def sequences(lengths, seed=0):
    rng = np.random.default_rng(seed)
    made = [np.float32(rng.normal(3, 2, (length, 2))) for length in lengths]
    for sequence in made:
        sequence[1::5, 0] = np.nan
    return made


@pytest.fixture(scope="module")
def classifier():
    model = SequenceClassifier(**QUICK, shorten=4, random_filters=48).fit(sequences([30] * 24), [1, 5, 7] * 8)
    return responsive(model)


@pytest.fixture(scope="module")
def speech():
    clips = [np.sin(np.arange(1600) * (0.2 + 0.4 * (k % 2) + k / 100)) for k in range(12)]
    model = AudioClassifier(**QUICK, sample_rate=8000, random_filters=0).fit(clips, ["low", "high"] * 6)
    return responsive(model)


@pytest.mark.parametrize("format", FORMATS)
def test_a_classifier_takes_padded_sequences_with_gaps(classifier, format, tmp_path):
    classifier.export(tmp_path / "out", format)
    given = sequences([1, 77, 18], seed=1)
    found = served(tmp_path / "out", {"sequences": pad(given, np.nan)})
    np.testing.assert_allclose(found["probabilities"], classifier.predict_proba(given), atol=1e-4)
    assert found["label"].tolist() == classifier.predict(given).tolist()
    assert not list((tmp_path / "out").glob("st*"))  # It reads both ways, and so cannot stream.


def test_a_regressor_answers_in_the_targets_units(tmp_path):
    given, targets = sequences([12] * 20), 1e9 + np.arange(20)
    model = SequenceRegressor(**QUICK, network="plain", bidirectional=True).fit(given, targets)
    model.export(tmp_path / "onnx", "onnx")
    found = served(tmp_path / "onnx", {"sequences": pad(given)})["prediction"]
    np.testing.assert_allclose(found, model.predict(given), rtol=0, atol=1e-4)

    with pytest.raises(InputError, match=r"float64.*format=onnx"):
        model.export(tmp_path / "litert", "litert")
    model.target_mean_ -= 1e9
    cost = model.export(tmp_path / "litert", "litert", quantize=True, data=(given, targets - 1e9))
    assert cost["float32"]["rmse"] == pytest.approx(model.evaluate(given, targets - 1e9)["rmse"], rel=1e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_a_speech_model_takes_waveforms(speech, format, rng, tmp_path):
    speech.export(tmp_path / "out", format)
    clips = [np.float32(rng.normal(0, 0.2, size)) for size in (90, 5000, 1234)]
    found = served(tmp_path / "out", {"waveform": pad(clips)})
    np.testing.assert_allclose(found["probabilities"], speech.predict_proba(clips), atol=1e-4)
    assert json.loads((tmp_path / "out" / "export.json").read_bytes())["settings"]["sample_rate"] == 8000
    if format == "onnx":
        assert operators(tmp_path / "out" / "model.onnx").count("LSTM") == 1
