"""The sequence estimators in ONNX and LiteRT, which take the same raw sequences as the SavedModel."""

from typing import Any

import tensorflow as tf
from sklearn.base import is_classifier

from lstm_toolkit.data.batching import pad
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.graph import Call, run_model
from lstm_toolkit.export.program import Portable, Program
from lstm_toolkit.tasks.exporting import label_settings, measured_on_rows
from lstm_toolkit.tasks.sequence import streaming
from lstm_toolkit.tasks.sequence.answers import final_answer, subtract_offsets

_FINEST = 1e-4  # spread, as a share of the level, that float32 still cuts into a thousand steps


def portable(estimator: Any, real: str) -> Portable:
    if (
        real == "float32"
        and not is_classifier(estimator)
        and 0 < estimator.target_scale_ < _FINEST * abs(estimator.target_mean_)
    ):
        raise InputError(
            "This regressor needs float64, because its targets vary by little beside their size, and LiteRT "
            "has none. Use format=onnx, or subtract the targets' level before training."
        )
    if real == "float32" and estimator.feature_offsets_ is not None:
        raise InputError(
            "This model needs float64 inputs, because a feature varies by little relative to its level, and "
            "LiteRT has no float64. Use format=onnx, or subtract that level before training."
        )
    served = estimator._serving()
    (output,) = served.expected

    def function(call: Call, sequences: tf.Tensor) -> dict[str, tf.Tensor]:
        return final_answer(
            estimator, run_model(estimator.model_, subtract_offsets(estimator, sequences), call), real
        )

    return Portable(
        {"model": Program(function, served.inputs, served.sample, served.expected)}
        | streaming.programs(estimator, real),
        measured_on_rows(estimator, lambda rows: {"sequences": pad(rows, float("nan"))}, output),
        settings=label_settings(estimator) if is_classifier(estimator) else {},
    )
