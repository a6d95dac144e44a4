"""A language model's texts: how they are split, and laid out for training and scoring."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from lstm_toolkit.data.batching import object_array, pad
from lstm_toolkit.data.examples import Examples
from lstm_toolkit.data.pieces import BOUNDARY, Pieces
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.text.inputs import text_keys
from lstm_toolkit.tasks.token_losses import IGNORED

MAX_CHARACTERS = 200_000_000
LEAST_DOCUMENTS, _PLACES = 20, 4
# A long text is scored in stretches side by side, each after reading the tokens that lead up to it.
_STRETCH, _LEAD = 2048, 256


@dataclass
class Corpus:
    texts: np.ndarray
    # Many texts are documents: each is held out whole, and the model learns where one ends.
    # A few are running text, of which the ends are held out.
    documents: bool

    @classmethod
    def of(cls, texts: np.ndarray, documents: bool | None = None) -> Self:
        texts = object_array([text for text in texts if text])
        corpus = cls(texts, len(texts) >= LEAST_DOCUMENTS if documents is None else documents)
        if not corpus.size:
            raise InputError("There is no text.")
        if corpus.size > MAX_CHARACTERS:
            raise InputError(f"The text has {corpus.size:,} characters, and the limit is {MAX_CHARACTERS:,}.")
        return corpus

    @property
    def size(self) -> int:
        return sum(map(len, self.texts))

    def split(self, share: float, seed: int) -> tuple[Self, Self]:
        """What to learn from, and about `share` to hold out, which may be nothing."""
        if self.documents:
            kept, held = map(self.texts.take, self.to_examples().split(share, seed))
        else:
            cuts = [(text, max(1, int(len(text) * (1 - share)))) for text in self.texts]
            kept = object_array([text[:cut] for text, cut in cuts])
            held = object_array([text[cut:] for text, cut in cuts if cut < len(text)])
        return replace(self, texts=kept), replace(self, texts=held)

    def split_within(self, share: float, seed: int) -> tuple[Self, Self]:
        """As `split`, but running text gives stretches from all over. Its end is most like what follows."""
        if self.documents:
            return self.split(share, seed)
        kept: list[str] = []
        held: list[str] = []
        for text in self.texts:
            starts = [(2 * place + 1) * len(text) // (2 * _PLACES) for place in range(_PLACES)]
            size = int(len(text) * share / _PLACES)
            cuts = [0, *(cut for start in starts for cut in (start, start + size)), len(text)]
            parts = [text[start:end] for start, end in pairwise(cuts)]
            kept.append("".join(parts[::2]))
            held += filter(None, parts[1::2])
        return replace(self, texts=object_array(kept)), replace(self, texts=object_array(held))

    def to_examples(self) -> Examples:
        return Examples(self.texts, text_keys(self.texts))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for text in self.texts:
            digest.update(text.encode(errors="replace") + b"\xff")
        return digest.hexdigest()

    def sequences(self, pieces: Pieces) -> np.ndarray:
        """Each text's ids after a boundary. All but that first one are to be predicted."""
        start = np.array([BOUNDARY], np.int32)
        end = start[: self.documents]
        return object_array([np.concatenate([start, ids, end]) for ids in pieces.encode(self.texts)])


class Chunks:
    """Training texts in chunks of at most `length` steps, for truncated back-propagation."""

    def __init__(self, sequences: np.ndarray, length: int) -> None:
        self.ids = np.concatenate(list(sequences))
        steps = np.array([len(ids) - 1 for ids in sequences])
        counts = -(-steps // length)
        self.text = np.repeat(np.arange(len(steps)), counts)
        self.offset = (np.arange(len(self.text)) - (np.cumsum(counts) - counts)[self.text]) * length
        self.start = (np.cumsum(steps + 1) - steps - 1)[self.text] + self.offset
        self.length = np.minimum(steps[self.text] - self.offset, length)

    def __len__(self) -> int:
        return len(self.text)

    def batches(self, lanes: int, rng: np.random.Generator) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """One epoch. Each row of a batch goes on where that row of the batch before stopped."""
        order = np.argsort(rng.permutation(self.text[-1] + 1)[self.text], kind="stable")
        order = np.resize(np.roll(order, rng.integers(len(order))), (lanes, -(-len(order) // lanes)))
        for number, chunks in enumerate(order.T):
            steps = np.arange(self.length[chunks].max())
            places, real = self.start[chunks, None] + steps, steps < self.length[chunks, None]
            given, wanted = (np.where(real, self.ids.take(places + k, mode="clip"), IGNORED) for k in (0, 1))
            goes_on = (self.offset[chunks] > 0) & (number > 0)
            yield {"tokens": given, "lane": np.arange(lanes), "goes_on": goes_on}, wanted


class Stretches:
    """Texts cut up for scoring. Every token is a target once."""

    def __init__(self, sequences: np.ndarray) -> None:
        places = [
            (text, start) for text, ids in enumerate(sequences) for start in range(0, len(ids) - 1, _STRETCH)
        ]
        self.text = np.array([text for text, _ in places], int)
        self.lead = np.array([min(start, _LEAD) for _, start in places], int)
        self.ids = object_array(
            [sequences[text][max(start - _LEAD, 0) : start + _STRETCH + 1] for text, start in places]
        )
        self.lengths = np.array([len(ids) - 1 for ids in self.ids], int)

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = pad(self.ids[rows], IGNORED)
        return padded[:, :-1], padded[:, 1:]
