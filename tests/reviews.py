"""Made-up reviews whose label one word decides."""

import numpy as np
import pandas as pd

CUES = {
    "good": ["superb", "lovely", "精彩"],
    "bad": ["awful", "dreadful", "糟糕"],
    "meh": ["average", "passable", "très-moyen"],
}
FILLER = [
    "the",
    "film",
    "plot",
    "was",
    "and",
    "acting",
    "I",
    "thought",
    "café",
    "really",
    "of",
    "it",
    "scene",
    ",",
]
QUICK = {"units": 16, "embedding_size": 16, "epochs": 12, "learning_rate": 0.02, "verbose": 0}


def reviews(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(CUES), rows)
    texts = [
        " ".join(rng.permutation([rng.choice(CUES[label]), *rng.choice(FILLER, rng.integers(4, 12))]))
        for label in labels
    ]
    return pd.DataFrame({"review": texts, "verdict": labels})
