"""The convolutional LSTM of Shi et al. (2015), with the peepholes that Keras's layer leaves out."""

import inspect
from typing import Any, Self

import keras
from keras import ops

from lstm_toolkit.kernels import Batch
from lstm_toolkit.kernels.frames import WIDEST_FILTER, Geometry
from lstm_toolkit.layers import paths
from lstm_toolkit.layers.cells import LSTMCell, is_count, register, require
from lstm_toolkit.layers.recurrent import CellLayer, step_mask


def _pair(name: str, value: Any) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, list | tuple) else (value, value)
    require(name, value, len(pair) == 2 and all(map(is_count, pair)), "a positive integer, or two")
    return int(pair[0]), int(pair[1])


@register
class ConvLSTM2DCell(LSTMCell):
    """`LSTMCell` with a convolution in place of each product. All four gates share one convolution."""

    def __init__(
        self,
        units: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        dilation_rate: Any = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, **kwargs)
        require("padding", padding, padding in ("valid", "same"), '"valid" or "same"')
        require("projection", self.projection_size, not self.projection_size, "None in a convolutional cell")
        self.kernel_size, self.strides = _pair("kernel_size", kernel_size), _pair("strides", strides)
        self.padding, self.dilation_rate = padding, _pair("dilation_rate", dilation_rate)
        apart = max(self.strides) == 1 or max(self.dilation_rate) == 1
        require("strides", strides, apart, "1 with a `dilation_rate` above 1")

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.kernel_size, self.strides, self.padding, self.dilation_rate)

    def build(self, input_shape: tuple) -> None:
        self._build_gates((*self.kernel_size, input_shape[-1]), (*self.kernel_size, self.units))

    def state_shape(self, frames_shape: Any) -> tuple:
        """`(batch, height, width, filters)` for frames of `(batch, height, width, channels)`."""
        sizes = [
            None if size is None else self.geometry.output_size(axis, size)
            for axis, size in enumerate(frames_shape[1:3])
        ]
        return frames_shape[0], *sizes, self.units

    def _sums(self, x: Any, h: Any) -> Any:
        from_input = ops.conv(x, self.kernel, self.strides, self.padding, "channels_last", self.dilation_rate)
        return from_input + ops.conv(h, self.recurrent_kernel, padding="same", data_format="channels_last")

    def get_config(self) -> dict:
        return super().get_config() | {name: getattr(self, name) for name in Geometry._fields}


@register
class ConvLSTM2D(CellLayer):
    """An LSTM over frames `(batch, time, height, width, channels)`.

    It takes the arguments of `keras.layers.ConvLSTM2D`, with channels last, and `peephole`, `cell_clip`
    and `chrono`. Its weights are Keras's, then `peephole` of shape `(3, filters)`, shared by all pixels.
    """

    cell_class = ConvLSTM2DCell
    cell_arguments = (*CellLayer.cell_arguments, *Geometry._fields)

    def __init__(self, filters: int, kernel_size: Any, *args: Any, **kwargs: Any) -> None:
        arguments = inspect.signature(keras.layers.ConvLSTM2D).bind(filters, kernel_size, *args, **kwargs)
        kwargs = arguments.arguments.pop("kwargs", {}) | arguments.arguments
        data_format = kwargs.pop("data_format", None) or keras.config.image_data_format()
        allowed = '"channels_last" (None means `keras.config.image_data_format()`)'
        require("data_format", data_format, data_format == "channels_last", allowed)
        require("filters", filters, is_count(filters), "a positive integer")
        super().__init__(units=kwargs.pop("filters"), **kwargs)
        self.filters = filters
        self.input_spec = keras.InputSpec(ndim=5)

    def _state_shape(self, sequences_shape: Any) -> tuple:
        return self.cell.state_shape((sequences_shape[0], *sequences_shape[2:]))

    def build(self, sequences_shape: tuple, initial_state_shape: Any = None) -> None:
        self._built_state_shape = self._state_shape(sequences_shape)[1:]
        super().build(sequences_shape)

    def get_initial_state(self, batch_size: int) -> list:
        return [ops.zeros((batch_size, *self._built_state_shape), self.compute_dtype) for _ in "hc"]

    def call(
        self, sequences: Any, initial_state: Any = None, mask: Any = None, training: bool = False
    ) -> Any:
        if initial_state is None and not self.stateful:
            # From the input, so that one layer serves frames of any size.
            initial_state = [ops.zeros(self._state_shape(ops.shape(sequences)), self.compute_dtype)] * 2
        return super().call(sequences, initial_state, mask, training)

    def _fits_kernel(self) -> bool:
        return super()._fits_kernel() and self.cell.kernel_size[1] <= WIDEST_FILTER

    def inner_loop(self, sequences: Any, initial_state: list, mask: Any, training: bool = False) -> tuple:
        mask = keras.tree.flatten(mask)[0]
        by_step = mask is None or len(mask.shape) == 2  # and not by pixel
        if by_step and self._fits_kernel() and paths.may_leave_portable_path(training):
            input_keep, state_keep = self._dropout_factors(training)
            x = sequences if input_keep is None else sequences * input_keep[:, None]
            h, c = initial_state
            batch = Batch(x, h, c, step_mask(mask), state_keep=state_keep)
            return self._kernel_loop(batch, bool(training), geometry=self.cell.geometry)
        if mask is not None and keras.backend.backend() == "jax":  # whose loop does not widen masks to frames
            mask = mask[:, :, None, None, None]
        return super().inner_loop(sequences, initial_state, mask, training)

    def compute_output_shape(self, sequences_shape: tuple, initial_state_shape: Any = None) -> Any:
        state = self._state_shape(sequences_shape)
        output = (*sequences_shape[:2], *state[1:]) if self.return_sequences else state
        return (output, state, state) if self.return_state else output

    def get_config(self) -> dict:
        config = super().get_config()
        return {"filters": config.pop("units")} | config

    @classmethod
    def from_config(cls, config: dict) -> Self:
        """A saved layer is channels-last, whatever the global setting of the process that loads it."""
        return super().from_config({"data_format": "channels_last"} | config)
