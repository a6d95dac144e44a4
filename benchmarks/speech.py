"""`AudioClassifier` at its defaults on the Free Spoken Digit Dataset."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import data_file, table
from benchmarks.sequences import HEADER, measure, row
from lstm_toolkit import AudioClassifier


def new_speaker_files(training: Path, test: Path, folder: Path) -> list[Path]:
    """The official split, less one speaker in training and the other five in the test."""
    tables = [pd.read_csv(file) for file in (training, test)]
    speaker = min(tables[0]["speaker"])
    parts = [tables[0][tables[0]["speaker"] != speaker], tables[1][tables[1]["speaker"] == speaker]]
    files = [folder / "train.csv", folder / "test.csv"]
    for part, file in zip(parts, files, strict=True):
        part.assign(path=[training.resolve().parent / path for path in part["path"]]).to_csv(
            file, index=False
        )
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    official = [data_file(f"fsdd/{part}.csv") for part in ("train", "test")]

    def rows():
        yield row("Official test set", measure(AudioClassifier, *official, seeds))
        with tempfile.TemporaryDirectory() as folder:
            files = new_speaker_files(*official, Path(folder))
            yield row("A new speaker, one seed", measure(AudioClassifier, *files, 1))

    table(f"Spoken digits, mean of {seeds} seeds", HEADER, rows())


if __name__ == "__main__":
    main()
