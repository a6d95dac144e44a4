"""The forms in which clips come, their checks, and their splits."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.examples import Examples, as_groups, content_keys
from lstm_toolkit.data.frames import check_amount, check_pixels, read_frames
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

MOST_CHANNELS = 16
_PICTURE_CHANNELS = 4  # A longer last axis may just as well be the width of grey frames.
_FEWEST_HELD_WHOLE = 8  # Fewer clips than this are each cut in time, so that all of them are tested.
_SHAPE = "A clip is (time, height, width, channels), or (time, height, width) if grey."


class Clips(Examples):
    """Each of `inputs` is `(time, height, width, channels)`, of at least two frames."""

    note: ClassVar[str | None] = None  # on the data's origin, for the scores and the report

    @classmethod
    def of(cls, arrays: list[np.ndarray], groups: Any = None) -> Self:
        keys = content_keys(each.tobytes() for each in arrays)
        return cls(object_array(arrays), keys, groups=as_groups(groups, len(arrays)))

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(clip) for clip in self.inputs], int)

    def digest(self) -> str:
        return hashlib.sha256(self.keys.tobytes()).hexdigest()

    def hash_movements(self) -> np.ndarray:
        return np.concatenate([movements_in(clip) for clip in self.inputs])

    def apart_for_scoring(self, share: float, seed: int, window: int) -> tuple[Self, Self]:
        """Clips to learn from, and about `share` of the frames to hold out, which may be none."""
        count = len(set(self.keys if self.groups is None else self.groups))
        is_long = self.groups is None and count < _FEWEST_HELD_WHOLE and self.lengths.max() >= 3 * window
        if count == 1 or is_long:
            return self._cut(share, window)
        movements = [np.unique(movements_in(clip)) for clip in self.inputs]
        _, first, copy_of = np.unique(self.keys, return_index=True, return_inverse=True)
        every = np.concatenate([movements[row] for row in first])
        # Overlapping windows of one film would, if dealt out at random, all have frames on both sides.
        overlap = len(np.unique(every)) < 0.9 * len(every)
        kept, held = replace(self, times=first[copy_of] if overlap else None).split(share, seed)
        tested = set(np.concatenate([every[:0], *(movements[row] for row in held)]).tolist())
        clean = np.array([row for row in kept if tested.isdisjoint(movements[row].tolist())], int)
        if len(kept) / 2 <= len(clean) < len(kept):  # With fewer, the film itself repeats.
            logger.info("Leaving out %d clips that share frames with held-out ones.", len(kept) - len(clean))
            kept = clean
        return self.take(kept), self.take(held)

    def _cut(self, share: float, window: int) -> tuple[Self, Self]:
        lengths = self.lengths
        held = np.maximum(np.round(share * lengths).astype(int), np.minimum(window, lengths // 3))
        cuts = np.maximum(np.where(held >= 2, lengths - held, lengths), 2)
        pairs = list(zip(self.inputs, cuts, strict=True))
        ends = [clip[cut:] for clip, cut in pairs if len(clip) - cut >= 2]
        return self.of([clip[:cut] for clip, cut in pairs]), self.of(ends)


def movements_in(clip: Iterable[np.ndarray]) -> np.ndarray:
    """A digest of each pair of neighbouring frames that differ. Blank frames recur without being copies."""
    frames = content_keys(frame.tobytes() for frame in clip)
    return (frames[:-1] * np.uint64(3) + frames[1:])[frames[:-1] != frames[1:]]


def _as_array(name: object, given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"The frames of {name} differ in size. {_SHAPE}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values, and frames are numbers. {_SHAPE}")
    return array


def _checked(name: object, given: Any) -> np.ndarray:
    clip = _as_array(name, given)
    is_grey = clip.ndim == 3 and clip.shape[-1] > _PICTURE_CHANNELS
    if not clip.size or not (is_grey or (clip.ndim == 4 and clip.shape[-1] <= MOST_CHANNELS)):
        raise InputError(
            f"{name} has the shape {clip.shape}. {_SHAPE} It has at most {MOST_CHANNELS} channels. "
            "Join single frames with np.stack."
        )
    check_pixels(name, *clip.shape[1:3])
    check_amount(name, len(clip), clip.nbytes)
    return clip[..., None] if is_grey else clip


def unpack(given: Any, name: object = "the input") -> tuple[list[np.ndarray], Callable[[list], Any]]:
    """The clips in `given`, and a function that puts an answer for each into the form that they came in."""
    if isinstance(given, Mapping):
        parts = [unpack(value, key) for key, value in given.items()]

        def by_key(answers: list) -> dict:
            left = iter(answers)
            return {
                key: form([next(left) for _ in clips])
                for key, (clips, form) in zip(given, parts, strict=True)
            }

        return [clip for clips, _ in parts for clip in clips], by_key
    if isinstance(given, list | tuple) or (getattr(given, "dtype", None) == "O" and given.ndim == 1):
        arrays = [_as_array(f"clip {number}", clip) for number, clip in enumerate(given, 1)]
        clips = [_checked(f"Clip {number}", clip) for number, clip in enumerate(arrays, 1)]
        return clips, lambda answers: list(map(_like, arrays, answers, strict=True))
    array = _as_array(name, given)
    if array.ndim == 5 and len(array):
        check_amount(name, len(array) * array.shape[1], array.nbytes)
        _checked(f"Each clip of {name}", array[0])
        return list(array), np.stack
    if array.ndim == 4 and array.shape[-1] > _PICTURE_CHANNELS:
        raise InputError(
            f"The shape of {name}, {array.shape}, is unclear. If those are several grey clips, give "
            f"array[..., None]. If it is one clip with {array.shape[-1]} channels, give array[None]."
        )
    return [_checked(name, array)], lambda answers: _like(array, answers[0])


def _like(given: np.ndarray, answer: np.ndarray) -> np.ndarray:
    return answer[..., 0] if given.ndim == 3 else answer


def opened(given: Any, **options: Any) -> Any:
    """`given`, or if that is a path, the arrays in it."""
    is_path = isinstance(given, str | os.PathLike)
    return dict(read_frames(Path(os.path.expanduser(given)), **options)) if is_path else given


def as_clips(given: Any, groups: Any = None) -> Clips:
    """Clips to learn from or to score on."""
    if isinstance(given, Clips):
        return given
    arrays = unpack(given)[0]
    check_amount("The input", sum(map(len, arrays)), sum(clip.nbytes for clip in arrays))
    if len(kinds := {(clip.shape[-1], clip.dtype == np.uint8) for clip in arrays}) > 1:
        found = " and ".join(
            f"{count} of {'uint8' if is_byte else 'other numbers'}" for count, is_byte in kinds
        )
        raise InputError(f"The clips differ in their channels: {found}. Give them all in one form.")
    clips = Clips.of(arrays, groups)
    usable = np.flatnonzero(clips.lengths >= 2)
    if not len(usable):
        raise InputError(f"No clip has two frames, so there is no next frame to learn or to score. {_SHAPE}")
    if len(usable) < len(clips):
        logger.warning("Leaving out %d clips of a single frame.", len(clips) - len(usable))
    return clips.take(usable)
