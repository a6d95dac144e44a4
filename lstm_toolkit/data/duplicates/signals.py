"""Near copies and overlaps among numeric inputs: waveforms, `(time, features)` sequences and video clips."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import fft

from lstm_toolkit.data.duplicates.hashing import (
    MULTIPLIER,
    Clusters,
    draw_multipliers,
    label_components,
    mix_bits,
)

CHUNK_ELEMENT_COUNT = 1_000_000
SKETCH_SIZE, TIME_BIN_COUNT, MAX_SKETCH_FEATURES = 32, 32, 256
MIN_SKETCH_VALUES = 8  # Shorter sequences have the same shape by chance.
SPECTRUM_FRAME_LENGTH = 512
# A row's copies are its neighbors before the first gap of this ratio in the sorted distances.
MIN_GAP_RATIO, NEIGHBOR_COUNT = 3.0, 48
MIN_DISTANCE, MAX_COPY_DISTANCE = 0.005, 0.35  # between sketches, whose norm is about 1
# Noise-free data with one degree of freedom has such gaps by chance. A certain copy needs a wider gap, or a
# next neighbor at this distance.
MIN_CERTAIN_GAP_RATIO, MIN_CERTAIN_ISOLATION = 10.0, 0.7
# Sequences of one shape are not copies if this many vary in gain by this ratio, or in offset by their spread.
MIN_SHAPE_FAMILY_ROWS, MAX_COPY_GAIN_RATIO = 4, 2.0
TREE_COUNT, MAX_LEAF_SIZE = 3, 512
# A stored digest covers this many random hyperplanes, for rows at least this far from any but their copies.
# Another row at that distance then has under a 0.1% chance to match one of the digests.
STORED_BAND_SIZES, MIN_ISOLATIONS, STORED_BAND_COUNT = (64, 256), (0.5, 0.15), 8
RUN_LENGTHS, RUNS_PER_ROW = (8, 16, 32, 64), 64
# A run counts if the chance that any two such runs in the data coincide is about 2 ** -RUN_MARGIN_BITS.
RUN_MARGIN_BITS = 10
COUNT_TABLE_BITS, MAX_COUNTED_STEPS = 22, 1_000_000


def compute_sketches(inputs: np.ndarray) -> np.ndarray:
    """Return a random projection of each input's shape, invariant to offset and gain; 0 if it has none."""
    if inputs[0].ndim == 1:
        return np.concatenate([_project(_compute_spectrogram(waveform)[None]) for waveform in inputs])
    sketches = np.zeros((len(inputs), SKETCH_SIZE), np.float16)
    for rows, block in _iter_blocks(inputs):
        if block[0].size >= MIN_SKETCH_VALUES:
            pooled = _pool_time(block, TIME_BIN_COUNT)
            sketches[rows] = _project(pooled - pooled.mean(axis=1, keepdims=True))
    return sketches


def _iter_blocks(inputs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield row indices and `(rows, time, features)` float32 arrays of inputs that have one shape."""
    shape_ids = pd.factorize(pd.Series([array.shape for array in inputs]))[0]
    for rows in pd.Series(shape_ids).groupby(shape_ids).indices.values():
        first = inputs[rows[0]]
        if not first.size:
            continue
        stride = -(-len(first) // TIME_BIN_COUNT) if first.ndim > 2 else 1  # Video frames are sampled.
        for chunk in np.array_split(rows, min(len(rows), -(-len(rows) * first.size // CHUNK_ELEMENT_COUNT))):
            block = np.stack([array[::stride] for array in inputs[chunk]], dtype=np.float32)
            yield chunk, block.reshape(*block.shape[:2], -1)


def _compute_spectrogram(waveform: np.ndarray) -> np.ndarray:
    frames = np.pad(waveform, (0, SPECTRUM_FRAME_LENGTH - len(waveform) % SPECTRUM_FRAME_LENGTH))
    frames = frames.reshape(-1, SPECTRUM_FRAME_LENGTH) * np.hanning(SPECTRUM_FRAME_LENGTH).astype(np.float32)
    pooled = _pool_time(np.abs(fft.rfft(frames))[None, :, 1:], TIME_BIN_COUNT // 4)[0]
    return pooled - pooled.mean()


def _pool_time(block: np.ndarray, bin_count: int) -> np.ndarray:
    """Average over `bin_count` equal spans of time. A missing value counts as its feature's mean."""
    is_missing, length = np.isnan(block), block.shape[1]
    values = block.astype(float)
    if is_missing.any():
        observed_counts = np.maximum((~is_missing).sum(axis=1, keepdims=True), 1)
        values = np.where(is_missing, np.nansum(values, axis=1, keepdims=True) / observed_counts, values)
    starts = np.arange(bin_count) * length // bin_count
    return np.add.reduceat(values, starts, axis=1) / np.maximum(np.diff(starts, append=length), 1)[:, None]


def _project(pooled: np.ndarray) -> np.ndarray:
    feature_count = pooled.shape[2]
    if feature_count > MAX_SKETCH_FEATURES:
        starts = np.arange(MAX_SKETCH_FEATURES) * feature_count // MAX_SKETCH_FEATURES
        pooled = np.add.reduceat(pooled * _draw_signs(feature_count), starts, axis=2)
    vectors = pooled.reshape(len(pooled), -1)
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    projection = _draw_signs(vectors.shape[1] * SKETCH_SIZE).reshape(-1, SKETCH_SIZE)
    return (vectors @ projection / np.sqrt(SKETCH_SIZE)).astype(np.float16)


@lru_cache(maxsize=4)
def _draw_signs(count: int) -> np.ndarray:
    return 2.0 * (draw_multipliers(count, 6) >> np.uint64(63)) - 1


def cluster_signals(inputs: np.ndarray) -> Clusters:
    sketches = compute_sketches(inputs)
    pairs, isolations = _pair_near_copies(sketches)
    similar_ids = label_components(len(inputs), pairs)
    chunks = np.array_split(pairs, 1 + pairs.shape[1] * SKETCH_SIZE // CHUNK_ELEMENT_COUNT, axis=1)
    distances = np.concatenate(
        [np.linalg.norm(np.subtract(*sketches[chunk], dtype=np.float32), axis=1) for chunk in chunks]
    )
    min_isolations = np.minimum(MIN_CERTAIN_GAP_RATIO * distances, MIN_CERTAIN_ISOLATION)
    in_family = _find_shape_families(inputs, similar_ids)
    is_copy = (isolations[pairs[0]] >= min_isolations) & ~in_family[pairs[0]]
    digests = hash_sketches(sketches, np.where(in_family, 0, isolations))
    return Clusters(similar_ids, label_components(len(inputs), pairs[:, is_copy]), digests)


def _find_shape_families(inputs: np.ndarray, cluster_ids: np.ndarray) -> np.ndarray:
    """Mark the clusters of sequences whose gain or offset is a variable of the data, such as its target."""
    rows = np.flatnonzero(np.bincount(cluster_ids)[cluster_ids] >= MIN_SHAPE_FAMILY_ROWS)
    if inputs[0].ndim != 2 or not len(rows):
        return np.zeros(len(inputs), bool)
    moments = np.zeros((len(rows), 2))
    for indices, block in _iter_blocks(inputs[rows]):
        pooled = _pool_time(block, TIME_BIN_COUNT)
        moments[indices] = np.column_stack([pooled.mean(axis=(1, 2)), pooled.std(axis=1).mean(axis=1)])
    grouped = pd.DataFrame(moments, columns=["offset", "gain"]).groupby(cluster_ids[rows])
    low, high = grouped.min(), grouped.max()
    varies = (high["gain"] > MAX_COPY_GAIN_RATIO * low["gain"]) | (
        high["offset"] - low["offset"] > high["gain"]
    )
    return np.isin(cluster_ids, varies.index[varies])


def _pair_near_copies(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `(2, pair_count)` indices of near copies, and each row's distance to its nearest non-copy.

    A copy is much closer than the next nearest rows are, so a class of similar shapes has no copies.
    """
    rows, vectors = np.flatnonzero(sketches.any(axis=1)), sketches.astype(np.float32)
    rng, pairs, isolations = np.random.default_rng(0), [np.zeros((2, 0), int)], np.full(len(sketches), np.inf)
    # Each random projection tree splits the rows until a leaf is small enough to compare all its pairs.
    nodes = [rows] * (TREE_COUNT if len(rows) > MAX_LEAF_SIZE else 1)
    while nodes:
        node = nodes.pop()
        if len(node) > MAX_LEAF_SIZE:
            nodes += np.array_split(node[np.argsort(vectors[node] @ rng.normal(size=SKETCH_SIZE))], 2)
        elif len(node) > 2:
            leaf_pairs, distances = _pair_within_leaf(vectors[node])
            pairs.append(node[leaf_pairs])
            isolations[node] = np.minimum(isolations[node], distances)
    return np.hstack(pairs), isolations


def _pair_within_leaf(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    norms, rows = np.square(vectors).sum(axis=1), np.arange(len(vectors))
    squared = np.maximum(norms[:, None] + norms - 2 * vectors @ vectors.T, MIN_DISTANCE**2)
    squared[rows, rows] = np.inf
    nearest = np.sort(squared, axis=1)[:, : min(NEIGHBOR_COUNT, len(vectors) - 1)]
    is_gap = (nearest[:, 1:] >= MIN_GAP_RATIO**2 * nearest[:, :-1]) & (nearest[:, :-1] < MAX_COPY_DISTANCE**2)
    next_distances = nearest[rows, is_gap.argmax(axis=1) + is_gap.any(axis=1)]
    return np.stack(np.nonzero(squared < next_distances[:, None])), np.sqrt(next_distances)


def hash_sketches(sketches: np.ndarray, isolations: np.ndarray | None = None) -> np.ndarray:
    """Return locality-sensitive digests (SimHash), which unlike `sketches` do not give the shapes away.

    With `isolations`, a row gets only the most tolerant digests that distinct rows are unlikely to match.
    """
    bit_count = max(STORED_BAND_SIZES)
    hyperplanes = _draw_signs(SKETCH_SIZE * STORED_BAND_COUNT * bit_count).reshape(SKETCH_SIZE, -1)
    hyperplanes, multipliers = hyperplanes.astype(np.float32), draw_multipliers(bit_count // 8, 8)
    digests = np.zeros((len(sketches), len(STORED_BAND_SIZES), STORED_BAND_COUNT), np.uint64)
    rows = np.flatnonzero(sketches.any(axis=1))
    for chunk in np.array_split(rows, 1 + len(rows) * hyperplanes.shape[1] // CHUNK_ELEMENT_COUNT):
        signs = (sketches[chunk] @ hyperplanes > 0).reshape(len(chunk), STORED_BAND_COUNT, bit_count)
        terms = np.packbits(signs, axis=2) * multipliers
        for level, size in enumerate(STORED_BAND_SIZES):
            digests[chunk, level] = mix_bits(terms[:, :, : size // 8].sum(axis=2))
    if isolations is None:
        return digests.reshape(len(sketches), -1)
    is_isolated = isolations[:, None] >= MIN_ISOLATIONS
    return digests[np.arange(len(sketches)), is_isolated.argmax(axis=1)] * is_isolated.any(axis=1)[:, None]


def hash_runs(inputs: np.ndarray) -> np.ndarray:
    """Return each input's smallest digests of runs of steps, ascending and padded with 0.

    Two inputs with a digest in common overlap. A run is omitted if it could recur by chance, as in flat or
    coarsely quantized data, or if it recurs within its own input, as in a periodic signal.
    """
    step_count = sum(map(len, inputs))
    counts, counted_steps = np.zeros((2, 1 << COUNT_TABLE_BITS), np.int32), 0
    for _, block in _iter_blocks(inputs[:: -(-step_count // MAX_COUNTED_STEPS) or 1]):
        for table, buckets in zip(counts, _get_buckets(block, _hash_steps(block)), strict=True):
            np.add.at(table, buckets.ravel(), np.int32(1))
        counted_steps += block.shape[0] * block.shape[1]
    runs = np.zeros((len(inputs), min(RUNS_PER_ROW, max(map(len, inputs)))), np.uint64)
    for rows, block in _iter_blocks(inputs):
        steps = _hash_steps(block)
        value_buckets, change_buckets = _get_buckets(block, steps)
        # A step is as predictable as the commoner of its value and its change from the step before.
        frequencies = np.maximum(counts[0][value_buckets], counts[1][change_buckets])
        surprisal = np.log2(max(counted_steps, 1) / np.maximum(frequencies, 1))
        # Where values recur within a few steps, as in quiet audio, the global counts overstate it.
        for lag in range(1, RUN_LENGTHS[0]):
            is_recurring = value_buckets[:, lag:] == value_buckets[:, :-lag]
            np.minimum(surprisal[:, lag:], 1.0, out=surprisal[:, lag:], where=is_recurring)
        smallest = _select_runs(steps, surprisal, 2 * np.log2(step_count) + RUN_MARGIN_BITS)
        runs[rows, : smallest.shape[1]] = smallest
    return runs


def _hash_steps(block: np.ndarray) -> np.ndarray:
    return mix_bits(block.view(np.uint32) @ draw_multipliers(block.shape[2], 7))


def _get_buckets(block: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """Return the count table's indices for the value and the change at each step but the first."""
    with np.errstate(over="ignore"):
        changes = _hash_steps(np.diff(block, axis=1))
    return [(hashes >> np.uint64(64 - COUNT_TABLE_BITS)).astype(int) for hashes in (steps[:, 1:], changes)]


def _select_runs(steps: np.ndarray, surprisal: np.ndarray, min_bits: float) -> np.ndarray:
    """Hash the shortest run from each step that holds `min_bits`, and keep the smallest digests."""
    bits, digests = np.pad(np.cumsum(surprisal, axis=1), [(0, 0), (1, 0)]), np.zeros_like(steps)
    hashes, length = steps, 1
    while 2 * length <= min(RUN_LENGTHS[-1], steps.shape[1]):
        hashes = mix_bits(hashes[:, :-length] * MULTIPLIER + hashes[:, length:])
        length *= 2
        if length in RUN_LENGTHS:
            view = digests[:, : hashes.shape[1]]
            is_informative = bits[:, length - 1 :] - bits[:, : hashes.shape[1]] >= min_bits
            np.copyto(view, hashes, where=is_informative & (view == 0))
    # Subtracting 1 wraps the absent digests around to the end of the order.
    smallest = np.sort(digests - np.uint64(1), axis=1)[:, : RUNS_PER_ROW + 1] + np.uint64(1)
    is_repeat = np.pad(smallest[:, 1:] == smallest[:, :-1], [(0, 0), (1, 1)])
    smallest[is_repeat[:, 1:] | is_repeat[:, :-1]] = 0
    return np.sort(smallest - np.uint64(1), axis=1)[:, :RUNS_PER_ROW] + np.uint64(1)
