"""The arguments of `LanguageModel`, and those of its `generate`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.settings import TOKEN_KINDS, ReaderSettings, check_value, setting


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModelSettings(ReaderSettings):
    adjustable = (*ReaderSettings.adjustable, "text")
    tunable = (*ReaderSettings.tunable, "embedding_size", "recurrent_dropout", "weight_decay", "truncate")

    text: str | Sequence[str] | None = setting(None, "a table's column of texts, or several to read as one")
    tokens: str = setting("characters", "what the model predicts", choices=TOKEN_KINDS)
    vocabulary_size: int | None = setting(None, "most tokens that it knows", least=2, most=100_000)
    embedding_size: int | None = setting(None, "size of a token's embedding", least=1, most=4096)
    ngrams: int | None = setting(None, "longest run of tokens with an embedding of its own", least=1, most=12)
    truncate: int = setting(50, "steps that a gradient reaches back; the state goes on", least=1, most=10_000)
    recurrent_dropout: float | None = setting(
        None, "share of the state dropped in training", least=0, below=1
    )
    weight_decay: float | None = setting(None, "pull on the weights, as in AdamW", least=0, most=10)
    test_size: float = setting(0.1, "share of the text that `train` holds out and scores", above=0, below=1)

    def check(self) -> None:
        super().check()
        if self.bidirectional:
            raise InputError(
                "A language model cannot read ahead of what it predicts. Leave bidirectional out."
            )


@dataclass(kw_only=True, eq=False)
class Sampling:
    length: int = setting(200, "tokens to add, at most", least=0, most=10_000_000)
    temperature: float = setting(1.0, "lower is safer and duller; 0 takes the likeliest token", least=0)
    top_k: int | None = setting(None, "choose among only this many of the likeliest", least=1, below=2**31)
    seed: int | None = setting(None, "the same seed gives the same text", least=0, below=2**31)

    def __post_init__(self) -> None:
        for declared in fields(self):
            check_value(declared, getattr(self, declared.name))
