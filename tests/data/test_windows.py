"""Windows against a plain Python loop, on values that spell out their own series and step."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstm_toolkit.data.windows import Windows
from lstm_toolkit.errors import InputError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)


@st.composite
def layouts(draw):
    lookback, horizon = draw(st.integers(1, 6)), draw(st.integers(0, 4))
    return Windows(
        draw(st.lists(st.integers(0, 25), min_size=1, max_size=4)),
        lookback,
        horizon,
        stride=draw(st.integers(1, 4)),
        min_history=draw(st.integers(1, lookback)),
        min_future=draw(st.integers(min(1, horizon), horizon)),
        align=draw(st.sampled_from(["start", "end"])),
    )


def labelled(lengths):
    """Step t of series s holds 100 s + t."""
    return np.array([100.0 * series + step for series, size in enumerate(lengths) for step in range(size)])


def by_loop(windows):
    rows = []
    for series, size in enumerate(windows.lengths):
        origins = [o for o in range(size + 1) if o >= windows.min_history and size - o >= windows.min_future]
        kept = origins[:: windows.stride] if windows.align == "start" else origins[:: -windows.stride][::-1]
        for origin in kept:
            steps = range(origin - windows.lookback, origin + windows.horizon)
            rows.append([100 * series + step if 0 <= step < size else np.nan for step in steps])
    return np.array(rows).reshape(-1, windows.lookback + windows.horizon)


def whole(windows):
    values = labelled(windows.lengths)
    return np.hstack([windows.history(values), windows.future(values)])


@seeded
@given(layouts())
def test_no_window_is_lost_and_none_crosses_a_series(windows):
    np.testing.assert_array_equal(whole(windows), by_loop(windows))


@seeded
@given(layouts(), st.integers(0, 12))
def test_no_training_window_reads_past_the_split_and_no_test_target_lies_before_it(windows, held_out):
    train, test = windows.split(held_out)
    cut = np.array(windows.lengths) - held_out
    read, predicted = whole(train), whole(test)[:, windows.lookback :]
    assert all(value % 100 < cut[int(value // 100)] for value in read[~np.isnan(read)])
    assert all(value % 100 >= cut[int(value // 100)] for value in predicted[~np.isnan(predicted)])


@seeded
@given(layouts(), st.floats(0, 0.9))
def test_a_gap_of_one_lookback_leaves_no_shared_row(windows, share):
    train, test = windows.split(share, gap=windows.lookback)
    assert np.intersect1d(whole(train), whole(test)).size == 0


@seeded
@given(layouts(), st.integers(0, 1000))
def test_changing_the_future_never_changes_a_history(windows, pick):
    if not len(windows):
        return
    index, values = pick % len(windows), labelled(windows.lengths)
    changed = values.copy()
    changed[windows.locate(index).origin[0] :] = -1
    np.testing.assert_array_equal(windows.history(changed, index), windows.history(values, index))


def test_a_split_loses_no_target():
    train, test = Windows([10, 20], lookback=2, horizon=1).split(0.2)
    values = labelled([10, 20])
    assert train.future(values).ravel().tolist() == [*range(2, 8), *range(102, 116)]
    assert test.future(values).ravel().tolist() == [8, 9, 116, 117, 118, 119]


def test_features_stay_on_the_last_axis_and_integers_survive_padding():
    windows, values = Windows(3, lookback=2, min_history=1), np.arange(6).reshape(3, 2)
    assert windows.history(values, fill=-1).tolist() == [
        [[-1, -1], [0, 1]],
        [[0, 1], [2, 3]],
        [[2, 3], [4, 5]],
    ]
    np.testing.assert_array_equal(windows.history(values, 0), [[[np.nan, np.nan], [0, 1]]])


def test_a_billion_windows_take_no_memory():
    tracemalloc.start()
    windows = Windows([10**6] * 1000, lookback=100, horizon=1)
    assert windows.locate(len(windows) - 1).origin.tolist() == [10**9 - 1]
    assert tracemalloc.get_traced_memory()[1] < 10**6
    tracemalloc.stop()


@pytest.mark.parametrize("wrong", [{"lookback": 0}, {"stride": 1.5}, {"min_history": 9}, {"align": "mid"}])
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Windows([10], **{"lookback": 3, **wrong})


def test_an_array_of_another_length_is_refused():
    with pytest.raises(InputError, match="9 rows, but lengths add up to 10"):
        Windows([4, 6], lookback=2).history(np.zeros(9))
