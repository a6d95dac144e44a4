"""The recurrent stack that the shared settings describe."""

import warnings
from typing import Any

import keras

from lstm_toolkit.layers import LSTM, Bidirectional, MaxPooling, MultiplicativeLSTM

# Keras 3.16 warns that its own recurrent layers pass no mask on. Here each layer is handed the mask.
warnings.filterwarnings("ignore", r"Layer '\w*(recurrent|both_ways)_\d+' .* does not support masking")


def recurrent_layer(chosen: Any, **arguments: Any) -> keras.layers.RNN:
    """One layer of the chosen `cell`, `units` and `projection`; `arguments` are those of Keras's layers."""
    if chosen.cell == "gru":
        return keras.layers.GRU(chosen.units, use_cudnn=False, **arguments)  # cuDNN would end up in exports.
    if chosen.cell == "rnn":
        return keras.layers.SimpleRNN(chosen.units, **arguments)
    kind = MultiplicativeLSTM if chosen.cell == "multiplicative" else LSTM
    return kind(chosen.units, peephole=chosen.cell == "peephole", projection=chosen.projection, **arguments)


def recurrent_stack(
    x: Any,
    chosen: Any,
    mask: Any = None,
    return_sequences: bool = True,
    input_dropout: float = 0.0,
    maximum: bool = False,
) -> Any:
    """Apply `chosen.layers` layers to `(batch, time, features)`, both ways if `chosen.bidirectional`.

    With `maximum`, return each feature's largest value over the unmasked steps.
    Dropout between the layers keeps one mask for each sequence, and costs nothing on the compiled path.
    """
    fused = maximum and chosen.cell not in ("gru", "rnn")  # Our own layers pool as they go.
    last = {"return_maximum": True} if fused else {"return_sequences": return_sequences or maximum}
    for depth in range(1, chosen.layers + 1):
        layer = recurrent_layer(
            chosen,
            **(last if depth == chosen.layers else {"return_sequences": True}),
            dropout=input_dropout if depth == 1 else chosen.dropout,
            name=f"recurrent_{depth}",
        )
        if chosen.bidirectional:
            layer = Bidirectional(layer, name=f"both_ways_{depth}")
        x = layer(x) if mask is None else layer(x, mask=mask)
    return MaxPooling()(x, mask=mask) if maximum and not fused else x
