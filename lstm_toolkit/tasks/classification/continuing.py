"""Train a classifier further, keeping its classes."""

from collections.abc import Callable

import keras
import numpy as np

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.examples import Examples
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.classification import labels
from lstm_toolkit.tasks.classification.calibration import calibrate
from lstm_toolkit.tasks.classification.classifier import Classifier

_ROWS_TO_CALIBRATE = 50  # With fewer, the earlier calibration is the better guess.


def continue_classifier(
    classifier: Classifier,
    model: keras.Model,
    examples: Examples,
    train_paths: Callable[[Examples, np.ndarray, np.ndarray], list[np.ndarray]],
) -> None:
    """`train_paths(examples, training, validation)` updates the weights, and gives validation scores."""
    _refuse_new_labels(examples.targets, classifier.classes_)
    encoded, (training, validation) = classifier._encoded(examples), classifier._validation_split(examples)
    scores = train_paths(encoded, training, validation)
    scales, classifier.validation_loss_ = calibrate(scores, encoded.targets[validation])
    if len(validation) >= _ROWS_TO_CALIBRATE:
        model.get_layer("probabilities").scales = scales.tolist()


def _refuse_new_labels(targets: np.ndarray, classes: np.ndarray) -> None:
    form = labels.form_of(targets)
    given = object_array([label for row in targets for label in row]) if form == "lists" else targets
    if form == "matrix" or not len(given):
        return
    if new := list(dict.fromkeys(given[labels.encode(given, classes, several=False) < 0].tolist())):
        raise InputError(
            f"The earlier model has no class for {', '.join(map(repr, new[:5]))}{', ...' * (len(new) > 5)}, "
            "and keeps its classes. Remove those rows, or train a new model without warm_start or --from."
        )
