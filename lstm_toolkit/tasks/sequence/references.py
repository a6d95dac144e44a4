"""The blank sequences that explanations compare a real one with.

A model that views each sequence on its own scale has never met a flat line, and takes it for anything. So its
blanks are random, but as wide and as smooth as a typical training sequence.
"""

import warnings

import numpy as np
from scipy import signal

_PAIRS, _SAMPLE = 2, 500


def typical_motion(sequences: np.ndarray) -> np.ndarray:
    """`(2, features)`: the median deviation of a sequence's values, and of its changes from step to step."""
    sample = sequences[:: -(-len(sequences) // _SAMPLE)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A feature may have no value.
        each = [[np.nanstd(part, 0, float) for part in (x, np.diff(x, axis=0))] for x in sample]
        return np.nan_to_num(np.nanmedian(each, axis=0))


def wandering(steps: int, motion: np.ndarray) -> list[np.ndarray]:
    """Autoregressive `(steps, features)` around zero, in mirrored pairs so that chance mostly cancels."""
    spread, roughness = motion
    memory = np.clip(1 - (roughness / np.maximum(spread, 1e-30)) ** 2 / 2, 0, 1)
    noise = np.random.default_rng(0).normal(size=(len(spread), _PAIRS, steps))
    paths = np.stack(
        [signal.lfilter([1], [1, -kept], rows) for kept, rows in zip(memory, noise, strict=True)], -1
    )
    paths -= paths.mean(axis=1, keepdims=True)
    paths *= spread / np.maximum(paths.std(axis=1, keepdims=True), 1e-30)
    return [*paths, *-paths]
