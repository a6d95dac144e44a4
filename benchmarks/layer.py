"""The layer's forward and backward pass beside PyTorch and Keras. Shapes: batch, time, features, units."""

import statistics
import sys
from collections.abc import Iterator

import keras
import numpy as np

from benchmarks.common import race, run_measured, table
from benchmarks.steps import inputs, keras_step, torch_step
from lstm_toolkit import layers
from lstm_toolkit.kernels import memory, products, target
from lstm_toolkit.kernels.matrices import Matrix
from lstm_toolkit.kernels.team import Member
from lstm_toolkit.layers.compiled import thread_count

SHAPES = [(32, 200, 64, 64), (32, 200, 128, 128), (128, 96, 7, 128), (64, 100, 256, 512)]
HEADER = ["Shape", "Output", "Ours, ms", "GFLOP/s", "PyTorch, ms", "Keras, ms", "x PyTorch", "x Keras"]


def compare(shape: tuple, sequences: bool, **timing: float) -> list:
    batch, time, features, units = shape
    x = inputs(batch, time, features)
    ms = race(
        {
            "ours": keras_step(layers.LSTM(units, return_sequences=sequences), x),
            "torch": torch_step(x, units, sequences),
            "keras": keras_step(keras.layers.LSTM(units, return_sequences=sequences), x),
        },
        **timing,
    )
    rate = 24 * batch * time * (features + units) * units / ms["ours"] / 1e6
    output = "sequence" if sequences else "last"
    return [
        shape,
        output,
        ms["ours"],
        rate,
        ms["torch"],
        ms["keras"],
        ms["torch"] / ms["ours"],
        ms["keras"] / ms["ours"],
    ]


@target.compiled
def _multiply_in_cache(a: Matrix, b: Matrix, c: Matrix) -> None:
    for _ in range(5000):
        products.multiply(Member(0, 0, 1, 0, 1, 0, Matrix(0, 0)), c, a, b, 12, 128, (0, 64), False)


def peak() -> float:
    """GFLOP/s of one core on a product that fits its L1 cache, times the cores."""
    import numba

    buffer, matrices = memory.carve(((12, 128), (128, 64), (12, 64)))
    buffer[:] = 0.5
    run = numba.njit(lambda a, b, c: _multiply_in_cache(a, b, c))
    return thread_count() * 5000 * 2 * 12 * 128 * 64 / race({"peak": lambda: run(*matrices)})["peak"] / 1e6


def headline() -> None:
    rows = [compare(shape, False, rounds=4) for shape in SHAPES]
    means = [statistics.geometric_mean(row[column] for row in rows) for column in (-2, -1)]
    table(f"Main shapes (peak {peak():.0f} GFLOP/s)", HEADER, [*rows, ["geometric mean", *[""] * 5, *means]])


def imdb_lengths() -> Iterator[list]:
    from lstm_toolkit.tasks.text.example import movie_reviews

    lengths = (
        movie_reviews()["text"].sample(32, random_state=0).str.split().str.len().clip(upper=800).to_numpy()
    )
    mask = np.arange(lengths.max()) < lengths[:, None]
    for size in (64, 128):
        x = inputs(*mask.shape, size)
        ms = race(
            {
                "ours": keras_step(layers.LSTM(size), x, mask),
                "padded": torch_step(x, size, False),
                "packed": torch_step(x, size, False, lengths.tolist()),
            }
        )
        yield [
            (*x.shape, size),
            f"{mask.mean():.0%}",
            *ms.values(),
            min(ms["padded"], ms["packed"]) / ms["ours"],
        ]


def variants() -> Iterator[list]:
    cases = {
        "peephole": (layers.LSTM, {"peephole": True}),
        "projection": (layers.LSTM, {"projection": 32}),
        "multiplicative": (layers.MultiplicativeLSTM, {}),
        "both dropouts": (layers.LSTM, {"dropout": 0.2, "recurrent_dropout": 0.2}),
    }
    for name, (kind, settings) in cases.items():
        for *shape, units in SHAPES[:3]:
            x = inputs(*shape)
            generic = keras.layers.RNN(kind.cell_class(units, **settings))
            ms = race(
                {"ours": keras_step(kind(units, **settings), x), "rnn": keras_step(generic, x)}, rounds=2
            )
            yield [name, (*shape, units), *ms.values(), ms["rnn"] / ms["ours"]]


def bfloat16() -> Iterator[list]:
    for *shape, units in SHAPES:
        x = inputs(*shape)
        ms = race(
            {dtype: keras_step(layers.LSTM(units, dtype=dtype), x) for dtype in ("float32", "mixed_bfloat16")}
        )
        yield [(*shape, units), *ms.values(), ms["float32"] / ms["mixed_bfloat16"]]


_NEW_PROCESS = """
import time, {package}.layers
from benchmarks.steps import inputs, keras_step
*shape, units = {shape}
step = keras_step({package}.layers.LSTM(units), inputs(*shape))
for _ in range(5):
    start = time.perf_counter()
    step()
    print(time.perf_counter() - start)
"""


def new_process() -> Iterator[list]:
    for shape in [*SHAPES[1::2], (256, 400, 64, 128)]:
        row: list = [shape]
        for package in ("lstm_toolkit", "keras"):
            program = _NEW_PROCESS.format(shape=shape, package=package)
            _, megabytes, output = run_measured([sys.executable, "-c", program])
            first, *later = map(float, output.split())
            row += [megabytes, first - statistics.median(later)]
        yield row


def main() -> None:
    # First, because a child's peak memory starts from its parent's.
    header = [
        "Shape",
        "Ours: peak MB",
        "Ours: first call, extra s",
        "Keras: peak MB",
        "Keras: first call, extra s",
    ]
    table("A new process, cache warm", header, new_process())
    headline()
    header = ["Shape", "Real steps", "Ours, ms", "PyTorch padded, ms", "PyTorch packed, ms", "x the better"]
    table("Lengths of 32 IMDB reviews in one padded batch", header, imdb_lengths())
    table("Variants", ["Cell", "Shape", "Ours, ms", "In keras.layers.RNN, ms", "x"], variants())
    table("bfloat16", ["Shape", "float32, ms", "mixed_bfloat16, ms", "x"], bfloat16())


if __name__ == "__main__":
    main()
