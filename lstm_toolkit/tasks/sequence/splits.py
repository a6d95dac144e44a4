"""Splits that keep overlapping windows of a recording on one side."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.tasks.sequence import overlap

logger = logging.getLogger(__name__)

_ENOUGH_RECORDINGS = 5
_BLOCK_IN_WINDOWS = 8  # window lengths; the gaps beside a shorter block would waste too much
_UNIT_LENGTH_IN_WINDOWS = 2
_FEWEST_BLOCKS, _BLOCKS_A_CLASS, _USUAL_BLOCKS = 7, 10, 40


@dataclass
class Sequences(Examples):
    """`spans` holds each window's first row and the row after its last, with the recordings end to end."""

    spans: np.ndarray | None = None
    recordings: np.ndarray | None = None

    def joined(self, other: Self) -> Self:
        if self.spans is not None and other.spans is not None and self.recordings is not None:
            other = replace(
                other,
                spans=other.spans + self.spans.max(),
                recordings=other.recordings + self.recordings.max() + 1,
            )
        return super().joined(other)

    def split(
        self, share: float, seed: int, strata: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """By group if there are any; else by recording if there are enough; else by blocks of time."""
        if self.spans is None or self.recordings is None or self.groups is not None:
            return super().split(share, seed, strata)
        strata = np.zeros(len(self), int) if strata is None else strata
        self.index_duplicates(strata)
        classes = len(np.unique(strata))
        if len(np.unique(self.recordings)) >= _ENOUGH_RECORDINGS:
            kept, held = replace(self, groups=self.recordings).split(share, seed, strata)
            if len(np.unique(strata[held])) > classes / 2:
                logger.info("Holding out %d whole recordings.", len(np.unique(self.recordings[held])))
                return kept, held
        starts, window = self.spans[:, 0], int(np.diff(self.spans).max())
        most = max(_USUAL_BLOCKS, _BLOCKS_A_CLASS * classes)
        blocks = int(np.clip(np.ptp(starts) // (_BLOCK_IN_WINDOWS * window), _FEWEST_BLOCKS, most))
        block_of = np.arange(len(self)) * blocks // len(self)
        kept, held = replace(self, groups=block_of).split(share, seed, strata)
        # The gaps come out of the training side, which must keep a window of every class.
        clear = kept[~self._near(kept, held, window)]
        endangered = kept[~np.isin(strata[kept], strata[clear])]
        held = held[
            ~self._near(held, endangered[np.unique(strata[endangered], return_index=True)[1]], window)
        ]
        logger.info("Holding out blocks of time, each with a gap of %d rows on both sides.", window)
        return kept[~self._near(kept, held, window)], held

    def get_unit_ids(self) -> np.ndarray:
        """Without groups, the units of windows are whole recordings or, if those are few, blocks of time."""
        if self.spans is None or self.recordings is None or self.groups is not None:
            return super().get_unit_ids()
        if len(np.unique(self.recordings)) >= _ENOUGH_RECORDINGS:
            return self.recordings
        return self.spans[:, 0] // (_UNIT_LENGTH_IN_WINDOWS * np.diff(self.spans).max())

    def traces(self) -> np.ndarray:
        if self.spans is None:
            return super().traces()
        return np.concatenate([super().traces(), overlap.run_digests(self.inputs, self.spans)])

    def seen_in(self, traces: np.ndarray) -> np.ndarray:
        seen = super().seen_in(traces)
        return (
            seen if self.spans is None else seen | overlap.touches_known_rows(self.inputs, self.spans, traces)
        )

    def apart(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return rows if self.spans is None else rows[~self._near(rows, others, int(np.diff(self.spans).max()))]

    def _near(self, rows: np.ndarray, others: np.ndarray, gap: int) -> np.ndarray:
        """Which of `rows` come within `gap` rows of one of `others`. Windows are in the order of time."""
        assert self.spans is not None and self.recordings is not None
        # Moved apart, windows of different recordings are never near.
        starts, stops = (self.spans + gap * self.recordings[:, None]).T
        begun = np.searchsorted(starts[others], stops[rows] + gap, "left")
        ended = np.searchsorted(stops[others], starts[rows] - gap, "right")
        return begun > ended
