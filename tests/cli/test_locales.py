"""A vocabulary and labels outside ASCII survive a system whose own encoding is not UTF-8."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

RUN = Path(__file__).parents[1] / "runs/stored/format_1/TextClassifier.zip"
TEXTS = ["the plot was superb", "Très-moyen, 糟糕"]  # The run holds its answers for these.
# The first load is in plain ASCII. Then `open` takes Windows' code page, as it does there.
PROGRAM = """
import builtins, io, locale, sys
import lstm_toolkit
from lstm_toolkit.cli.main import main

assert not sys.flags.utf8_mode and locale.getencoding().lower() != "utf-8"
model = lstm_toolkit.load("run")
model.classes_[0] = "\\u7cdf\\xe9"
model.save("ascii")

def open_as_windows(file, mode="r", buffering=-1, encoding=None, *rest, _open=io.open, **options):
    is_default = "b" not in mode and encoding in (None, "locale")
    return _open(file, mode, buffering, "cp1252" if is_default else encoding, *rest, **options)

builtins.open = io.open = open_as_windows
sys.stdout.reconfigure(encoding="cp1252")
lstm_toolkit.load("ascii").save("windows")
sys.exit(main(["predict", "windows", "--data", "texts.csv"]))
"""


def test_a_run_is_loaded_saved_and_used_under_other_encodings(tmp_path):
    shutil.unpack_archive(RUN, tmp_path / "run")
    pd.DataFrame({"review": TEXTS}).to_csv(tmp_path / "texts.csv", index=False)
    plain = os.environ | {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONIOENCODING": "",
    }
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=plain, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    found = pd.read_csv(io.BytesIO(done.stdout))
    assert (found["review"].tolist(), found.columns[3]) == (TEXTS, "probability_糟é")
    np.testing.assert_allclose(found.iloc[:, 3:], np.load(tmp_path / "run/answers.npy")[:2], atol=1e-3)
    first, last = (json.loads((tmp_path / run / "state.json").read_bytes()) for run in ("run", "windows"))
    assert last["vocabulary_"] == first["vocabulary_"]
    assert {"très", "糟"} <= set(last["vocabulary_"])
