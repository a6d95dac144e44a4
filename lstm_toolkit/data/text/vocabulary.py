"""Vocabularies that hold a digest in place of each token that does not occur in several training rows.

A concealed token keeps its id, so the model computes the same. docs/privacy.md states what a digest protects.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.tokens import FIRST_WORD, UNKNOWN

# Stored behavior. The prefix is upper case, so no token, which is lower case, equals a concealed entry.
DIGEST_PREFIX = "DIGEST:"
DIGEST_MODULUS = 2**31 - 1
DIGEST_MULTIPLIERS = [pow(742938285, exponent, DIGEST_MODULUS) for exponent in range(1, 65)]


def _compute_digests(tokens: tf.Tensor) -> tf.Tensor:
    """Return a polynomial hash of each token's code points, which any language computes in one line."""
    code_points = tf.strings.unicode_decode(tokens, "UTF-8")
    row_ids = code_points.value_rowids()
    offsets = tf.range(tf.size(row_ids, tf.int64)) - tf.gather(code_points.row_splits, row_ids)
    multipliers = tf.gather(np.array(DIGEST_MULTIPLIERS, np.int64), offsets % len(DIGEST_MULTIPLIERS))
    terms = tf.cast(code_points.values, tf.int64) * multipliers % DIGEST_MODULUS
    return tf.math.unsorted_segment_sum(terms, row_ids, code_points.nrows()) % DIGEST_MODULUS


def compute_digests(tokens: Sequence[str]) -> np.ndarray:
    return _compute_digests(tf.constant(tokens, tf.string)).numpy()


def lookup_token_ids(table: tf.lookup.StaticHashTable, tokens: tf.Tensor) -> tf.Tensor:
    """Return the id of each of the 1-D `tokens`: by its spelling, or else by its digest."""
    ids = table.lookup(tokens)
    missing_indices = tf.where(ids == UNKNOWN)
    missing_tokens, inverse = tf.unique(tf.gather_nd(tokens, missing_indices))
    concealed_ids = table.lookup(DIGEST_PREFIX + tf.strings.as_string(_compute_digests(missing_tokens)))
    return tf.tensor_scatter_nd_update(ids, missing_indices, tf.gather(concealed_ids, inverse))


def sort_by_count(counts: Mapping[str, int]) -> list[str]:
    """Return the tokens, most frequent first. Digests break ties, so the row order has no effect."""
    tokens = list(counts)
    order = np.lexsort((compute_digests(tokens), -np.fromiter(counts.values(), np.int64)))
    return [tokens[index] for index in order]


def conceal_rare_tokens(vocabulary: Sequence[str], rows: np.ndarray, duplicate_ids: np.ndarray) -> list[str]:
    """Replace each token by its digest, unless it occurs in two rows that are not copies of each other.

    Args:
        vocabulary: The token of each id from `FIRST_WORD` on.
        rows: Each training row's array of token ids.
        duplicate_ids: A value for each row, equal for copies.
    """
    last_duplicate_ids = np.full(FIRST_WORD + len(vocabulary), -1)
    is_shared = np.zeros(len(last_duplicate_ids), bool)
    for ids, duplicate_id in zip(rows, np.unique(duplicate_ids, return_inverse=True)[1], strict=True):
        previous = last_duplicate_ids[ids]
        is_shared[ids[(previous >= 0) & (previous != duplicate_id)]] = True
        last_duplicate_ids[ids] = duplicate_id
    entries = zip(vocabulary, compute_digests(vocabulary).tolist(), is_shared[FIRST_WORD:], strict=True)
    return [
        token if shared or is_concealed(token) else f"{DIGEST_PREFIX}{digest}"
        for token, digest, shared in entries
    ]


def is_concealed(entry: str) -> bool:
    return entry.startswith(DIGEST_PREFIX)
