"""The arguments of `TextClassifier`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from lstm_toolkit.tasks.settings import ClassifierSettings, setting


@dataclass(kw_only=True, eq=False, repr=False)
class TextClassifierSettings(ClassifierSettings):
    adjustable = (*ClassifierSettings.adjustable, "text", "separator")
    tunable = (
        *ClassifierSettings.tunable,
        "vocabulary_size",
        "embedding_size",
        "word_dropout",
        "max_tokens",
        "vectors",
        "ngrams",
    )

    text: str | Sequence[str] | None = setting(None, "the column of texts, or several to read as one")
    separator: str | None = setting(None, "what stands between the labels of a row that has several")
    group: str | bool | None = setting(None, "a column whose rows stay on one side of every split, or false")
    time: str | None = setting(None, "a column of dates or numbers; the latest rows are held out")
    dayfirst: bool | None = setting(None, "whether 01/02 is the first of February")
    vocabulary_size: int | None = setting(None, "most words that get an embedding", least=2, most=2_000_000)
    embedding_size: int | None = setting(None, "size of a word's embedding", least=1, most=4096)
    word_dropout: float | None = setting(None, "share of words left out in training", least=0, below=1)
    max_tokens: int = setting(800, "of a longer text, the start and the end are read", least=4, most=100_000)
    vectors: str | os.PathLike | None = setting(
        None, "pretrained vectors: a text file or a Hugging Face model"
    )
    ngrams: bool = setting(True, "add a linear path over word and character n-grams to the LSTM")
