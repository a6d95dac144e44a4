"""The kernel alone, against the NumPy oracle and that oracle's numerical derivatives."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from lstm_toolkit import kernels
from lstm_toolkit.kernels import Batch, Options, Weights, forward_pass, layout, memory, target
from tests import oracle


def random_case(rng, rows, time, features, units, variants=True):
    def maybe(value):
        return value if variants and rng.random() < 0.5 else None

    def normal(*shape, scale=1.0):
        return np.float32(rng.normal(size=shape) * scale)

    projection = maybe(int(rng.integers(1, 70)))
    width, multiplicative = projection or units, maybe(True)
    fed = units if multiplicative else width
    weights = Weights(
        normal(features, 4 * units, scale=features**-0.5),
        normal(fed, 4 * units, scale=fed**-0.5),
        maybe(normal(4 * units)),
        maybe(normal(3, units, scale=0.5)),
        projection and normal(units, width, scale=units**-0.5),
        multiplicative and normal(features, units, scale=features**-0.5),
        multiplicative and normal(width, units, scale=width**-0.5),
    )
    keeps = [maybe(np.float32(rng.random((rows, size)) < 0.7) * 1.4) for size in (features, width)]
    mask = maybe(oracle.awkward_mask(rng, rows, time))
    batch = Batch(normal(rows, time, features), normal(rows, width), normal(rows, units), mask, *keeps)
    return batch, weights, Options(*(rng.random(3) < 0.6).tolist(), maybe(0.8), bool(rng.random() < 0.25))


def expected(batch, weights, options):
    keep = (batch.input_keep, batch.state_keep)
    outputs, h, c, _ = oracle.run(weights._asdict(), *batch[:4], *options[1:4], keep)
    if options.maximum:
        real = (
            np.ones(outputs.shape[:2], bool)
            if batch.mask is None
            else batch.mask[:, :: -1 if options.reverse else 1]
        )
        largest = outputs.max(axis=1, keepdims=True, where=real[..., None], initial=-np.inf)
        return np.nan_to_num(largest, neginf=0), h, c
    return outputs[:, : None if options.sequences else 0], h, c


def check(rng, batch, weights, options, tolerance=2e-4):
    *results, tape = kernels.forward(batch, weights, options, record=True)
    for result, truth in zip(results, expected(batch, weights, options), strict=True):
        np.testing.assert_allclose(result, truth, atol=tolerance)
    for result, unrecorded in zip(results, kernels.forward(batch, weights, options), strict=False):
        np.testing.assert_array_equal(result, unrecorded)

    upstream = [np.float32(rng.normal(size=result.shape)) for result in results]
    *d_batch, d_weights = kernels.backward(batch, weights, options, tape, *upstream)

    def loss(name, shift):
        moved = [
            part._replace(**{name: getattr(part, name) + shift}) if name in part._fields else part
            for part in (batch, weights)
        ]
        return sum(
            (result * factor).sum()
            for result, factor in zip(expected(*moved, options), upstream, strict=True)
        )

    for name, gradient in (dict(zip("xhc", d_batch, strict=True)) | d_weights._asdict()).items():
        assert (gradient is None) == (getattr(weights, name, True) is None)
        if gradient is not None:
            direction = rng.normal(size=gradient.shape)
            slope = (loss(name, 1e-7 * direction) - loss(name, -1e-7 * direction)) / 2e-7
            assert (gradient * direction).sum() == pytest.approx(
                slope, abs=tolerance * (1 + float(np.linalg.norm(gradient)))
            ), name


@pytest.fixture
def divide(monkeypatch):
    """Force a division of the work, whatever its size and this machine's cores."""
    return lambda teams, members: monkeypatch.setattr(layout, "_divide", lambda *_: (teams, members))


@pytest.mark.parametrize("seed", range(48))
def test_every_variant_at_odd_sizes_on_any_division_of_threads(seed, divide):
    rng = np.random.default_rng(seed)
    divide(*[(1, 1), (2, 1), (1, 2), (2, 3)][seed % 4])
    sizes = (
        rng.choice([1, 2, 7, 20]),
        rng.choice([1, 5, 23]),
        rng.choice([1, 16, 37]),
        rng.choice([1, 16, 33, 85]),
    )
    check(rng, *random_case(rng, *map(int, sizes)))


@pytest.mark.parametrize("sizes", [(300, 3, 5, 20), (1, 300, 3, 20), (9, 4, 420, 210)])
def test_sizes_that_need_several_chunks_and_blocks(sizes, rng):
    batch, weights, options = random_case(rng, *sizes, variants=False)
    check(rng, batch, weights, options._replace(threads=2))


@pytest.mark.skipif(not target.HAS_BFLOAT16, reason="this CPU has no bfloat16 dot product")
@pytest.mark.parametrize("seed", range(8))
def test_bfloat16_products_are_close_and_really_used(seed, divide):
    rng = np.random.default_rng(seed)
    divide(*[(1, 1), (2, 2)][seed % 2])
    batch, weights, options = random_case(rng, 9, 20, int(rng.integers(1, 70)), int(rng.integers(8, 90)))
    rounded = options._replace(
        bfloat16=True, cell_clip=None, maximum=False
    )  # Rounding would move their kinks.
    check(rng, batch, weights, rounded, tolerance=0.08)
    exact = kernels.forward(batch, weights, rounded._replace(bfloat16=False))[1]
    assert not np.array_equal(kernels.forward(batch, weights, rounded)[1], exact)


def test_a_batch_with_no_real_step_keeps_its_state_and_has_zero_gradients(rng):
    batch, weights, options = random_case(rng, 3, 4, 5, 6, variants=False)
    check(rng, batch._replace(mask=np.zeros((3, 4), bool)), weights, options)


def test_activations_are_accurate_and_saturate():
    z = np.float32(np.r_[np.linspace(-12, 12, 20001), -1e30, 1e30, 1e-20])
    # With the input gate open and the forget gate shut, the cell state is tanh(x).
    weights = Weights(np.float32([[0, 0, 1, 0]]), np.zeros((1, 4), np.float32), np.float32([50, -50, 0, 0]))
    zeros = np.zeros((len(z), 1), np.float32)
    c = kernels.forward(Batch(z[:, None, None], zeros, zeros), weights, Options())[2][:, 0]
    np.testing.assert_allclose(c, np.tanh(np.float64(z)), rtol=6e-7)
    assert abs(c).max() <= 1


def test_a_row_does_not_depend_on_its_batch(rng):
    batch, weights, _ = random_case(rng, 40, 30, 20, 70, variants=False)
    together = kernels.forward(batch, weights, Options(threads=2))[0]
    alone = kernels.forward(Batch(*(part[7:8] for part in batch[:3])), weights, Options())[0]
    np.testing.assert_array_equal(together[7:8], alone)


def test_calls_from_several_threads(rng):
    cases = [random_case(rng, 16, 40, 30, units) for units in (20, 64, 200) * 4]

    def both_passes(case):
        batch, weights, options = (*case[:2], case[2]._replace(threads=2))
        *results, tape = kernels.forward(batch, weights, options, record=True)
        return kernels.backward(batch, weights, options, tape, *results)[0]

    with ThreadPoolExecutor(4) as pool:
        for together, case in zip(list(pool.map(both_passes, cases)), cases, strict=True):
            np.testing.assert_array_equal(together, both_passes(case))


def test_the_callers_float_mode_is_restored(rng):
    kernels.forward(*random_case(rng, 2, 3, 4, 5))
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize("name", ["h", "c", "mask", "input_keep"])
def test_a_wrong_shape_never_reaches_compiled_code(name, rng):
    batch, weights, options = random_case(rng, 2, 3, 4, 5, variants=False)
    with pytest.raises(ValueError, match=f"`{name}` must have shape"):
        kernels.forward(batch._replace(**{name: np.ones((2, 9), np.float32)}), weights, options)


def test_the_kept_buffers_follow_what_is_asked_for(monkeypatch):
    monkeypatch.setattr(memory, "_idle", {})
    monkeypatch.setattr(memory, "_MOST_KEPT", 5_000_000)
    for rows in (200, 400, 900):
        address = memory.empty(rows, 1000).ctypes.data
    assert [memory.empty(rows, 1000).ctypes.data for rows in (950, 100, 900)] == [address] * 3
    assert len(memory._idle) == 1


def test_a_buffer_is_used_again_only_when_its_last_view_has_gone(monkeypatch):
    monkeypatch.setattr(memory, "_idle", {})
    first = memory.empty(300, 1000)
    address, row = first.ctypes.data, first[5]
    del first
    second = memory.empty(300, 1000)
    assert second.ctypes.data != address
    del row
    assert memory.empty(300, 1000).ctypes.data == address


@pytest.mark.parametrize(
    ("cpu", "features", "lanes"),
    [(None, None, target.LANES), ("haswell", "+avx,+avx2,+fma", 8), ("generic", "", 4)],
)
def test_as_loaded_from_the_cache_for_this_and_other_cpus(cpu, features, lanes):
    """Cached code has been optimised further than what the compiling process itself runs."""
    if lanes > target.LANES:
        pytest.skip("this CPU cannot run AVX2")
    environment = os.environ | ({"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features} if cpu else {})
    for tests in ("no_real_step", "every_variant or several_chunks or activations or bfloat16"):
        program = (
            f"import pytest, lstm_toolkit.kernels.target as target; assert target.LANES == {lanes};"
            f"exit(pytest.main({[__file__, '-qk', tests]}))"
        )
        result = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr


def test_a_failing_thread_is_reported_and_hangs_nobody(rng, divide, monkeypatch):
    run = forward_pass.run
    monkeypatch.setattr(
        forward_pass, "run", lambda member, *rest: 1 / 0 if member.rank else run(member, *rest)
    )
    divide(1, 2)
    with pytest.raises(ZeroDivisionError):
        kernels.forward(*random_case(rng, 4, 5, 6, 40))


def test_the_disk_cache_is_used_until_any_kernel_source_changes(tmp_path):
    folder = tmp_path / "lstm_toolkit" / "kernels"
    shutil.copytree(Path(kernels.__file__).parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder.parent / "__init__.py").touch()
    program = (
        "import numpy; from lstm_toolkit.kernels.schedule import plan;"
        "plan(numpy.ones((2, 2), bool), 1); print(len(plan.stats.cache_hits))"
    )

    def hits():
        return int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))

    assert [hits(), hits()] == [0, 1]
    with (folder / "equations.py").open("a") as source:
        source.write("\n")
    assert hits() == 0
