"""Feeds `Windows` to any Keras model, one gathered batch at a time."""

import math

import keras
import numpy as np
from numpy.typing import ArrayLike

from lstm_toolkit.data.windows import Windows
from lstm_toolkit.errors import InputError


class WindowDataset(keras.utils.PyDataset):
    """Batches of `(history of inputs, future of targets)` for `fit`, `evaluate` and `predict`.

    `inputs` and `targets` are `(rows, ...)`; `targets` defaults to `inputs`. Windows with no horizon are
    paired with the target on their last row, which suits a recording with a label on each row.
    """

    def __init__(
        self,
        windows: Windows,
        inputs: ArrayLike,
        targets: ArrayLike | None = None,
        batch_size: int = 128,
        shuffle: bool = False,
        seed: int = 0,
        fill: float = 0.0,
    ) -> None:
        super().__init__()
        if not len(windows):
            raise InputError(
                f"No series is long enough for lookback={windows.lookback} and horizon={windows.horizon}. "
                "Shorten them, or set min_history to admit padded windows."
            )
        self.windows, self.batch_size, self.fill = windows, batch_size, fill
        self.inputs = np.asarray(inputs)
        self.targets = self.inputs if targets is None else np.asarray(targets)
        self._order = np.arange(len(windows))
        self._random = np.random.default_rng(seed) if shuffle else None
        self.on_epoch_end()

    def __len__(self) -> int:
        return math.ceil(len(self._order) / self.batch_size)

    def __getitem__(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        if not 0 <= batch < len(self):
            raise IndexError(batch)
        indices = self._order[batch * self.batch_size : (batch + 1) * self.batch_size]
        history = self.windows.history(self.inputs, indices, self.fill)
        if self.windows.horizon:
            return history, self.windows.future(self.targets, indices, self.fill)
        return history, self.windows.history(self.targets, indices, self.fill)[:, -1]

    def on_epoch_end(self) -> None:
        if self._random is not None:
            self._random.shuffle(self._order)
