"""A bidirectional wrapper that passes its mask on to the next layer."""

from typing import Any

import keras

from lstm_toolkit.layers.cells import register
from lstm_toolkit.layers.recurrent import align_mask


@register
class Bidirectional(keras.layers.Bidirectional):
    """`keras.layers.Bidirectional` with the same arguments and weights, except that it keeps the mask.

        x = Bidirectional(LSTM(64, return_sequences=True))(x)
        x = LSTM(64)(x)  # skips the padding too

    It wraps the recurrent layers of this package and those of Keras.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.supports_masking = True
        # Keras's own layers would warn that they drop the mask, which this wrapper restores.
        self.forward_layer.supports_masking = self.backward_layer.supports_masking = True

    def compute_mask(self, inputs: Any, mask: Any) -> Any:
        masks = [align_mask(self.forward_layer, mask)] * (2 if self.merge_mode is None else 1)
        if self.return_state:
            layers = (self.forward_layer, self.backward_layer)
            masks += [None] * len(keras.tree.flatten([layer.state_size for layer in layers]))
        return masks if len(masks) > 1 else masks[0]
