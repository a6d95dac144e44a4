"""What a classifier's explanations share out: the log odds of one label."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.errors import InputError, suggestion
from lstm_toolkit.tasks.classification import labels
from lstm_toolkit.tasks.classification.classifier import Classifier

_INPUTS_AT_ONCE = 256


class LabelOdds:
    """Log odds rather than probabilities, which flatten out just where the model is surest."""

    def __init__(self, classifier: Classifier, model: keras.Model) -> None:
        self.classifier, self.mix = classifier, model.get_layer("probabilities")
        self.sources = tf.nest.flatten(self.mix.input)  # the symbolic scores of each path

    def __call__(self, sources: list, selection: tf.Tensor) -> tf.Tensor:
        scores = self.mix.scores(sources)
        own = tf.reduce_sum(scores * selection, axis=1)
        return own if self.mix.several else own - tf.reduce_logsumexp(scores - 1e30 * selection, axis=1)

    def selections(self, inputs: np.ndarray, label: Any) -> Iterable[np.ndarray]:
        """A one-hot vector for each input: of `label`, its own label in a list, or else its likeliest."""
        classes = self.classifier.classes_
        if label is None:
            numbers: Iterable[int] = self._likeliest(inputs)
        else:
            given = [label] * len(inputs) if np.ndim(label) == 0 else list(label)
            if len(given) != len(inputs):
                raise InputError(
                    f"There are {len(inputs)} inputs, and label= has {len(given)}. Give one each."
                )
            numbers = labels.encode(object_array(given), classes, several=False)
            if (numbers < 0).any():
                wrong, names = given[numbers.argmin()], [str(name) for name in classes]
                raise InputError(
                    f"label={wrong!r} is not one of the model's classes.{suggestion(str(wrong), names)} "
                    f"They are {', '.join(names[:20])}{', ...' * (len(names) > 20)}."
                )
        return ((np.arange(len(classes)) == number).astype(np.float32) for number in numbers)

    def _likeliest(self, inputs: np.ndarray) -> Iterator[int]:
        """As they are needed, since often only the first few of a large file are explained."""
        for first in range(0, len(inputs), _INPUTS_AT_ONCE):
            yield from self.classifier._outputs(inputs[first : first + _INPUTS_AT_ONCE]).argmax(axis=1)

    def subject(self, selection: np.ndarray, score: float) -> dict[str, Any]:
        label = self.classifier.classes_.tolist()[selection.argmax()]
        return {"label": label, "probability": float(special.expit(score))}
