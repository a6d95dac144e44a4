"""A translation memory: answer with the target of the most similar training source."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from lstm_toolkit.data.text.normalization import normalize_texts

# An n-gram in more sources than this says little, and would make the search grow with the square of the data.
_MOST_HOLDERS = 1000
_QUERIES_AT_ONCE = 500


def nearest_targets(sources: np.ndarray, targets: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Similarity is the cosine of TF-IDF over character 2- to 5-grams."""
    vectorizer = TfidfVectorizer(
        analyzer="char", ngram_range=(2, 5), preprocessor=lambda text: f" {text.lower()} ", dtype=np.float32
    )
    known = vectorizer.fit_transform(normalize_texts(sources)).T.tocsr()  # n-grams by sources
    telling = np.diff(known.indptr) <= _MOST_HOLDERS
    known, asked = known[telling], vectorizer.transform(normalize_texts(queries))[:, telling]
    nearest = []
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        cosines = asked[start : start + _QUERIES_AT_ONCE] @ known
        for row in map(slice, cosines.indptr[:-1], cosines.indptr[1:], strict=True):
            nearest.append(cosines.indices[row][cosines.data[row].argmax()] if row.stop > row.start else 0)
    return targets[nearest]
