"""Why LSTMs exist: recall one event after a gap full of distractions.

The first step shows one of 8 symbols. Each later step shows one of 8 other symbols at random. The
network must name the first at the end; chance is 12.5%. Every batch is new, and so is the test data.
"""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from benchmarks.common import RESULTS, table
from lstm_toolkit.layers import LSTM, MultiplicativeLSTM
from lstm_toolkit.training import loop
from lstm_toolkit.training.prediction import Predictor

GAPS, SYMBOLS, UNITS, STEPS = (10, 30, 100, 300, 1000), 8, 32, 400
CELLS: dict[str, Callable[[int], keras.Layer]] = {
    "simple RNN": lambda gap: keras.layers.SimpleRNN(UNITS),
    "GRU": lambda gap: keras.layers.GRU(UNITS),
    "LSTM, Keras's initialisation": lambda gap: LSTM(UNITS),
    "LSTM, chrono": lambda gap: LSTM(UNITS, chrono=gap),
    "peephole, chrono": lambda gap: LSTM(UNITS, chrono=gap, peephole=True),
    "projection, chrono": lambda gap: LSTM(UNITS, chrono=gap, projection=UNITS // 2),
    "multiplicative, chrono": lambda gap: MultiplicativeLSTM(UNITS, chrono=gap),
}


def sample(rng: np.random.Generator, rows: int, gap: int) -> tuple[np.ndarray, np.ndarray]:
    symbols = rng.integers(SYMBOLS, 2 * SYMBOLS, (rows, gap + 1))
    symbols[:, 0] -= SYMBOLS
    return np.eye(2 * SYMBOLS, dtype=np.float32)[symbols], symbols[:, 0]


def accuracy(cell: str, gap: int) -> float:
    keras.utils.set_random_seed(0)
    x = keras.Input((None, 2 * SYMBOLS))
    model = keras.Model(x, keras.layers.Dense(SYMBOLS)(CELLS[cell](gap)(x)))
    schedule = loop.Schedule(epochs=1, steps_per_epoch=STEPS, learning_rate=0.02, seed=0)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits
    loop.fit(model, loss, lambda rng: (sample(rng, 32, gap) for _ in range(STEPS)), schedule)
    x, y = sample(np.random.default_rng(1), 1000, gap)
    return 100 * float((Predictor(model)(x).argmax(axis=1) == y).mean())


def main() -> None:
    results = {cell: [accuracy(cell, gap) for gap in GAPS] for cell in CELLS}
    rows = ([cell, *(f"{value:.1f}" for value in values)] for cell, values in results.items())
    table(f"Recall in %, after {STEPS} batches of 32", ["Cell", *(f"gap {gap}" for gap in GAPS)], rows)
    figure = Figure((7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for (cell, values), marker in zip(results.items(), "osD^v<>", strict=True):
        axes.plot(GAPS, values, marker=marker, label=cell, alpha=0.8)
    axes.set(xscale="log", xlabel="gap, in steps", ylabel="recall, %", ylim=(0, 105))
    axes.set_xticks(GAPS, map(str, GAPS))
    figure.legend(loc="outside right center", frameon=False)
    RESULTS.mkdir(exist_ok=True)
    figure.savefig(RESULTS / "recall.png", dpi=100)


if __name__ == "__main__":
    main()
