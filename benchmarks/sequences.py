"""`SequenceClassifier` at its defaults on five sets of the UCR and UEA archives."""

import argparse
import time

import keras
import numpy as np

from benchmarks.common import data_file, table
from benchmarks.official_split import score_all_rows
from lstm_toolkit import SequenceClassifier
from lstm_toolkit.tasks.classification.labels import encode
from lstm_toolkit.tasks.sequence.learning import run
from lstm_toolkit.training.prediction import Predictor

SETS = ["GunPoint", "OSULeaf", "JapaneseVowels", "BasicMotions", "PLAID"]
HEADER = ["Data", "Accuracy", "Worst seed", "LSTM alone", "Filters alone", "Baseline", "Log loss", "Seconds"]


def accuracy_of_each_path(network: keras.Model, sequences: np.ndarray, truth: np.ndarray) -> list[float]:
    """The paths train apart, so each one's scores are those of a model that has no other."""
    paths = [
        keras.Model(network.input, network.get_layer(name).output) for name in ("scores", "filter_scores")
    ]
    return [np.mean(run(Predictor(path), sequences).argmax(axis=1) == truth) for path in paths]


def figures(model, test, metrics: dict, seconds: float) -> list[float]:
    """One trained model's figures, in the order of `HEADER` from the accuracy on."""
    examples = model._given(test)
    sequences, network = examples.inputs, model.model_
    if isinstance(network.layers[-1], keras.Model):  # Speech: the same network, behind a spectrogram.
        sequences, network = model._spectrograms(network.get_layer("log_mel"), sequences), network.layers[-1]
    alone = accuracy_of_each_path(network, sequences, encode(examples.targets, model.classes_, several=False))
    own, baseline = metrics["model"], metrics["baseline"]
    return [own["accuracy"], own["accuracy"], *alone, baseline["accuracy"], own["log_loss"], seconds]


def measure(estimator: type, training, test, seeds: int, **settings) -> np.ndarray:
    """Means over seeds. The seconds cover reading, training, scoring and the baseline."""
    runs = []
    for seed in range(seeds):
        start, model = time.perf_counter(), estimator(seed=seed, verbose=0, **settings)
        data = model.read(training)
        metrics = score_all_rows(model.fit(data), data, model.read(test))
        seconds = time.perf_counter() - start
        runs.append(figures(model, model.read(test), metrics, seconds))
    summary = np.mean(runs, axis=0)
    summary[1] = np.min(runs, axis=0)[1]
    return summary


def row(name: str, summary: np.ndarray) -> list[str]:
    return [name, *(f"{value:.3f}" for value in summary[:-1]), f"{summary[-1]:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    def rows():
        summaries = []
        for name in options.sets:
            files = [data_file(f"ucr/{name}/{name}_{part}.ts") for part in ("TRAIN", "TEST")]
            summaries.append(measure(SequenceClassifier, *files, options.seeds))
            yield row(name, summaries[-1])
        yield row("Mean", np.mean(summaries, axis=0))

    table(f"Sequence classification, mean of {options.seeds} seeds", HEADER, rows())


if __name__ == "__main__":
    main()
