"""Tokens as the network's inputs, in TensorFlow's string operations, so that the export holds them too."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
import tensorflow as tf

from lstm_toolkit.data import tokens
from lstm_toolkit.data.batching import object_array, pad
from lstm_toolkit.data.text.normalization import normalize_tensor, normalize_texts
from lstm_toolkit.data.text.vocabulary import lookup_token_ids, sort_by_count

MAX_TOKENS = 10_000  # in a sentence
SPELLING = 16  # characters of a token that are read: of a longer one, the first 4 and the last 12

_PART = rf"(?:{tokens.SPACED_LETTER}|[\pM\pN])+"
# An address, a word with any marks inside it, a run of dots or dashes, or any other single character.
_TOKEN = rf"https?://\S*[^\s.,;:!?)]|[@#]?{_PART}(?:[-'’._@]{_PART}|,\d{{3}})*|\.+|-+|\S\pM*"


def split(texts: tf.Tensor) -> tf.RaggedTensor:
    texts = tf.strings.regex_replace(
        tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), r"[\pZ\p{Cc}]", " "
    )
    return tf.strings.split(tf.strings.regex_replace(texts, _TOKEN, r" \0 "))


def tokenised(texts: Sequence[str]) -> np.ndarray:
    rows = (row for chunk in tokens.in_chunks(texts) for row in split(chunk).to_list())
    return object_array([[token.decode() for token in row] for row in rows])


def _folded(written: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(tf.strings.unicode_transcode(written, "UTF-8", "UTF-8"), "utf-8")


def _tensor(written: Sequence[str]) -> tf.Tensor:
    return tf.constant([token.encode(errors="replace") for token in written], tf.string)


def count_words(sentences: np.ndarray, duplicate_ids: np.ndarray) -> tuple[dict[str, int], list[str]]:
    """Each lower-case word's count, commonest first; and the characters of several words and sentences.

    Sentences with equal `duplicate_ids` count as one for the characters.
    """
    written: Counter[str] = Counter()
    characters_by_sentence: defaultdict[int, set[str]] = defaultdict(set)
    for sentence, duplicate_id in zip(map(normalize_texts, sentences), duplicate_ids, strict=True):
        written.update(filter(None, sentence))
        characters_by_sentence[duplicate_id].update("".join(sentence))
    sentence_counts = Counter(chain.from_iterable(characters_by_sentence.values()))
    words: Counter[str] = Counter()
    for word, count in zip(_folded(_tensor(list(written))).numpy(), written.values(), strict=True):
        words[word.decode()] += count
    del words[""]
    characters = Counter("".join(written).encode(errors="replace").decode())
    shared_characters = [
        character
        for character in sort_by_count(characters)
        if min(characters[character], sentence_counts[character]) > 1
    ]
    return {word: words[word] for word in sort_by_count(words)}, shared_characters


class Encoder:
    def __init__(
        self, words: Sequence[str], characters: Sequence[str], normalizes_unicode: bool = True
    ) -> None:
        self.normalizes_unicode = normalizes_unicode
        self.tables = tokens.lookup_table(words), tokens.lookup_table(characters)

    def ids(self, written: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For a list of normalized tokens: each one's word, and its `SPELLING` characters."""
        spelt = tokens.trimmed(tf.strings.unicode_split(written, "UTF-8"), SPELLING)
        characters = spelt.with_values(self.tables[1].lookup(spelt.values)).to_tensor(shape=[None, SPELLING])
        return lookup_token_ids(self.tables[0], _folded(written)), characters

    def padded(self, sentences: tf.RaggedTensor) -> dict[str, tf.Tensor]:
        """With one more step of padding, so that empty sentences still have one."""
        shape = [sentences.nrows(), sentences.bounding_shape(1) + 1]
        normalized = normalize_tensor(sentences.values, self.normalizes_unicode)
        words, characters = (sentences.with_values(ids) for ids in self.ids(normalized))
        return {
            "words": words.to_tensor(shape=shape),
            "characters": tf.ensure_shape(
                characters.to_tensor(shape=[*shape, SPELLING]), [None, None, SPELLING]
            ),
        }


class Encoded:
    """Many sentences. Each distinct token is encoded once."""

    def __init__(self, encoder: Encoder, sentences: np.ndarray) -> None:
        distinct: dict[str, int] = {}
        self.rows = object_array(
            [
                np.array([distinct.setdefault(token, len(distinct) + 1) for token in each], np.int32)
                for each in sentences
            ]
        )
        self.lengths = np.array([len(row) for row in self.rows], int)
        normalized = normalize_texts(distinct, encoder.normalizes_unicode)
        self.words, self.characters = (ids.numpy() for ids in encoder.ids(_tensor(["", *normalized])))
        self.words[0] = tokens.PADDING

    def batch(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        places = pad(self.rows[numbers])
        return {"words": self.words[places], "characters": self.characters[places]}
