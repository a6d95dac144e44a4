"""The arguments of `Tagger`."""

import os
from dataclasses import dataclass

from lstm_toolkit.tasks.settings import SupervisedSettings, setting


@dataclass(kw_only=True, eq=False, repr=False)
class TaggerSettings(SupervisedSettings):
    adjustable = (*SupervisedSettings.adjustable, "token", "tag", "sentence", "case_sensitive")
    tunable = (*SupervisedSettings.tunable, "vocabulary_size", "embedding_size", "word_dropout", "vectors")

    token: str | None = setting(None, "the column of tokens")
    tag: str | None = setting(None, "the column of tags, such as upos or xpos in CoNLL-U")
    sentence: str | None = setting(None, "the column that says which sentence a row belongs to")
    case_sensitive: bool | None = setting(None, "whether tags of a file that differ in case are distinct")
    vocabulary_size: int = setting(30_000, "most words that get an embedding", least=2, most=2_000_000)
    embedding_size: int = setting(64, "size of a word's embedding", least=1, most=4096)
    word_dropout: float = setting(0.25, "share of words read by spelling alone in training", least=0, below=1)
    vectors: str | os.PathLike | None = setting(
        None, "pretrained vectors: a text file or a Hugging Face model"
    )
