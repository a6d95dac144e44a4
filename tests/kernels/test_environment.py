"""The kernel with a corrupt or unwritable cache, after `fork`, and after the main thread has ended."""

import subprocess
import sys
import threading
from concurrent.futures import Future

import pytest
from numba.core import caching, config

from lstm_toolkit.kernels.target import compiled, entry_point
from lstm_toolkit.kernels.thread_pool import ThreadPool
from tests import faults


@compiled
def add_one(value):
    return value + 1


def count_cache_hits():
    """Call a new dispatcher of `add_one`, as a new process would."""
    dispatcher = entry_point(add_one)
    assert dispatcher(41) == 42
    return len(dispatcher.stats.cache_hits)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:200] + bytes(200) + content[400:],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_is_recompiled_and_repaired(cache_directory, suffix, corruption):
    count_cache_hits()
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_entry_of_another_signature_is_not_loaded(cache_directory):
    dispatcher = entry_point(add_one)
    dispatcher(1), dispatcher(1.5)
    integer_entry, float_entry = sorted(cache_directory.rglob("*.nbc"))
    integer_entry.write_bytes(float_entry.read_bytes())
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_kernel_runs_without_writable_cache_directory(monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", faults.no_space)
    assert count_cache_hits() == 0


def test_kernel_runs_when_cache_write_fails(cache_directory):
    with faults.room_for(100):
        assert count_cache_hits() == 0
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_pool_runs_all_tasks_concurrently():
    pool = ThreadPool()
    for task_count in [1, 3, 2, 8, 4, 9] * 20:
        barrier = threading.Barrier(task_count + 1, timeout=30)
        with pool.lock:
            pool.submit_tasks([(Future(), barrier.wait) for _ in range(task_count)])
            barrier.wait()
    assert len(pool._queues) == 9


_PROGRAM = """
import atexit, os, signal, threading
import numpy as np
from lstm_toolkit import kernels
from lstm_toolkit.kernels import team

rng = np.random.default_rng(0)
x, h, kernel, recurrent = (
    rng.normal(0, 0.1, shape).astype("float32") for shape in [(64, 30, 64), (64, 64), (64, 256), (64, 256)]
)

def run_forward(thread_count):
    options = kernels.Options(threads=thread_count)
    return kernels.forward(kernels.Batch(x, h, h), kernels.Weights(kernel, recurrent), options)[1]

def check_output(name, thread_count):
    np.testing.assert_allclose(run_forward(thread_count), expected, atol=1e-6)
    print(name, len(team._pool._queues) > 0, flush=True)

expected = run_forward(1)
check_output("parent", 2)
with team._pool.lock:  # as if another thread were inside the kernel
    if os.fork() == 0:
        signal.alarm(60)
        check_output("child", 2)
        os._exit(0)
os.wait()
atexit.register(check_output, "atexit", 4)
threading.Thread(target=lambda: (threading.main_thread().join(), check_output("thread", 3))).start()
"""


def test_teams_run_after_fork_and_after_main_thread_ends():
    result = subprocess.run([sys.executable, "-c", _PROGRAM], capture_output=True, text=True, timeout=600)
    assert result.stdout.splitlines() == ["parent True", "child True", "thread True", "atexit True"], (
        result.stderr
    )
