from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit.data import pieces
from lstm_toolkit.data.batching import BoundedBatches
from lstm_toolkit.data.pieces import Pieces, learn_vocabulary
from lstm_toolkit.data.tokens import UNKNOWN

PARTS = [
    "the",
    " the",
    " thé",
    " L'été",
    "  ",
    "\n",
    "\t",
    "\0",
    "\\",
    ".*",
    "[a|",
    "(",
    "糟糕",
    " 12",
    "🙂",
    "ÿ",
    "ing",
]


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    return ["".join(PARTS[k] for k in rng.integers(len(PARTS), size=size)) for size in [0, *range(60)]]


@pytest.mark.parametrize("kind", ["characters", "subwords", "words"])
def test_joining_the_tokens_gives_the_text_back(kind, texts):
    known = Pieces(kind, learn_vocabulary(texts * 2, kind, 5000))
    assert [known.joined(tf.constant(ids)).numpy().decode() for ids in known.encode(texts)] == texts


def test_the_longest_known_subword_is_taken(texts):
    vocabulary = learn_vocabulary(texts, "subwords", 5000)
    assert " the" in vocabulary and set("".join(texts)) <= set(vocabulary)
    for text in texts[-5:]:
        expected, rest = [], text
        while rest:
            expected.append(max((piece for piece in vocabulary if rest.startswith(piece)), key=len))
            rest = rest.removeprefix(expected[-1])
        assert Pieces("subwords", vocabulary).pieces(text) == expected


def test_merges_follow_the_commonest_pair():
    counts = Counter({"low": 50, "lower": 20, "newest": 60, "widest": 30, "rare": 3})
    assert pieces._merged(counts, 5) == ["es", "est", "lo", "low", "ew"]
    assert "ra" not in pieces._merged(counts, 100)


def test_words_seen_once_and_new_characters_are_unknown():
    words = Pieces("words", learn_vocabulary([" a cat, a dog, a cat"], "words", 10))
    assert words.names[words.encode([" a dog,"])[0]].tolist() == [" a", "\ufffd", ","]
    assert Pieces("characters", ["a"]).encode(["é\ud800"])[0].tolist() == [UNKNOWN] * 2


def test_a_long_text_is_read_in_parts_with_the_same_result(texts, monkeypatch):
    known = Pieces("subwords", learn_vocabulary(texts, "subwords", 5000))
    text = " the thé L'été 12" * 30
    whole = known.encode([text, ""])
    monkeypatch.setattr(pieces, "_CHARACTERS_AT_ONCE", 23)
    assert [ids.tolist() for ids in known.encode([text, ""])] == [ids.tolist() for ids in whole]


def test_bounded_batches_hold_each_row_once_and_few_long_ones(rng):
    lengths = np.append(rng.integers(1, 12, 1000), [400, 900])
    batches = BoundedBatches(lengths, 32)
    epoch = batches(rng)
    assert len(epoch) == len(batches) and sorted(np.concatenate(epoch)) == list(range(1002))
    assert max(len(rows) * lengths[rows].max() for rows in epoch) == 900
