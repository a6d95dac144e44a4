"""What the manual's examples take for granted.

A function named after a page writes its files into the current folder, and returns its variables.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import soundfile
from PIL import Image

from lstm_toolkit.layers import LSTM
from tests import phrases, signals
from tests.reviews import reviews

# By recipe, where its whole example would be slow.
PART_OF_EXAMPLE = {
    "sentiment": lambda table: table.assign(text=table["text"].str[:100]).sample(40, random_state=0),
    "forecast": lambda table: table[:400],
    "sequence": lambda table: table[:400],
    "speech": lambda table: table[:60],
    "language": lambda table: table.assign(text=table["text"].str[:40])[:40],
    "translation": lambda table: table[:40],
    "video": lambda clips: clips.take(np.arange(20)),
}


def write(table, *names):
    for name in names:
        table.to_csv(name, index=False)
    return table


def some_reviews(*names):
    table = write(reviews(40), *names)
    return {"table": table, "texts": table["review"], "labels": table["verdict"]}


def some_sales(shops=("north", "south"), days=120):
    table = signals.sales(shops, days + 28)[["shop", "date", "promotion", "units"]]
    is_past = table["date"] < table["date"].min() + pd.Timedelta(days=days)
    return {"sales": write(table[is_past], "sales.csv"), "planned_promotions": table[~is_past].iloc[:, :3]}


def some_sequences(*names):
    given, heights, _ = signals.bumps(24)
    labels = np.where(heights > 0, "bump", "flat")
    return {"sequences": given, "labels": labels, "table": write(signals.long_table(given, labels), *names)}


def some_clips(folder):
    clips, labels = signals.beeps(16)
    paths = [f"{folder}/{label}/{number}.wav" for number, label in enumerate(labels)]
    for path, clip in zip(paths, clips, strict=True):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, *clip)
    return {"paths": paths, "labels": labels, "waveform": clips[0][0], "batch": np.float32([clips[0][0]])}


def some_tags():
    sentences, tags = phrases.tagged(30)
    rows = [zip(*pair, strict=True) for pair in zip(sentences, tags, strict=True)]
    lines = [[f"{n}\t{word}\t_\t{tag}" + "\t_" * 6 for n, (word, tag) in enumerate(row, 1)] for row in rows]
    Path("sentences.conllu").write_text("\n\n".join(map("\n".join, lines)), "utf-8")
    Path("new.txt").write_text(phrases.prose(3), "utf-8")
    return {"sentences": sentences, "tags": tags}


def some_pairs():
    sources, targets = phrases.pairs(30)
    pd.DataFrame({"english": sources, "french": targets}).to_csv("pairs.tsv", sep="\t", index=False)
    Path("new.txt").write_text(phrases.prose(3), "utf-8")
    return {"sources": sources, "targets": targets}


def some_prose():
    Path("book.txt").write_text(phrases.prose(19), "utf-8")
    return {"text": phrases.prose(19)}


def some_frames():
    clips = signals.drifting(10)
    for (number, time), _ in np.ndenumerate(clips[:, :, 0, 0, 0]):
        Path(f"clips/{number}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(clips[number, time, ..., 0]).save(f"clips/{number}/{time}.png")
    return {"clips": clips}


def text_run(folder):
    shutil.unpack_archive(Path(__file__).parent / "runs/stored/format_1/TextClassifier.zip", folder)


def readme():
    some_sales(), some_sequences("sensors.csv"), some_clips("recordings")
    some_tags(), some_prose(), some_pairs(), some_frames()
    return some_reviews("tickets.csv", "new.csv")


def continuing():
    text_run("models/text")
    write(reviews(40, seed=1), "this_month.csv")
    return {"this_month": reviews(40, seed=2)}


def data():
    some_sales()


def export():
    text_run("models/sentiment")
    some_reviews("test.csv")


def forecasting():
    inputs = keras.Input((48, 1))
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs[:, -12:]))
    model.compile(loss="mse")
    return some_sales(days=150) | {"values": np.ones((820, 1), "float32"), "keras_model": model}


def report():
    return some_reviews()


def runs():
    some_reviews("tickets.csv")


def sequences():
    names = some_sequences()
    subject, row = np.divmod(np.arange(3000), 1000)
    sensors = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=signals.FEATURES)
    sensors = sensors.assign(subject=subject, activity=np.where(row < 500, "walk", "sit"))
    write(sensors, "sensors.csv", "new.csv")
    life = names["table"].drop(columns="label")
    write(life.assign(remaining_life=life.groupby("id")["flow"].transform("mean")), "engines.csv")
    return names | {"batch": names["sequences"]}


def speech():
    names = some_clips("clips")
    write(pd.DataFrame({"path": names["paths"], "label": names["labels"]}), "clips.csv")
    for name in ("new.wav", "yes.wav"):
        shutil.copy(names["paths"][0], name)
    return names


def streaming():
    names, layer = some_sequences(), LSTM(4)
    layer.build((None, None, 3))
    return names | {"sensor": names["sequences"][0, :3], "layer": layer, "x": np.ones(3, "float32")}


def sweeps():
    some_sales()
    return some_reviews("tickets.csv")


def text():
    names = some_reviews()
    write(
        pd.DataFrame({"subject": "Hello", "body": names["texts"], "team": names["labels"]}),
        "tickets.csv",
        "new.csv",
    )
    return names


language, tagging, translation, video = some_prose, some_tags, some_pairs, some_frames
