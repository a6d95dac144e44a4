"""One step of each LSTM variant, in `keras.ops`. These are the definitions that the kernel must match."""

from numbers import Integral, Real
from typing import Any

import keras
from keras import ops

from lstm_toolkit.kernels import Weights
from lstm_toolkit.kernels.equations import gates

register = keras.saving.register_keras_serializable(package="lstm_toolkit")


def require(name: str, value: object, valid: bool, allowed: str) -> None:
    if not valid:
        raise ValueError(f"`{name}` must be {allowed}. Received: {name}={value!r}")


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


@register
class LSTMCell(keras.layers.LSTMCell):
    """An LSTM cell with optional peepholes, projection, cell clipping and chrono initialisation.

    With `'` for the step before and `s` for the sigmoid:

        z = x W + h' U + b                      cut into i, f, g, o
        c = s(z_f + p_f c') c' + s(z_i + p_i c') tanh(z_g)
        h = (s(z_o + p_o c) tanh(c)) P

    The weights are, in order: `kernel` W `(features, 4 units)`, `recurrent_kernel` U
    `(projection or units, 4 units)`, `bias` b, `peephole` p `(3, units)` and `projection` P
    `(units, projection)`. The state is `[h, c]`.

    Args:
        units: Size of the cell state.
        peephole: Let the gates see the cell state (Gers and Schmidhuber, 2000).
        projection: Size of a linear projection of the output, which is also fed back (Sak et al., 2014).
        cell_clip: Keep the cell state within ± this value.
        chrono: The longest gap, in steps, that the cell should start out able to bridge. It sets the
            biases of the forget and input gates (Tallec and Ollivier, 2018).
        *args, **kwargs: Those of `keras.layers.LSTMCell`. Dropout draws one mask for each sequence,
            which the four gates share.
    """

    def __init__(
        self,
        units: int,
        *args: Any,
        peephole: bool = False,
        projection: int | None = None,
        cell_clip: float | None = None,
        chrono: int | None = None,
        **kwargs: Any,
    ) -> None:
        for name in ("dropout", "recurrent_dropout"):
            rate = kwargs.get(name, 0.0)
            require(name, rate, isinstance(rate, Real) and 0 <= float(rate) < 1, "at least 0 and below 1")
        super().__init__(units, *args, **kwargs)
        require("peephole", peephole, peephole in (True, False), "True or False")
        require(
            "projection", projection, projection is None or is_count(projection), "None or a positive integer"
        )
        positive = isinstance(cell_clip, Real) and float(cell_clip) > 0
        require("cell_clip", cell_clip, cell_clip is None or positive, "None or a positive number")
        require("chrono", chrono, chrono is None or is_count(chrono, 2), "None or a number of steps from 2")
        require("chrono", chrono, chrono is None or self.use_bias, "None when `use_bias=False`")
        self.use_peephole, self.cell_clip, self.chrono = bool(peephole), cell_clip, chrono
        self.projection_size = projection and int(projection)
        self.dropout_mask_count = None
        self.output_size = self.projection_size or self.units
        self.state_size = [self.output_size, self.units]

    def build(self, input_shape: tuple) -> None:
        self._build_gates((input_shape[-1],), (self.output_size,))

    def _build_gates(self, input_axes: tuple, recurrent_axes: tuple) -> None:
        units = self.units
        self.kernel = self._add("kernel", (*input_axes, 4 * units), "kernel")
        self.recurrent_kernel = self._add("recurrent_kernel", (*recurrent_axes, 4 * units), "recurrent")
        self.bias = self._add("bias", (4 * units,), "bias", self._initial_bias) if self.use_bias else None
        # Zeros, so that a peephole cell starts as a plain one.
        self.peephole = self._add("peephole", (3, units), "recurrent", "zeros") if self.use_peephole else None
        self.projection = None
        if self.projection_size:
            self.projection = self._add("projection", (units, self.projection_size), "recurrent")

    def _add(self, name: str, shape: tuple, family: str, initializer: Any = None) -> keras.Variable:
        """Add a weight under the initialiser, regulariser and constraint of one of Keras's three families."""
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=initializer or getattr(self, f"{family}_initializer"),
            regularizer=getattr(self, f"{family}_regularizer"),
            constraint=getattr(self, f"{family}_constraint"),
        )

    def _initial_bias(self, shape: tuple, dtype: str | None = None) -> Any:
        i, f, g, o = ops.split(ops.convert_to_tensor(self.bias_initializer(shape, dtype=dtype)), 4)
        if self.chrono:
            f = ops.log(keras.initializers.RandomUniform(1, self.chrono, self.seed)((self.units,), dtype))
            i = -f
        elif self.unit_forget_bias:
            f = ops.ones_like(f)
        return ops.concatenate([i, f, g, o])

    def named_weights(self) -> Weights:
        return Weights(*[getattr(self, name, None) for name in Weights._fields])

    def _sums(self, x: Any, h: Any) -> Any:
        return ops.matmul(x, self.kernel) + ops.matmul(h, self.recurrent_kernel)

    def step(self, x: Any, h: Any, c: Any) -> tuple:
        """Return `(i, f, g, o, c, h)` after one step."""
        z = self._sums(x, h)
        z = ops.split(z if self.bias is None else z + self.bias, 4, axis=-1)
        peephole = None if self.peephole is None else ops.unstack(ops.convert_to_tensor(self.peephole))
        *inside, h = gates(
            z, c, peephole, self.cell_clip, self.recurrent_activation, self.activation, ops.clip
        )
        return *inside, h if self.projection is None else ops.matmul(h, self.projection)

    def call(self, inputs: Any, states: list, training: bool = False) -> tuple:
        h, c = states
        if training and self.dropout:
            inputs = inputs * self.get_dropout_mask(inputs)
        if training and self.recurrent_dropout:
            h = h * self.get_recurrent_dropout_mask(h)
        *_, c, h = self.step(inputs, h, c)
        return h, [h, c]

    def get_config(self) -> dict:
        own = {"peephole": self.use_peephole, "projection": self.projection_size}
        return super().get_config() | own | {"cell_clip": self.cell_clip, "chrono": self.chrono}


@register
class MultiplicativeLSTMCell(LSTMCell):
    """An LSTM cell whose input chooses its recurrent transition (Krause et al., 2016).

        m = (x W_m) * (h' U_m)
        z = x W + m U + b

    and the rest as in `LSTMCell`, whose arguments it takes. U is `(units, 4 units)`. Its last two weights
    are `factor_kernel` W_m `(features, units)` and `factor_recurrent_kernel` U_m
    `(projection or units, units)`.
    """

    def build(self, input_shape: tuple) -> None:
        self._build_gates((input_shape[-1],), (self.units,))
        self.factor_kernel = self._add("factor_kernel", (input_shape[-1], self.units), "kernel")
        self.factor_recurrent_kernel = self._add(
            "factor_recurrent_kernel", (self.output_size, self.units), "recurrent"
        )

    def _sums(self, x: Any, h: Any) -> Any:
        return super()._sums(
            x, ops.matmul(x, self.factor_kernel) * ops.matmul(h, self.factor_recurrent_kernel)
        )
