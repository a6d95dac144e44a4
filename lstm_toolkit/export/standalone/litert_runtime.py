"""Run a model of this folder in LiteRT, which takes one example at a time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def open_model(folder: Path, name: str) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    runner = Interpreter(str(folder / f"{name}.tflite")).get_signature_runner()

    def run(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        rows = zip(*inputs.values(), strict=True)
        answers = [
            runner(**{key: value[None] for key, value in zip(inputs, row, strict=True)}) for row in rows
        ]
        return {key: np.concatenate([answer[key] for answer in answers]) for key in answers[0]}

    return run
