"""The example data of the sequence recipes."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits


def digits() -> pd.DataFrame:
    """scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak, 1998), a row of pixels a step."""
    images, labels = (load_digits()[name] for name in ("images", "target"))
    table = pd.DataFrame(images.reshape(-1, 8), columns=[f"pixel_{column}" for column in range(8)])
    image, row = np.divmod(table.index, 8)
    return table.assign(image=image, step=row, digit=labels[image])


def springs(count: int = 600) -> pd.DataFrame:
    """Simulated springs, each ringing for its own time under noise. The target is the damping ratio."""
    rng, parts = np.random.default_rng(0), []
    for spring in range(count):
        step, damping, pace = np.arange(rng.integers(60, 140)), rng.uniform(0.01, 0.2), rng.uniform(0.2, 0.6)
        swing = np.exp(-damping * pace * step) * np.cos(
            pace * np.sqrt(1 - damping**2) * step + rng.uniform(0, 7)
        )
        position = rng.uniform(0.5, 2) * swing + rng.normal(0, 0.02, len(step))
        parts.append(pd.DataFrame({"spring": spring, "step": step, "position": position, "damping": damping}))
    return pd.concat(parts, ignore_index=True)
