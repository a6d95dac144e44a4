"""Checkpoints of the fits of one job, from which the same job goes on after an interruption.

A job may fit several times. It resumes by running again from its start: each fit finds its own file, by its
number, and a finished one only takes its weights from there.
"""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from lstm_toolkit.context import holding
from lstm_toolkit.runs.atomic import remove, replacing
from lstm_toolkit.runs.folder import versions
from lstm_toolkit.runs.state import plain, read_archive, write_archive

logger = logging.getLogger(__name__)

SECONDS_BETWEEN = 10.0
MOST_SHARE_OF_TIME = 0.01  # A large model or a slow disk gets fewer checkpoints.


@dataclass
class Progress:
    """How far a fit has come. With the variables and the optimiser's moments, that is all of its state."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # of the epoch under way, one for each batch so far
    seconds: float = 0.0  # of that epoch
    best_epoch: int = 0
    best_weights: list[np.ndarray] | None = None
    is_finished: bool = False


@dataclass
class _Job:
    folder: Path
    identity: Callable[[], Any]
    fits: Iterator[int] = field(default_factory=lambda: count(1))


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


def resumable(folder: Path, identity: Callable[[], Any]) -> AbstractContextManager[None]:
    """Fits inside this block keep checkpoints in `folder`. Remove that once the model is safely stored.

    `identity()` gives plain data that changes with the settings and the data. It is asked as each fit begins.
    """
    return holding(_job, _Job(folder, identity))


class Checkpoint:
    """That of the fit which begins now. Outside `resumable` it reads and writes nothing."""

    def __init__(self, schedule: dict[str, Any], variables: list) -> None:
        self.file: Path | None = None
        self._due = time.monotonic() + SECONDS_BETWEEN
        if job := _job.get():
            self.file = job.folder / f"{next(job.fits)}.npz"
            # The first weights stand for all that went into them: pretrained vectors, or an earlier fit.
            key = hashlib.sha256(json.dumps(plain([job.identity(), schedule, versions()])).encode())
            for value in values_of(variables):
                key.update(value.tobytes())
            self._key = key.hexdigest()

    def read(self) -> tuple[Progress, list[np.ndarray]]:
        """The saved progress and values, or else a fresh start and no values."""
        if self.file is None or not self.file.exists():
            return Progress(), []
        try:
            saved = read_archive(self.file)
            if saved["key"] == self._key:
                return Progress(**saved["progress"]), saved["values"]
            logger.info("The checkpoint is of other data, settings or versions, so training starts afresh.")
        except Exception:  # zipfile and NumPy have many errors, depending on which bytes are wrong.
            logger.warning("The checkpoint %s is damaged, so this training starts afresh.", self.file)
        remove(self.file)
        return Progress(), []

    def write(self, progress: Progress, variables: list) -> None:
        """Write if it is time to, or if the fit is finished."""
        start = time.monotonic()
        if self.file is None or (start < self._due and not progress.is_finished):
            return
        saved = {"key": self._key, "progress": vars(progress), "values": values_of(variables)}
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)  # The run may be private.
        with replacing(self.file) as draft:
            write_archive(draft, saved)
        end = time.monotonic()
        self._due = end + max(SECONDS_BETWEEN, (end - start) / MOST_SHARE_OF_TIME)


def values_of(variables: list) -> list[np.ndarray]:
    return [np.asarray(variable.numpy()) for variable in variables]


def assign(variables: list, values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
