"""The example data of the speech recipe."""

import numpy as np
import pandas as pd
from scipy import signal

RATE = 8000
# Roughly the first two resonances of the mouth, in Hz, at the start and the end of each word.
_AH, _EE, _OO, _AW = (730, 1100), (280, 2250), (300, 870), (570, 840)
_WORDS = {"eye": (_AH, _EE), "ow": (_AH, _OO), "oy": (_AW, _EE), "we": (_OO, _EE), "you": (_EE, _OO)}


def vowel_words(speakers: int = 20, takes: int = 3) -> pd.DataFrame:
    """Five synthesised words in many voices. `we` and `you` are the same two sounds, in another order."""
    rng, rows = np.random.default_rng(0), []
    for speaker in range(speakers):
        pitch, size = rng.uniform(90, 240), rng.uniform(0.85, 1.2)
        for word, (first, last) in list(_WORDS.items()) * takes:
            time = np.arange(int(RATE * rng.uniform(0.25, 0.5))) / RATE
            harmonics = np.arange(1, int(RATE / 2 / pitch / 1.1))[:, None] * pitch * rng.uniform(0.9, 1.1)
            formants = size * np.linspace(first, last, len(time)).T
            loudness = sum(1 / (1 + ((harmonics - formant) / 90) ** 2) for formant in formants)
            voice = (loudness * np.sin(2 * np.pi * harmonics * time)).sum(axis=0) * signal.windows.tukey(
                len(time)
            )
            rows.append(((0.2 * voice + rng.normal(0, 0.02, len(time)), RATE), word, speaker))
    return pd.DataFrame(rows, columns=["path", "label", "speaker"])
