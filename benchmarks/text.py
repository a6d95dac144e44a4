"""`TextClassifier`'s accuracy at its defaults, beside TF-IDF. Arguments name the sets to run."""

import sys
from collections.abc import Iterator

import keras
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.common import data_file, table
from lstm_toolkit import TextClassifier
from lstm_toolkit.tasks.text.example import movie_reviews
from lstm_toolkit.training.prediction import Predictor

SEEDS = (0, 1, 2)
VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
SETS = ("imdb", "sst2", "banking77", "zh_waimai", "sms_spam", "sst2+vectors", "banking77+vectors")


def split(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The official split; where there is none, a seeded fifth of the distinct texts is the test."""
    if name == "imdb":
        return movie_reviews(), pd.read_csv(data_file("imdb/test.csv.gz"))
    if name in ("sst2", "banking77"):
        return pd.read_csv(data_file(f"{name}/train.csv")), pd.read_csv(data_file(f"{name}/test.csv"))
    rows = (
        pd.read_csv(next(data_file(name).glob("all.csv*")))
        .drop_duplicates("text")
        .sample(frac=1, random_state=seed)
    )
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def accuracies(name: str, vectors: str | None, seed: int) -> list[float]:
    train, test = split(name, seed)
    model = TextClassifier(seed=seed, vectors=vectors, verbose=0).fit(train["text"], train["label"])
    lstm = Predictor(keras.Model(model.model_.input, model.model_.get_layer("scores").output))
    alone = model.classes_[model._run(lstm, model._encoder.encode(test["text"].to_numpy())).argmax(axis=1)]
    words = {"token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}
    features = {"analyzer": "char", "ngram_range": (1, 3)} if name == "zh_waimai" else words
    baseline = make_pipeline(TfidfVectorizer(sublinear_tf=True, **features), LinearSVC()).fit(
        train["text"], train["label"]
    )
    return [
        model.score(test["text"], test["label"]),
        (alone == test["label"]).mean(),
        baseline.score(test["text"], test["label"]),
    ]


def rows(names: list[str]) -> Iterator[list]:
    for name in names:
        data, _, pretrained = name.partition("+")
        scores = 100 * np.array([accuracies(data, VECTORS if pretrained else None, seed) for seed in SEEDS])
        yield [
            name,
            *(f"{mean:.2f}" for mean in scores.mean(axis=0)),
            ", ".join(f"{s:.2f}" for s in scores[:, 0]),
        ]


def main() -> None:
    header = ["Data", "Default", "Its LSTM alone", "TF-IDF SVM", "Default, by seed"]
    table("Text accuracy in %, mean of three seeds", header, rows(sys.argv[1:] or list(SETS)))


if __name__ == "__main__":
    main()
