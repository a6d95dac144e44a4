"""Sound files and waveforms, as one float32 channel at a chosen rate."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from lstm_toolkit.data.tables import existing_file
from lstm_toolkit.errors import InputError

SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".mp3", ".aif", ".aiff")
MAX_SECONDS, MAX_CHANNELS = 600, 64
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
_BLOCK_SAMPLES = 2**20


@contextmanager
def _opened(path: str | Path) -> Iterator[soundfile.SoundFile]:
    """The header is checked before any sample is read."""
    try:
        with existing_file(path).open("rb") as stream, soundfile.SoundFile(stream) as file:
            _check_size(str(path), file.frames, file.samplerate)
            yield file
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is not readable sound ({error.error_string}) Save it as WAV.") from error


def _check_size(name: str, frames: int, rate: float) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"{name} has a rate of {rate} Hz. It must be from {LOWEST_RATE} to {HIGHEST_RATE}.")
    if not frames:
        raise InputError(f"{name} holds no samples. Remove it.")
    if frames > MAX_SECONDS * rate:
        raise InputError(f"{name} lasts {frames / rate:.0f} s, and the limit is {MAX_SECONDS} s. Split it.")


def rate_of(path: str | Path) -> int:
    with _opened(path) as file:
        return file.samplerate


def read_wav(path: str | Path, rate: int) -> np.ndarray:
    with _opened(path) as file:
        # Not `blocks`, which fills up from stale memory where a file is shorter than its header says.
        parts = [np.zeros(0, np.float32)]
        while len(block := file.read(_BLOCK_SAMPLES // file.channels, "float32", always_2d=True)):
            with np.errstate(over="ignore", invalid="ignore"):  # `as_waveform` reports what is not finite.
                parts.append(block.mean(axis=1))
        return as_waveform(np.concatenate(parts), file.samplerate, rate, str(path))


def as_waveform(samples: Any, given_rate: float, rate: int, name: str) -> np.ndarray:
    """`samples` is `(samples,)` or has a short axis of channels. Whole numbers are PCM of their own width."""
    samples = np.asarray(samples)
    if samples.dtype.kind not in "fiu" or not (
        samples.ndim == 1 or (samples.ndim == 2 and min(samples.shape) <= MAX_CHANNELS)
    ):
        raise InputError(
            f"{name} is not a waveform: it has the shape {samples.shape} and the type {samples.dtype}. "
            "Give a list of paths, of waveforms, or of (waveform, rate) pairs."
        )
    _check_size(name, samples.size and max(samples.shape), given_rate)
    if samples.dtype.kind != "f":
        half = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / half - (samples.dtype.kind == "u")
    if samples.ndim == 2:
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    if not np.isfinite(samples := samples.astype(np.float32, copy=False)).all():
        raise InputError(f"{name} holds NaN or infinite samples. Pad a waveform with zeros.")
    # Resampling would ring into the padding, and make it part of the sound.
    samples = np.trim_zeros(samples, "b")
    return samples if given_rate == rate else soxr.resample(samples, given_rate, rate)
