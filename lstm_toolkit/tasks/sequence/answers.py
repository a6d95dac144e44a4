"""The conversions between the network's tensors and those that streams and exports take and give."""

from typing import TYPE_CHECKING, Any

import tensorflow as tf
from sklearn.base import is_classifier

if TYPE_CHECKING:
    from lstm_toolkit.tasks.sequence.inputs import SequenceInputs


def get_input_dtype(estimator: SequenceInputs) -> str:
    return "float32" if estimator.feature_offsets_ is None else "float64"


def subtract_offsets(estimator: SequenceInputs, values: tf.Tensor) -> tf.Tensor:
    """Return raw `values` of `get_input_dtype` as the float32 that `model_` takes."""
    offsets = estimator.feature_offsets_
    return values if offsets is None else tf.cast(values - tf.constant(offsets), tf.float32)


def final_answer(estimator: Any, found: tf.Tensor, real: str) -> dict[str, tf.Tensor]:
    """A regressor's way back to the target's units is taken in the type `real`."""
    if is_classifier(estimator):
        return {"probabilities": found}
    return {
        "prediction": tf.cast(tf.squeeze(found, 1), real) * estimator.target_scale_ + estimator.target_mean_
    }
