"""What the suites share: the data folder, fair timing and Markdown tables."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
DATA = Path(os.environ.get("BENCH_DATA") or ROOT.parent / "shared" / "data")


def data_file(name: str) -> Path:
    if not (DATA / name).exists():
        sys.exit(f"{DATA / name} is missing. Set BENCH_DATA to the folder that docs/benchmarks.md describes.")
    return DATA / name


def machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("tensorflow", "keras", "numba", "torch") if find_spec(name)
    )
    return f"{get_host_cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}"


def race(
    contenders: dict[str, Callable[[], object]], rounds: int = 3, seconds: float = 0.25
) -> dict[str, float]:
    """Milliseconds a call: the best of each contender's medians, over rounds in which they take turns."""
    best = dict.fromkeys(contenders, float("inf"))
    for call in contenders.values():
        call()
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(0.05)  # The idle threads of the contender before spin for a while.
            times: list[float] = []
            while len(times) < 2 or sum(times) < seconds:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], 1000 * statistics.median(times))
    return best


def run_measured(command: list[str]) -> tuple[float, float, str]:
    """Run a command. Returns its seconds, its peak memory in MB and its standard output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output


def table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (
            f"{cell:.0f}"
            if isinstance(cell, float) and cell >= 100
            else f"{cell:#.3g}"
            if isinstance(cell, float)
            else str(cell)
            for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)
