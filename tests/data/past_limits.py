"""Run by `test_limits.py`: goes past each limit under a cap on memory, and prints what happened as JSON."""

import gzip
import json
import resource
import sys
import time
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import soundfile

from lstm_toolkit.data.long_frame import ReaderSettings, fit_reader
from lstm_toolkit.data.tables import read_table
from lstm_toolkit.data.ts_format import read_ts
from lstm_toolkit.data.wav import read_wav
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.classification.labels import read_labels
from lstm_toolkit.tasks.forecast.settings import ForecasterSettings
from lstm_toolkit.tasks.sequence.arrays import as_sequences
from lstm_toolkit.tasks.text.inputs import as_texts

FOLDER, MIB = Path(sys.argv[1]), 2**20


def written(name, content):
    (FOLDER / name).write_bytes(content)
    return FOLDER / name


def workbook():
    """Its one part says that it unpacks to 3 GiB."""
    with zipfile.ZipFile(FOLDER / "a.xlsx", "w") as book:
        book.writestr("[Content_Types].xml", "")
        book.filelist[0].file_size = 3 * 2**30
    return FOLDER / "a.xlsx"


def long_clip():
    soundfile.write(FOLDER / "a.flac", np.zeros(601 * 8000, np.int16), 8000)
    return FOLDER / "a.flac"


def with_a_mistyped_year(rows):
    times = list(pd.date_range("2024-01-01", periods=rows, freq="s").astype("str"))
    frame = pd.DataFrame({"time": [*times[:-1], "9" + times[-1][1:]], "y": 0.5})
    return fit_reader(frame, ReaderSettings(time="time", target="y"))


CASES = {
    "text": lambda: as_texts(["a " * 5_000_001]),
    "steps": lambda: as_sequences([np.zeros(250_001)]),
    "steps in .ts": lambda: read_ts(written("a.ts", b"@data\n" + b"0.5," * 10_000_000)),
    "features in .ts": lambda: read_ts(written("a.ts", b"@data\n" + b"1," * 200_000 + b":1" * 200_000)),
    "columns": lambda: read_table(written("a.csv", (b"0.5," * 400_000 + b"1\n") * 2)),
    "classes": lambda: read_labels([f"id {n}" for n in range(250_000)], 250_000),
    "horizon": lambda: ForecasterSettings(horizon=10**9).check(),
    "a year among many": lambda: with_a_mistyped_year(1000),
    "a year among few": lambda: with_a_mistyped_year(6),
    "line": lambda: read_table(written("a.gz", gzip.compress(b"a" * MIB) * 1000)),
    "gzip": lambda: read_table(written("a.gz", gzip.compress(b"1,2\n" * (MIB // 4)) * 20_000)),
    "zstd": lambda: read_table(written("a.zst", zstd.compress(b"1,2\n" * (MIB // 4)) * 20_000)),
    "xlsx": lambda: read_table(workbook()),
    "clip": lambda: read_wav(long_clip(), 8000),
}


def outcome(case):
    start = time.process_time()
    try:
        case()
    except InputError as error:
        return str(error), time.process_time() - start
    return "accepted", time.process_time() - start


if __name__ == "__main__":
    read_table(written("a.csv", b"a,b\n1,2\n"))  # Arrow reserves its address space at first use.
    cap = psutil.Process().memory_info().data + 512 * MIB
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    print(json.dumps({name: outcome(case) for name, case in CASES.items()}))
