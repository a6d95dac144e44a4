"""What the tests of exports and streams share."""

import json
import os
import subprocess
import sys

import numpy as np

from lstm_toolkit.tasks.classification.calibration import Probabilities

_WITHOUT_TENSORFLOW = """
import runpy, sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "lstm_toolkit", "onnx", "pandas"]))
sys.path.insert(0, ".")
runpy.run_path("example.py", run_name="__main__")
"""


def randomised(model, size=0.3):
    """Give a Keras model weights that show a swapped gate or a lost peephole."""
    rng = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, size * min(1, 5 / np.prod(weight.shape[:-1]) ** 0.5), weight.shape))
    return model


def responsive(estimator):
    """Random weights, and no calibration, which after training on noise flattens every answer."""
    for layer in randomised(estimator.model_)._flatten_layers():
        if isinstance(layer, Probabilities):
            layer.scales = [1.0] * len(layer.scales)
    vars(estimator).pop("_predict_batch", None)  # It was traced with the old scales.
    return estimator


def served(folder, request, model="model"):
    """An export's answers by its own script, in a process that cannot import TensorFlow or this package."""
    done = subprocess.run(
        [sys.executable, "-c", _WITHOUT_TENSORFLOW, model],
        input=json.dumps(request, default=np.ndarray.tolist, ensure_ascii=False).encode(),
        capture_output=True,
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},
    )
    assert done.returncode == 0, done.stderr.decode()
    return {name: np.array(values) for name, values in json.loads(done.stdout).items()}


def operators(path):
    import onnx

    return [node.op_type for node in onnx.load(path).graph.node]
