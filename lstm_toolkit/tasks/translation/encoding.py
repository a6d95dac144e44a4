"""What a translator knows of its two languages, and the ids that it makes of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import tensorflow as tf

from lstm_toolkit.data import tokens
from lstm_toolkit.data.batching import pad
from lstm_toolkit.data.pieces import BOUNDARY, Pieces, learn_vocabulary
from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.tasks.token_losses import IGNORED
from lstm_toolkit.tasks.translation.inputs import kind_of_tokens

# What word processors put in. A source has the plain form, unless its model has a token for the other.
_PLAIN_FORMS = {"’": "'", "‘": "'", "“": '"', "”": '"', "\u00a0": " ", "\u202f": " "}


@dataclass
class Side:
    """One language. Every text is read after a space, so that its first word is like any other."""

    kind: str
    vocabulary: list[str]
    is_source: bool
    folds_case: bool  # Sources that were all in one case teach nothing about the other.
    normalizes_unicode: bool = True  # false in a run of format 1

    @classmethod
    def learnt(cls, texts: np.ndarray, kind: str | None, size: int, is_source: bool) -> Self:
        joined = "".join(texts)
        side = cls(
            kind or kind_of_tokens(texts), [], is_source, is_source and (joined.islower() or joined.isupper())
        )
        side.vocabulary = learn_vocabulary(side._prepared_texts(texts), side.kind, size)
        return side

    @cached_property
    def pieces(self) -> Pieces:
        with tf.init_scope():  # The first use may be inside a traced function.
            return Pieces(self.kind, self.vocabulary, self.normalizes_unicode)

    def prepared(self, texts: tf.Tensor) -> tf.Tensor:
        """A source also ends in a space, where attention can rest once all is translated."""
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
        texts = tf.strings.regex_replace(texts, r"^[\pZ\pC]+|[\pZ\pC]+$|\x00", "")
        if self.is_source:
            for typeset in sorted(_PLAIN_FORMS.keys() - set("".join(self.vocabulary))):
                texts = tf.strings.regex_replace(texts, typeset, _PLAIN_FORMS[typeset])
        return " " + (tf.strings.lower(texts, "utf-8") if self.folds_case else texts) + " " * self.is_source

    def _prepared_texts(self, texts: np.ndarray) -> list[str]:
        return [text.decode() for chunk in tokens.in_chunks(texts) for text in self.prepared(chunk).numpy()]

    def encode(self, texts: np.ndarray) -> np.ndarray:
        return self.pieces.encode(self._prepared_texts(texts))

    def tokens(self, text: str) -> list[str]:
        return self.pieces.pieces(self._prepared_texts(np.array([text], object))[0])


class Pairs:
    """The ids of sources and of their targets."""

    def __init__(self, sides: list[Side], sources: np.ndarray, targets: np.ndarray) -> None:
        self.sources, self.targets = map(Side.encode, sides, (sources, targets), strict=True)
        self.characters = sum(map(len, normalize_texts(targets)))
        self.source_lengths = np.array([len(ids) for ids in self.sources], int)
        self.target_lengths = np.array([len(ids) + 1 for ids in self.targets], int)  # with the end
        self.lengths = np.maximum(self.source_lengths, self.target_lengths)

    def batch(self, rows: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The network's inputs, and the token that should follow at each step."""
        ids = np.pad(pad(self.targets[rows], BOUNDARY), [(0, 0), (1, 1)], constant_values=BOUNDARY)
        real = np.arange(ids.shape[1] - 1) < self.target_lengths[rows, None]
        return {"source": pad(self.sources[rows]), "target": ids[:, :-1]}, np.where(real, ids[:, 1:], IGNORED)
