"""An estimator's way into each export format.

A task takes part in ONNX and LiteRT with a module `portable.py` beside its estimator, whose
`portable(estimator, real)` describes the export. `real` is the format's widest floating-point type.
If it streams, `programs(estimator)` in its `streaming.py` gives a SavedModel's further signatures.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lstm_toolkit.errors import DivergenceError, InputError, suggestion
from lstm_toolkit.export.portable import FORMATS, write_portable
from lstm_toolkit.export.program import Predict
from lstm_toolkit.export.saved_model import write_saved_model
from lstm_toolkit.messages import speaking
from lstm_toolkit.tasks.classification.metrics import confidence

_ROWS_AT_ONCE = 256


def require_sound(model: Any) -> None:
    """Training checks its own steps. This also covers what is fitted beside it, such as a linear path."""
    for weight in model.weights:
        if np.isnan(weight.numpy()).any():
            raise DivergenceError(
                f"The model's {weight.path} holds NaN, so it was not written. "
                "The likely cause is extreme values in the data, or too high a learning_rate."
            )


def export(estimator: Any, path: Path, format: str, quantize: bool, data: Any) -> dict[str, Any] | None:
    formats = ["saved_model", *FORMATS]
    if format not in formats:
        hint = " Did you mean 'litert'?" if format == "tflite" else suggestion(str(format), formats)
        raise InputError(f"There is no format {format!r}.{hint} Use {' or '.join(formats)}.")
    if quantize and format != "litert":
        raise InputError(f"quantize is for format=litert, not {format}. Leave it out, or change the format.")
    if data is not None and not quantize:
        raise InputError("An export takes data only to measure what quantize costs. Leave data out.")
    require_sound(estimator.model_)
    derive = [partial(_derive_labels, estimator)] if hasattr(estimator, "predict_proba") else []
    if format == "saved_model":
        streaming, serving = estimator.task_part("streaming"), estimator._serving()
        serving.derive = [*serving.derive, *derive]
        write_saved_model(estimator.model_, serving, path, streaming and streaming.programs(estimator))
        return None
    module = estimator.task_part("portable", f"format={format}. Use format=saved_model")
    FORMATS[format].require_installed()
    with speaking(estimator.verbose):
        portable = module.portable(estimator, FORMATS[format].real)
        return write_portable(portable, path, FORMATS[format], quantize, data, derive)


def _derive_labels(classifier: Any, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the `label` and `abstained` that `classifier` decides from an export's `probabilities`."""
    probabilities, classes = outputs["probabilities"].astype(np.float32), classifier.classes_
    if classifier._several:
        expected = {"label": np.where(probabilities >= 0.5, classes.astype(str), "")}
    else:
        expected = {"label": classes[probabilities.argmax(axis=1)]}
    if classifier.min_confidence:
        expected["abstained"] = confidence(probabilities, classifier._several) < classifier.min_confidence
    return expected


def label_settings(classifier: Any) -> dict[str, Any]:
    """What an export's script needs to turn probabilities into labels."""
    return {
        "classes": classifier.classes_.tolist(),
        "several_labels": classifier._several,
        "min_confidence": classifier.min_confidence,
    }


def measured_on_rows(
    estimator: Any, request_for: Callable[[np.ndarray], dict[str, Any]], output: str
) -> Callable[[Predict, Any], dict[str, Any] | None]:
    """`Portable.measure` for a supervised estimator. The data is a table, or a pair `(X, y)`."""

    def measure(predict: Predict, data: Any) -> dict[str, Any] | None:
        if data is None:
            return None
        examples = estimator._given(*data) if isinstance(data, tuple) else estimator._given(data)
        parts = np.split(examples.inputs, range(_ROWS_AT_ONCE, len(examples), _ROWS_AT_ONCE))
        answers = [predict(request_for(part))[output] for part in parts]
        return estimator._measure(examples, np.concatenate(answers))

    return measure
