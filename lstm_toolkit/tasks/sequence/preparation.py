"""Raw sequences into what a network can learn from: scaled, with gaps filled and padding masked."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from lstm_toolkit.layers.cells import register

_LINEAR_RANGE = 3.0  # deviations, beyond which values grow by their logarithm
_LARGEST = 1e12  # deviations; squares of this still fit float32
_LEAST_SPREAD = 1e-4


def centre_and_scale(steps: np.ndarray) -> tuple[list[float], list[float]]:
    """The median and a spread of each column of `(steps, features)`, which a few wild values cannot move.

    The spread of a column that never varies is 0.
    """
    centres, scales = [], []
    for column in steps.T:
        known = column[~np.isnan(column)].astype(float)
        low, centre, high = np.quantile(known, [0.02, 0.5, 0.98]) if len(known) else (0.0, 0.0, 0.0)
        centres.append(float(centre))
        # A channel of rare events has no spread between its quantiles.
        scales.append(float((high - low) / 4 or np.abs(known - centre).max(initial=0) / 4))
    return centres, scales


@register
class Preparation(keras.layers.Layer):
    """From `(batch, time, features)`, NaN where missing, to channels that are 0 on padding, and a mask.

    Padding is whatever follows a sequence's last value. The channels come in blocks of `features`:

    1. The values on the training data's scale. A gap takes the last value before it.
    2. With `own_scale`, the values on their own sequence's scale, which shows shape whatever the size.
    3. With `own_scale`, the changes from step to step, likewise.
    4. With `own_scale`, two blocks that hold the logarithms of those two scales.
    5. With `flag_gaps`, 1 where the value was missing, since that can be evidence too.

    Without `own_scale`, no step depends on a later one.
    """

    def __init__(
        self,
        centre: Sequence[float],
        scale: Sequence[float],
        own_scale: bool,
        flag_gaps: bool,
        motion: Sequence = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.centre, self.scale = list(centre), list(scale)
        self.own_scale, self.flag_gaps = own_scale, flag_gaps
        self.motion = list(motion)  # from `references.typical_motion`; only explanations use it

    def views(self) -> list[range]:
        """The blocks of channels that vary over time."""
        width, blocks = len(self.scale), [0, 1, 2] if self.own_scale else [0]
        return [range(block * width, (block + 1) * width) for block in blocks]

    def call(self, sequences: Any) -> tuple:
        missing = ops.isnan(sequences)
        known = 1 - ops.cast(missing, "float32")
        so_far = ops.cumsum(ops.max(known, axis=2), axis=1)
        mask = so_far - ops.max(known, axis=2) < so_far[:, -1:]
        x = filled(ops.where(missing, 0.0, self.scaled(sequences)), known)
        weight = ops.expand_dims(ops.cast(mask, "float32"), 2)
        return self.channels(x, known, weight) * weight, mask

    def _gain(self) -> np.ndarray:
        """Nothing can be learnt of a feature that never varied, so it stays switched off."""
        return np.array([1 / scale if scale > 1e-30 else 0 for scale in self.scale], np.float32)

    def scaled(self, values: Any) -> Any:
        return ops.clip((values - np.array(self.centre, np.float32)) * self._gain(), -_LARGEST, _LARGEST)

    def channels(self, x: Any, known: Any, weight: Any = None) -> Any:
        """The blocks for scaled values whose gaps are filled. Only `own_scale` needs the steps' `weight`."""
        blocks = [_tamed(x)]
        if self.own_scale:
            changes = x - ops.concatenate([x[:, :1], x[:, :-1]], axis=1)
            # Less its first value, a constant is exactly 0, and leaves no rounding error to magnify.
            (shape, size), (texture, roughness) = (
                _on_own_scale(part, weight) for part in (x - x[:, :1], changes)
            )
            blocks += [shape, texture, size, roughness]
        if self.flag_gaps:
            blocks.append((1 - known) * np.sign(self._gain()))
        return ops.concatenate(blocks, axis=-1)

    def compute_output_spec(self, sequences: Any) -> tuple:
        batch, time, features = sequences.shape
        channels = features * (1 + 4 * self.own_scale + self.flag_gaps)
        return keras.KerasTensor((batch, time, channels)), keras.KerasTensor((batch, time), "bool")

    def get_config(self) -> dict:
        names = ("centre", "scale", "own_scale", "flag_gaps", "motion")
        return super().get_config() | {name: getattr(self, name) for name in names}


def _tamed(x: Any) -> Any:
    return _LINEAR_RANGE * ops.arcsinh(x / _LINEAR_RANGE)


def _on_own_scale(x: Any, weight: Any) -> tuple:
    """Standardise over the steps that `weight` marks, and give the spread's logarithm at each of them."""
    share = weight / ops.maximum(ops.sum(weight, axis=1, keepdims=True), 1.0)
    x = (x - ops.sum(x * share, axis=1, keepdims=True)) * weight
    spread = ops.sqrt(ops.sum(x * x * share, axis=1, keepdims=True)) + _LEAST_SPREAD
    return x / spread, ops.log(spread) / 2 * weight


def filled(x: Any, known: Any) -> Any:
    """Carry each known value forward over the gap after it, without a loop. A leading gap stays 0."""
    x, known = ops.transpose(x, (0, 2, 1)), ops.transpose(known, (0, 2, 1))
    # With all channels end to end, a known value and the gap after it share a number. Zeros add nothing.
    starts = ops.concatenate([ops.ones_like(known[:, :, :1]), known[:, :, 1:]], axis=2)
    run = ops.cumsum(ops.cast(ops.reshape(starts, (-1,)), "int32"))
    values = ops.segment_sum(ops.reshape(x, (-1,)), run, ops.size(run) + 1)
    return ops.transpose(ops.reshape(ops.take(values, run), ops.shape(x)), (0, 2, 1))
