"""The numbers that a model has learnt on, and how other clips are brought to them and back."""

from typing import NamedTuple, Self

import numpy as np

from lstm_toolkit.errors import InputError

_BYTE = 255.0
_VALUES_AT_ONCE = 1 << 20
_FARTHEST = 20  # times the training range: values beyond that are in other units


def extent(clip: np.ndarray) -> tuple[float, float]:
    low, high = float(clip.min()), float(clip.max())
    if not (low > -1e15 and high < 1e15):
        raise InputError("A clip holds values that are missing, infinite or beyond 1e15. Fill them in first.")
    return low, high


class Units(NamedTuple):
    """Numbers count as they are, except that uint8 from 0 to 255 and floats from 0 to 1 are one picture."""

    channels: int
    is_uint8: bool
    low: float
    high: float

    @classmethod
    def of(cls, clips: np.ndarray) -> Self:
        lows, highs = zip(*map(extent, clips), strict=True)
        return cls(clips[0].shape[-1], bool(clips[0].dtype == np.uint8), min(lows), max(highs))

    def factor(self, clip: np.ndarray) -> float:
        """What takes `clip` to the units of training."""
        if clip.shape[-1] != self.channels:
            raise InputError(f"The model takes {self.channels} channels, and a clip has {clip.shape[-1]}.")
        low, high = extent(clip)
        if self.is_uint8:
            factor = _BYTE if clip.dtype.kind == "f" and low >= 0 and high <= 1 < self.high else 1.0
        else:
            factor = 1 / _BYTE if clip.dtype == np.uint8 and self.low >= 0 and self.high <= 1 < high else 1.0
        margin = _FARTHEST * (self.high - self.low or 1)
        if low * factor < self.low - margin or high * factor > self.high + margin:
            raise InputError(
                f"The model learnt on values from {self.low:g} to {self.high:g}, and a clip goes from "
                f"{low:g} to {high:g}. Give it in the units of training."
            )
        return factor

    def answer(self, frames: np.ndarray, factor: float, as_uint8: bool) -> np.ndarray:
        """The network's `frames`, in the units of the clip that had this `factor`."""
        frames = (frames.clip(0, _BYTE) if self.is_uint8 else frames) / np.float32(factor)
        return frames.clip(0, _BYTE).round().astype(np.uint8) if as_uint8 else frames


def scales(clips: np.ndarray) -> dict[str, list[float]]:
    """Each channel's `centre`, `spread` and usual `change` from one frame to the next."""
    origin = clips[0][0, 0, 0].astype(float)  # Sums of squares about a far-off zero would lose the spread.
    count, totals = 0, np.zeros((3, len(origin)))
    for clip in clips:
        at_once = max(1, _VALUES_AT_ONCE // clip[0].size)
        for start in range(0, len(clip) - 1, at_once):
            frames = clip[start : start + at_once + 1] - origin
            values, changes = (
                each.reshape(-1, len(origin)) for each in (frames[1:], np.diff(frames, axis=0))
            )
            count += len(values)
            totals += [values.sum(axis=0), np.square(values).sum(axis=0), np.square(changes).sum(axis=0)]
    mean, square, change = totals / count
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    spread[spread == 0] = spread.max() or 1
    change = np.maximum(np.sqrt(change), spread / 20)
    return {"centre": (origin + mean).tolist(), "spread": spread.tolist(), "change": change.tolist()}
