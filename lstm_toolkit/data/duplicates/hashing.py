"""Vectorized 64-bit hashing. Runs store these digests, so the constants are part of the run format."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Clusters(NamedTuple):
    """Rows at two levels of similarity. Each array has a row per example.

    Keeping distinct rows on one side of a split costs little, but omitting them from a test set biases it.

    Attributes:
        similar_ids: Equal for rows that may be copies, which a split keeps together.
        copy_ids: Equal for rows too similar to be independent, which are not scored against each other.
        digests: What a run stores to recognize the copies of a row; 0 marks an absent digest.
    """

    similar_ids: np.ndarray
    copy_ids: np.ndarray
    digests: np.ndarray


def draw_multipliers(count: int, seed: int) -> np.ndarray:
    """Return odd multipliers. A bit generator's raw output is the same in every release of NumPy."""
    return np.random.PCG64(seed).random_raw(count) | np.uint64(1)


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Return a bijective hash of uint64 `values`. Only 0, which marks an absent digest, maps to 0."""
    for _ in range(2):
        values = (values ^ (values >> np.uint64(31))) * MULTIPLIER
    return values ^ (values >> np.uint64(29))


def pair_equal_digests(digests: np.ndarray) -> np.ndarray:
    """Return `(2, pair_count)` row indices that chain together the rows with the same nonzero digest."""
    rows = np.flatnonzero(digests)
    rows = rows[np.argsort(digests[rows], kind="stable")]
    is_equal = digests[rows[1:]] == digests[rows[:-1]]
    return np.stack([rows[:-1][is_equal], rows[1:][is_equal]])


def label_components(row_count: int, pairs: np.ndarray) -> np.ndarray:
    """Return each row's connected component in the graph with the edges `pairs`."""
    graph = sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(row_count, row_count))
    return csgraph.connected_components(graph, directed=False)[1]
