"""Know a recording's rows again, however a later file is cut into windows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lstm_toolkit.data.duplicates.hashing import draw_multipliers

_RUN = 8  # rows. One row may recur by chance, and a run of them hardly does.


def run_digests(windows: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each row of the recordings, a digest of the run that starts there; 0 where no window holds one."""
    run, digests = _run_length(spans), np.zeros(spans.max(), np.uint64)
    by_feature, by_step = draw_multipliers(windows[0].shape[1], 1), draw_multipliers(run, 2)
    for window, start in zip(windows, spans[:, 0].tolist(), strict=True):
        if len(window) >= run:
            rows = np.ascontiguousarray(window).view(np.uint32).astype(np.uint64) @ by_feature
            digests[start : start + len(window) - run + 1] = sliding_window_view(rows, run) @ by_step
    return digests


def touches_known_rows(windows: np.ndarray, spans: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which windows have a row in one of the `known` runs. A run that recurs, as at rest, marks nothing."""
    digests = run_digests(windows, spans)
    _, places, counts = np.unique(digests, return_inverse=True, return_counts=True)
    starts = np.flatnonzero((counts[places] == 1) & (digests > 0) & np.isin(digests, known))
    return np.searchsorted(starts, spans[:, 1]) > np.searchsorted(
        starts, spans[:, 0] - _run_length(spans), "right"
    )


def _run_length(spans: np.ndarray) -> int:
    return min(_RUN, int(np.diff(spans).max()))
