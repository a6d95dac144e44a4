import io

import numpy as np
import pandas as pd
import pytest
import soundfile
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import signal

import lstm_toolkit
from lstm_toolkit import AudioClassifier, InputError
from lstm_toolkit.cli.main import main
from lstm_toolkit.data.batching import pad
from lstm_toolkit.tasks.audio.example import RATE, vowel_words
from lstm_toolkit.tasks.audio.features import LogMel

WORDS = vowel_words(speakers=32, takes=1)
WAVEFORMS = [np.float32(waveform) for waveform, _ in WORDS["path"]]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder of 150 clips in mixed formats, and the run that the command line trained on it."""
    home = tmp_path_factory.mktemp("speech")
    for number, (waveform, label) in enumerate(zip(WAVEFORMS[:150], WORDS["label"], strict=False)):
        (folder := home / "clips" / label).mkdir(parents=True, exist_ok=True)
        if number % 2:
            stereo = np.tile(signal.resample_poly(waveform, 2, 1)[:, None], 2)
            soundfile.write(folder / f"{number}.WAV", stereo, 2 * RATE, "PCM_24")
        else:
            soundfile.write(folder / f"{number}.wav", waveform, RATE, "FLOAT")
    (folder / "._0.wav").write_text("macOS")
    (folder / "notes.txt").write_text("not sound")
    words = ["train", "speech", "--data", home / "clips", "--out", home / "run", "units=8", "epochs=8"]
    assert main([*map(str, words), "random_filters=480"]) == 0
    return home


@pytest.fixture(scope="module")
def model(home):
    return lstm_toolkit.load(home / "run")


def test_the_spectrogram_matches_an_fft(rng):
    x = rng.normal(size=1000).astype(np.float32)
    frames = tf.signal.stft(x, 200, 80, 200, pad_end=True)
    power = np.abs(frames) ** 2 @ tf.signal.linear_to_mel_weight_matrix(40, 101, 8000, 20, 3600).numpy()
    found = np.asarray(LogMel(8000, 40)(np.pad(x, (0, 500))[None]))[0]
    assert_allclose(found[:13], np.log(power / power.max() + 1e-6), atol=1e-3)
    assert np.isnan(found[13:]).all()


def test_new_speakers_are_understood_at_any_rate_and_loudness(model):
    assert model.sample_rate_ == RATE
    assert model.score(WORDS["path"][150:], WORDS["label"][150:]) >= 0.9
    expected = model.predict_proba(WORDS["path"][150:])
    assert_allclose(model.predict_proba([(x / 100, RATE) for x in WAVEFORMS[150:]]), expected, atol=1e-3)
    faster = [(signal.resample(x, 6 * len(x)), 6 * RATE) for x in WAVEFORMS[150:]]
    assert_allclose(model.predict_proba(faster), expected, atol=0.1)


def test_the_export_takes_padded_waveforms(model, home):
    clips = [*WAVEFORMS[150:153], np.float32([0.5]), np.zeros(100, np.float32)]
    serve = tf.saved_model.load(str(home / "run" / "saved_model")).signatures["serving_default"]
    found = serve(waveform=tf.constant(np.pad(pad(clips), [(0, 0), (0, 777)])))
    assert_allclose(found["probabilities"], [model.predict_proba([(x, RATE)])[0] for x in clips], atol=1e-3)
    assert found["sample_rate"][0] == RATE


def test_a_table_is_predicted_a_few_seconds_of_sound_at_a_time(model, home, monkeypatch):
    paths = sorted(home.glob("clips/*/?.wav"))
    pd.DataFrame({"file": [path.relative_to(home) for path in paths]}).to_csv(home / "few.csv", index=False)
    expected, held, outputs = model.predict_proba(paths), [], model._outputs
    monkeypatch.setattr("lstm_toolkit.tasks.audio.inputs._ROWS_AT_ONCE", 3)
    monkeypatch.setattr("lstm_toolkit.tasks.audio.classifier._SAMPLES_AT_ONCE", 1)
    monkeypatch.setattr(model, "_outputs", lambda clips: held.append(len(clips)) or outputs(clips))
    parts = list(model.predict_file(home / "few.csv"))
    assert ([len(part) for part in parts], held) == ([3, 2], [1] * 5)
    assert_allclose(pd.concat(parts).filter(like="probability_"), expected, atol=1e-3)


def test_the_commands_take_a_folder_a_table_or_one_file(home, capsys):
    def printed(command, data):
        assert main([command, str(home / "run"), "--data", str(home / data)]) == 0
        return capsys.readouterr().out

    (home / "list.csv").write_text("file,word\nclips\\eye\\0.wav,eye\nclips/ow/1.WAV,ow\n")
    folder, table, single = (
        pd.read_csv(io.StringIO(printed("predict", data)))
        for data in ("clips", "list.csv", "clips/eye/0.wav")
    )
    assert len(folder) == 150 and (folder["prediction"] == folder["label"]).mean() > 0.9
    assert table["prediction"].tolist() == ["eye", "ow"]
    assert single["confidence"][0] == pytest.approx(table["confidence"][0], abs=1e-3)
    assert "Of the 2 rows scored" in printed("evaluate", "list.csv")
    assert "Of the 150 rows scored" in printed("evaluate", "clips")


def test_a_speaker_stays_on_one_side():
    model = AudioClassifier()
    training, test = model.hold_out(model._given(WORDS))
    assert len(test) == 25 and not set(training.groups) & set(test.groups)


def test_a_rate_is_never_guessed_against_a_known_one(model, home):
    with pytest.raises(InputError, match="Clip 0 has no rate"):
        model.predict(WAVEFORMS[:1])
    without_rate = AudioClassifier()
    without_rate._given(WAVEFORMS, WORDS["label"])
    with pytest.raises(InputError, match="unknown rate"):
        without_rate._given([home / "clips/eye/0.wav"], labelled=False)
    with pytest.raises(InputError, match=r"0\.wav has no label"):
        AudioClassifier().fit(home / "clips" / "eye")
