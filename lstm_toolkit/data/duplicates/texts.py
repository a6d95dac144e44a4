"""Near-duplicate texts, by MinHash and locality-sensitive hashing over words and word pairs (shingles)."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd

from lstm_toolkit.data.duplicates.hashing import (
    MULTIPLIER,
    Clusters,
    draw_multipliers,
    label_components,
    mix_bits,
    pair_equal_digests,
)

CHUNK_ROW_COUNT = 2000
EXCERPT_LENGTH = 300  # A longer text is represented by its first, middle and last characters.
MIN_SHINGLES, MAX_SHINGLES = 7, 64
# A word of this length that contains a digit is an identifier, and is ignored beside enough other words.
MIN_IDENTIFIER_LENGTH, MIN_OTHER_WORDS = 5, 3
# Shingles in this many rows are boilerplate or stop words, and are ignored.
MIN_COMMON_FRACTION, MIN_COMMON_ROWS = 0.25, 20
# A shingle has full weight in up to this many rows, and less in more, so that stock phrases make no copies.
MAX_FULL_WEIGHT_ROWS = 10
HASH_COUNT = 96
# Hashes per band. Candidates are verified, so short bands suit them. Stored bands must be precise alone.
CANDIDATE_BAND_SIZE, STORED_BAND_SIZE = 3, 8
# A component whose rows are on average less similar to its center is a chain, and needs the next threshold.
JACCARD_THRESHOLDS, MIN_CENTER_SIMILARITY = (0.6, 0.7, 0.8, 0.9, 0.99), 0.45
# Below this similarity, texts are copies only if both are distinctive, since stock phrases recur.
MIN_STOCK_PHRASE_SIMILARITY, MIN_DISTINCTIVENESS = 0.9, 4.0
_SEPARATOR, _LETTER, _DIGIT, _UNSPACED = range(4)


class TextFeatures(NamedTuple):
    """In each array, 0 marks an absent value."""

    word_digests: np.ndarray  # (row_count,): of the word sequence, without punctuation or identifiers
    shingles: np.ndarray  # (row_count, width) uint32: each text's smallest shingle hashes
    min_hashes: np.ndarray  # (row_count, HASH_COUNT) uint32
    common_shingles: np.ndarray


def extract_features(texts: Sequence[str], stored_digests: np.ndarray | None = None) -> TextFeatures:
    """Hash `texts`. The ignored shingles are those in `stored_digests`, or else those common in `texts`."""
    if stored_digests is None:
        sample = texts[:: -(-len(texts) // CHUNK_ROW_COUNT)]
        shingles, counts = np.unique(_hash_shingles(sample)[2], return_counts=True)
        common = shingles[counts >= max(MIN_COMMON_ROWS, MIN_COMMON_FRACTION * len(sample))]
    else:
        common = stored_digests[stored_digests < 2**32].astype(np.uint32)
    digests, matrix = np.zeros(len(texts), np.uint64), np.zeros((len(texts), MAX_SHINGLES), np.uint32)
    min_hashes, width = np.zeros((len(texts), HASH_COUNT), np.uint32), 1
    for start in range(0, len(texts), CHUNK_ROW_COUNT):
        chunk = slice(start, start + CHUNK_ROW_COUNT)
        digests[chunk], rows, shingles = _hash_shingles(texts[chunk])
        is_distinctive = ~np.isin(shingles, common)
        rows, shingles = rows[is_distinctive], shingles[is_distinctive]
        counts = np.bincount(rows)
        ranks = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        is_kept = (ranks < MAX_SHINGLES) & (counts[rows] >= MIN_SHINGLES)
        rows, ranks, shingles = rows[is_kept] + start, ranks[is_kept], shingles[is_kept]
        if len(rows):
            matrix[rows, ranks], width = shingles, max(width, ranks.max() + 1)
            starts = np.flatnonzero(ranks == 0)
            for index, multiplier in enumerate(draw_multipliers(HASH_COUNT, 3).astype(np.uint32)):
                min_hashes[rows[starts], index] = np.minimum.reduceat(shingles * multiplier, starts)
    return TextFeatures(digests, matrix[:, :width], min_hashes, common.astype(np.uint64))


def compute_stored_digests(features: TextFeatures) -> np.ndarray:
    """Return `(row_count, 13)` digests. Each covers a whole text or several shingles, never a single word."""
    return np.column_stack([features.word_digests, _hash_bands(features.min_hashes, STORED_BAND_SIZE)])


def cluster_texts(features: TextFeatures) -> Clusters:
    row_count = len(features.word_digests)
    bands = _hash_bands(features.min_hashes, CANDIDATE_BAND_SIZE)
    codes = np.unique(np.concatenate([[row_count, 1] @ pair_equal_digests(band) for band in bands.T]))
    pairs = np.stack(np.divmod(codes, row_count))
    shingle_ids, weights = _weigh_shingles(features.shingles)
    similarities = _compute_jaccard(shingle_ids, weights, pairs)
    equal_pairs, in_chain = pair_equal_digests(features.word_digests), np.ones(row_count, bool)
    for threshold in JACCARD_THRESHOLDS:
        is_kept = (similarities >= threshold) | ~in_chain[pairs[0]]
        pairs, similarities = pairs[:, is_kept], similarities[is_kept]
        clusters = label_components(row_count, np.hstack([pairs, equal_pairs]))
        in_chain = _find_chains(shingle_ids, weights, clusters, pairs)
        if not in_chain.any():
            break
    is_distinctive = _compute_distinctiveness(shingle_ids, weights > 0, clusters) >= MIN_DISTINCTIVENESS
    is_copy = is_distinctive[pairs].all(axis=0) | (similarities >= MIN_STOCK_PHRASE_SIMILARITY)
    digests = compute_stored_digests(features)
    digests[~is_distinctive, 1:] = 0
    return Clusters(
        clusters, label_components(row_count, np.hstack([pairs[:, is_copy], equal_pairs])), digests
    )


def _compute_distinctiveness(
    shingle_ids: np.ndarray, is_present: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """Sum over each text's shingles 1 / sqrt(the number of clusters that have the shingle)."""
    row_weights = 1 / np.bincount(clusters)[clusters]
    cluster_counts = sum(np.bincount(column, row_weights, len(is_present)) for column in shingle_ids.T)
    rarities = (is_present / np.sqrt(np.maximum(cluster_counts, 1))).astype(np.float32)
    return rarities[shingle_ids].sum(axis=1)


def _weigh_shingles(shingles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shingles as ids, and each id's inverse document frequency; 0 for an absent shingle."""
    ids, distinct = pd.factorize(shingles.ravel())
    weights = np.log1p(len(shingles) / np.maximum(np.bincount(ids), MAX_FULL_WEIGHT_ROWS)) * (distinct > 0)
    return ids.astype(np.int32).reshape(shingles.shape), weights.astype(np.float32)


def _find_chains(
    shingle_ids: np.ndarray, weights: np.ndarray, clusters: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Mark the rows of clusters that are connected through intermediate texts, rather than all similar."""
    sizes = np.bincount(clusters)
    by_degree = np.argsort(-np.bincount(pairs.ravel(), minlength=len(clusters)), kind="stable")
    centers = by_degree[np.unique(clusters[by_degree], return_index=True)[1]]
    rows = np.flatnonzero(sizes[clusters] > 2)
    similarities = _compute_jaccard(shingle_ids, weights, np.stack([rows, centers[clusters[rows]]]))
    totals = np.bincount(clusters[rows], similarities, len(sizes))
    return ((sizes > 2) & (totals - 1 < MIN_CENTER_SIMILARITY * (sizes - 1)))[clusters]


def _compute_jaccard(shingle_ids: np.ndarray, weights: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the weighted Jaccard similarity of each pair of rows."""
    similarities = [np.zeros(0)]
    for start in range(0, pairs.shape[1], CHUNK_ROW_COUNT):
        merged = np.sort(np.hstack(shingle_ids[pairs[:, start : start + CHUNK_ROW_COUNT]]), axis=1)
        merged_weights = weights[merged]
        shared = np.sum(merged_weights[:, 1:] * (merged[:, 1:] == merged[:, :-1]), axis=1)
        similarities.append(shared / np.maximum(merged_weights.sum(axis=1) - shared, 1e-9))
    return np.concatenate(similarities)


def _hash_bands(min_hashes: np.ndarray, band_size: int) -> np.ndarray:
    bands = batched(min_hashes.T, band_size, strict=True)
    multipliers = draw_multipliers(HASH_COUNT, 4).reshape(-1, band_size)
    return np.column_stack(
        [mix_bits(factors @ np.array(band)) for band, factors in zip(bands, multipliers, strict=True)]
    )


def _hash_shingles(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each text's word digest, and the row and hash of each distinct shingle, sorted by both."""
    rows, words = _hash_words([_normalize_excerpt(text) for text in texts])
    has_next = rows[1:] == rows[:-1]
    word_pairs = mix_bits(words[:-1] * MULTIPLIER + words[1:])[has_next]
    digests, counts = np.zeros(len(texts), np.uint64), np.bincount(rows, minlength=len(texts))
    positions = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    np.add.at(digests, rows, mix_bits(words + positions.astype(np.uint64)))
    shift = np.uint64(32)
    codes = np.concatenate([rows, rows[1:][has_next]]).astype(np.uint64) << shift
    codes = np.sort(codes | np.concatenate([words, word_pairs]) >> shift)
    codes = codes[np.diff(codes, prepend=np.uint64(0)) > 0]
    return mix_bits(digests), (codes >> shift).astype(int), codes.astype(np.uint32)


def _normalize_excerpt(text: str) -> str:
    if len(text) > 3 * EXCERPT_LENGTH:
        middle = (len(text) - EXCERPT_LENGTH) // 2
        text = f"{text[:EXCERPT_LENGTH]} {text[middle : middle + EXCERPT_LENGTH]} {text[-EXCERPT_LENGTH:]}"
    return unicodedata.normalize("NFKC", text).casefold()


def _hash_words(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the hash of each word. In scripts without spaces, each character is a word."""
    characters = np.frombuffer(f" {' '.join(texts)} ".encode("utf-32-le", "replace"), "<u4")
    kinds = _build_character_kinds()[np.minimum(characters, 0xFFFF)]
    in_word, is_unspaced = kinds != _SEPARATOR, kinds == _UNSPACED
    is_boundary = (in_word[1:] != in_word[:-1]) | is_unspaced[1:] | is_unspaced[:-1]
    offsets = np.flatnonzero(is_boundary & in_word[1:])
    lengths = np.flatnonzero(is_boundary & in_word[:-1]) - offsets
    rows = np.searchsorted(np.cumsum([len(text) + 1 for text in texts]), offsets, "right")
    if not len(rows):
        return rows, np.zeros(0, np.uint64)
    starts = np.cumsum(lengths) - lengths
    positions = np.arange(lengths.sum()) - np.repeat(starts, lengths)
    words = np.add.reduceat(characters[in_word] * draw_multipliers(int(lengths.max()), 5)[positions], starts)
    has_digit = np.logical_or.reduceat(kinds[in_word] == _DIGIT, starts)
    is_identifier = has_digit & (lengths >= MIN_IDENTIFIER_LENGTH)
    is_kept = ~is_identifier | (np.bincount(rows, ~has_digit)[rows] < MIN_OTHER_WORDS)
    return rows[is_kept], mix_bits(words[is_kept])


@cache
def _build_character_kinds() -> np.ndarray:
    """Classify the Basic Multilingual Plane. The last entry stands for all later code points, as emoji."""
    kind_by_category = {"L": _LETTER, "M": _LETTER, "N": _DIGIT}
    kinds = np.array(
        [kind_by_category.get(unicodedata.category(chr(code))[0], _SEPARATOR) for code in range(0x10000)],
        np.uint8,
    )
    # Thai, Lao, Myanmar and Khmer; then kana and Han.
    for start, stop in ((0x0E00, 0x10A0), (0x1780, 0x1800), (0x3040, 0xA000)):
        kinds[start:stop][kinds[start:stop] == _LETTER] = _UNSPACED
    kinds[-1] = _UNSPACED
    return kinds
