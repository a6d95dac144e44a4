"""Arrays and lists into one `(time, features)` array for each sequence."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array

from lstm_toolkit.data.batching import object_array, pad
from lstm_toolkit.data.limits import check_shape
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.sequence.preparation import centre_and_scale

logger = logging.getLogger(__name__)

_FORMS = "Give (sequences, time), (sequences, time, features), or a list of (time, features) arrays."

# float32 resolves a feature with a smaller ratio of spread to level into fewer than about 100 values.
MIN_RELATIVE_SCALE = 1e-5
SAMPLE_STEP_COUNT = 20_000
# An array looks transposed if it has this few steps, or is smoother along its much longer last axis.
MAX_TRANSPOSED_STEPS, MIN_TRANSPOSED_FEATURES, MIN_SMOOTH_CORRELATION = 8, 16, 0.5
MIN_SHORT_SMOOTH_CORRELATION = 0.1  # Over few steps, the autocorrelation of independent values is negative.

# From a `(steps, features)` sample of the data to each feature's offset, or None if there are no offsets.
type OffsetGetter = Callable[[np.ndarray], np.ndarray | None]


def compute_offsets(steps: np.ndarray) -> np.ndarray | None:
    """Return the median of each feature that float32 cannot resolve and 0 for the others, or else None."""
    if steps.dtype == np.float32:
        return None
    centers, scales = map(np.array, centre_and_scale(np.where(np.isinf(steps), np.nan, steps)))
    offsets = np.where((scales > 0) & (scales < MIN_RELATIVE_SCALE * np.abs(centers)), centers, 0.0)
    return offsets if offsets.any() else None


def convert_to_float32(arrays: list[np.ndarray], get_offsets: OffsetGetter | None) -> list[np.ndarray]:
    """Subtract the offsets from `(..., features)` arrays, and cast them. float32 is not copied needlessly."""
    offsets = None
    if get_offsets and arrays:
        stride = -(-sum(array.size // array.shape[-1] for array in arrays) // SAMPLE_STEP_COUNT) or 1
        offsets = get_offsets(np.concatenate([x.reshape(-1, x.shape[-1])[::stride] for x in arrays]))
    if offsets is not None and len(offsets) == arrays[0].shape[-1]:  # The caller reports a mismatch.
        arrays = [array - offsets for array in arrays]
    with np.errstate(over="ignore"):
        arrays = [np.asarray(array, np.float32) for array in arrays]
    if any(np.isinf(array).any() for array in arrays):
        raise InputError("The sequences hold infinity, or a value too large for float32. Mark gaps with NaN.")
    return arrays


def check_axis_order(sequences: np.ndarray) -> None:
    """Raise an `InputError` if sequences of one length look like `(channels, time)` arrays."""
    step_count, feature_count = max((sequence.shape for sequence in sequences), default=(0, 0))
    if feature_count < max(MIN_TRANSPOSED_FEATURES, 2 * step_count):
        return
    sample = np.nan_to_num(pad(sequences[:32], np.nan)).astype(float)
    if len({len(sequence) for sequence in sequences}) > 1:
        return
    along_time, along_features = (_compute_autocorrelation(sample, axis) for axis in (1, 2))
    has_few_steps = step_count <= min(MAX_TRANSPOSED_STEPS, feature_count / 4)
    is_smooth_in_time = along_time > max(MIN_SHORT_SMOOTH_CORRELATION, along_features)
    if (has_few_steps and not is_smooth_in_time) or along_features > max(MIN_SMOOTH_CORRELATION, along_time):
        raise InputError(
            f"The sequences have {step_count} steps of {feature_count} features, which looks transposed. Set "
            f"channels_first=True if they are {step_count} channels of {feature_count} steps, as in aeon "
            "and PyTorch, or channels_first=False if the shape is (sequences, time, features)."
        )


def _compute_autocorrelation(block: np.ndarray, axis: int) -> float:
    centered = np.moveaxis(block - block.mean(axis=axis, keepdims=True), axis, 0)
    return float(np.sum(centered[1:] * centered[:-1]) / (np.sum(centered**2) or 1))


def as_sequences(X: Any, get_offsets: OffsetGetter | None = None, channels_first: bool = False) -> np.ndarray:
    """An object array of float32 sequences. Steps after a sequence's last value are padding, and are cut."""
    if isinstance(X, list | tuple) or (getattr(X, "dtype", None) == np.dtype(object) and X.ndim == 1):
        sequences = [_sequence(item, number, channels_first) for number, item in enumerate(X)]
        _check_features_agree(sequences)
        sequences = convert_to_float32(sequences, get_offsets)
    else:
        sequences = _block(X, get_offsets, channels_first)
    if sequences:
        check_shape(max(map(len, sequences)), sequences[0].shape[1])
    if empty := [number for number, sequence in enumerate(sequences) if not len(sequence)]:
        logger.warning(
            "%d sequences hold no value, so their answers mean nothing. The first has the index %d.",
            len(empty),
            empty[0],
        )
    return object_array(sequences)


def _block(X: Any, get_offsets: OffsetGetter | None, channels_first: bool) -> list[np.ndarray]:
    """Sequences of one length are views of the user's array, where that is float32."""
    try:
        block = check_array(
            np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            allow_nd=True,
            ensure_min_samples=0,
        )
    except ValueError as error:
        raise InputError(f"{error} {_FORMS}") from error
    if block.ndim > 3 or 0 in block.shape[2:]:
        raise InputError(f"The array has the shape {block.shape}. {_FORMS}")
    block = block[:, :, None] if block.ndim == 2 else block.swapaxes(1, 2) if channels_first else block
    (block,) = convert_to_float32([block], get_offsets if block.size else None)
    return [sequence[:length] for sequence, length in zip(block, _lengths(block).tolist(), strict=True)]


def _lengths(block: np.ndarray) -> np.ndarray:
    steps_left = np.logical_or.accumulate(~np.isnan(block).all(axis=-1)[..., ::-1], axis=-1)
    return steps_left.sum(axis=-1)


def _sequence(item: Any, number: int, channels_first: bool) -> np.ndarray:
    try:
        sequence = np.ma.filled(item.astype(float), np.nan) if np.ma.isMaskedArray(item) else item
        sequence = np.asarray(sequence, np.float32 if getattr(item, "dtype", None) == np.float32 else float)
    except (ValueError, TypeError) as error:
        raise InputError(f"Sequence {number} is not an array of numbers: {error}") from error
    if sequence.ndim not in (1, 2) or 0 in sequence.shape[1:]:
        raise InputError(f"Sequence {number} has the shape {sequence.shape}. Reshape your data. {_FORMS}")
    sequence = sequence[:, None] if sequence.ndim == 1 else sequence.T if channels_first else sequence
    if np.isfinite(sequence).all():
        return sequence
    if np.isinf(sequence).any():
        raise InputError(f"Sequence {number} holds infinity. Mark gaps with NaN.")
    return sequence[: _lengths(sequence)]


def _check_features_agree(sequences: list[np.ndarray]) -> None:
    for number, sequence in enumerate(sequences):
        if sequence.shape[1] != sequences[0].shape[1]:
            raise InputError(
                f"Sequence {number} has the shape {sequence.shape}, and the first {sequences[0].shape}. "
                "All need the same features, on the last axis. For arrays of (channels, time), "
                "such as aeon's, set channels_first=True."
            )
