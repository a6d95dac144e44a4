"""The defaults that follow from the clips, and the batches and loss of training."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from lstm_toolkit.tasks.video.clips import Clips

_CONTEXT, _STEPS = 6, 3
MOST_TRAINED_STEPS = 10  # of feeding the network its own answers
_CROP = 16  # patches along a side of what training cuts out of a frame
_PATCHES_A_BATCH = 512
_BATCHES, _MOST_EPOCHS = 1500, 40
_FIRST_WEIGHT = 0.1  # One frame shows no motion, so its error is mostly noise.


class Window(NamedTuple):
    context: int
    steps: int


def choose_window(clips: Clips, context: int | None, steps: int | None) -> Window:
    """What the user has left open is fitted into a usual clip."""
    length = int(np.median(clips.lengths))
    steps = steps or int(np.clip(length - context if context else length // 3, 1, _STEPS))
    return Window(context or int(np.clip(length - steps, min(2, length - 1), _CONTEXT)), steps)


class Plan:
    """Training's windows: random stretches of the clips, cut to one size at random places."""

    def __init__(self, clips: Clips, window: Window, patch: int | None, batch_size: int | None) -> None:
        self.clips, self.context = clips.inputs, window.context
        self.steps = int(
            np.clip(clips.lengths.max() - window.context, 1, min(window.steps, MOST_TRAINED_STEPS))
        )
        self.length = self.context + self.steps
        sizes = np.array([clip.shape[1:3] for clip in self.clips])
        side = sizes.min()
        self.patch = patch or (8 if side >= 256 else 4 if side >= 32 else 2 if side >= 12 else 1)
        self.crop = np.minimum(sizes.min(axis=0), _CROP * self.patch)
        patches = np.ceil(self.crop / self.patch).prod()
        self.batch_size = batch_size or int(np.clip(_PATCHES_A_BATCH // patches, 4, 32))
        windows = np.maximum(clips.lengths / self.length, 1) * sizes.prod(axis=1) / self.crop.prod()
        self.chances = windows / windows.sum()
        self.batches_an_epoch = math.ceil(windows.sum() / self.batch_size)
        self.epochs = min(math.ceil(_BATCHES / self.batches_an_epoch), _MOST_EPOCHS)

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
        """Yield `(context, (later frames, their weights))`. What a short clip lacks has no weight."""
        draws = rng.choice(len(self.clips), (self.batches_an_epoch, self.batch_size), p=self.chances)
        for numbers in draws:
            frames = np.empty((len(numbers), self.length, *self.crop, self.clips[0].shape[-1]), np.float32)
            weights = np.zeros((len(numbers), self.length - 1), np.float32)
            for row, clip in enumerate(self.clips[numbers]):
                room = np.maximum(np.subtract(clip.shape[:3], frames.shape[1:4]), 0)
                time, top, left = rng.integers(room + 1)
                part = clip[time : time + self.length, top : top + self.crop[0], left : left + self.crop[1]]
                frames[row, : len(part)], frames[row, len(part) :] = part, part[-1]
                weights[row, : len(part) - 1] = 1
            if self.context > 1:
                weights[:, 0] *= _FIRST_WEIGHT
            yield frames[:, : self.context], (frames[:, 1:], weights / weights.mean())


def squared_error(change: list[float]) -> Callable[[Any, Any], Any]:
    """In units of each channel's usual change, so that repeating a frame costs about 1."""

    def loss(targets: tuple, predicted: Any) -> Any:
        frames, weights = targets
        return weights * tf.reduce_mean(tf.square((predicted - frames) / change), axis=[2, 3, 4])

    return loss
