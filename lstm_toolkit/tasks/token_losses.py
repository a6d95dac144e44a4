"""The loss of models that answer at every step."""

from typing import Any

import tensorflow as tf

IGNORED = -1  # the target of a step that is padding, or only context


def token_losses(targets: Any, scores: Any, smoothing: float = 0.0) -> tf.Tensor:
    """Each step's cross-entropy in nats, or 0 where it is ignored.

    `smoothing` is the share of a target's probability that is spread over all classes.
    """
    if smoothing:
        classes = scores.shape[-1]
        wanted = tf.one_hot(targets, classes, 1 - smoothing + smoothing / classes, smoothing / classes)
        losses = tf.nn.softmax_cross_entropy_with_logits(wanted, scores)
    else:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(targets, 0), scores)
    return tf.where(tf.equal(targets, IGNORED), 0.0, losses)


def row_losses(targets: Any, scores: Any, usual_length: float, smoothing: float = 0.0) -> tf.Tensor:
    """For `loop.fit`. Every token weighs the same, whatever the lengths in its batch."""
    return tf.reduce_sum(token_losses(targets, scores, smoothing), axis=1) / usual_length
