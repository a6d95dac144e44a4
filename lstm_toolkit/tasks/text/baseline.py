"""The baseline for texts: scikit-learn's TF-IDF and a linear SVM, sharing no features with the model."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import count

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.data.limits import up_to
from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.tasks.classification.linear import fit_svm

# Words and punctuation. From Thai to Tibetan, Myanmar, Khmer, kana and Han, each character counts alone.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_CHARACTERS_AT_ONCE = 1 << 23


def tfidf_scorer(examples: Examples, texts: np.ndarray, classes: int) -> Callable[[np.ndarray], tuple]:
    known, given = tfidf_features(examples.inputs, texts)

    def trained_on(rows: np.ndarray) -> tuple:
        weights, bias = fit_svm(known[rows], examples.targets[rows], classes)
        return known @ weights + bias, given @ weights + bias

    return trained_on


def tfidf_features(training: np.ndarray, others: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
    """`TfidfVectorizer`'s features for words and pairs of words, though in another order."""
    numbers: dict[str, int] = defaultdict(count(1).__next__)
    learnt, asked = (
        [_counts(block, numbers) for block in up_to(_CHARACTERS_AT_ONCE, texts, len)]
        for texts in (training, others)
    )
    columns = pd.Index(pd.unique(np.concatenate([keys for keys, _ in learnt])))
    known, given = (
        sparse.vstack(
            [_in_columns(counts, columns.get_indexer(keys), len(columns)) for keys, counts in blocks]
        )
        for blocks in (learnt, asked)
    )
    weighting = TfidfTransformer(sublinear_tf=True).fit(known)
    return weighting.transform(known, copy=False), weighting.transform(given, copy=False)


def _counts(texts: list[str], numbers: dict[str, int]) -> tuple[np.ndarray, sparse.csr_array]:
    """The texts' words and pairs as numbers, which is several times faster than as text; and their counts."""
    keys = []
    for text in normalize_texts(texts):
        words = np.fromiter(map(numbers.__getitem__, TOKEN.findall(text.lower())), np.int64)
        keys.append(np.append(words, words[:-1] << 32 | words[1:]))
    columns, distinct = pd.factorize(np.concatenate(keys))
    starts = np.cumsum([0, *map(len, keys)], dtype=np.int32)
    counts = sparse.csr_array(
        (np.ones(len(columns), np.float32), columns.astype(np.int32), starts), (len(texts), len(distinct))
    )
    counts.sum_duplicates()
    return distinct, counts


def _in_columns(counts: sparse.csr_array, places: np.ndarray, width: int) -> sparse.csr_array:
    """Move each column to its place, and drop those whose place is -1."""
    columns = places.astype(np.int32)[counts.indices]
    moved = sparse.csr_array(
        (counts.data * (columns >= 0), columns.clip(0), counts.indptr), (counts.shape[0], max(width, 1))
    )
    moved.eliminate_zeros()
    return moved
