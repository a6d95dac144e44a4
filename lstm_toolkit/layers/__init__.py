"""Keras layers. Import this package before loading a `.keras` file that holds them."""

from lstm_toolkit.layers.bidirectional import Bidirectional
from lstm_toolkit.layers.cells import LSTMCell, MultiplicativeLSTMCell
from lstm_toolkit.layers.convolutional import ConvLSTM2D
from lstm_toolkit.layers.decoder import AttentionDecoder
from lstm_toolkit.layers.inspection import Gates, look_inside
from lstm_toolkit.layers.paths import fast_paths
from lstm_toolkit.layers.pooling import AttentionPooling, MaxPooling
from lstm_toolkit.layers.recurrent import LSTM, MultiplicativeLSTM

__all__ = [
    "LSTM",
    "AttentionDecoder",
    "AttentionPooling",
    "Bidirectional",
    "ConvLSTM2D",
    "Gates",
    "LSTMCell",
    "MaxPooling",
    "MultiplicativeLSTM",
    "MultiplicativeLSTMCell",
    "fast_paths",
    "look_inside",
]
