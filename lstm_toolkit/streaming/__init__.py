"""Run a one-directional model or layer a step or a chunk at a time."""

from lstm_toolkit.streaming.layer import stream_layer
from lstm_toolkit.streaming.stream import Stream

__all__ = ["Stream", "stream_layer"]
