"""Train a text classifier further, keeping its vocabulary and its n-grams."""

import keras
import numpy as np
from scipy import sparse

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.tasks.classification.continuing import continue_classifier
from lstm_toolkit.tasks.continuing import choose, inherit
from lstm_toolkit.tasks.text.classifier import TextClassifier
from lstm_toolkit.tasks.text.concealment import conceal_vocabulary
from lstm_toolkit.tasks.text.encoding import Encoded
from lstm_toolkit.tasks.text.ngrams import NgramScores, keys_by_text, presence_of, weighted

CHANGEABLE = ("group", "time", "dayfirst", "word_dropout")
_PASSES = 8


def continue_fit(classifier: TextClassifier, earlier: TextClassifier, examples: Examples) -> None:
    inherit(classifier, earlier)
    if not earlier.conceals_rare_tokens_:
        conceal_vocabulary(classifier, earlier, examples)
    encoded = earlier._create_encoder(classifier.vocabulary_).encode(examples.inputs)
    chosen = choose(classifier, earlier, **classifier._defaults(len(examples), encoded.lengths.mean()))
    model = classifier.model_

    def train_paths(labelled: Examples, training: np.ndarray, validation: np.ndarray) -> list[np.ndarray]:
        network = keras.Model({"words": model.input["words"]}, model.get_layer("scores").output)
        scores = [classifier._train_lstm(network, encoded, labelled.targets, training, validation, chosen)]
        if chosen.ngrams:
            layer, rng = model.get_layer("ngrams"), np.random.default_rng(chosen.seed)
            scores.append(_train_ngrams(layer, encoded, labelled.targets, training, validation, rng))
        return scores

    continue_classifier(classifier, model, examples, train_paths)


def _train_ngrams(
    layer: NgramScores,
    encoded: Encoded,
    targets: np.ndarray,
    training: np.ndarray,
    validation: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the validation scores, and then learn from those rows too. Emphasis and biases stay."""
    keys, kernel, squares, bias = layer.get_weights()
    emphasis = np.sqrt(squares)
    features = weighted(presence_of(keys_by_text(encoded), keys), emphasis[:, 0])
    signs = 2 * (targets if targets.ndim == 2 else targets[:, None] == np.arange(len(bias))) - 1
    weights = kernel / np.where(emphasis > 0, emphasis, 1)
    scores = (
        features[validation] @ _nearest_svm(features[training], signs[training], weights, bias, rng) + bias
    )
    layer.kernel.assign(_nearest_svm(features, signs, weights, bias, rng) * emphasis)
    return scores


def _nearest_svm(
    features: sparse.csr_array,
    signs: np.ndarray,
    start: np.ndarray,
    bias: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """`LinearSVC`'s problem, but penalising the distance from `start`, which it has no way to do.

    This is coordinate descent on the dual, for rows of unit length. `signs` is 1 or -1 by row and class.
    A row that is already right by a margin changes nothing.
    """
    weights, duals = start.copy(), np.zeros(signs.shape)
    for row in np.concatenate([rng.permutation(len(signs)) for _ in range(_PASSES)]):
        cells = slice(*features.indptr[row : row + 2])
        columns, values = features.indices[cells], features.data[cells]
        slope = signs[row] * (values @ weights[columns] + bias) - 1 + duals[row] / 2
        step = np.maximum(-slope / 1.5, -duals[row])
        if step.any():
            duals[row] += step
            weights[columns] += np.outer(values, step * signs[row])
    return weights
