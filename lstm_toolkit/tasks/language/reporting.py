"""What the report shows of a language model, as plain data."""

from typing import Any

import numpy as np

from lstm_toolkit.tasks.language.corpus import Corpus
from lstm_toolkit.tasks.language.model import LanguageModel
from lstm_toolkit.tasks.review import MOST_MISTAKES

_PASSAGE, _MOST_CHARACTERS_READ, _SAMPLE_LENGTH = 200, 50_000, 300


def report_data(model: LanguageModel) -> dict[str, Any]:
    facts = {f"Known {model.tokens}": len(model.vocabulary_)}
    if not hasattr(model, "metrics_"):
        return {"facts": facts, "notes": []}
    details = model.metrics_["details"]
    split = {"training": details["training_characters"], "test": details["test_characters"]}
    return {
        "facts": {f"{name.capitalize()} characters": size for name, size in split.items()} | facts,
        "split": split,
        "notes": [f"The loss is in nats a token. {details['summary']}"],
    }


def mistakes(model: LanguageModel) -> dict[str, Any] | None:
    """The model's own writing may repeat the data, so it too belongs on this page."""
    if not hasattr(model, "tested_"):
        return None
    texts = model.tested_.texts
    count = 1 + np.searchsorted(np.cumsum([len(text) for text in texts]), _MOST_CHARACTERS_READ)
    read = Corpus(np.array([text[:_MOST_CHARACTERS_READ] for text in texts[:count]], object), documents=False)
    passages = []
    for text, losses in zip(read.texts, model._losses(read.sequences(model._pieces)), strict=True):
        tokens = model._pieces.pieces(text)
        passages += [
            (tokens[at : at + _PASSAGE], losses[at : at + _PASSAGE]) for at in range(0, len(tokens), _PASSAGE)
        ]
    passages.sort(key=lambda passage: -passage[1].sum())
    cases: list[dict[str, Any]] = [
        {
            "name": "Written by the model",
            "facts": {"Temperature": temperature},
            "marked": [(model.generate("", _SAMPLE_LENGTH, temperature=temperature, seed=0), None, 0.0)],
        }
        for temperature in (0.6, 1.0)
    ]
    cases += [
        {
            "name": "From the test",
            "facts": {"Loss": losses.mean()},
            "marked": [(token, None, min(loss / 8, 1.0)) for token, loss in zip(tokens, losses, strict=True)],
        }
        for tokens, losses in passages[:MOST_MISTAKES]
    ]
    summary = "What the model writes, and the passages near the start of the test that surprised it most."
    return {"summary": f"{summary} The redder a token, the less it was expected.", "cases": cases}
