"""The arguments of `FramePredictor`."""

from dataclasses import dataclass

from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.settings import Settings, setting

MOST_STEPS = 1000
_NOT_OFFERED = ("projection", "bidirectional")


@dataclass(kw_only=True, eq=False, repr=False)
class FramePredictorSettings(Settings):
    adjustable = (*Settings.adjustable, "steps")
    tunable = (*(name for name in Settings.tunable if name not in _NOT_OFFERED), "kernel_size", "patch")

    cell: str = setting("peephole", "the convolutional cell", choices=("peephole", "lstm"))
    steps: int | None = setting(None, "frames to predict, and to score", least=1, most=MOST_STEPS)
    context: int | None = setting(None, "latest frames that a prediction reads", least=1, most=200)
    kernel_size: int = setting(3, "side of the filters, in patches", least=1, most=8)
    patch: int | None = setting(None, "side of the squares of pixels that share one state", least=1, most=16)
    test_size: float = setting(
        0.15, "share of the frames that `train` holds out and scores", above=0, below=1
    )

    def check(self) -> None:
        super().check()
        if self.projection:
            raise InputError("A convolutional cell has no projection. Leave projection out.")
        if self.bidirectional:
            raise InputError("Reading both ways would show the model its answer. Leave bidirectional out.")
