"""The path for many texts must answer as the model itself does."""

import numpy as np
import pytest

from lstm_toolkit import TextClassifier
from lstm_toolkit.tasks.text import bulk
from tests.exports import randomised, responsive
from tests.reviews import QUICK, reviews

TEXTS = ["", *reviews(70, seed=3)["review"], "superb unheard-of plot " * 400, "", "awful"]


@pytest.mark.parametrize(
    ("settings", "in_bulk"),
    [
        ({"cell": "peephole", "units": 21, "vocabulary_size": 9}, True),
        ({"bidirectional": False, "ngrams": False}, True),
        ({"projection": 5, "ngrams": False}, False),
    ],
)
def test_many_texts_get_the_same_answers(settings, in_bulk, monkeypatch, kernel_calls):
    model = responsive(TextClassifier(**QUICK | {"epochs": 1} | settings).fit(reviews(60)))
    for size in (0.2, 0.4):  # Weights that change after a call are not left behind.
        randomised(model.model_, size)
        expected = model.predict_proba(TEXTS)
        kernel_calls.clear()
        with monkeypatch.context() as patch:
            patch.setattr(bulk, "LEAST_TOKENS", 0)
            np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)
        assert bool(kernel_calls) != in_bulk
