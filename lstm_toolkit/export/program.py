"""What a task hands to ONNX and LiteRT, which take numbers only."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.export.graph import Call
from lstm_toolkit.export.substitutes import substituted
from lstm_toolkit.layers import fast_paths

TOLERANCE = 1e-4

Predict = Callable[[dict[str, Any]], dict[str, np.ndarray]]  # an export's answers to a request
# Given an export's outputs, the expected values of those that follow from the others. A label is derived from
# the export's own probabilities, since a near tie in the estimator's may legitimately round the other way.
Derive = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]


@dataclass
class Program:
    """One function of an export, and a request on which it must agree with the estimator.

    `function(call, **inputs)` hands each Keras layer to `call`, so that a format can build the recurrent
    ones in its own way. The first axis of every input and output is the batch.
    """

    function: Callable[..., dict[str, tf.Tensor]]
    inputs: dict[str, tf.TensorSpec]
    sample: dict[str, Any]  # as a user sends it: before the front end, if there is one
    expected: dict[str, np.ndarray]
    tolerance: float = TOLERANCE  # as a share of each output's largest size, or of 1

    def specs(self, batch: int | None = None) -> list[tf.TensorSpec]:
        return [
            tf.TensorSpec((batch, *spec.shape[1:]), spec.dtype, name) for name, spec in self.inputs.items()
        ]

    def traceable(self, call: Call, without: tuple[str, ...] = ()) -> Any:
        """A `tf.function` of the inputs in order, free of the TensorFlow operations named in `without`."""

        def function(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            with fast_paths(False), substituted(without):
                return self.function(call, **dict(zip(self.inputs, inputs, strict=True)))

        return tf.function(function, autograph=False)


@dataclass
class Portable:
    """Everything that goes into an ONNX or LiteRT folder."""

    programs: dict[str, Program]  # by file name; "model" is the one that `predict` corresponds to
    # Given a way to answer requests and the user's data or None: the metrics, or None if data is needed.
    measure: Callable[[Predict, Any], dict[str, Any] | None]
    frontend: Path | None = None  # a script whose `prepare(settings, request)` gives the model's inputs
    settings: dict[str, Any] = field(default_factory=dict)  # plain data for the front end and the labels
