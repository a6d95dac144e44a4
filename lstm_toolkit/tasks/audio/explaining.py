"""Attribute a clip's label to the frames and bands of its spectrogram."""

from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import pad
from lstm_toolkit.tasks.audio.classifier import AudioClassifier
from lstm_toolkit.tasks.sequence import explaining


class Explainer(explaining.Explainer):
    """The blank clip is as long, and has each band at its median loudness throughout."""

    def __init__(self, classifier: AudioClassifier) -> None:
        self.log_mel, network = classifier.model_.layers[1:]
        super().__init__(classifier, network)

    def batch(self, inputs: np.ndarray) -> Any:
        return self.log_mel(pad(inputs)).numpy()

    def framed(self, shares: np.ndarray) -> pd.DataFrame:
        """A band is named by the middle of the frequencies that it hears."""
        layer = self.log_mel
        hertz, hears = np.linspace(0, layer.rate / 2, layer.bins), layer.bands.numpy()[: layer.bins]
        middles = hertz @ hears / np.maximum(hears.sum(axis=0), 1e-12)
        seconds = pd.Index((np.arange(len(shares)) * layer.hop / layer.rate).round(4), name="seconds")
        return pd.DataFrame(shares, seconds, [f"{middle:.0f} Hz" for middle in middles])
