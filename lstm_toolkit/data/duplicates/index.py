"""Which rows of a dataset are copies of each other or overlap, and the digests that recognize them later."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from lstm_toolkit.data.duplicates import signals, texts
from lstm_toolkit.data.duplicates.hashing import Clusters, label_components, pair_equal_digests

logger = logging.getLogger(__name__)

# A larger cluster is a template or the typical form of a class, and cannot be held out as a whole.
MAX_DATASET_FRACTION, MAX_CLASS_FRACTION = 0.2, 0.5
MIN_OVERSIZED_ROWS, MIN_OVERSIZED_CLASS_ROWS = 8, 4
# An oversized chain of overlapping windows is cut into blocks. A hop is at most one window long.
MIN_CHAIN_HOPS, HOPS_PER_BLOCK, MIN_BLOCKS, MAX_BLOCKS = 3, 8, 7, 40
STORED_RUNS_PER_ROW = 8


@dataclass(frozen=True)
class DuplicateIndex:
    """Every array but `common_shingles` has a row per example. In the 2-D arrays, 0 marks an absent value.

    Attributes:
        cluster_ids: Equal for exact and near copies.
        unit_ids: Equal for rows that a split keeps together: possible copies, and overlapping windows.
        runs: Digests of runs of steps. Rows with one in common overlap.
        digests: The digests that a run stores.
        common_shingles: The hashes of words and word pairs that `digests` ignore.
    """

    cluster_ids: np.ndarray
    unit_ids: np.ndarray
    runs: np.ndarray
    digests: np.ndarray
    common_shingles: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Self:
        names = ("cluster_ids", "unit_ids", "runs", "digests")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def find_copies(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return a mask of the `rows` that are exact or near copies of one of `others`."""
        return np.isin(self.cluster_ids[rows], self.cluster_ids[others])

    def find_overlaps(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return a mask of the `rows` that overlap one of `others`."""
        return _has_any_digest(self.runs[rows], self.runs[others].ravel())

    def get_stored_digests(self) -> np.ndarray:
        return np.concatenate([self.digests[self.digests > 0], self.common_shingles])


def build_index(inputs: np.ndarray, keys: np.ndarray, strata: np.ndarray | None = None) -> DuplicateIndex:
    """Index texts, lists of tokens, waveforms, sequences or video clips.

    Args:
        inputs: An array with one input per row.
        keys: Equal for exact copies.
        strata: Each row's class index. Rows with -1 do not count toward the size of a cluster.
    """
    row_count = len(inputs)
    strata = np.zeros(row_count, int) if strata is None else strata
    key_ids = pd.factorize(keys)[0]
    runs, common_shingles = np.zeros((row_count, 0), np.uint64), np.zeros(0, np.uint64)
    clusters = Clusters(key_ids, key_ids, runs)
    if _is_text(inputs):
        features = texts.extract_features(_join_tokens(inputs))
        clusters, common_shingles = texts.cluster_texts(features), features.common_shingles
    elif _is_signal(inputs):
        clusters, runs = signals.cluster_signals(inputs), _hash_runs(inputs)
    is_oversized, digests = _find_oversized(clusters.similar_ids, key_ids, strata), clusters.digests
    unit_ids = _merge_ids(key_ids, np.where(is_oversized, -1, clusters.similar_ids))
    cluster_ids = _merge_ids(key_ids, np.where(is_oversized, -1, clusters.copy_ids))
    digests[is_oversized] = 0
    if runs.any():
        block_ids = _find_overlap_blocks(runs, key_ids, strata)
        runs[block_ids < 0], is_oversized = 0, is_oversized | (block_ids < 0)
        unit_ids = _merge_ids(unit_ids, block_ids)
        digests = np.hstack([digests, runs[:, :STORED_RUNS_PER_ROW]])
    if is_oversized.any():
        logger.info(
            "%d rows resemble much of their class or of the data, so splits treat them as distinct.",
            is_oversized.sum(),
        )
    return DuplicateIndex(cluster_ids, unit_ids, runs, digests, common_shingles)


def match_stored(inputs: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Return a mask of the `inputs` that nearly copy or overlap rows with these stored `digests`."""
    if _is_text(inputs):
        features = texts.extract_features(_join_tokens(inputs), digests)
        return _has_any_digest(texts.compute_stored_digests(features), digests)
    if not _is_signal(inputs):
        return np.zeros(len(inputs), bool)
    shape_digests = signals.hash_sketches(signals.compute_sketches(inputs))
    return _has_any_digest(np.hstack([shape_digests, _hash_runs(inputs)]), digests)


def _is_signal(inputs: np.ndarray) -> bool:
    return len(inputs) > 0 and isinstance(inputs[0], np.ndarray) and inputs[0].dtype.kind in "biuf"


def _is_text(inputs: np.ndarray) -> bool:
    return len(inputs) > 0 and isinstance(inputs[0], str | list | tuple)


def _join_tokens(inputs: np.ndarray) -> list[str]:
    return [text if isinstance(text, str) else " ".join(text) for text in inputs]


def _hash_runs(inputs: np.ndarray) -> np.ndarray:
    """Video is omitted, since its task compares whole frames."""
    return signals.hash_runs(inputs) if inputs[0].ndim <= 2 else np.zeros((len(inputs), 0), np.uint64)


def _has_any_digest(rows: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """pandas looks values up in a hash table, where `np.isin` would sort both arrays."""
    is_member = pd.Series(rows.ravel()).isin(digests).to_numpy().reshape(rows.shape)
    return (is_member & (rows > 0)).any(axis=1)


def _merge_ids(*labelings: np.ndarray) -> np.ndarray:
    """Return ids that are equal wherever those of any labeling are. The id -1 joins nothing."""
    return label_components(len(labelings[0]), np.hstack([pair_equal_digests(ids + 1) for ids in labelings]))


def _find_oversized(cluster_ids: np.ndarray, key_ids: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Mark the rows of clusters that hold too much of the data or of a class, counting exact copies once."""
    rows = pd.DataFrame({"cluster": cluster_ids, "key": key_ids, "stratum": strata})[strata >= 0]
    rows = rows.drop_duplicates("key")
    sizes, class_sizes, shared_sizes = (
        rows.groupby(columns)["key"].transform("size")
        for columns in ("cluster", "stratum", ["cluster", "stratum"])
    )
    is_oversized = (sizes >= MIN_OVERSIZED_ROWS) & (sizes > MAX_DATASET_FRACTION * len(rows))
    is_oversized |= (shared_sizes >= MIN_OVERSIZED_CLASS_ROWS) & (
        shared_sizes > MAX_CLASS_FRACTION * class_sizes
    )
    return np.isin(cluster_ids, rows["cluster"][is_oversized])


def _find_overlap_blocks(runs: np.ndarray, key_ids: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return an id for each chain of overlapping rows, or for each contiguous block of an oversized chain.

    The id is -1 in an oversized chain whose rows nearly all overlap: they share a motif, not a recording.
    """
    row_count, (rows, columns) = len(runs), np.nonzero(runs)
    run_ids = pd.factorize(runs[rows, columns])[0]
    is_shared = np.bincount(run_ids)[run_ids] > 1
    # The graph is bipartite, with a node for each row and each shared run.
    pairs = np.stack([rows[is_shared], row_count + pd.factorize(run_ids[is_shared])[0]])
    node_count = max(row_count, pairs.max(initial=0) + 1)
    chain_ids = label_components(node_count, pairs)[:row_count].astype(int)
    long_rows = np.flatnonzero(_find_oversized(chain_ids, key_ids, strata))
    if not len(long_rows):
        return chain_ids
    graph = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(node_count, node_count))
    chains, hops = chain_ids[long_rows], pd.Series(0, long_rows)
    for _ in range(2):  # The row farthest from any row is an end of its chain.
        sources = hops.groupby(chains).idxmax().to_numpy()
        distances = csgraph.dijkstra(graph, directed=False, indices=sources, min_only=True)
        hops = pd.Series(np.maximum(distances[long_rows].astype(int) // 2, 1), long_rows)
    depths = hops.groupby(chains).transform("max").to_numpy()
    blocks = (hops.to_numpy() - 1) * np.clip(depths // HOPS_PER_BLOCK, MIN_BLOCKS, MAX_BLOCKS) // depths
    chain_ids[long_rows] = np.where(depths < MIN_CHAIN_HOPS, -1, node_count + chains * MAX_BLOCKS + blocks)
    return chain_ids
