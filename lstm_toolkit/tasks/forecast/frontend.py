"""A forecast request into the model's inputs. This file is copied into ONNX and LiteRT exports.

A request is the one that the SavedModel takes. The model itself takes each role's numbers and categories
as one array, in the order of `settings["columns"]`, with a category as its place in the list, from 1.
"""

import re
from typing import Any

import numpy as np


class FrontEnd:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.codes = {
            column: {label: code for code, label in enumerate(labels, 1)}
            for column, labels in settings["categories"].items()
        }
        self.lowercase_codes: dict[str, dict[str, list[int]]] = {column: {} for column in self.codes}
        for column, codes in self.codes.items():
            for label, code in codes.items():
                self.lowercase_codes[column].setdefault(label.lower(), []).append(code)

    def code(self, column: str, label: Any) -> float:
        """NaN for an empty or unknown category."""
        label = str(label)
        for pattern, replacement in self.settings["spelling_rules"]:
            label = re.sub(pattern, replacement, label)
        codes = self.codes[column]
        matches = [codes[label]] if label in codes else self.lowercase_codes[column].get(label.lower(), [])
        return matches[0] if len(matches) == 1 else np.nan

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        inputs, horizon = dict(request), self.settings["horizon"]
        for role, columns in self.settings["columns"].items():
            numeric = [column for column in columns if column not in self.codes]
            categorical = [column for column in columns if column in self.codes]
            values = {}
            for place, column in enumerate(numeric):
                values[column] = np.asarray(request[role], float)[..., place]
            for place, column in enumerate(categorical):
                labels = np.asarray(request[f"{role}_categories"], object)[..., place]
                values[column] = np.vectorize(self.code, otypes=[float])(column, labels)
                if role == "future":
                    unseen = labels[:, -horizon:][(np.isnan(values[column]) & (labels != ""))[:, -horizon:]]
                    if len(unseen):
                        raise ValueError(
                            f"{column!r} is {unseen[0]!r} in the horizon, and never was in training."
                        )
            inputs[role] = np.stack([values[column] for column in columns], axis=-1)
        steps = np.shape(request["history"])[1]
        for role, needed in (("past", steps), ("future", steps + horizon)):
            if role in self.settings["columns"] and inputs[role].shape[1] != needed:
                raise ValueError(f"{role} has {inputs[role].shape[1]} steps, and needs {needed}.")
        if "time" in request:
            count = np.shape(request["time"])[1]
            needed = steps + horizon if self.settings["needs_history_times"] else horizon
            if count not in (needed, steps + horizon):
                raise ValueError(f"time has {count} steps, and needs {needed}.")
        return inputs
