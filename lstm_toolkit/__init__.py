"""Fast LSTMs for Keras, and estimators that take a data file to a served model.

Names load on first use, because importing TensorFlow takes seconds.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from lstm_toolkit.errors import InputError
from lstm_toolkit.paths import expand_path

# Each estimator's module under `tasks`. Its arguments are `<Name>Settings`, in `settings.py` beside it.
ESTIMATORS = {
    "SequenceClassifier": "sequence.classifier",
    "SequenceRegressor": "sequence.regressor",
    "AudioClassifier": "audio.classifier",
    "FramePredictor": "video.predictor",
    "Forecaster": "forecast.forecaster",
    "TextClassifier": "text.classifier",
    "Tagger": "tagging.tagger",
    "Translator": "translation.translator",
    "LanguageModel": "language.model",
}

__all__ = ["InputError", "load", *ESTIMATORS]


def __getattr__(name: str) -> Any:
    if name in ESTIMATORS:
        return getattr(import_module(f"lstm_toolkit.tasks.{ESTIMATORS[name]}"), name)
    if name == "layers":
        return import_module("lstm_toolkit.layers")
    raise AttributeError(f"module 'lstm_toolkit' has no attribute {name!r}")


def load(folder: str | Path) -> Any:
    """Open a run that an estimator's `save` or the `train` command wrote."""
    from lstm_toolkit.runs.folder import read_manifest, reading

    directory = expand_path(folder)
    with reading(directory):
        manifest = read_manifest(directory)
        if (name := manifest["estimator"]) not in ESTIMATORS:
            raise InputError(f"{folder} holds a {name!r}, which this release lacks. Upgrade it.")
        return __getattr__(name).read_run(directory, manifest)
