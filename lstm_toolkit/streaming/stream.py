"""The state of many streams, and how it is advanced, saved and restored."""

import hashlib
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from lstm_toolkit.errors import InputError
from lstm_toolkit.paths import expand_path
from lstm_toolkit.runs.atomic import replacing


@dataclass(frozen=True)
class Stepper:
    """A model as a pure function of its state, which is one row of float32 a stream and starts as zeros."""

    # (chunk (streams, time, features), state (streams, size)) -> (answers, the next state)
    advance: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    features: int
    size: int
    fingerprint: str  # of the weights, since a state means nothing to another model
    input_dtype: str = "float32"


def fingerprint_of(weights: Iterable[Any]) -> str:
    return hashlib.sha256(b"".join(np.asarray(weight).tobytes() for weight in weights)).hexdigest()


class Stream:
    """Takes a step or a chunk at a time, and answers as the model would for all that it was given so far.

        stream = model.stream()
        for reading in sensor:
            probabilities = stream.step(reading)

    With `streams=n`, every input and answer has a first axis of `n` independent streams, and `rows=` picks
    some of them. One `Stream` must not be advanced from two threads at once.
    """

    def __init__(self, stepper: Stepper, streams: int | None = None) -> None:
        if streams is not None and (not isinstance(streams, Integral) or streams < 1):
            raise InputError(f"streams={streams!r} is not allowed: it must be a whole number, at least 1.")
        self._stepper, self._single = stepper, streams is None
        self._state = np.zeros((streams or 1, stepper.size), np.float32)

    def step(self, values: Any, rows: Any = None) -> np.ndarray:
        """Take one step of `(features,)`, or of `(streams, features)`."""
        return self._advance(values, rows, has_time=False)

    def chunk(self, values: Any, rows: Any = None) -> np.ndarray:
        """Take several steps of `(time, features)`, or of `(streams, time, features)`."""
        return self._advance(values, rows, has_time=True)

    def _advance(self, values: Any, rows: Any, has_time: bool) -> np.ndarray:
        chosen = None if rows is None else self._rows(rows)
        state = self._state if chosen is None else self._state[chosen]
        answers, state = self._stepper.advance(self._as_chunk(values, len(state), has_time), state)
        if chosen is None:
            self._state = state
        else:
            self._state[chosen] = state
        return answers[0] if self._single else answers

    def _as_chunk(self, values: Any, count: int, has_time: bool) -> np.ndarray:
        features, axes = self._stepper.features, (not self._single) + has_time
        try:
            if isinstance(values, np.ma.MaskedArray):
                values = np.ma.filled(values.astype(float), np.nan)
            given = np.asarray(values, self._stepper.input_dtype)
        except (TypeError, ValueError) as error:
            raise InputError(f"A stream takes an array of numbers: {error}") from error
        shape = given.shape
        # A single feature needs no axis.
        fits = shape[axes:] == (features,) or (features == 1 and len(shape) == axes)
        if not (fits and given.size and (self._single or shape[0] == count)):
            wanted = [*[f"{count} streams"] * (not self._single), *["1 or more steps"] * has_time]
            method, other = ("chunk", "step") if has_time else ("step", "chunk")
            raise InputError(
                f"`{method}` takes ({', '.join([*wanted, f'{features} features'])}), and got the shape "
                f"{shape}. See also `{other}`, and `stream(streams=...)`."
            )
        return given.reshape(count, -1, features)

    def _rows(self, rows: Any) -> np.ndarray:
        try:
            chosen = np.arange(len(self._state))[np.atleast_1d(rows)]
        except IndexError as error:
            raise InputError(f"rows= takes numbers of streams, from 0 to {len(self._state) - 1}.") from error
        if chosen.ndim != 1 or len(np.unique(chosen)) < len(chosen):
            raise InputError("rows= takes a list that names each stream at most once.")
        return chosen

    def reset(self, rows: Any = None) -> None:
        """Start all streams, or those in `rows`, afresh."""
        self._state[slice(None) if rows is None else self._rows(rows)] = 0

    @property
    def state(self) -> np.ndarray:
        """A copy of `(streams, size)`. It is also what the exports take and give."""
        return self._state.copy()

    @state.setter
    def state(self, state: Any) -> None:
        state, size = np.array(state, np.float32, order="C"), self._stepper.size
        if state.ndim != 2 or state.shape[1] != size or not len(state):
            raise InputError(f"This model's state has the shape (streams, {size}), not {state.shape}.")
        if self._single and len(state) > 1:
            raise InputError(f"That is the state of {len(state)} streams. Use stream(streams={len(state)}).")
        self._state = state

    def save(self, path: str | Path) -> None:
        """Write the state as one `.npz` file, whole or not at all."""
        path = expand_path(path)
        if path.is_file() and path.stat().st_size:
            self._read(path)  # Only an earlier state is ever replaced.
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, stream_state=self._state, model=self._stepper.fingerprint)

    def restore(self, path: str | Path) -> None:
        """Go on from where `save` was called, with as many streams as there were."""
        state, fingerprint = self._read(expand_path(path))
        if fingerprint != self._stepper.fingerprint:
            raise InputError(f"{path} is the state of another model. Load the run that it was saved with.")
        self.state = state

    @staticmethod
    def _read(path: Path) -> tuple[np.ndarray, str]:
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                if set(stored) != {"stream_state", "model"}:
                    raise ValueError(f"Unexpected arrays: {list(stored)}.")
                return stored["stream_state"], str(stored["model"])
        except (IsADirectoryError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not a saved stream, so it was left alone.") from error
