"""A recurrent decoder that attends to an encoder's outputs."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import keras
from keras import ops

from lstm_toolkit.layers.beam_search import beam_search
from lstm_toolkit.layers.cells import is_count, register, require
from lstm_toolkit.layers.pooling import masked_maximum, masked_softmax
from lstm_toolkit.layers.recurrent import LSTM

SCORES = ("luong", "bahdanau")


class _Level(keras.layers.Layer):
    """One recurrent layer, and the attention that its outputs ask for."""

    def __init__(self, recurrent: keras.layers.RNN, units: int, score: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.recurrent, self.units, self.score = recurrent, units, score

    def build(self, inputs_shape: tuple, memory_shape: tuple) -> None:
        self.recurrent.build((None, None, inputs_shape[-1]))
        width, remembered = self.recurrent.cell.output_size, memory_shape[-1] if self.score else 0
        self.kernel = self.add_weight((width + remembered, self.units), name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")
        if self.score:
            self.key_kernel = self.add_weight((remembered, width), name="key_kernel")
        if self.score == "bahdanau":
            self.query_kernel = self.add_weight((width, width), name="query_kernel")
            self.score_vector = self.add_weight((width, 1), name="score_vector")

    def keys(self, memory: Any) -> Any:
        return ops.matmul(memory, self.key_kernel) if self.score else None

    def attend(self, queries: Any, keys: Any, memory: Any, mask: Any) -> tuple[Any, Any]:
        """For `(batch, steps, width)`: the outputs, and the weights `(batch, steps, memory steps)`."""
        weights = None
        if self.score:
            if self.score == "luong":
                scores = ops.einsum("btw,bsw->bts", queries, keys)
            else:
                sums = ops.matmul(queries, self.query_kernel)[:, :, None] + keys[:, None]
                scores = ops.squeeze(ops.matmul(ops.tanh(sums), self.score_vector), -1)
            weights = masked_softmax(scores, None if mask is None else mask[:, None])
            queries = ops.concatenate([queries, ops.matmul(weights, memory)], -1)
        return ops.tanh(ops.matmul(queries, self.kernel) + self.bias), weights


@register
class AttentionDecoder(keras.layers.Layer):
    """A residual stack of recurrent layers, each of which attends to `memory`.

        outputs = decoder(embedded_targets, memory, memory_mask=mask)            # in training
        tokens, scores = decoder.beam_search(memory, embedding, output_layer, max_length=50, memory_mask=mask)

    With `e_j` for the steps of `memory`, the inputs first gain `max_j(e_j) S`. Then, level by level:

        q = recurrent(x)
        a_j = softmax_j(q · e_j K)                     Luong et al. (2015), or
        a_j = softmax_j(v · tanh(q Q + e_j K))         Bahdanau et al. (2015)
        y = tanh([q, Σ_j a_j e_j] W + b)

    The first level's `y` is the next `x`; later levels add theirs to it. No level reads its own earlier
    attention, so training runs each over all steps at once, on the compiled path.

    Inputs are `(batch, steps, features)` and `(batch, memory steps, width)`. Outputs are
    `(batch, steps, units)`. The weights are `summary_kernel` S, and for each level `kernel` W, `bias` b,
    `key_kernel` K, `query_kernel` Q, `score_vector` v and those of its recurrent layer.

    Args:
        units: Size of the outputs.
        layers: Levels in the stack.
        score: "luong", "bahdanau", or None for a decoder that sees only the summary of the memory.
        dropout: Share of the inputs, and of each level's `y`, dropped in training.
        recurrent: A recurrent layer to copy for each level; by default `LSTM(units)`.
        return_weights: Also return the attention, `(batch, layers, steps, memory steps)`.
    """

    def __init__(
        self,
        units: int,
        layers: int = 1,
        score: str | None = "luong",
        dropout: float = 0.0,
        recurrent: keras.layers.RNN | None = None,
        return_weights: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require("units", units, is_count(units), "a positive integer")
        require("layers", layers, is_count(layers), "a positive integer")
        require("score", score, score in (*SCORES, None), '"luong", "bahdanau" or None')
        require("dropout", dropout, isinstance(dropout, Real) and 0 <= dropout < 1, "at least 0 and below 1")
        require(
            "return_weights", return_weights, bool(score) or not return_weights, "False without a `score`"
        )
        pattern = LSTM(units, dtype=self.dtype_policy) if recurrent is None else recurrent
        is_causal = isinstance(pattern, keras.layers.RNN) and not (pattern.go_backwards or pattern.stateful)
        require(
            "recurrent", recurrent, is_causal, "a recurrent layer that reads forwards and is not stateful"
        )
        self.units, self.score, self.return_weights = units, score, return_weights
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        config = pattern.get_config() | {"name": "recurrent", "return_sequences": True, "return_state": False}
        self.levels = [
            _Level(
                type(pattern).from_config(dict(config)),
                units,
                score,
                name=f"level_{depth + 1}",
                dtype=self.dtype_policy,
            )
            for depth in range(layers)
        ]

    def build(self, inputs_shape: tuple, memory_shape: tuple) -> None:
        self.summary_kernel = self.add_weight((memory_shape[-1], inputs_shape[-1]), name="summary_kernel")
        for depth, level in enumerate(self.levels):
            level.build((None, None, self.units) if depth else inputs_shape, memory_shape)

    def _reading(self, memory: Any, mask: Any) -> Callable:
        """Project the keys once. Return the stack as a function of its inputs, and of how a level recurs."""
        if mask is not None:
            mask = ops.cast(mask, "bool")
            memory = ops.where(mask[:, :, None], memory, ops.cast(0, memory.dtype))  # Padding may hold NaN.
        summary = ops.matmul(masked_maximum(memory, mask), self.summary_kernel)[:, None]
        keys = [level.keys(memory) for level in self.levels]

        def stack(x: Any, recur: Callable, training: bool) -> tuple[Any, list]:
            x, attention = self.dropout(x + summary, training=training), []
            for depth, level in enumerate(self.levels):
                y, weights = level.attend(recur(level.recurrent, x), keys[depth], memory, mask)
                y = self.dropout(y, training=training)
                x = x + y if depth else y
                attention.append(weights)
            return x, attention

        return stack

    def call(
        self,
        inputs: Any,
        memory: Any,
        inputs_mask: Any = None,
        memory_mask: Any = None,
        training: bool = False,
    ) -> Any:
        outputs, attention = self._reading(memory, memory_mask)(
            inputs, lambda layer, x: layer(x, mask=inputs_mask, training=training), training
        )
        return (outputs, ops.stack(attention, 1)) if self.return_weights else outputs

    def beam_search(
        self,
        memory: Any,
        embed: Callable,
        logits: Callable,
        max_length: Any,
        memory_mask: Any = None,
        beam_size: int = 4,
        length_penalty: float = 0.6,
        start: int = 0,
        end: int = 0,
    ) -> tuple[Any, Any]:
        """Return each row's likeliest tokens `(batch, max_length)`, filled up with `end`, and their score.

        `embed` turns tokens into inputs, and `logits` outputs into the next token's scores. `max_length` is
        one number, or one a row. The score is the log probability over `((5 + n) / 6) ** length_penalty`,
        for `n` tokens with the end.
        """
        require("beam_size", beam_size, is_count(beam_size), "a positive integer")
        require("length_penalty", length_penalty, length_penalty >= 0, "at least 0")
        if not self.built:
            raise ValueError("The decoder has no weights yet. Call it once, or build it.")
        memory = ops.convert_to_tensor(memory, self.compute_dtype)
        stack, rows = self._reading(memory, memory_mask), ops.shape(memory)[0]

        def step(tokens: Any, states: list) -> tuple[Any, list]:
            before = iter(states)
            after: list[Any] = []

            # The beams stand where the steps do in training, so all of a row's share one memory.
            def recur(layer: keras.layers.RNN, x: Any) -> Any:
                own = [ops.reshape(next(before), (-1, size)) for size in layer.state_size]
                output, own = layer.cell(ops.reshape(x, (-1, x.shape[-1])), own, training=False)
                after.extend(ops.reshape(part, (-1, beam_size, part.shape[-1])) for part in own)
                return ops.reshape(output, (-1, beam_size, output.shape[-1]))

            return ops.log_softmax(logits(stack(embed(tokens), recur, False)[0])), after

        sizes = [size for level in self.levels for size in level.recurrent.state_size]
        states = [ops.zeros((rows, beam_size, size), self.compute_dtype) for size in sizes]
        limits = ops.zeros((rows,), "int32") + ops.cast(max_length, "int32")
        return beam_search(step, states, limits, start, end, length_penalty)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return (previous_mask, None) if self.return_weights else previous_mask

    def compute_output_shape(self, inputs_shape: tuple, memory_shape: tuple) -> Any:
        batch, steps = inputs_shape[:2]
        outputs = (batch, steps, self.units)
        return (
            (outputs, (batch, len(self.levels), steps, memory_shape[1])) if self.return_weights else outputs
        )

    def get_config(self) -> dict:
        recurrent = keras.layers.serialize(self.levels[0].recurrent)
        recurrent.pop("build_config", None)  # It is only a pattern, and each level builds its own copy.
        return super().get_config() | {
            "units": self.units,
            "layers": len(self.levels),
            "score": self.score,
            "dropout": self.dropout.rate,
            "recurrent": recurrent,
            "return_weights": self.return_weights,
        }

    @classmethod
    def from_config(cls, config: dict) -> AttentionDecoder:
        return cls(**config | {"recurrent": keras.layers.deserialize(config["recurrent"])})
