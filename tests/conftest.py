import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def kernel_calls(monkeypatch):
    """The names of the kernel's passes, as they run."""
    from lstm_toolkit import kernels

    calls = []

    def counting(name):
        real = getattr(kernels, name)
        return lambda *args, **kwargs: (calls.append(name), real(*args, **kwargs))[1]

    for name in ("forward", "backward"):
        monkeypatch.setattr(kernels, name, counting(name))
    return calls
