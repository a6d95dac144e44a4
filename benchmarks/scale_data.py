"""Files of any size for the `scale` suite. They are for timing: their scores mean nothing."""

from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from lstm_toolkit.tasks.audio.example import vowel_words
from lstm_toolkit.tasks.text.example import movie_reviews
from lstm_toolkit.tasks.translation.example import pronunciations
from lstm_toolkit.tasks.video.example import moving_digits

STEPS, HOURS_A_SERIES = 50, 2000


def reviews(path: Path, rows: int) -> None:
    """The example reviews. Each further one joins halves of two that have the same label."""
    real = movie_reviews().sample(frac=1, random_state=0)
    first = pd.Series([text[: text.find(" ", len(text) // 2)] for text in real["text"]], real.index)
    second = pd.Series(
        [text[len(half) :] for text, half in zip(real["text"], first, strict=True)], real.index
    )
    parts = [
        real.assign(text=first + second.astype(object).groupby(real["label"]).transform(np.roll, shift))
        for shift in range(-(-rows // len(real)))
    ]
    pd.concat(parts)[:rows].to_csv(path, index=False)


def _waves(rows: int) -> pd.DataFrame:
    """A long table of noisy waves with three features, and the `pace` of each."""
    rng = np.random.default_rng(0)
    number, step = np.divmod(np.arange(rows * STEPS), STEPS)
    pace = rng.uniform(0.2, 0.7, rows)[number]
    waves = np.sin((pace * step)[:, None] + rng.uniform(0, 7, (rows, 3))[number])
    features = pd.DataFrame(rng.normal(waves, 0.5), columns=["x", "y", "z"])
    return features.assign(id=number, step=step, pace=pace).round(4)


def labelled_waves(path: Path, rows: int) -> None:
    waves = _waves(rows)
    waves["label"] = pd.cut(waves.pop("pace"), 5, labels=list("abcde"))
    waves.to_csv(path, index=False)


def measured_waves(path: Path, rows: int) -> None:
    _waves(rows).rename(columns={"pace": "target"}).to_csv(path, index=False)


def clips(path: Path, rows: int) -> None:
    words = vowel_words(speakers=-(-rows // 15))
    for number, (clip, label) in enumerate(islice(zip(words["path"], words["label"], strict=True), rows)):
        (path / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(path / label / f"{number}.wav", *clip)


def loads(path: Path, rows: int) -> None:
    """Hourly series with a daily cycle, in shuffled rows."""
    rng = np.random.default_rng(0)
    series, hour = np.divmod(np.arange(rows), HOURS_A_SERIES)
    load = rng.normal(100 + series % 50 + 20 * np.sin(2 * np.pi * hour / 24 + series), 5).round(2)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(hour, "h")
    table = pd.DataFrame({"meter": [f"m{each}" for each in series], "time": time, "load": load})
    table.sample(frac=1, random_state=0).to_csv(path, index=False)


def _sentences(rows: int) -> pd.Series:
    """Sentences of the example reviews, of about 100 characters."""
    sentences = movie_reviews()["text"].str.split(". ", regex=False).explode()
    return sentences[sentences.str.len().between(40, 160)].sample(rows, random_state=0)


def lines(path: Path, rows: int) -> None:
    _sentences(rows).to_csv(path, index=False)


def tagged_sentences(path: Path, rows: int) -> None:
    """A word's tag is the length of the word before it."""
    with path.open("w", encoding="utf-8") as file:
        for words in map(str.split, _sentences(rows)):
            file.writelines(f"{word}\tT{min(len(before), 9)}\n" for before, word in pairwise(["", *words]))
            file.write("\n")


def pronounced_words(path: Path, rows: int) -> None:
    pronunciations().sample(rows, random_state=0).to_csv(path, index=False)


def digit_clips(path: Path, rows: int) -> None:
    """A row is a frame."""
    np.save(path, np.stack(moving_digits(rows // 10, length=10).inputs))
