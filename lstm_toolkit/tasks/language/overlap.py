"""Find the held-out tokens that repeat the training text, so that no score rewards memorization."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

# By token unit, the length from which a shared passage is a copy rather than a common phrase.
MIN_COPY_LENGTHS = {"characters": 50, "subwords": 16, "words": 12}
_CHUNK_TOKEN_COUNT = 1 << 22


def find_repeated_tokens(training: np.ndarray, held_out: np.ndarray, window_length: int) -> np.ndarray:
    """Mark the tokens of `held_out` in any window of `window_length` tokens that `training` also has.

    Args:
        training: Sequences of token ids, each starting with a boundary.
        held_out: Sequences of the same form.
        window_length: The token count of a window.

    Returns:
        A boolean for each held-out token to predict, sequence after sequence.
    """
    training_ids, held_out_ids = (
        np.concatenate([np.zeros(0, np.int32), *(ids[1:] for ids in sequences)])
        for sequences in (training, held_out)
    )
    if len(held_out_ids) < window_length:
        return np.zeros(len(held_out_ids), bool)
    window_ids, distinct_hashes = pd.factorize(_hash_windows(held_out_ids, window_length))
    hash_index, is_repeated = pd.Index(distinct_hashes), np.zeros(len(distinct_hashes), bool)
    for start in range(0, len(training_ids) - window_length + 1, _CHUNK_TOKEN_COUNT):
        chunk = training_ids[start : start + _CHUNK_TOKEN_COUNT + window_length - 1]
        matches = hash_index.get_indexer(_hash_windows(chunk, window_length))
        is_repeated[matches[matches >= 0]] = True
    return np.convolve(is_repeated[window_ids], np.ones(window_length, bool))


def _hash_windows(ids: np.ndarray, window_length: int) -> np.ndarray:
    multipliers = np.random.default_rng(0).integers(2**64, size=window_length, dtype=np.uint64)
    return sliding_window_view(ids.astype(np.uint64), window_length) @ multipliers
