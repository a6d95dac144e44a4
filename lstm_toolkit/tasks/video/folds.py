"""How a sweep validates a `FramePredictor`."""

from typing import Any

from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.folds import Folds
from lstm_toolkit.tasks.video.clips import as_clips, opened


class ClipFolds(Folds):
    """Each fold validates as `fit` does, on what the fold before it learnt from."""

    def __init__(self, estimator: Any, data: Any, count: int | None, test_apart: bool) -> None:
        clips = as_clips(opened(data))
        self.window, self.count, self.parts = estimator._window_for(clips), count or 1, []
        if not test_apart:
            clips = estimator.hold_out(clips, self.window)[0]
        self.digest = clips.digest()
        self.description = "the mean squared error on validation frames"
        for _ in range(self.count):
            self.parts.append(clips)
            clips, held = estimator._validation_split(clips, self.window)
            if not len(held):
                raise InputError(f"The frames are too few to validate {self.count} folds on. Add frames.")

    def loss(self, estimator: Any, fold: int) -> float:
        with estimator._fitting():
            estimator._learn(self.parts[fold], self.window)
        return estimator.validation_loss_


make_folds = ClipFolds
