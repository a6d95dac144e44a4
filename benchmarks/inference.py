"""Prediction, streaming and exports beside the same networks in stock Keras, PyTorch and ONNX Runtime.

Arguments name the parts to run: text, layer, model, sequence, quantize. Speed needs no good weights, so the
timed models train for one epoch.
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pandas as pd
import tensorflow as tf
import torch
from sklearn.datasets import load_digits
from torch import nn

from benchmarks.common import data_file, race, table
from lstm_toolkit import SequenceClassifier, TextClassifier
from lstm_toolkit.data.batching import pad, prediction_batches
from lstm_toolkit.layers import LSTM
from lstm_toolkit.streaming import stream_layer
from lstm_toolkit.tasks.text.example import movie_reviews

FEATURES, UNITS, CLASSES = 64, 128, 10
SHORT_TEXT = ["A joy from start to finish, and very well acted too."]
RNG = np.random.default_rng(0)


def rows(times: dict[str, float], scale: float = 1.0) -> Iterator[list]:
    """Each contender's time, and that over the first one's."""
    first = next(iter(times.values()))
    return ([name, scale * time, time / first] for name, time in times.items())


def text_peers(ours: TextClassifier) -> dict[str, Callable]:
    """Both get a plain Python tokeniser, and batches sorted by length, which they need not mask or pack."""
    chosen, embedded = ours.chosen_, ours.model_.get_layer("embedding").input_dim
    size, units, limit = chosen["embedding_size"], chosen["units"], chosen["max_tokens"]
    ids = {word: number for number, word in enumerate(ours.vocabulary_[: embedded - 2], 2)}
    find = re.compile(r"[\w']+|\S").findall

    def batches(texts: list[str], steps: int) -> Iterator[np.ndarray]:
        words = (find(text.lower().replace("<br />", " "))[-limit:] for text in texts)
        encoded = [np.fromiter(map(ids.get, each, repeat(1)), np.int32, len(each)) for each in words]
        for batch in prediction_batches(np.array([len(row) for row in encoded]), steps):
            yield pad([encoded[row] for row in batch])

    stock = keras.Sequential(
        [
            keras.Input((None,), dtype="int32"),
            keras.layers.Embedding(embedded, size),
            keras.layers.Bidirectional(keras.layers.LSTM(units, return_sequences=True)),
            keras.layers.GlobalMaxPooling1D(),
            keras.layers.Dense(2, "softmax"),
        ]
    )
    traced = tf.function(stock, input_signature=[tf.TensorSpec([None, None], tf.int32)])
    embedding, head = nn.Embedding(embedded, size), nn.Linear(2 * units, 2)
    lstm = nn.LSTM(size, units, bidirectional=True)

    @torch.inference_mode()
    def in_pytorch(words: np.ndarray) -> torch.Tensor:
        return head(lstm(embedding(torch.from_numpy(words.T.copy())))[0].amax(0)).softmax(1)

    return {
        "PyTorch": lambda texts: [in_pytorch(batch) for batch in batches(texts, 16_384)],
        "stock Keras in a tf.function": lambda texts: [traced(batch) for batch in batches(texts, 65_536)],
        "stock Keras, predict": lambda texts: [
            stock.predict(batch, verbose=0) for batch in batches(texts, 1)
        ],
    }


def text() -> None:
    training = movie_reviews().sample(5000, random_state=0)
    alone, default = (
        TextClassifier(epochs=1, ngrams=both, verbose=0).fit(training) for both in (False, True)
    )
    contenders = {"ours": alone.predict, "ours with its n-gram path, the default": default.predict}
    contenders |= text_peers(alone)
    times = race({name: lambda predict=predict: predict(SHORT_TEXT) for name, predict in contenders.items()})
    table("One short text", ["Model", "ms", "x ours"], rows(times))

    del contenders["stock Keras, predict"]  # It cannot take batches of different lengths in one call.
    reviews = pd.read_csv(data_file("imdb/test.csv.gz"))["text"].tolist()
    times = race(
        {name: lambda predict=predict: predict(reviews) for name, predict in contenders.items()}, rounds=1
    )
    table(f"{len(reviews):,} reviews, tokenising included", ["Model", "Seconds", "x ours"], rows(times, 1e-3))


def layer() -> None:
    ours, x = LSTM(UNITS), np.float32(RNG.normal(size=(1, FEATURES)))
    ours.build((None, None, FEATURES))
    stream, cell, lstm = stream_layer(ours, 1), nn.LSTMCell(FEATURES, UNITS), nn.LSTM(FEATURES, UNITS)
    given, state = torch.from_numpy(x), (torch.zeros(1, UNITS), torch.zeros(1, UNITS))
    stock = keras.layers.LSTMCell(UNITS)
    tensors = tf.constant(x), [tf.zeros((1, UNITS)), tf.zeros((1, UNITS))]
    traced = tf.function(stock).get_concrete_function(*tensors)
    contenders = {
        "ours, stream_layer": lambda: stream.step(x),
        "PyTorch, LSTMCell": lambda: cell(given, state),
        "PyTorch, LSTM": lambda: lstm(given, state),
        "stock Keras, LSTMCell in a tf.function": lambda: traced(*tensors),
    }
    with torch.inference_mode():
        table(
            f"One step of the layer, {FEATURES} features, {UNITS} units",
            ["Layer", "µs", "x ours"],
            rows(race(contenders), 1e3),
        )


def sequence_model(folder: Path, **settings: object) -> SequenceClassifier:
    x = RNG.normal(size=(4 * CLASSES, 200, FEATURES))
    model = SequenceClassifier(units=UNITS, bidirectional=False, epochs=1, verbose=0, **settings)
    model.fit(x, np.arange(len(x)) % CLASSES).export(folder, "onnx")
    return model


def plain_peers() -> tuple[keras.Model, nn.Module]:
    """LSTM, Dense and softmax, as in `network=plain`, but with no scaling or filling of gaps."""
    dense = [keras.layers.Dense(UNITS, "relu"), keras.layers.Dense(CLASSES, "softmax")]
    stock = keras.Sequential([keras.Input((None, FEATURES)), keras.layers.LSTM(UNITS), *dense])
    return stock, nn.Sequential(nn.Linear(UNITS, UNITS), nn.ReLU(), nn.Linear(UNITS, CLASSES), nn.Softmax(-1))


def model_step(folder: Path, plain: SequenceClassifier) -> None:
    x, contenders = np.float32(RNG.normal(size=(1, FEATURES))), {}
    for name, model in {"plain": plain, "convolutional": sequence_model(folder / "convolutional")}.items():
        stream, session = model.stream(1), onnxruntime.InferenceSession(folder / name / "step.onnx")
        request = {"values": x, "state": stream.state}
        contenders[f"{name}, stream()"] = lambda stream=stream: stream.step(x)
        contenders[f"{name}, ONNX export"] = lambda session=session, request=request: session.run(
            None, request
        )
    cell, head = nn.LSTMCell(FEATURES, UNITS), plain_peers()[1]
    given, state = torch.from_numpy(x), (torch.zeros(1, UNITS), torch.zeros(1, UNITS))
    contenders["plain, PyTorch"] = lambda: head(cell(given, state)[0])
    with torch.inference_mode():
        table(
            "One step of a whole model",
            ["Network and runtime", "µs", "x the first"],
            rows(race(contenders), 1e3),
        )


def whole_sequence(folder: Path) -> None:
    x, (stock, head), lstm = (
        np.float32(RNG.normal(size=(1, 200, FEATURES))),
        plain_peers(),
        nn.LSTM(FEATURES, UNITS),
    )
    stock.export(folder / "stock", verbose=False)
    loaded, session = (
        tf.saved_model.load(folder / "stock"),
        onnxruntime.InferenceSession(folder / "plain" / "model.onnx"),
    )
    tensor, given = tf.constant(x), torch.from_numpy(x).transpose(0, 1)
    contenders = {
        "our ONNX export": lambda: session.run(None, {"sequences": x}),
        "stock Keras SavedModel": lambda: loaded.serve(tensor),
        "PyTorch": lambda: head(lstm(given)[0][-1]),
    }
    with torch.inference_mode():
        table("One sequence of 200 steps, network=plain", ["Model", "ms", "x ours"], rows(race(contenders)))


def quantization_costs() -> Iterator[list]:
    reviews = pd.read_csv(data_file("imdb/test.csv.gz")).sample(2000, random_state=0)
    text_model = TextClassifier(epochs=2, verbose=0).fit(movie_reviews().sample(5000, random_state=0))
    digits = load_digits()
    digit_model = SequenceClassifier(epochs=10, verbose=0).fit(digits.images[:1000], digits.target[:1000])
    cases = {
        "2,000 reviews": (text_model, (reviews["text"], reviews["label"])),
        "797 digits": (digit_model, (digits.images[1000:], digits.target[1000:])),
    }
    for name, (model, data) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            cost = model.export(Path(folder, "litert"), "litert", quantize=True, data=data)
        for kind in ("float32", "int8"):
            yield [
                name,
                kind,
                cost[kind]["bytes"] / 1e6,
                f"{cost[kind]['accuracy']:.2%}",
                cost[kind]["log_loss"],
            ]


def main() -> None:
    parts = sys.argv[1:] or ["text", "layer", "model", "sequence", "quantize"]
    if "text" in parts:
        text()
    if "layer" in parts:
        layer()
    if {"model", "sequence"} & set(parts):
        with tempfile.TemporaryDirectory() as name:
            plain = sequence_model(Path(name, "plain"), network="plain")
            if "model" in parts:
                model_step(Path(name), plain)
            if "sequence" in parts:
                whole_sequence(Path(name))
    if "quantize" in parts:
        table(
            "LiteRT's quantisation", ["Data", "Weights", "MB", "Accuracy", "Log loss"], quantization_costs()
        )


if __name__ == "__main__":
    main()
