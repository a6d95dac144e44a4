import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from lstm_toolkit.tasks.text.baseline import TOKEN, tfidf_features
from tests.reviews import reviews


def test_the_features_are_those_of_scikit_learns_vectorizer(monkeypatch):
    monkeypatch.setattr("lstm_toolkit.tasks.text.baseline._CHARACTERS_AT_ONCE", 200)
    training, others = (
        ["", *reviews(40)["review"], "one"],
        ["New words, new WORDS", *reviews(9, 1)["review"], ""],
    )
    oracle = TfidfVectorizer(token_pattern=TOKEN.pattern, ngram_range=(1, 2), sublinear_tf=True)
    expected = np.vstack([oracle.fit_transform(training).toarray(), oracle.transform(others).toarray()])
    found = np.vstack([part.toarray() for part in tfidf_features(training, others)])
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-6)
