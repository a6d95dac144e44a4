"""Conceal the vocabulary that a warm start inherits from a run of format 1.

Such a run spells out every token, and lists tokens of equal count in the order of its training rows.
"""

from itertools import pairwise

import numpy as np

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.data.text.vocabulary import conceal_rare_tokens, is_concealed
from lstm_toolkit.data.tokens import FIRST_WORD
from lstm_toolkit.tasks.text.classifier import TextClassifier
from lstm_toolkit.tasks.text.ngrams import NgramScores, ngram_hashes


def conceal_vocabulary(classifier: TextClassifier, base: TextClassifier, examples: Examples) -> None:
    """Conceal the tokens of `base` that are rare in `examples`, and sort them by digest in `classifier`."""
    rows = base._encoder.encode(examples.inputs).rows["words"]
    entries = np.array(
        [""] * FIRST_WORD + conceal_rare_tokens(base.vocabulary_, rows, examples.index_duplicates().unit_ids),
        object,
    )
    embedding = classifier.model_.get_layer("embedding")
    concealed_ids = np.flatnonzero([is_concealed(entry) for entry in entries])
    old_ids = np.arange(len(entries))  # by new id
    # Only ids below `input_dim` have an embedding, so each side of it is sorted separately.
    for ids in np.split(concealed_ids, [np.searchsorted(concealed_ids, embedding.input_dim)]):
        old_ids[ids] = ids[np.argsort(entries[ids], kind="stable")]
    embedding.set_weights([embedding.get_weights()[0][old_ids[: embedding.input_dim]]])
    if base.chosen_["ngrams"]:
        _reindex_ngrams(classifier.model_.get_layer("ngrams"), np.argsort(old_ids), base)
    classifier.vocabulary_, classifier.conceals_rare_tokens_ = entries[old_ids][FIRST_WORD:].tolist(), True


def _reindex_ngrams(layer: NgramScores, new_ids: np.ndarray, base: TextClassifier) -> None:
    """Replace the key of each word n-gram by the key of the same words under `new_ids`."""
    keys, *weights, bias = layer.get_weights()
    ids = np.arange(1, len(new_ids))
    # A bigram's key is linear in its second id: the key of `(first, 1)`, plus `second - 1` steps.
    origins = _compute_keys("words", np.column_stack([ids, np.ones_like(ids)]))
    step = int(np.diff(_compute_keys("words", np.array([[1, 1], [1, 2]])))[0])
    inverse_step = np.uint64(pow(step, -1, 2**64))
    origins, offsets = origins * inverse_step, keys.view(np.uint64) * inverse_step
    order = np.argsort(origins)
    first_indices = order[np.searchsorted(origins[order], offsets, "right") - 1]
    second_indices = offsets - origins[first_indices]
    is_bigram = second_indices < len(ids)
    if base.chosen_["characters"]:  # A character bigram can have the key of a word bigram, and keeps it.
        pairs = {pair for word in base.vocabulary_ for pair in pairwise(map(ord, f" {word} "))}
        is_bigram &= ~np.isin(keys.view(np.uint64), _compute_keys("characters", np.array(list(pairs))))
    new_keys = keys.view(np.uint64).copy()
    bigrams = np.column_stack([ids[first_indices[is_bigram]], ids[second_indices[is_bigram]]])
    new_keys[is_bigram] = _compute_keys("words", new_ids[bigrams])
    _, key_indices, id_indices = np.intersect1d(
        keys.view(np.uint64), _compute_keys("words", ids[:, None]), return_indices=True
    )
    new_keys[key_indices] = _compute_keys("words", new_ids[ids[id_indices], None])
    # Keys must stay distinct. A word bigram that now collides with a character bigram is dropped.
    is_collision = is_bigram & np.isin(new_keys, new_keys[~is_bigram])
    new_keys[is_collision] = np.arange(is_collision.sum())
    order = np.argsort(new_keys.view(np.int64))
    layer.set_weights([new_keys.view(np.int64)[order], *(matrix[order] for matrix in weights), bias])


def _compute_keys(input_name: str, ngrams: np.ndarray) -> np.ndarray:
    """Return the key of each row of ids in `ngrams`, as an unsigned integer."""
    keys = {order: hashes for _, order, hashes in ngram_hashes({input_name: ngrams})}
    return keys[ngrams.shape[1]].numpy()[:, 0].astype(np.uint64)
