"""Each limit that the manual states is refused quickly, and within 512 MiB."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The message's words, and the manual's.
EXPECTED = {
    "text": ("limit is 10,000,000", "10 million characters"),
    "steps": ("limit is 250,000", "250,000 steps"),
    "steps in .ts": ("line 2: A sequence has 10,000,001 steps", "250,000 steps"),
    "features in .ts": ("limit is 2,000", "2,000 features"),
    "columns": ("limit is 300,000", "300,000"),
    "classes": ("limit is 5000", "5,000"),
    "horizon": ("at most 5000", "5,000 steps"),
    "a year among many": ("row 999: '9024-01-01 00:16:39' lies far", "mistyped year"),
    "a year among few": ("over 50,000,000 empty steps", "50 million"),
    "line": ("over 64 MiB", "64 MiB"),
    "gzip": ("more than 2 GiB", "2 GiB"),
    "zstd": ("more than 2 GiB", "2 GiB"),
    "xlsx": ("more than 2 GiB", "2 GiB"),
    "clip": ("limit is 600 s", "10 minutes"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, "-m", "tests.data.past_limits", tmp_path_factory.mktemp("limits")]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap on memory.")
@pytest.mark.parametrize("name", EXPECTED)
def test_past_a_limit(outcomes, name):
    (message, seconds), (said, stated) = outcomes[name], EXPECTED[name]
    assert said in message
    assert seconds < 15
    assert stated in (ROOT / "docs/data.md").read_text("utf-8").partition("## Limits")[2]
