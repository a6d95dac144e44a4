"""The layers of the network in format 1 runs, and that network's inputs. New models use none of them.

The network standardizes a window of fixed length, cuts it into patches of whole seasons, and adds an LSTM's
correction to a linear forecast. Class names, weights and configuration keys are stored in those runs.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import keras
import numpy as np
from keras import ops

from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.forecast.covariates import EMBEDDING_SIZE, MAX_ONE_HOT


def select_inputs[Array: Any](inputs: dict[str, Array], model: keras.Model) -> dict[str, Array]:
    """Return those of the current network's `inputs` that a format 1 `model` takes."""
    return {name: inputs[name][:, 0] if name == "static" else inputs[name] for name in model.input}


# Logs are taken of value / mean + offset. Where zeros occur the offset is larger, or they would dwarf all
# else.
OFFSET, OFFSET_WITH_ZEROS = 0.004, 0.1
# In logs, no bound exceeds e to this power (about 20,000) times the window's centre.
MAX_LOG = 10.0


@register
class ScaleWindow(keras.layers.Layer):
    """Standardise each history, in logs where the target is never negative.

    Takes history `(batch, lookback)` with NaN where missing, and each row's target number `(batch,)`. Gives
    the scaled history with 0 where missing, the mask of known steps, and the scale `(batch, 5)`: centre,
    unit, spread, the offset of the logs (0: none taken), and whether the history varies.
    """

    def __init__(self, never_negative: list[bool], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.never_negative = never_negative

    def call(self, history: Any, target: Any) -> tuple[Any, Any, Any]:
        is_known = ops.logical_not(ops.isnan(history))
        known, values = self._number(is_known), ops.where(is_known, history, 0.0)
        count = ops.maximum(_total(known), 1.0)
        lowest = ops.min(ops.where(is_known, history, float("inf")), axis=1, keepdims=True)
        varies = ops.max(ops.where(is_known, history, float("-inf")), axis=1, keepdims=True) > lowest
        allowed = ops.take(ops.convert_to_tensor(self.never_negative, self.compute_dtype), target)[:, None]
        offset = allowed * (
            self._number(lowest > 0) * OFFSET + self._number(ops.equal(lowest, 0)) * OFFSET_WITH_ZEROS
        )

        size = _total(ops.abs(values)) / count
        relative = values / ops.where(size > 0, size, 1.0)
        warped = ops.where(offset > 0, ops.log(ops.relu(relative) + ops.maximum(offset, OFFSET)), relative)
        mean = _total(warped * known) / count
        deviations = (warped - mean) * known * self._number(varies)
        # A flat history shows no spread. One value says little about the next; many equal ones say a lot.
        spread = ops.where(varies, ops.sqrt(_total(ops.square(deviations)) / count) + 1e-15, 0.25 / count)
        unit = ops.where(offset > 0, ops.exp(mean), 1.0) * size
        centre = ops.where(varies, ops.where(offset > 0, unit - offset * size, mean * size), lowest)
        # With no known value the forecast is NaN, rather than a made-up number.
        centre = ops.where(_total(known) > 0, centre, float("nan"))
        scale = ops.concatenate([centre, unit, spread, offset, self._number(varies)], axis=1)
        return ops.cast(deviations / spread, "float32"), ops.cast(known, "float32"), scale

    def _number(self, test: Any) -> Any:
        return ops.cast(test, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "never_negative": list(self.never_negative)}


@register
class Unscale(keras.layers.Layer):
    """Bring scaled quantiles `(batch, quantiles, horizon)` back to the user's units."""

    def call(self, quantiles: Any, scale: Any) -> Any:
        centre, unit, spread, offset, _ = ops.split(scale[:, :, None], 5, axis=1)
        from_logs = centre + unit * ops.expm1(ops.minimum(quantiles * spread, MAX_LOG))
        values = centre + unit * quantiles * spread
        return ops.where(offset > 0, ops.where(from_logs < 0, 0.0, from_logs), values)


def _total(values: Any) -> Any:
    return ops.sum(values, axis=1, keepdims=True)


# Before training, each patch counts this much of the one after it.
RECENCY = 0.6


@register
class Decompose(keras.layers.Layer):
    """Take apart values and their mask, both `(batch, patches, patch)`. Missing values affect nothing.

    Gives the last known level `(batch, 1)`; the profile and the anomalies `(batch, 1 + patches, patch)`; and
    a summary for linear extrapolation: the other levels, the profile and the last patch, around the last
    level.
    """

    def call(self, values: Any, known: Any) -> tuple[Any, Any, Any]:
        per_phase, per_patch = ops.sum(known, axis=1, keepdims=True), ops.sum(known, axis=2, keepdims=True)
        # Levels come first, so that a trend does not print a step into the profile of a partly known patch.
        levels = ops.sum(values, axis=2, keepdims=True) / ops.maximum(per_patch, 1.0)
        profile = ops.sum((values - levels) * known, axis=1, keepdims=True) / ops.maximum(per_phase, 1.0)
        levels = ops.sum((values - profile) * known, axis=2, keepdims=True) / ops.maximum(per_patch, 1.0)
        anomalies = (values - profile - levels) * known
        has_level = ops.minimum(per_patch[:, :, 0], 1.0)
        order = has_level * np.arange(1, values.shape[1] + 1, dtype="float32")
        is_last = ops.cast(order >= ops.max(order, axis=1, keepdims=True), "float32")
        level = ops.sum(levels[:, :, 0] * is_last, axis=1, keepdims=True)
        summary = [
            (levels[:, :, 0] - level) * has_level,
            profile[:, 0],
            (values[:, -1] - level) * known[:, -1],
        ]
        return level, ops.concatenate([profile, anomalies], axis=1), ops.concatenate(summary, axis=1)


@register
class RepeatSeasons(keras.layers.Layer):
    """Weigh `Decompose`'s shapes into `(batch, horizon)`, by learnt weights or by those given."""

    def __init__(self, horizon: int, seasonal: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.horizon, self.seasonal = horizon, seasonal

    def build(self, shapes_shape: Any) -> None:
        _, shapes, patch = shapes_shape
        recent = RECENCY ** np.arange(shapes - 1)[::-1]
        self.start = (np.append(1.0, recent / recent.sum()) * self.seasonal).astype("float32")
        self.mix = self.add_weight((math.ceil(self.horizon / patch), shapes), "zeros")

    def call(self, shapes: Any, weights: Any = None) -> Any:
        weights = self.mix + self.start if weights is None else ops.reshape(weights, (-1, *self.mix.shape))
        patches = ops.matmul(weights, shapes)  # (batch, future patches, patch)
        return ops.reshape(patches, (-1, patches.shape[1] * patches.shape[2]))[:, : self.horizon]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "horizon": self.horizon, "seasonal": self.seasonal}


@register
class Changes(keras.layers.Layer):
    """Give each value's change since the patch before, over the usual change, and that `(batch, 1)`.

    In a very regular series these changes are all that is left to forecast, yet they are tiny beside the
    seasonal swing. The unit also sizes the bands, which so fit an unseen series from the start.
    """

    def call(self, values: Any, known: Any) -> tuple[Any, Any]:
        values_before, known_before = (
            ops.pad(part, [[0, 0], [1, 0], [0, 0]])[:, :-1] for part in (values, known)
        )
        both_known = known * known_before
        changes = (values - values_before) * both_known
        # One made-up change of a whole deviation stands in where the history is too short to show any.
        usual = (ops.sum(ops.abs(changes), axis=(1, 2)) + 1) / (ops.sum(both_known, axis=(1, 2)) + 1)
        return bounded(changes / usual[:, None, None]) / 2, usual[:, None]


@register
class Trust(keras.layers.Layer):
    """Scale what the LSTM contributes by `share`, from 0 to 1. It is 1 in training."""

    def build(self, shape: Any) -> None:
        self.share = self.add_weight((), "ones", trainable=False)

    def call(self, contribution: Any) -> Any:
        return self.share * contribution


@register
class Bands(keras.layers.Layer):
    """Set bounds around the median: `(batch, quantiles, horizon)`, ascending, so that they never cross.

    `widths` are the positive distances from one bound to the next: the lower side from the inside out, then
    the upper side. `stretch` holds a factor for each target and level.
    """

    def __init__(self, targets: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.targets = targets

    def build(self, median_shape: Any, widths_shape: Any, target_shape: Any) -> None:
        self.stretch = self.add_weight((self.targets, widths_shape[1] // 2), "ones", trainable=False)

    def call(self, median: Any, widths: Any, target: Any) -> Any:
        stretches = ops.unstack(ops.take(self.stretch, target, axis=0)[:, :, None], axis=1)
        gaps = ops.unstack(widths, axis=1)
        # The bounds learn around the median without pulling at it.
        centre, sides = ops.stop_gradient(median), []
        for side in (gaps[: len(stretches)], gaps[len(stretches) :]):
            stretched = (far * stretch for far, stretch in zip(accumulate(side), stretches, strict=True))
            sides.append(list(accumulate(stretched, ops.maximum)))
        below, above = [centre - far for far in reversed(sides[0])], [centre + far for far in sides[1]]
        return ops.stack([*below, median, *above], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "targets": self.targets}


@dataclass(frozen=True)
class Covariate:
    """How to encode one column: by its number of categories, or else by its training mean and deviation."""

    categories: int = 0
    mean: float = 0.0
    deviation: float = 1.0


@register
class EncodeCovariates(keras.layers.Layer):
    """Encode `(batch, steps, columns)`. NaN, and so an unknown category, becomes zeros.

    A number gives three features: whether it is known, its place among all training values, and its distance
    from its mean over the first `lookback` steps, which shows a price cut alike on cheap and dear products.
    """

    def __init__(self, columns: list[dict[str, Any]], lookback: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.columns, self.lookback = [Covariate(**column) for column in columns], lookback
        self.tables = {
            str(number): self.add_weight((column.categories + 1, EMBEDDING_SIZE), "random_normal")
            for number, column in enumerate(self.columns)
            if column.categories > MAX_ONE_HOT
        }

    def call(self, values: Any) -> Any:
        numeric = [number for number, column in enumerate(self.columns) if not column.categories]
        parts = self._numbers(ops.take(values, numeric, axis=-1), numeric) if numeric else []
        for number, column in enumerate(self.columns):
            if column.categories:
                codes = ops.where(ops.isnan(values[..., number]), 0.0, values[..., number])
                if column.categories > MAX_ONE_HOT:
                    vectors = ops.take(self.tables[str(number)], ops.cast(codes, "int32"), axis=0)
                    parts.append(vectors * ops.minimum(codes, 1.0)[..., None])
                else:
                    each = np.arange(1, column.categories + 1, dtype="float32")
                    parts.append(ops.cast(ops.equal(codes[..., None], each), "float32"))
        return ops.concatenate(parts, axis=-1)

    def _numbers(self, values: Any, numeric: list[int]) -> list[Any]:
        mean, deviation = np.array(
            [(self.columns[i].mean, self.columns[i].deviation) for i in numeric], "float32"
        ).T
        is_missing = ops.isnan(values)
        known = ops.cast(ops.logical_not(is_missing), "float32")
        standard = ops.where(is_missing, 0.0, (values - mean) / deviation)
        count = ops.maximum(ops.sum(known[:, : self.lookback], axis=1, keepdims=True), 1.0)
        moved = (standard - ops.sum(standard[:, : self.lookback], axis=1, keepdims=True) / count) * known
        usual_move = ops.sum(ops.abs(moved[:, : self.lookback]), axis=1, keepdims=True) / count
        return [1 - known, bounded(standard), bounded(moved / (usual_move + 0.01))]

    def find_role(self, model: keras.Model) -> str:
        """Return the input of `model` that this layer encodes."""
        return next((role for role in ("past", "future") if self.input is model.input.get(role)), "static")

    def name_channels(self, names: list[str]) -> list[str]:
        """Return the column behind each channel: three blocks of numbers, and then the categories."""
        sizes = dict(zip(names, (column.categories for column in self.columns), strict=True))
        labels = [
            name
            for name, size in sizes.items()
            for _ in range(size if size <= MAX_ONE_HOT else EMBEDDING_SIZE)
        ]
        return [name for name, size in sizes.items() if not size] * 3 + labels

    def get_config(self) -> dict[str, Any]:
        columns = [vars(column) for column in self.columns]
        return {**super().get_config(), "columns": columns, "lookback": self.lookback}


def bounded(values: Any) -> Any:
    """Nearly the identity within two deviations, and never above four, so that an outlier cannot dominate."""
    return 4 * ops.tanh(values / 4)
