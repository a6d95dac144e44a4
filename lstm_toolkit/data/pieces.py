"""Tokens that keep case and spacing, so that joining them gives the text back. Models that write use these.

Like `tokens`, they are found by TensorFlow's string operations, so that exports hold them too.
"""

import heapq
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import tensorflow as tf

from lstm_toolkit.data import tokens
from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.text.normalization import detect_unicode_form, normalize_tensor, normalize_texts

BOUNDARY = tokens.PADDING  # stands before a text and after it

_CHARACTER = "(?s:.)"
# A word takes the space before it and an apostrophe after it. Digits stand alone, unless a letter leads.
_WORD = rf" ?{tokens.SPACED_LETTER}(?:{tokens.SPACED_LETTER}|[\pM\pN])*['’]?| ?[^ ]| "
_CUT = b"\xff"  # No UTF-8 text has this byte.
_CHARACTERS_AT_ONCE = 1 << 20
_LEAST_USES_OF_A_SUBWORD, _MOST_WORDS_MERGED, _LONGEST_WORD_MERGED = 20, 100_000, 40


class Pieces:
    """A `kind` of token, "characters", "subwords" or "words", and those that are known.

    Input is matched in NFC, and output is spelled as `vocabulary` is.
    """

    def __init__(self, kind: str, vocabulary: Sequence[str], normalizes_unicode: bool = True) -> None:
        self.names = np.array(["", "\ufffd", *vocabulary], object)  # by id
        self.normalizes_unicode = normalizes_unicode
        keys = normalize_texts(vocabulary, normalizes_unicode).tolist()
        self.table, self._pattern = tokens.lookup_table(keys), _pattern(kind, keys)

    def ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self.lookup_ids(normalize_tensor(texts, self.normalizes_unicode))

    def lookup_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Return the ids of `texts` that the caller has normalized."""
        pieces = _split(texts, self._pattern)
        return pieces.with_values(self.table.lookup(pieces.values))

    def joined(self, ids: tf.Tensor) -> tf.Tensor:
        """The text of each row of ids. A boundary adds nothing."""
        return tf.strings.reduce_join(tf.gather(self.names.tolist(), ids), axis=-1)

    def pieces(self, text: str) -> list[str]:
        """One text's tokens as written, known or not."""
        chunk = next(tokens.in_chunks(normalize_texts([text], self.normalizes_unicode)))
        return [piece.decode() for piece in _split(chunk, self._pattern).values.numpy()]

    def encode(self, texts: Sequence[str] | np.ndarray) -> np.ndarray:
        """An array of each text's ids."""
        parts = [list(_parts(text)) for text in normalize_texts(texts, self.normalizes_unicode)]
        rows: list[np.ndarray] = []
        for chunk in tokens.in_chunks(part for each in parts for part in each):
            ids = self.lookup_ids(chunk)
            rows += np.split(ids.values.numpy(), ids.row_splits.numpy()[1:-1])
        ends = np.cumsum([0, *map(len, parts)])
        return object_array([np.concatenate(rows[start:end]) for start, end in pairwise(ends)])


def learn_vocabulary(texts: Sequence[str] | np.ndarray, kind: str, size: int) -> list[str]:
    """At most `size` tokens, commonest first, in the Unicode form of `texts`.

    A word seen once is left out: as the unknown word, it teaches what to do with new ones.
    """
    unicode_form, texts = detect_unicode_form(texts), normalize_texts(texts)
    counts = _counts(texts, _CHARACTER if kind == "characters" else _WORD)
    if kind == "subwords":
        characters = Counter(dict.fromkeys("".join(counts), 0))
        merged = _merged(counts, size - len(characters))
        counts = _counts(texts, _pattern(kind, merged))  # Many were only steps to longer ones.
        counts.update(characters)
    pieces = (piece for piece, count in counts.most_common(size) if kind != "words" or count > 1)
    return [unicodedata.normalize(unicode_form, piece) for piece in pieces]


def _pattern(kind: str, vocabulary: Sequence[str]) -> str:
    if kind != "subwords":
        return _WORD if kind == "words" else _CHARACTER
    # RE2 takes the first alternative that fits. In this order that is the longest, and it shares prefixes.
    longer = sorted((piece for piece in vocabulary if len(piece) > 1), reverse=True)
    return "|".join([*("".join(rf"\x{{{ord(each):x}}}" for each in piece) for piece in longer), _CHARACTER])


def _split(texts: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # replaces invalid bytes
    marked = tf.strings.regex_replace(texts, pattern, rb"\0" + _CUT)
    return tf.compat.v1.string_split(marked, _CUT, skip_empty=True, result_type="RaggedTensor")


def _parts(text: str) -> Iterator[str]:
    """Cut a long text before spaces, where tokens start anyway, so that the memory for tokens is bounded."""
    start = 0
    while len(text) - start > _CHARACTERS_AT_ONCE:
        space = text.rfind(" ", start + 1, start + _CHARACTERS_AT_ONCE)
        end = space if space > 0 else start + _CHARACTERS_AT_ONCE
        yield text[start:end]
        start = end
    yield text[start:]


def _counts(texts: Iterable[str], pattern: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in tokens.in_chunks(part for text in texts for part in _parts(text)):
        pieces, _, numbers = tf.unique_with_counts(_split(chunk, pattern).values)
        counts.update(dict(zip(map(bytes.decode, pieces.numpy()), numbers.numpy().tolist(), strict=True)))
    return counts


def _merged(word_counts: Counter[str], most: int) -> list[str]:
    """Byte-pair encoding (Sennrich et al., 2016): join the commonest two neighbours, again and again."""
    spelt = {
        word: list(word)
        for word, _ in word_counts.most_common(_MOST_WORDS_MERGED)
        if len(word) <= _LONGEST_WORD_MERGED
    }
    uses: Counter[tuple[str, str]] = Counter()
    holders: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def tally(word: str, sign: int) -> set[tuple[str, str]]:
        for pair in pairwise(spelt[word]):
            uses[pair] += sign * word_counts[word]
            holders[pair].add(word)
        return set(pairwise(spelt[word]))

    for word in spelt:
        tally(word, 1)
    queue = sorted((-count, pair) for pair, count in uses.items())  # a heap, in which counts go stale
    merged: list[str] = []
    while queue and len(merged) < most and -queue[0][0] >= _LEAST_USES_OF_A_SUBWORD:
        negated, pair = heapq.heappop(queue)
        if -negated != uses[pair]:
            continue
        merged.append("".join(pair))
        changed = set()
        for word in holders.pop(pair):
            changed |= tally(word, -1)
            spelt[word] = _with_joined(spelt[word], pair)
            changed |= tally(word, 1)
        for other in changed:
            heapq.heappush(queue, (-uses[other], other))
    return merged


def _with_joined(pieces: list[str], pair: tuple[str, str]) -> list[str]:
    joined = pieces[:1]
    for piece in pieces[1:]:
        if (joined[-1], piece) == pair:
            joined[-1] += piece
        else:
            joined.append(piece)
    return joined
