"""The arguments of `SequenceClassifier` and `SequenceRegressor`."""

from collections.abc import Sequence
from dataclasses import dataclass

from lstm_toolkit.data.limits import MAX_STEPS
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.settings import ClassifierSettings, SupervisedSettings, setting


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkSettings(SupervisedSettings):
    """Speech shares these."""

    tunable = (*SupervisedSettings.tunable, "network", "shorten", "random_filters", "augment")

    network: str = setting(
        "convolutional",
        "convolutions, LSTM and pooling, or LSTM → Dense alone",
        choices=("convolutional", "plain"),
    )
    shorten: int | None = setting(None, "steps that the convolutions merge into one", least=1, most=8192)
    random_filters: int | None = setting(
        None, "size of the linear path beside the LSTM; 0 leaves it out", least=0, most=50_000
    )
    own_scale: bool | None = setting(None, "also show each sequence and its changes on their own scale")
    augment: bool | None = setting(None, "stretch and squeeze time at random in training")
    group: str | bool | None = setting(
        None, "a column whose rows stay on one side of every split, or false for none"
    )

    def check(self) -> None:
        super().check()
        if self.network == "plain" and (self.shorten or 1) > 1:
            raise InputError("network=plain has no convolutions to shorten with. Leave shorten out.")
        for key in ("group", "id", "time"):
            if getattr(self, key, None) is True:
                raise InputError(f"{key}=true is not allowed. Name a column, or use {key}=false for none.")


@dataclass(kw_only=True, eq=False, repr=False)
class TableSettings(NetworkSettings):
    layout: str | None = setting(None, "how a table holds sequences", choices=("long", "wide", "recording"))
    id: str | Sequence[str] | bool | None = setting(
        None, "the column or columns that name a sequence or recording, or false for none"
    )
    time: str | bool | None = setting(None, "the column that orders the steps, or false for the file's order")
    features: str | Sequence[str] | None = setting(None, "the columns to learn from")
    window: int | None = setting(None, "rows in each piece of a recording", least=1, most=MAX_STEPS)
    stride: int | None = setting(None, "rows from one window to the next", least=1)
    channels_first: bool | None = setting(None, "whether arrays are (sequences, channels, time)")
    dayfirst: bool | None = setting(None, "whether 01/02 is the first of February")
    decimal: str | None = setting(None, "the decimal mark", choices=(".", ","))

    def check(self) -> None:
        super().check()
        if (self.window or self.stride) and self.layout in ("long", "wide"):
            raise InputError(f"window and stride cut a recording. Leave them out with layout={self.layout}.")


@dataclass(kw_only=True, eq=False, repr=False)
class SequenceClassifierSettings(TableSettings, ClassifierSettings):
    adjustable = (*ClassifierSettings.adjustable, "stride", "dayfirst", "decimal")


@dataclass(kw_only=True, eq=False, repr=False)
class SequenceRegressorSettings(TableSettings):
    adjustable = (*TableSettings.adjustable, "target", "stride", "dayfirst", "decimal")

    target: str | None = setting(None, "the column of numbers to predict")
