"""Sweeps: trials an hour, memory, and what ten minutes gain. Arguments name the parts to run."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pandas as pd
import psutil
from sklearn.base import clone

from benchmarks.common import data_file, table
from lstm_toolkit import Forecaster, SequenceClassifier, TextClassifier
from lstm_toolkit.data.batching import pad
from lstm_toolkit.tasks.text.encoding import Encoder, count_words
from lstm_toolkit.tasks.text.example import movie_reviews
from lstm_toolkit.tuning import Sweep


def plain_sweep(reviews: pd.DataFrame, units: list[int], folder: str) -> None:
    """The same network in stock layers, with the same rows, and batches of like length."""
    estimator = TextClassifier()
    examples = estimator.hold_out(estimator._given(reviews))[0]
    training, validation = estimator._validation_split(examples)
    words = list(count_words(examples.inputs[training]))[:10_000]
    rows, labels = (
        Encoder(words, 800, False).encode(examples.inputs).rows["words"],
        np.int32(examples.targets == "positive"),
    )

    class Batches(keras.utils.PyDataset):
        def __init__(self, numbers: np.ndarray, size: int, dropped: float) -> None:
            super().__init__()
            ordered = numbers[np.argsort([len(row) for row in rows[numbers]])]
            self.batches, self.dropped = np.split(ordered, range(size, len(ordered), size)), dropped

        def __len__(self) -> int:
            return len(self.batches)

        def __getitem__(self, index: int) -> tuple:
            kept = [row[np.random.random(len(row)) >= self.dropped] for row in rows[self.batches[index]]]
            return pad(kept), labels[self.batches[index]]

    def build(hp: keras_tuner.HyperParameters) -> keras.Model:
        recurrent = keras.layers.LSTM(hp.Choice("units", units), return_sequences=True, dropout=0.3)
        stack = [
            keras.layers.Embedding(len(words) + 2, 64, mask_zero=True),
            keras.layers.Bidirectional(recurrent),
        ]
        model = keras.Sequential(
            [
                *stack,
                keras.layers.GlobalMaxPooling1D(),
                keras.layers.Dropout(0.3),
                keras.layers.Dense(2, "softmax"),
            ]
        )
        model.compile(keras.optimizers.Adam(5e-3, global_clipnorm=1.0), "sparse_categorical_crossentropy")
        return model

    tuner = keras_tuner.GridSearch(build, "val_loss", directory=folder)
    tuner.search(Batches(training, 32, 0.1), validation_data=Batches(validation, 128, 0), epochs=1, verbose=0)


def speed() -> None:
    reviews, seconds = movie_reviews(), {}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        ours = TextClassifier(units=64, epochs=1, ngrams=False, verbose=0)
        Sweep(ours, {"units": [32, 128]}, folder, oracle="grid").search(reviews)
        seconds["ours"], start = time.perf_counter() - start, time.perf_counter()
        plain_sweep(reviews, [64, 32, 128], folder)
        seconds["plain Keras Tuner"] = time.perf_counter() - start
    rows = ([name, value, 3 * 3600 / value, value / seconds["ours"]] for name, value in seconds.items())
    table(
        "Three trials of one epoch on the reviews, set-up included",
        ["Sweep", "Seconds", "Trials an hour", "x ours"],
        rows,
    )


def memory() -> None:
    texts, peaks, process = pd.read_csv(data_file("sms_spam/all.csv"))[:600], {}, psutil.Process()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        space = {"learning_rate": {"min": 1e-3, "max": 1e-2}}
        sweep = Sweep(
            TextClassifier(units=32, epochs=1, verbose=0), space, folder, oracle="random", trials=51, folds=1
        )
        search = pool.submit(sweep.search, texts)
        while not search.done():
            done = sum(len(file.read_bytes().splitlines()) - 1 for file in Path(folder).glob("*/trials.csv"))
            with suppress(psutil.NoSuchProcess):
                used = sum(each.memory_info().rss for each in [process, *process.children()]) / 1e6
                peaks[done] = max(peaks.get(done, 0), used)
            time.sleep(0.1)
        search.result()
    early, late = (max(used for done, used in peaks.items() if done <= trials) for trials in (5, 50))
    table(
        "Peak memory of chief and worker, MB",
        ["After 5 trials", "After 50", "Growth"],
        [[early, late, f"{late / early - 1:.0%}"]],
    )


def gain(name: str) -> list:
    if name == "banking77":
        estimator, files = TextClassifier(), ["banking77/train.csv", "banking77/test.csv"]
    elif name == "OSULeaf":
        estimator, files = (
            SequenceClassifier(),
            [f"ucr/OSULeaf/OSULeaf_{part}.ts" for part in ("TRAIN", "TEST")],
        )
    else:
        estimator, files = (
            Forecaster(24, "value", "t", "series", season=12),
            ["tourism_monthly/train.csv.gz", "tourism_monthly/test.csv"],
        )
    data, test = (estimator.set_params(verbose=0).read(data_file(file)) for file in files)
    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(estimator, folder=folder, minutes=10, trials=1000).fit(data, test)
    metric = estimator.headline_metric[0]
    scores = [
        f"{model.evaluate(test)[metric]:.4f}"
        for model in (clone(estimator).train(data, test), sweep.best_estimator_)
    ]
    return [
        name,
        metric,
        len(sweep.trials_),
        *scores,
        " ".join(f"{key}={value}" for key, value in sweep.best_settings_.items()),
    ]


def main() -> None:
    sets = ["banking77", "OSULeaf", "tourism_monthly"]
    parts = sys.argv[1:] or ["memory", "speed", *sets]
    for part in (memory, speed):
        if part.__name__ in parts:
            part()
    if chosen := [name for name in sets if name in parts]:
        table(
            "Ten minutes, scored on test data",
            ["Data", "Metric", "Trials", "Defaults", "Winner", "Its settings"],
            map(gain, chosen),
        )


if __name__ == "__main__":
    main()
