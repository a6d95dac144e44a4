"""The network: convolutional LSTMs over patches, which predict how the last frame will change."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.layers import ConvLSTM2D
from lstm_toolkit.layers.cells import register


@register
class NextFrames(keras.Layer):
    """From `(batch, time, height, width, channels)`, the frame after each one, and then `steps - 1` more.

    Each square of `patch` pixels a side is one position of the convolutions. The head starts at zero, so
    the untrained network repeats the last frame. Frames may have any size, and are in the data's units.
    """

    def __init__(self, design: dict[str, Any], **kwargs: Any) -> None:
        """`design` holds the estimator's settings for the network, and what `units.scales` gives."""
        super().__init__(**kwargs)
        self.design, self.patch = dict(design), design["patch"]
        self.channels = len(design["centre"])
        # For each value of a patch, whose last axis runs through the channels pixel after pixel.
        self.centre, self.spread, self.change = (
            np.tile(np.float32(design[name]), self.patch**2) for name in ("centre", "spread", "change")
        )
        self.recurrent = [
            ConvLSTM2D(
                design["units"], design["kernel_size"], padding="same", peephole=design["cell"] == "peephole",
                dropout=design["dropout"] if depth else 0.0, return_sequences=True, return_state=True,
                data_format="channels_last", name=f"recurrent_{depth + 1}",
            )
            for depth in range(design["layers"])
        ]  # fmt: skip
        self.drop = keras.layers.Dropout(design["dropout"])
        self.head = keras.layers.Dense(2 * len(self.centre), kernel_initializer="zeros", name="head")

    def build(self, _: tuple) -> None:
        widths = [2 * len(self.centre), *[self.design["units"]] * len(self.recurrent)]
        for layer, width in zip(self.recurrent, widths, strict=False):
            layer.build((None, None, None, None, width))
        self.head.build((None, widths[-1]))

    def _to_patches(self, frames: Any) -> Any:
        """The last line and column repeat, to fill whole patches."""
        shape = tf.shape(frames)
        frames = tf.reshape(frames, [-1, shape[2], shape[3], self.channels])
        for axis in (1, 2):
            size = shape[axis + 1]
            frames = tf.gather(frames, tf.minimum(tf.range(size + -size % self.patch), size - 1), axis=axis)
        patches = tf.nn.space_to_depth(frames, self.patch) if self.patch > 1 else frames
        grid = tf.shape(patches)
        return tf.reshape(patches, [shape[0], shape[1], grid[1], grid[2], len(self.centre)])

    def _to_frames(self, patches: Any, like: Any) -> Any:
        grid, shape = tf.shape(patches), tf.shape(like)
        frames = tf.reshape(patches, [-1, grid[2], grid[3], len(self.centre)])
        frames = tf.nn.depth_to_space(frames, self.patch) if self.patch > 1 else frames
        return tf.reshape(
            frames[:, : shape[2], : shape[3]], [grid[0], grid[1], shape[2], shape[3], self.channels]
        )

    def _first_states(self, patches: Any) -> list:
        grid = tf.shape(patches)
        return [[tf.zeros([grid[0], grid[2], grid[3], self.design["units"]])] * 2 for _ in self.recurrent]

    def _advance(self, patches: Any, before: Any, states: list, training: bool) -> tuple[Any, list]:
        """The frame after each of `patches`, and the new states. `before` has the frame before each."""
        values = (patches - self.centre) / self.spread
        x = tf.concat([values, (patches - before) / self.change], axis=-1)
        after = []
        for layer, state in zip(self.recurrent, states, strict=True):
            x, *state = layer(x, initial_state=state, training=training)
            after.append(state)
        added, faded = tf.split(self.head(self.drop(x, training=training)), 2, axis=-1)
        # Fading takes a thing away from where it was, whatever it looks like.
        return patches + self.change * (added - tf.tanh(faded) * values), after

    def call(self, frames: Any, training: bool = False) -> Any:
        patches = self._to_patches(frames)
        before = tf.concat([patches[:, :1], patches[:, :-1]], axis=1)
        predicted, states = self._advance(patches, before, self._first_states(patches), training)
        answers, before = [predicted], patches[:, -1:]
        for _ in range(self.design["steps"] - 1):
            last = answers[-1][:, -1:]
            predicted, states = self._advance(last, before, states, training)
            answers, before = [*answers, predicted], last
        return self._to_frames(tf.concat(answers, axis=1), frames)

    def compute_output_shape(self, shape: tuple) -> tuple:
        return shape[0], None, *shape[2:]

    def roll(self, frames: Any, steps: Any) -> Any:
        """The `steps` frames after `frames`. It goes a frame at a time, to hold the states of only one."""
        patches = self._to_patches(frames)
        given = tf.shape(patches)[1]

        def step(time: Any, before: Any, predicted: Any, states: list, answers: Any) -> tuple:
            now = tf.cond(time < given, lambda: patches[:, time : time + 1], lambda: predicted)
            predicted, states = self._advance(now, before, states, False)
            return (
                time + 1,
                now,
                predicted,
                states,
                answers.write(tf.maximum(time + 1 - given, 0), predicted[:, 0]),
            )

        first = patches[:, :1]
        start = (tf.constant(0), first, first, self._first_states(patches), tf.TensorArray(tf.float32, steps))
        any_size = tf.nest.map_structure(
            lambda x: tf.TensorShape([*[None] * (x.shape.rank - 1), x.shape[-1]]), start[1:4]
        )
        shapes = (tf.TensorShape([]), *any_size, tf.TensorShape(None))
        *_, answers = tf.while_loop(
            lambda time, *_: time < given + steps - 1, step, start, shapes, parallel_iterations=1
        )
        return self._to_frames(tf.transpose(answers.stack(), [1, 0, 2, 3, 4]), frames)

    def get_config(self) -> dict:
        return super().get_config() | {"design": self.design}


def build_model(design: dict[str, Any]) -> keras.Model:
    frames = keras.Input((None, None, None, len(design["centre"])), name="frames")
    return keras.Model(frames, NextFrames(design, name="next_frames")(frames))
