"""The arguments of `AudioClassifier`."""

from dataclasses import dataclass

from lstm_toolkit.tasks.sequence.settings import NetworkSettings
from lstm_toolkit.tasks.settings import ClassifierSettings, setting


@dataclass(kw_only=True, eq=False, repr=False)
class AudioClassifierSettings(NetworkSettings, ClassifierSettings):
    adjustable = (*ClassifierSettings.adjustable, "path")

    path: str | None = setting(None, "the column of sound files")
    sample_rate: int | None = setting(
        None, "in Hz: the model's rate, and that of waveforms given without one", least=1000, most=384_000
    )
    mels: int = setting(40, "bands of the log-mel spectrogram", least=4, most=256)
