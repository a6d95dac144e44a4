"""The arguments of `Translator`."""

from dataclasses import dataclass

from lstm_toolkit.tasks.settings import TOKEN_KINDS, SupervisedSettings, setting

_SHAPING = ("attention", "tokens", "vocabulary_size", "label_smoothing")


@dataclass(kw_only=True, eq=False, repr=False)
class TranslatorSettings(SupervisedSettings):
    adjustable = (*SupervisedSettings.adjustable, "source", "target", "beam_size", "length_penalty")
    tunable = (*SupervisedSettings.tunable, *_SHAPING)

    source: str | None = setting(None, "the column to translate from")
    target: str | None = setting(None, "the column to translate into")
    attention: str = setting(
        "luong", "how the decoder scores the source", choices=("luong", "bahdanau", "none")
    )
    tokens: str | None = setting(None, "what both sides are cut into", choices=TOKEN_KINDS[:2])
    vocabulary_size: int = setting(8000, "most tokens that each side knows", least=2, most=100_000)
    label_smoothing: float = setting(0.1, "share of a target spread over all tokens", least=0, below=1)
    beam_size: int = setting(4, "translations kept open at each step", least=1, most=64)
    length_penalty: float = setting(1.0, "higher favours longer translations", least=0, most=10)
    test_size: float = setting(0.1, "share of the pairs that `train` holds out and scores", above=0, below=1)
