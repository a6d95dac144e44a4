"""Train a sequence model further, keeping its features, their scaling and its random filters."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.tasks.classification.classifier import Classifier
from lstm_toolkit.tasks.classification.continuing import continue_classifier
from lstm_toolkit.tasks.continuing import choose, inherit
from lstm_toolkit.tasks.sequence import learning
from lstm_toolkit.tasks.sequence.ridge import fit_ridge

CHANGEABLE = ("augment",)


def continue_fit(estimator: Any, earlier: Any, examples: Examples) -> None:
    earlier._check_features(examples.inputs[0].shape[1])
    inherit(estimator, earlier)
    if isinstance(estimator, Classifier):
        continue_paths_classifier(estimator, earlier, estimator.model_, examples)
        return
    chosen = choose(estimator, earlier, **learning.defaults(estimator, examples.inputs, 1, may_stretch=False))
    training, validation = estimator._validation_split(examples)
    goal = estimator._goal(estimator.model_.get_layer("scores"))
    labelled = replace(examples, targets=earlier._scaled(examples.targets))
    _train_paths(estimator, estimator.model_, labelled, training, validation, chosen, goal, lambda _, y: y)
    # The LSTM's loss: the whole model's is not known before the filters have learnt these rows too.
    estimator.validation_loss_ = estimator.history_[-1].get("validation", float("nan"))


def continue_paths_classifier(classifier: Any, earlier: Any, model: keras.Model, examples: Examples) -> None:
    """`model` takes the `(time, features)` inputs of `examples`."""
    defaults = learning.defaults(classifier, examples.inputs, len(earlier.classes_), may_stretch=True)
    chosen, goal = choose(classifier, earlier, **defaults), classifier._goal(model.get_layer("scores"))

    def aims(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Answers that are right stay as they are, or a file of mostly one class would tilt them all."""
        wanted = goal.as_matrix(targets)
        right = scores * wanted > 0 if classifier._several else (scores.argmax(axis=1) == targets)[:, None]
        return np.where(right, scores, wanted)

    def train_paths(labelled: Examples, training: np.ndarray, validation: np.ndarray) -> list[np.ndarray]:
        return _train_paths(classifier, model, labelled, training, validation, chosen, goal, aims)

    continue_classifier(classifier, model, examples, train_paths)


def _train_paths(
    estimator: Any,
    model: keras.Model,
    examples: Examples,
    training: np.ndarray,
    validation: np.ndarray,
    chosen: Any,
    goal: learning.Goal,
    aims: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> list[np.ndarray]:
    """Return each path's validation scores. `aims(scores, targets)` is what the filters should give."""
    network = keras.Model(model.input, goal.score_layer.output)
    estimator.history_, scores = learning.train_network(network, examples, training, validation, chosen, goal)
    if not any(layer.name == "filter_scores" for layer in model.layers):
        return [scores]
    # Ridge regression on what the filters still get wrong shrinks towards their weights, not towards zero.
    layer = model.get_layer("filter_scores")
    rows = np.concatenate(
        [np.random.default_rng(chosen.seed).permutation(training)[: learning.MANY_ROWS], validation]
    )
    features = learning.filter_features(model.input, layer.input, examples.inputs[rows])
    (weights, bias), first = layer.get_weights(), len(rows) - len(validation)
    before = features @ weights + bias
    residuals = aims(before, examples.targets[rows]) - before

    def correction(count: int) -> tuple[Any, Any]:
        return fit_ridge(features[:count], residuals[:count])[:2] if count > 1 else (0 * weights, 0 * bias)

    more_weights, more_bias = correction(first)
    unseen = before[first:] + features[first:] @ more_weights + more_bias
    more_weights, more_bias = correction(len(rows))
    layer.set_weights([weights + more_weights, bias + more_bias])
    return [scores, unseen]
