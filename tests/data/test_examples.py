import numpy as np
import pytest

from lstm_toolkit.data.batching import in_row_order, prediction_batches, training_batches
from lstm_toolkit.data.examples import Examples


@pytest.mark.parametrize("seed", range(20))
def test_a_split_is_seeded_stratified_and_keeps_duplicates_together(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, 900, 1000)
    strata = np.searchsorted([1, 3, 100, 400], keys, side="right")  # The first two classes are tiny.
    examples = Examples(keys, keys)
    kept, held = examples.split(0.2, seed, strata)
    assert sorted([*kept, *held]) == list(range(1000))
    assert not set(keys[kept]) & set(keys[held])
    assert set(strata[kept]) == set(strata)
    for stratum in (2, 3, 4):
        assert abs((strata[held] == stratum).sum() - 0.2 * (strata == stratum).sum()) <= 6
    assert np.array_equal(held, examples.split(0.2, seed, strata)[1])
    assert not np.array_equal(held, examples.split(0.2, seed + 1, strata)[1])


def test_groups_stay_whole_and_copies_of_training_rows_are_not_scored(rng):
    keys, groups = np.arange(300), rng.integers(0, 6, 300)
    keys[::10] = 0
    kept, held = Examples(keys, keys, groups=groups).split(0.3, 0)
    assert 50 < len(held) < 130
    assert not set(groups[kept]) & set(groups[held])
    assert 0 not in keys[held]


def test_a_split_by_time_holds_out_the_latest_rows(rng):
    times = rng.integers(0, 50, 200)
    kept, held = Examples(np.arange(200), np.arange(200), times=times).split(0.25, 0)
    assert times[kept].max() < times[held].min()
    assert len(held) == pytest.approx(50, abs=8)


def test_batches_hold_every_row_once_with_little_padding(rng):
    lengths = rng.integers(0, 500, 3001)
    for batches in (training_batches(lengths, 32, rng), prediction_batches(lengths, steps=5000)):
        assert in_row_order(batches, batches).tolist() == list(range(3001))
        assert sum(lengths[batch].max() * len(batch) for batch in batches) < 1.2 * lengths.sum()
