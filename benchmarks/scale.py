"""Seconds and peak memory of every command and its methods, from 200 rows to ten times a usual size."""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from benchmarks.common import run_measured, table

SMALL = 200
SIZES = ("small", "usual", "large")
COMMANDS = {
    "train": "train {task} --data {data} --out {run} {settings}",
    "evaluate": "evaluate {run} --data {data}",
    "predict": "predict {run} --data {data} --out {run}-answers",
    "export": "export {run}",
    "explain": "explain {run} --data {data} --first 10 --out {run}.csv",
    "backtest": "backtest {run} --data {data}",
    "generate": "generate {run}",
}
EVERY_TASK = ("train", "evaluate", "predict", "export")


@dataclass(frozen=True)
class Case:
    maker: str  # a function of `scale_data`, which writes that many rows at a path
    file: str
    usual: int
    also: tuple[str, ...] = ("explain",)  # commands beyond those of every task
    settings: str = ""


CASES = {
    "text": Case("reviews", "reviews.csv", 25_000),
    "sequence": Case("labelled_waves", "waves.csv", 10_000),
    "regression": Case("measured_waves", "waves.csv", 10_000),
    "speech": Case("clips", "clips", 2_000),
    "forecast": Case("loads", "loads.csv", 1_000_000, ("explain", "backtest"), "horizon=24"),
    "tagging": Case("tagged_sentences", "tokens.txt", 4_000, ()),
    "language": Case("lines", "lines.csv", 10_000, ("generate",)),
    "translation": Case("pronounced_words", "pairs.csv", 10_000, ()),
    "video": Case("digit_clips", "clips.npy", 10_000, ()),
}


def write_data(maker: str, path: Path, rows: int) -> None:
    from benchmarks import scale_data

    getattr(scale_data, maker)(path, rows)


def apart(function: Callable, *arguments: object) -> None:
    """A child's peak memory starts from its parent's, so the parent must never hold the data."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(function, arguments)


def measure(task: str, size: str, commands: list[str]) -> Iterator[list]:
    case = CASES[task]
    rows = {"small": SMALL, "usual": case.usual, "large": 10 * case.usual}[size]
    with tempfile.TemporaryDirectory() as folder:
        data, run = Path(folder, case.file), Path(folder, "run")
        apart(write_data, case.maker, data, rows)
        for command in (*EVERY_TASK, *case.also):
            if command == "train" or command in commands:  # The others need its run.
                words = COMMANDS[command].replace("{settings}", case.settings).split()
                line = [word.format(task=task, data=data, run=run) for word in words]
                seconds, peak, output = run_measured(
                    [sys.executable, "-m", "benchmarks.timed_command", task, *line]
                )
                methods = json.loads(output.splitlines()[-1]).items()
                yield [
                    task,
                    f"{rows:,}",
                    command,
                    seconds,
                    peak,
                    ", ".join(f"{name} {spent:.1f}" for name, spent in methods),
                ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in (("tasks", CASES), ("sizes", SIZES), ("commands", COMMANDS)):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    options = parser.parse_args()
    pairs = product(options.sizes, options.tasks)
    rows = (row for size, task in pairs for row in measure(task, size, options.commands))
    table("Whole commands", ["Task", "Rows", "Command", "Seconds", "Peak MB", "Seconds in methods"], rows)


if __name__ == "__main__":
    main()
