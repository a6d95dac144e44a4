"""Attribute a text's label to its tokens, through the LSTM and the n-grams alike."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import sparse

from lstm_toolkit.data import tokens
from lstm_toolkit.layers import Gates, look_inside
from lstm_toolkit.tasks.classification.explaining import LabelOdds
from lstm_toolkit.tasks.explanation import Explanation
from lstm_toolkit.tasks.text.classifier import TextClassifier
from lstm_toolkit.tasks.text.encoding import MAX_CHARACTERS
from lstm_toolkit.tasks.text.ngrams import NgramScores, ngram_hashes
from lstm_toolkit.training.attribution import Attributor


class Explainer:
    """The blank text has the same length, embeddings of zero and no n-grams."""

    def __init__(self, classifier: TextClassifier) -> None:
        model = classifier.model_
        self.classifier, self.odds = classifier, LabelOdds(classifier, model)
        self.ngrams = model.get_layer("ngrams") if classifier.chosen_["ngrams"] else None
        faded = [model.get_layer("embedding").output, *self.odds.sources[1:]]
        self.attributor = Attributor(model, faded, [model.input["words"]], self.odds.sources, self.odds)

    def __call__(self, X: Any, label: Any = None) -> Iterator[Explanation]:
        texts = self.classifier._given(X, labelled=False).inputs
        if not len(texts):
            return
        encoder = self.classifier._encoder
        for row, selection in enumerate(self.odds.selections(texts, label)):
            words, inputs = encoder.words(texts[row]), encoder.encode([texts[row]]).batch(np.array([0]))
            values = self.attributor.at_cut(inputs)
            starts = [np.zeros_like(values[0])]
            if self.ngrams is not None:
                by_token = _ngram_scores_by_token(self.ngrams, inputs, words)
                starts.append(values[1] - by_token.sum(axis=0))
            integral = self.attributor.integrate(values, selection, starts)
            shares = (values[0] * integral.gradients[0]).sum(axis=1)[: len(words)]
            if self.ngrams is not None:
                shares += by_token @ integral.gradients[1]
            yield Explanation(
                {"row": row} | self.odds.subject(selection, integral.score),
                integral.score,
                integral.reference,
                pd.Series(shares, pd.Index(words, name="token"), name="attribution"),
            )

    def gates(self, texts: np.ndarray) -> dict[str, Gates]:
        """Each LSTM's gates for a few texts."""
        model = self.classifier.model_
        recurrent_path = keras.Model(model.input["words"], self.odds.sources[0])
        batch = self.classifier._encoder.encode(texts).batch(np.arange(len(texts)))
        return look_inside(recurrent_path, batch["words"])


def _ngram_scores_by_token(layer: NgramScores, inputs: dict[str, np.ndarray], words: list[str]) -> np.ndarray:
    """`(tokens, classes)`. An n-gram's scores go evenly to its words or letters, wherever it occurs."""
    letters = [-1, *(owner for at, word in enumerate(words) for owner in [at] * len(word) + [-1])]
    trimmed = tokens.trimmed(tf.RaggedTensor.from_tensor([letters]), MAX_CHARACTERS).values.numpy()
    owners = {"words": np.arange(len(words)), "characters": trimmed}
    pairs = [np.zeros((2, 0), np.int64)]  # n-gram keys over the tokens that they cover
    for name, order, keys in ngram_hashes(inputs):
        count = max(len(owners[name]) - order + 1, 0)
        pairs += [np.stack([keys.numpy()[0, :count], owners[name][at : at + count]]) for at in range(order)]
    keys, owner = np.concatenate(pairs, axis=1)
    known = layer.keys.numpy()
    places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    counted = (known[places] == keys) & (owner >= 0)
    present, columns, uses = np.unique(places[counted], return_inverse=True, return_counts=True)
    shares = sparse.csr_array((1 / uses[columns], (owner[counted], columns)), (len(words), len(present)))
    kernel, squares = (tf.gather(weights.value, present).numpy() for weights in (layer.kernel, layer.squares))
    return (shares @ kernel / np.sqrt(squares.sum() + 1e-12)).astype(np.float32)
