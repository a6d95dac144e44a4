"""The sentiment task: the whole command, its accuracy, and `fit` beside the same network in PyTorch."""

import math
import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from benchmarks.common import data_file, run_measured, table
from benchmarks.official_split import score_all_rows
from lstm_toolkit import TextClassifier, load
from lstm_toolkit.data.batching import prediction_batches, training_batches
from lstm_toolkit.tasks.text.encoding import Encoder, count_words
from lstm_toolkit.tasks.text.example import movie_reviews
from lstm_toolkit.tasks.text.network import with_words_dropped
from lstm_toolkit.training.optimizer import one_cycle


def whole_command(test: Path) -> list:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "lstm_toolkit",
            "train",
            "sentiment",
            f"--test={test}",
            f"--out={folder}/run",
        ]
        seconds, megabytes, _ = run_measured(command)
        metrics = score_all_rows(load(Path(folder, "run")), movie_reviews(), test)
    return [seconds, megabytes, *(f"{metrics[name]['accuracy']:.2%}" for name in ("model", "baseline"))]


def in_pytorch(fitted: TextClassifier, train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float]:
    """Seconds and accuracy, with our tokens, split, batches and schedule.

    It gets its fastest way: padded and time first rather than packed, with a sparse embedding and fused Adam.
    """
    import torch
    from torch import nn

    chosen, start = fitted.chosen_, time.perf_counter()
    examples = fitted._given(train)
    training, validation = fitted._validation_split(examples)
    count_words(examples.inputs[training])
    encoder = Encoder(fitted.vocabulary_, chosen["max_tokens"], characters=False)
    encoded, labels = encoder.encode(examples.inputs), torch.tensor(examples.targets == "positive").long()

    torch.manual_seed(0)
    embedding = nn.Embedding(len(fitted.vocabulary_) + 2, chosen["embedding_size"], sparse=True)
    nn.init.normal_(embedding.weight, std=chosen["embedding_spread"])
    lstm, head = (
        nn.LSTM(chosen["embedding_size"], chosen["units"], bidirectional=True),
        nn.Linear(2 * chosen["units"], 2),
    )
    dense = [*lstm.parameters(), *head.parameters()]
    optimizers = [torch.optim.SparseAdam(embedding.parameters()), torch.optim.Adam(dense, fused=True)]

    def scores(words: np.ndarray, rate: float) -> torch.Tensor:
        ids = torch.tensor(words.T).contiguous()
        x = embedding(ids) * nn.functional.dropout(torch.ones(len(words), chosen["embedding_size"]), rate)
        pooled = lstm(x)[0].masked_fill((ids == 0)[..., None], -1.0).max(dim=0).values
        return head(nn.functional.dropout(pooled, rate))

    @torch.no_grad()
    def accuracy(texts: object, rows: np.ndarray, truth: torch.Tensor) -> float:
        batches = [rows[batch] for batch in prediction_batches(texts.lengths[rows])]
        return sum(
            int((scores(texts.batch(b)["words"], 0).argmax(1) == truth[b]).sum()) for b in batches
        ) / len(rows)

    rng, step = np.random.default_rng(0), 0
    steps = chosen["epochs"] * math.ceil(len(training) / chosen["batch_size"])
    for _ in range(chosen["epochs"]):
        for batch in training_batches(encoded.lengths[training], chosen["batch_size"], rng):
            words = with_words_dropped(encoded.rows["words"][training[batch]], chosen["word_dropout"], rng)
            nn.functional.cross_entropy(scores(words, chosen["dropout"]), labels[training[batch]]).backward()
            nn.utils.clip_grad_norm_(dense, 1.0)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = chosen["learning_rate"] * one_cycle(step, steps)
                optimizer.step()
                optimizer.zero_grad()
            step += 1
        accuracy(encoded, validation, labels)
    seconds, truth = time.perf_counter() - start, torch.tensor(test["label"].to_numpy() == "positive").long()
    return seconds, accuracy(encoder.encode(test["text"].to_numpy()), np.arange(len(test)), truth)


def tutorial(train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float]:
    """Stock Keras: 20,000 words, 200 a review, Embedding(128), LSTM(64), Dense, three epochs."""
    keras.utils.set_random_seed(0)
    start = time.perf_counter()
    vectorise = keras.layers.TextVectorization(20_000, output_sequence_length=200)
    vectorise.adapt(train["text"].tolist())
    stack = [
        keras.layers.Embedding(20_000, 128, mask_zero=True),
        keras.layers.LSTM(64),
        keras.layers.Dense(1, "sigmoid"),
    ]
    model = keras.Sequential(stack)
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    model.fit(vectorise(train["text"].tolist()), train["label"].to_numpy() == "positive", epochs=3, verbose=0)
    seconds, truth = time.perf_counter() - start, test["label"].to_numpy() == "positive"
    return seconds, model.evaluate(vectorise(test["text"].tolist()), truth, batch_size=256, verbose=0)[1]


def fits(train: pd.DataFrame, test: pd.DataFrame) -> list[list]:
    start = time.perf_counter()
    ours = TextClassifier(ngrams=False, verbose=0).fit(train)
    results = {"ours, the LSTM alone": (time.perf_counter() - start, ours.score(test["text"], test["label"]))}
    results["the same in PyTorch"] = in_pytorch(ours, train, test)
    results["the tutorial model in stock Keras"] = tutorial(train, test)
    least = results["ours, the LSTM alone"][0]
    return [
        [name, seconds, seconds / least, f"{accuracy:.2%}"] for name, (seconds, accuracy) in results.items()
    ]


def main() -> None:
    test = data_file("imdb/test.csv.gz")
    table(
        "lstm-toolkit train sentiment", ["Seconds", "Peak MB", "Accuracy", "Baseline"], [whole_command(test)]
    )
    table(
        "fit, tokenising included",
        ["Model", "Seconds", "x ours", "Accuracy"],
        fits(movie_reviews(), pd.read_csv(test)),
    )


if __name__ == "__main__":
    main()
