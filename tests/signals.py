"""Made-up sequences and series in which one planted signal decides the answer."""

import numpy as np
import pandas as pd

SMALL = {"units": 8, "epochs": 12, "random_filters": 240, "learning_rate": 0.01, "verbose": 0}
FEATURES = ["flow", "pressure", "speed"]
SALES = {"horizon": 7, "target": "units", "series": "shop", "epochs": 1, "verbose": 0}


def bumps(count, seed=0):
    """Noise `(count, 32, 3)`. Every other one has a bump in its second feature, of a height and place."""
    rng = np.random.default_rng(seed)
    sequences = rng.normal(0, 0.3, (count, 32, 3)).astype(np.float32)
    heights, places = rng.uniform(3, 5, count) * (np.arange(count) % 2), rng.integers(5, 26, count)
    sequences[np.arange(count), places, 1] += heights
    return sequences, heights, places


def long_table(sequences, labels):
    count, steps, _ = sequences.shape
    return pd.DataFrame(sequences.reshape(-1, 3), columns=FEATURES).assign(
        id=np.repeat([f"s{number}" for number in range(count)], steps),
        step=np.tile(np.arange(steps), count),
        label=np.repeat(labels, steps),
    )


def sales(shops=("north", "south", "east"), days=240, seed=0):
    """A weekly pattern, with 30 more units on a day of promotion. The weather matters not at all."""
    rng = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product(
        [shops, pd.date_range("2024-01-01", periods=days)], names=["shop", "date"]
    ).to_frame(index=False)
    frame["promotion"] = rng.choice(["no", "yes"], len(frame), p=[0.85, 0.15])
    frame["price"], frame["weather"] = rng.normal(size=(2, len(frame)))
    week = 8 * np.sin(frame["date"].dt.day_of_week * 2 * np.pi / 7)
    return frame.assign(units=80 + week + 30 * (frame["promotion"] == "yes") + rng.normal(size=len(frame)))


def beeps(count, seed=0, pitches=(500, 2000)):
    """Half seconds of noise at 8 kHz, each with a beep from 0.2 to 0.3 s whose pitch is its label."""
    rng, time = np.random.default_rng(seed), np.arange(4000) / 8000
    labels = np.resize(pitches, count)
    clips = rng.normal(0, 0.02, (count, 4000)) + np.sin(2 * np.pi * np.outer(labels, time)) * (
        abs(time - 0.25) < 0.05
    )
    return [(clip, 8000) for clip in clips], labels


def drifting(count, seed=0, length=7, side=12):
    """Clips of smooth stripes that move one pixel a frame, left or right: uint8 `(count, time, y, x, 1)`."""
    rng = np.random.default_rng(seed)
    time, y, x = np.ogrid[:length, :side, :side]
    waves = [
        np.sin(rng.uniform(0.5, 0.9) * (x + rng.choice([-1, 1]) * time) + 0.3 * y + rng.uniform(0, 7))
        for _ in range(count)
    ]
    return np.uint8(127 + 120 * np.array(waves))[..., None]
