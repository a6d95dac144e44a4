"""Run each named suite, or all of them, in a process of its own."""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import machine

SUITES = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if "def main(" in path.read_text("utf-8")
)
SUITES.remove("__main__")

names = sys.argv[1:] or SUITES
if unknown := set(names) - set(SUITES):
    sys.exit(f"No suite {', '.join(unknown)}. The suites are {', '.join(SUITES)}.")
print(machine(), flush=True)
sys.exit(max(subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]) for name in names))
