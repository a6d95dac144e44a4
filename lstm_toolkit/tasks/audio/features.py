"""The log-mel spectrogram, as a layer, so that an export takes a waveform."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy import signal

from lstm_toolkit.layers.cells import register

_FRAME_SECONDS, _HOP_SECONDS = 0.025, 0.010
_LOWEST_HERTZ = 20
_PASSBAND = 0.45  # of the rate. Resampling dims what lies above, which would tell how a clip was recorded.
_FLOOR = 1e-6  # 60 dB below the loudest band


@register
class LogMel(keras.layers.Layer):
    """From `(batch, samples)` to `(batch, frames, mels)`, relative to each clip's loudest band.

    Zeros after a clip's last sound are padding, and their frames are NaN. The Fourier transform is a
    convolution with fixed weights, which every export format has.
    """

    def __init__(self, rate: int, mels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.mels = rate, mels
        self.frame, self.hop = round(rate * _FRAME_SECONDS), round(rate * _HOP_SECONDS)
        self.bins = self.frame // 2 + 1
        turns = np.outer(np.arange(self.frame), np.linspace(0, np.pi, self.bins))
        waves = np.hstack([np.cos(turns), np.sin(turns)]) * signal.get_window("hann", self.frame)[:, None]
        bands = tf.signal.linear_to_mel_weight_matrix(mels, self.bins, rate, _LOWEST_HERTZ, rate * _PASSBAND)
        self.waves = self._fixed("waves", waves[:, None, :])
        self.bands = self._fixed("bands", np.vstack([bands, bands]))  # adds the two squares up, too

    def _fixed(self, name: str, value: np.ndarray) -> Any:
        weight = self.add_weight(name=name, shape=value.shape, initializer="zeros", trainable=False)
        weight.assign(value)
        return weight

    def call(self, waveforms: Any) -> Any:
        size = ops.abs(waveforms)
        x = waveforms / ops.maximum(ops.max(size, axis=1, keepdims=True), 1e-30)  # Squares stay in range.
        x = ops.pad(ops.expand_dims(x, 2), [[0, 0], [0, self.frame - 1], [0, 0]])
        power = ops.matmul(
            ops.square(ops.conv(x, self.waves, self.hop, data_format="channels_last")), self.bands
        )
        loudest = ops.maximum(ops.max(power, axis=(1, 2), keepdims=True), 1e-30)
        positions = ops.arange(ops.shape(waveforms)[1], dtype="int32")
        last_sound = ops.max(ops.where(size > 0, positions, 0), axis=1, keepdims=True)
        begun = ops.expand_dims(positions[:: self.hop] <= last_sound, 2)
        return ops.where(begun, ops.log(power / loudest + _FLOOR), float("nan"))

    def frames_in(self, waveform: np.ndarray) -> int:
        return max(0, len(np.trim_zeros(waveform, "b")) - 1) // self.hop + 1

    def compute_output_spec(self, waveforms: Any) -> Any:
        return keras.KerasTensor((waveforms.shape[0], None, self.mels))

    def get_config(self) -> dict:
        return super().get_config() | {"rate": self.rate, "mels": self.mels}
