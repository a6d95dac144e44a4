"""The SavedModel of a `FramePredictor`: `serving_default(frames, steps)` gives the next `frames`."""

from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.frames import MOST_BYTES, MOST_PIXELS
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.tasks.video.settings import MOST_STEPS


def serving(predictor: Any) -> Serving:
    """Frames are uint8 if those of training were, and else float32."""
    units, context, network = predictor.units_, predictor.chosen_["context"], predictor.model_.layers[-1]

    def serve(frames: tf.Tensor, steps: tf.Tensor) -> dict[str, tf.Tensor]:
        frames = tf.cast(frames[:, -context:], tf.float32)
        pixels = tf.reduce_prod(tf.shape(frames, tf.int64)[2:4])
        size = tf.size(frames[:, :1], tf.int64) * tf.cast(steps, tf.int64)
        checks = [
            tf.Assert((steps >= 1) & (steps <= MOST_STEPS), [f"steps must be from 1 to {MOST_STEPS}."]),
            tf.Assert(size > 0, ["There must be a frame to go on from."]),
            tf.Assert(
                (pixels <= MOST_PIXELS) & (size <= MOST_BYTES // 4), ["The frames are too many or too large."]
            ),
            tf.Assert(tf.reduce_all(tf.math.is_finite(frames)), ["The frames must be finite."]),
        ]
        with tf.control_dependencies(checks):
            values = network.roll(tf.identity(frames), tf.identity(steps))
        if not units.is_uint8:
            return {"frames": values}
        values = tf.clip_by_value(values, 0, 255)
        return {"frames": tf.cast(tf.round(values), tf.uint8), "unrounded": values}

    side = predictor.chosen_["patch"] * 3
    sample = np.random.default_rng(0).uniform(
        units.low, units.high, (2, context + 1, side + 1, side + 2, units.channels)
    )
    sample = sample.astype(np.uint8 if units.is_uint8 else np.float32)
    expected = np.stack(
        [units.answer(each, 1, False) for each in predictor._roll(np.float32(sample[:, 1:]), 2)]
    )
    return Serving(
        serve,
        {
            "frames": tf.TensorSpec(predictor.model_.input.shape, sample.dtype),
            "steps": tf.TensorSpec([], tf.int32),
        },
        {"frames": sample, "steps": 2},
        {"unrounded" if units.is_uint8 else "frames": expected},  # Rounding may fall either way.
        derive=[lambda outputs: {"frames": np.round(outputs["unrounded"]).astype(np.uint8)}]
        if units.is_uint8
        else [],
    )
