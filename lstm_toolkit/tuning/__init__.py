"""Keras Tuner sweeps over any estimator. Names load on first use, like the package's own."""

from importlib import import_module
from typing import Any

_MODULES = {"Sweep": "sweep", "HyperModel": "hypermodel"}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
