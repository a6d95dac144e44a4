"""The example data of the video recipe."""

import numpy as np
from sklearn.datasets import load_digits

from lstm_toolkit.tasks.video.clips import Clips

_SIDE, _SCALE, _POOLS = 32, 1.5, 20


class _Generated(Clips):
    note = (
        "The clips are generated: scikit-learn's handwritten digits, set moving. The test's digits are new."
    )


def _stretching(corner: np.ndarray) -> np.ndarray:
    """`(..., side, 8)`: the weights that interpolate a digit's 8 lines, with the first at `corner`."""
    places = (np.arange(_SIDE) - corner[..., None]) / _SCALE
    return np.maximum(1 - np.abs(places[..., None] - np.arange(8)), 0)


def moving_digits(count: int = 2000, length: int = 12) -> Clips:
    """Two digits a clip, which glide at 1 to 3 pixels a frame and bounce off the edges.

    The digits are dealt into pools, and the clips of one pool are a group. So no split shares a digit.
    """
    rng, digits = np.random.default_rng(0), load_digits().images / 16
    pools, room = np.array_split(rng.permutation(len(digits)), _POOLS), _SIDE - 1 - 7 * _SCALE
    clips = []
    for number in range(count):
        angle, speed = rng.uniform(0, 2 * np.pi, 2), rng.uniform(1, 3, 2)
        velocity = speed * np.array([np.sin(angle), np.cos(angle)])  # (axis, digit)
        path = rng.uniform(0, room, (2, 2)) + np.arange(length)[:, None, None] * velocity
        down, along = _stretching(room - np.abs(path % (2 * room) - room)).swapaxes(0, 1)
        both = down @ digits[rng.choice(pools[number % _POOLS], 2)] @ along.swapaxes(-1, -2)
        clips.append(np.round(255 * both.max(axis=1)).astype(np.uint8)[..., None])
    return _Generated.of(clips, groups=np.arange(count) % _POOLS)
