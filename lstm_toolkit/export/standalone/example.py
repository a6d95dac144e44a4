"""Predict with the model in this folder. `export.json` lists its inputs and the packages that it needs.

    python example.py < request.json        # {"input name": [one entry for each example], ...}

or from Python: `Model().predict(request)`. An argument, such as `stream`, names another model of the folder.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from runtime import open_model

FOLDER = Path(__file__).parent


class Model:
    def __init__(self, name: str = "model") -> None:
        export = json.loads((FOLDER / "export.json").read_text("utf-8"))
        self.inputs, self.settings = export["models"][name]["inputs"], export["settings"]
        self.run, self.prepare = open_model(FOLDER, name), dict
        if export["frontend"] and name == "model":
            from frontend import FrontEnd

            self.prepare = FrontEnd(self.settings)

    def predict(self, request: dict[str, Any]) -> dict[str, np.ndarray]:
        given = self.prepare(request)
        answers = self.run({key: np.asarray(given[key], about["type"]) for key, about in self.inputs.items()})
        return answers | self.labels(answers["probabilities"]) if "classes" in self.settings else answers

    def labels(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        classes, least = np.array(self.settings["classes"]), self.settings["min_confidence"]
        if self.settings["several_labels"]:
            label = np.where(probabilities >= 0.5, classes.astype(str), "")
            confidence = np.maximum(probabilities, 1 - probabilities).min(axis=1)
        else:
            label, confidence = classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        return {"label": label} | ({"abstained": confidence < least} if least else {})


if __name__ == "__main__":
    found = Model(*sys.argv[1:]).predict(json.load(sys.stdin.buffer))
    print(json.dumps({key: values.tolist() for key, values in found.items()}))
