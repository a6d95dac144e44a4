"""The baseline for sequences: extremely randomised trees on summary statistics."""

from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.layers.compiled import thread_count

NAME = "extra trees on summary statistics"
_MOST_ROWS = 50_000
_PIECES, _BANDS = 16, 8
_VALUES_AT_ONCE = 2_000_000


def affordable(examples: Examples, seed: int) -> Examples:
    """A sample that a forest can learn from in a minute or two, in the examples' own order."""
    return examples.take(np.sort(np.random.default_rng(seed).permutation(len(examples))[:_MOST_ROWS]))


def summaries(sequences: np.ndarray) -> np.ndarray:
    """Each feature's distribution, that of its changes, its outline and its spectrum; then the length."""
    parts, rows = [], []
    for length, alike in pd.Series(np.arange(len(sequences))).groupby(list(map(len, sequences))):
        size = max(1, _VALUES_AT_ONCE // max(1, sequences[alike.iloc[0]].size))
        for start in range(0, len(alike), size):
            rows.append(alike.to_numpy()[start : start + size])
            block = np.stack(sequences[rows[-1]]).astype(float)
            parts.append(_summaries(block if length else np.zeros((len(block), 1, block.shape[2]))))
    limit = np.finfo(np.float32).max / 1e9  # scikit-learn adds the values up, in float32, to check them.
    return np.concatenate(parts).clip(-limit, limit)[np.argsort(np.concatenate(rows))].astype(np.float32)


def _summaries(block: np.ndarray) -> np.ndarray:
    """`block` is `(rows, time, features)`. A missing value becomes its sequence's mean."""
    missing, length = np.isnan(block), block.shape[1]
    mean = np.nansum(block, axis=1, keepdims=True) / np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    x = np.where(missing, mean, block)
    changes, power = np.diff(x, axis=1, prepend=x[:, :1]), np.abs(np.fft.rfft(x - mean, axis=1)) ** 2
    columns = [
        mean[:, 0],
        x.std(axis=1),
        changes.std(axis=1),
        np.abs(changes).mean(axis=1),
        missing.mean(axis=1),
    ]
    columns += [*np.quantile(x, [0, 0.25, 0.5, 0.75, 1], axis=1), *np.quantile(changes, [0, 1], axis=1)]
    columns += [x[:, 0], x[:, -1], power.argmax(axis=1) / length]
    columns += [
        x[:, a : max(b, a + 1)].mean(axis=1) for a, b in pairwise(np.arange(_PIECES + 1) * length // _PIECES)
    ]
    edges, total = np.geomspace(1, power.shape[1], _BANDS + 1).round().astype(int), power.sum(axis=1) + 1e-30
    columns += [power[:, a:b].sum(axis=1) / total for a, b in pairwise(edges)]
    return np.column_stack([*columns, np.full(len(block), length)])


def fit_forest(features: np.ndarray, targets: np.ndarray, share: float | str) -> ExtraTreesRegressor:
    """On 0/1 `(rows, classes)` targets, squared error is the Gini criterion, and it gives probabilities.

    Each split tries `share` of the features.
    """
    outputs = targets[0].size
    leaves = max(64, 50_000 // outputs)  # Every node stores a value for every output.
    forest = ExtraTreesRegressor(200, max_features=share, max_leaf_nodes=leaves, random_state=0)
    forest.set_params(n_jobs=thread_count()).fit(features, targets)
    return forest.set_params(n_jobs=1)  # Threads would add the trees' answers up in any order.
