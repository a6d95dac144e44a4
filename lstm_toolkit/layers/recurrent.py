"""The sequence layers: `keras.layers.RNN` around our cells, with faster loops where they apply."""

import inspect
from operator import attrgetter
from typing import Any, ClassVar, Self

import keras
from keras import activations, ops

from lstm_toolkit.kernels import Batch, Options
from lstm_toolkit.layers import inspection, paths
from lstm_toolkit.layers.cells import LSTMCell, MultiplicativeLSTMCell, register, require
from lstm_toolkit.layers.pooling import masked_maximum

_STOCK_CELL_ARGUMENTS = [
    name for name in inspect.signature(keras.layers.LSTMCell).parameters if name != "kwargs"
]


def step_mask(mask: Any) -> Any:
    """The `(batch, time)` booleans in whatever Keras hands a recurrent layer as its mask, or None."""
    mask = keras.tree.flatten(mask)[0]
    return None if mask is None else ops.cast(mask if len(mask.shape) == 2 else mask[..., 0], "bool")


def align_mask(layer: keras.layers.RNN, mask: Any) -> Any:
    """Return the mask of the output of `layer`, whose steps are in reverse order with `go_backwards`."""
    mask = keras.tree.flatten(mask)[0]
    if mask is None or not layer.return_sequences:
        return None
    return ops.flip(mask, axis=1) if layer.go_backwards else mask


class CellLayer(keras.layers.RNN):
    """A layer that takes its cell's arguments beside its own, as Keras's recurrent layers do.

    It is no subclass of `keras.layers.LSTM`, whose `call` Keras's `Bidirectional` may bypass.
    """

    cell_class: ClassVar[type[LSTMCell]]
    cell_arguments: ClassVar[tuple[str, ...]] = (
        *_STOCK_CELL_ARGUMENTS, "implementation", "peephole", "projection", "cell_clip", "chrono",
    )  # fmt: skip

    def __init__(self, **kwargs: Any) -> None:
        for_cell = {name: kwargs.pop(name) for name in self.cell_arguments if name in kwargs}
        shared = {name: kwargs[name] for name in ("dtype", "trainable") if name in kwargs}
        super().__init__(self.cell_class(name="lstm_cell", **for_cell, **shared), **kwargs)
        self.supports_masking = True  # Keras 3.16's `RNN` does not pass its mask on to the next layer.

    def compute_mask(self, inputs: Any, mask: Any) -> Any:
        output_mask = align_mask(self, mask)
        return [output_mask, None, None] if self.return_state else output_mask

    def _has_usual_gates(self) -> bool:
        cell = self.cell
        return cell.activation is activations.tanh and cell.recurrent_activation is activations.sigmoid

    def _fits_kernel(self) -> bool:
        return self._has_usual_gates() and self.compute_dtype != "float64" and not paths.has_gpu()

    def _dropout_factors(self, training: bool) -> tuple:
        """Of the input and the state. `RNN.call` has drawn them already; each is None at a rate of 0."""
        if not training:
            return None, None
        return self.cell.get_dropout_mask(None), self.cell.get_recurrent_dropout_mask(None)

    def _kernel_loop(self, batch: Batch, training: bool, **extra: Any) -> tuple:
        from lstm_toolkit.layers import compiled

        options = Options(
            sequences=self.return_sequences,
            reverse=self.go_backwards,
            repeat_output=not self.zero_output_for_mask,
            cell_clip=self.cell.cell_clip,
            bfloat16=self.compute_dtype == "bfloat16",
            threads=compiled.thread_count(),
            **extra,
        )
        outputs, h, c = compiled.run(batch, self.cell.named_weights(), options, training)
        last = h
        if options.maximum:
            last = outputs[:, 0]
        elif batch.mask is not None and not self.return_sequences:
            # As in Keras, a row that gave no output yields zeros rather than its initial state.
            final_step = batch.mask[:, 0 if self.go_backwards else -1]
            gave_output = final_step if self.zero_output_for_mask else ops.any(batch.mask, axis=1)
            last = ops.where(ops.reshape(gave_output, [-1] + [1] * (len(h.shape) - 1)), h, 0.0)
        return last, outputs, [h, c]

    def get_config(self) -> dict:
        config = super().get_config()
        cell = config.pop("cell")["config"]
        return config | {name: cell[name] for name in self.cell_arguments if name in cell}

    @classmethod
    def from_config(cls, config: dict) -> Self:
        return cls(**config)


for _name in _STOCK_CELL_ARGUMENTS:
    setattr(CellLayer, _name, property(attrgetter(f"cell.{_name}")))


@register
class LSTM(CellLayer):
    """A drop-in for `keras.layers.LSTM`, compiled for the CPU, with the variants of `LSTMCell`.

        model = keras.Sequential([keras.Input((None, 8)), LSTM(64, peephole=True), Dense(10, "softmax")])

    It takes every argument of `keras.layers.LSTM`, and by keyword `peephole`, `projection`, `cell_clip`
    and `chrono`. With `return_maximum=True`, its output is each unit's largest over the unmasked steps:
    the same as `return_sequences=True` and `MaxPooling`, but faster.

    Inputs are `(batch, time, features)`. `LSTMCell` gives the equations and the weights.
    """

    cell_class = LSTMCell

    def __init__(self, units: int, *args: Any, return_maximum: bool = False, **kwargs: Any) -> None:
        positional = inspect.signature(keras.layers.LSTM).bind(units, *args).arguments
        use_cudnn = positional.pop("use_cudnn", kwargs.pop("use_cudnn", "auto"))
        require("use_cudnn", use_cudnn, use_cudnn in ("auto", True, False), '"auto", True or False')
        super().__init__(**positional, **kwargs)
        self.input_spec = keras.InputSpec(ndim=3)
        self.use_cudnn, self.return_maximum = use_cudnn, return_maximum
        require(
            "return_maximum",
            return_maximum,
            not (return_maximum and self.return_sequences),
            "False with `return_sequences`",
        )
        if use_cudnn is True and not self._fits_cudnn():
            raise ValueError(
                "`use_cudnn=True` needs a GPU under TensorFlow and a plain cell: usual activations, a bias, "
                'no variant, `recurrent_dropout` or `unroll`. Pass `use_cudnn="auto"` to run without cuDNN.'
            )
        if self._fits_cudnn():
            self.supports_jit = False  # XLA has no cuDNN recurrence, which is the faster of the two.

    def _fits_cudnn(self) -> bool:
        cell = self.cell
        variant = type(cell) is not LSTMCell or cell.use_peephole or cell.projection_size or cell.cell_clip
        plain = (
            self._has_usual_gates()
            and cell.use_bias
            and not (variant or cell.recurrent_dropout or self.unroll)
        )
        return bool(self.use_cudnn and plain and self.compute_dtype != "bfloat16" and paths.has_gpu())

    def inner_loop(self, sequences: Any, initial_state: list, mask: Any, training: bool = False) -> tuple:
        mask = step_mask(mask)
        inspection.notice(self, sequences, initial_state, mask)

        fast = paths.may_leave_portable_path(training)
        input_keep, state_keep = self._dropout_factors(training)
        if fast and self._fits_kernel():
            h, c = initial_state
            batch = Batch(sequences, h, c, mask, input_keep, state_keep)
            return self._kernel_loop(batch, bool(training), maximum=self.return_maximum)

        loop = self
        if self.return_maximum:
            order = {"go_backwards": self.go_backwards, "unroll": self.unroll, "name": "every_step"}
            loop = keras.layers.RNN(self.cell, return_sequences=True, zero_output_for_mask=True, **order)

        def portable() -> tuple:
            last, outputs, state = keras.layers.RNN.inner_loop(loop, sequences, initial_state, mask, training)
            return last, outputs, list(state)

        if fast and self._fits_cudnn():
            from lstm_toolkit.layers import cudnn

            x = sequences if input_keep is None else sequences * input_keep[:, None]
            last, outputs, state = cudnn.run(loop, x, initial_state, mask, portable)
        else:
            last, outputs, state = portable()
        if self.return_maximum:
            last = masked_maximum(
                outputs, ops.flip(mask, 1) if mask is not None and self.go_backwards else mask
            )
        return last, outputs, state

    def get_config(self) -> dict:
        return super().get_config() | {"use_cudnn": self.use_cudnn, "return_maximum": self.return_maximum}

    @classmethod
    def from_config(cls, config: dict) -> Self:
        """A layer that was saved with `use_cudnn=True` also loads without a GPU, and keeps that setting."""
        if config.get("use_cudnn") is not True or paths.has_gpu():
            return super().from_config(config)
        layer = super().from_config(config | {"use_cudnn": "auto"})
        layer.use_cudnn = True
        return layer


@register
class MultiplicativeLSTM(LSTM):
    """`LSTM` around a `MultiplicativeLSTMCell`. It takes the same arguments."""

    cell_class = MultiplicativeLSTMCell
