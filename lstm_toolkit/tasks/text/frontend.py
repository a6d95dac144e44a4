"""Texts into the model's inputs, without TensorFlow. This file is copied into ONNX and LiteRT exports."""

import unicodedata
from itertools import cycle
from typing import Any

import numpy as np
import regex

UNKNOWN, FIRST_WORD = 1, 2  # 0 is padding, which goes at the end of a row


def trimmed(items: list, limit: int) -> list:
    """Of more than `limit` items, the first quarter of that and the last three."""
    return items if len(items) <= limit else items[: limit // 4] + items[limit // 4 - limit :]


class FrontEnd:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.ids = {word: number for number, word in enumerate(settings["vocabulary"], FIRST_WORD)}
        # The patterns are RE2's, whose \s is ASCII only and whose \0 is the whole match.
        self.rewrites = [
            (regex.compile(pattern.replace(r"\s", r"[\t\n\f\r ]")), replacement.replace(r"\0", r"\g<0>"))
            for pattern, replacement in settings["rewrites"]
        ]

    def tokens(self, text: str) -> list[str]:
        if self.settings["normalize_unicode"]:
            text = unicodedata.normalize("NFC", text)
        text = text.encode(errors="replace").decode().lower()
        for pattern, replacement in self.rewrites:
            text = pattern.sub(replacement, text)
        return trimmed(text.split(), self.settings["max_tokens"])

    def get_token_id(self, token: str) -> int:
        """The vocabulary lists a token by its spelling or, if it is rare, by its digest."""
        if token in self.ids:
            return self.ids[token]
        digest = self.settings["digest"]
        terms = zip(map(ord, token), cycle(digest["multipliers"]))
        value = sum(code_point * multiplier for code_point, multiplier in terms) % digest["modulus"]
        return self.ids.get(f"{digest['prefix']}{value}", UNKNOWN)

    def __call__(self, request: dict[str, Any]) -> dict[str, np.ndarray]:
        if isinstance(request["text"], str):
            raise TypeError('"text" is a list of texts. Put a single text in a list.')
        texts = [self.tokens(text) for text in request["text"]]
        rows = {"words": [[self.get_token_id(token) for token in text] for text in texts]}
        if limit := self.settings["max_characters"]:
            rows["characters"] = [trimmed([*map(ord, f" {' '.join(text)} ")], limit) for text in texts]
        inputs = {}
        for name, ids in rows.items():
            width = max(1, *map(len, ids))
            inputs[name] = np.array([row + [0] * (width - len(row)) for row in ids], np.int32)
        return inputs
