"""`LanguageModel` at its defaults on Tiny Shakespeare, its last tenth held out. Arguments name the cells."""

import sys
import time

from benchmarks.common import data_file, race, table
from lstm_toolkit import LanguageModel


def row(cell: str) -> list:
    start, model = time.perf_counter(), LanguageModel(cell=cell, verbose=0)
    model.train(model.read(data_file("tiny_shakespeare/input.txt")))
    seconds = time.perf_counter() - start
    lengths = (500, 5000)
    taken = race({str(n): lambda n=n: model.generate(length=n, seed=0) for n in lengths}, rounds=1)
    losses = (f"{model.metrics_[whose]['loss']:.3f}" for whose in ("model", "baseline"))
    return [cell, *losses, seconds, *(1000 * taken[str(n)] / n for n in lengths)]


def main() -> None:
    header = ["Cell", "Model", "Kneser-Ney", "Seconds", "µs a character, writing 500", "Writing 5,000"]
    table("Nats a character", header, map(row, sys.argv[1:] or ["lstm", "peephole", "multiplicative"]))


if __name__ == "__main__":
    main()
