"""An n-gram model with interpolated Kneser-Ney smoothing (Chen and Goodman, 1999)."""

import numpy as np
import pandas as pd

from lstm_toolkit.data.pieces import BOUNDARY

ORDERS = {"characters": 7, "subwords": 4, "words": 4}


def ngram_losses(training: np.ndarray, test: np.ndarray, order: int, classes: int) -> np.ndarray:
    """The nats of each token to predict in `test`. Both hold sequences that start with a boundary."""
    sequences, lead = [*training, *test], np.full(order - 1, BOUNDARY, np.int32)
    ids = np.concatenate([part for sequence in sequences for part in (lead, sequence[1:])])
    sizes = np.array([(len(lead), len(sequence) - 1) for sequence in sequences])
    places = np.flatnonzero(np.repeat(np.tile([False, True], len(sequences)), sizes.ravel()))
    learnt, asked = np.split(places, [sizes[: len(training), 1].sum()])

    # A number for each distinct n-gram, at the place where it ends. Three orders are needed at a time.
    def extended(grams: np.ndarray) -> np.ndarray:
        return pd.factorize(np.roll(grams, 1).astype(np.int64) * classes + ids)[0].astype(np.int32)

    def once_each(grams: np.ndarray) -> np.ndarray:
        return learnt[~pd.Index(grams[learnt]).duplicated()]

    probabilities, shorter = np.full(len(asked), 1 / classes), np.zeros(len(ids), np.int32)
    grams = extended(shorter)
    distinct = once_each(grams)
    for length in range(1, order + 1):
        # Below the top order, an n-gram counts once for each token that it has followed.
        longer = extended(grams) if length < order else grams
        counted = once_each(longer) if length < order else learnt
        counts = np.bincount(grams[counted], minlength=grams.max() + 1)
        totals, kinds = (
            np.bincount(shorter[rows - 1], minlength=shorter.max() + 1)[shorter[asked - 1]]
            for rows in (counted, distinct)
        )
        ones, twos = (max(1, int((counts == count).sum())) for count in (1, 2))
        discount = ones / (ones + 2 * twos)
        mixed = np.maximum(counts[grams[asked]] - discount, 0) + discount * kinds * probabilities
        probabilities = np.where(totals > 0, mixed / np.maximum(totals, 1), probabilities)
        shorter, grams, distinct = grams, longer, counted
    return -np.log(probabilities)
