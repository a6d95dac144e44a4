"""The compiled CPU recurrence. Arrays in, arrays out; nothing here imports Keras or TensorFlow."""

from lstm_toolkit.kernels.job import Weights
from lstm_toolkit.kernels.layout import Batch, Options
from lstm_toolkit.kernels.recurrence import backward, forward

__all__ = ["Batch", "Options", "Weights", "backward", "forward"]
