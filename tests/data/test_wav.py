import wave

import numpy as np
import pytest
import soundfile

from lstm_toolkit import InputError
from lstm_toolkit.data.wav import as_waveform, read_wav


def tone(rate, hertz=440):
    return 0.5 * np.cos(2 * np.pi * hertz * np.arange(rate // 5) / rate)


@pytest.mark.parametrize(
    ("rate", "width", "channels"), [(8000, 1, 1), (11025, 2, 2), (44100, 3, 6), (96000, 4, 1)]
)
def test_any_rate_depth_and_channel_count_gives_the_same_tone(tmp_path, rate, width, channels):
    levels = np.repeat(tone(rate) * 2 ** (8 * width - 1), channels).round().astype("<i8") + 128 * (width == 1)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(levels.view("u1").reshape(-1, 8)[:, :width].tobytes())
    np.testing.assert_allclose(read_wav(tmp_path / "a.wav", 8000)[100:1500], tone(8000)[100:1500], atol=0.01)


def test_resampling_folds_no_high_tone_down():
    assert np.abs(as_waveform(tone(48000, 7000), 48000, 8000, "a")[100:-100]).max() < 1e-3


@pytest.mark.parametrize("axis", [0, 1])
def test_channels_may_be_on_either_axis_and_whole_numbers_are_pcm(axis):
    stereo = np.stack([np.full(100, 16384), np.zeros(100)], axis).astype(np.int16)
    np.testing.assert_array_equal(as_waveform(stereo, 8000, 8000, "a"), np.full(100, 0.25))


def test_bad_files_are_named(tmp_path):
    (tmp_path / "text.wav").write_text("not sound")
    soundfile.write(tmp_path / "empty.wav", [], 8000)
    soundfile.write(tmp_path / "long.wav", np.zeros(601_000), 1000)
    soundfile.write(tmp_path / "nan.wav", [np.nan], 8000, "FLOAT")
    causes = {"text": "not readable", "empty": "no samples", "long": "limit is 600", "nan": "NaN", "no": ""}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.wav.*{cause}"):
            read_wav(tmp_path / f"{name}.wav", 8000)
