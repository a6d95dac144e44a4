"""The audio classifier in ONNX and LiteRT. The spectrogram is part of the model, so both take waveforms."""

from typing import Any

import tensorflow as tf

from lstm_toolkit.data.batching import pad
from lstm_toolkit.export.graph import Call, run_model
from lstm_toolkit.export.program import Portable, Program
from lstm_toolkit.tasks.exporting import label_settings, measured_on_rows


def portable(classifier: Any, real: str) -> Portable:
    served = classifier._serving()

    def function(call: Call, waveform: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": run_model(classifier.model_, waveform, call)}

    return Portable(
        {"model": Program(function, served.inputs, served.sample, served.expected)},
        measured_on_rows(classifier, lambda clips: {"waveform": pad(clips)}, "probabilities"),
        settings=label_settings(classifier) | {"sample_rate": classifier.sample_rate_},
    )
