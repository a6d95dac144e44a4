"""Calendar features, computed inside the model so that exports take raw times."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from lstm_toolkit.data.time_axis import DAY, HOUR
from lstm_toolkit.layers.cells import register

# Per cycle: its length in days, and how many sine and cosine pairs describe a phase in it.
CYCLES = {
    "hour": (HOUR / DAY, 1),
    "day": (1.0, 3),
    "week": (7.0, 3),
    "month": (30.436875, 2),
    "year": (365.2425, 4),
}


@register
class Calendar(keras.layers.Layer):
    """Turn local times `(batch, steps, 2)`, as days since 1970 and seconds, into phases of each cycle."""

    def __init__(self, cycles: list[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cycles = cycles

    def call(self, clock: Any) -> Any:
        days, seconds = clock[..., :1], clock[..., 1:]
        angles = []
        for name in self.cycles:
            length, pairs = CYCLES[name]
            # Days and seconds stay apart until reduced, as float32 cannot hold a date to the minute.
            phase = (ops.mod(days, max(length, 1.0)) + seconds / 86400) / length
            angles.append(phase * (2 * math.pi * np.arange(1, pairs + 1, dtype="float32")))
        joined = ops.concatenate(angles, axis=-1)
        return ops.concatenate([ops.sin(joined), ops.cos(joined)], axis=-1)

    def compute_output_shape(self, clock_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return *clock_shape[:2], 2 * sum(CYCLES[name][1] for name in self.cycles)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "cycles": list(self.cycles)}


def clock_input(seconds: Any) -> list[Any]:
    """Split local seconds since 1970, in an array or a tensor, into the two columns that `Calendar` takes."""
    return [seconds // 86400, seconds % 86400]
