"""Batches of sequences of like length, so that little of each is padding."""

from collections.abc import Sequence

import numpy as np

_BATCHES_SORTED_TOGETHER = 50


def training_batches(lengths: np.ndarray, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Row numbers for one epoch: every row once, in `ceil(rows / batch_size)` batches of random order."""
    rows = rng.permutation(len(lengths))
    pools = np.arange(len(rows)) // (batch_size * _BATCHES_SORTED_TOGETHER)
    noisy = _jittered(lengths[rows], rng)
    batches = np.split(rows[np.lexsort((noisy, pools))], range(batch_size, len(rows), batch_size))
    return [batches[index] for index in rng.permutation(len(batches))]


def prediction_batches(lengths: np.ndarray, steps: int = 32_768, rows: int = 1024) -> list[np.ndarray]:
    """Row numbers, longest first, in batches of at most `steps` padded steps and `rows` rows."""
    order, batches, start = np.argsort(-lengths, kind="stable"), [], 0
    while start < len(order):
        size = int(np.clip(steps // max(lengths[order[start]], 1), 1, rows))
        batches.append(order[start : start + size])
        start += size
    return batches


class BoundedBatches:
    """Training batches of like length. Those of unusually long rows are smaller, to bound their memory."""

    def __init__(self, lengths: np.ndarray, batch_size: int) -> None:
        sizes = [
            len(rows)
            for rows in prediction_batches(lengths, int(2 * batch_size * lengths.mean()), batch_size)
        ]
        self._lengths, self._cuts = lengths, np.cumsum(sizes)[:-1]

    def __len__(self) -> int:
        return len(self._cuts) + 1

    def __call__(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Row numbers for one epoch."""
        batches = np.split(np.argsort(-_jittered(self._lengths, rng)), self._cuts)
        return [batches[index] for index in rng.permutation(len(batches))]


def _jittered(lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A little noise keeps a small data set from falling into the same batches at every epoch."""
    return lengths * rng.uniform(0.9, 1.1, len(lengths))


def in_row_order(results: list[np.ndarray], batches: list[np.ndarray]) -> np.ndarray:
    """Join the results of `prediction_batches` and undo its sorting."""
    return np.concatenate(results)[np.argsort(np.concatenate(batches))]


def pad(sequences: Sequence[np.ndarray] | np.ndarray, value: float | str = 0) -> np.ndarray:
    """Stack arrays of `(time, ...)`, padded at the end to the longest, and to at least one step."""
    first = sequences[0]
    padded = np.full((len(sequences), max(1, *map(len, sequences)), *first.shape[1:]), value, first.dtype)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return padded


def object_array(items: Sequence) -> np.ndarray:
    """One item a row, even where the items are arrays of one shape."""
    return np.fromiter(items, object, len(items))
