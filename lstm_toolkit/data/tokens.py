"""The one definition of a token. It is in TensorFlow's string operations, so that exports hold it too."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.limits import up_to

PADDING, UNKNOWN = 0, 1
FIRST_WORD = 2

# RE2 patterns. Its `\w` and `\s` know only ASCII, hence the Unicode classes.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
SPACED_LETTER = rf"[^\PL{_UNSPACED}]"  # of a script that puts spaces between words
REWRITES = (
    (r"<br\s*/?>|[^\pL\pN\pM\pP\pS ]", " "),  # line breaks, and every other space or control code
    ("’", "'"),
    (
        rf"[^\pL\pN\pM' ]|[{_UNSPACED}]",
        r" \0 ",
    ),  # A mark or symbol is a token, as is a letter where words have no spaces.
)
_BYTES_AT_ONCE = 1 << 20


def split(texts: tf.Tensor) -> tf.RaggedTensor:
    """Lower-case words, punctuation marks and the single characters of scripts without spaces."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # replaces invalid bytes
    texts = tf.strings.regex_replace(texts, r"\x00", " ")  # `lower` would drop all that follows one.
    texts = tf.strings.lower(texts, "utf-8")
    for pattern, replacement in REWRITES:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return tf.strings.split(texts)


def trimmed(rows: tf.RaggedTensor, limit: int) -> tf.RaggedTensor:
    """Of a row longer than `limit`, keep the first quarter of that and the last three."""
    lengths = rows.row_lengths()
    places = tf.ragged.range(tf.minimum(lengths, limit))
    row_of = places.value_rowids()
    skipped = tf.gather(tf.maximum(lengths - limit, 0), row_of) * tf.cast(
        places.values >= limit // 4, tf.int64
    )
    return places.with_values(
        tf.gather(rows.values, tf.gather(rows.row_starts(), row_of) + places.values + skipped)
    )


def in_chunks(texts: Iterable[str]) -> Iterator[tf.Tensor]:
    """String tensors of about a megabyte, so that the memory for tokens stays bounded."""
    encoded = (text.encode(errors="replace") for text in texts)
    return map(tf.constant, up_to(_BYTES_AT_ONCE, encoded, lambda text: len(text) + 1))


def lookup_table(words: Sequence[str]) -> tf.lookup.StaticHashTable:
    """Maps `words[k]` to `FIRST_WORD + k`, and any other token to `UNKNOWN`."""
    # No token is empty, and a table cannot be. Of two colliding digests, the later entry wins.
    ids = {word: token_id for token_id, word in enumerate(["", *words], UNKNOWN)}
    initializer = tf.lookup.KeyValueTensorInitializer(list(ids), np.fromiter(ids.values(), np.int32))
    return tf.lookup.StaticHashTable(initializer, UNKNOWN)
