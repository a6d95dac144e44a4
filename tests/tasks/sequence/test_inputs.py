"""From arrays and tables to sequences and splits. Nothing here trains."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lstm_toolkit import InputError, SequenceClassifier, SequenceRegressor
from lstm_toolkit.tasks.sequence.arrays import as_sequences


def examples_of(X, y=None, groups=None, kind=SequenceClassifier, **settings):
    return kind(**settings)._given(X, y, groups)


@pytest.fixture
def block(rng):
    return rng.normal(size=(12, 5, 2)).astype(np.float32)


@pytest.fixture
def long(block):
    number, step = np.divmod(np.arange(60), 5)
    values = block.reshape(60, 2)
    labels = np.array(["a", "b"])[number % 2]
    return pd.DataFrame(
        {"id": number + 100, "time": step + 8, "x": values[:, 0], "y": values[:, 1], "label": labels}
    )


def recording(rows=3000, stretch=250):
    """`x` holds each row's own number, so that a window tells which rows it has."""
    number = np.arange(rows)
    labels = np.array(["sit", "walk", "run"])[number // stretch % 3]
    return pd.DataFrame({"time": number / 50, "x": number.astype(float), "label": labels})


def rows_in(examples, chosen):
    return np.unique(np.concatenate(examples.inputs[chosen])[:, 0])


def test_padding_is_cut_and_gaps_stay():
    padded = np.array([[1, np.nan, 3, np.nan], [np.nan, 2, np.nan, np.nan]])
    for given in (
        padded,
        padded[..., None],
        list(padded),
        [[1, None, 3], [None, 2]],
        np.ma.masked_invalid(padded),
    ):
        first, second = as_sequences(given)
        assert_array_equal(first[:, 0], [1, np.nan, 3])
        assert_array_equal(second[:, 0], [np.nan, 2])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([np.ones((3, 9)), np.ones((3, 7))], "channels_first=True"),
        ([[1, np.inf]], "Sequence 0 holds infinity"),
        ([[1], ["x"]], "Sequence 1 is not an array of numbers"),
        ([1.0, 2.0], "Reshape"),
        (np.ones((1, 250_001)), "limit is 250,000"),
        (np.ones((1, 2, 2001)), "limit is 2,000"),
    ],
)
def test_bad_arrays_name_the_cause(given, message):
    with pytest.raises(InputError, match=message):
        as_sequences(given)


def test_a_shuffled_long_table_of_text_is_put_in_order(long, block):
    table = long.sample(frac=1, random_state=0).astype("str")
    found = examples_of(table)
    order = pd.unique(table["id"]).astype(int) - 100
    assert_array_equal(np.stack(found.inputs), block[order])
    assert found.targets.tolist() == [["a", "b"][number % 2] for number in order]


def test_ids_times_row_numbers_and_coded_labels_are_no_features(long, block):
    extras = {"Unnamed: 0": range(60), "counter": range(7, 67), "rowID": np.arange(60) * 3, "note": "fine"}
    extras |= {"code": (long["label"] == "a") * 5, "subject": long["id"] % 3, "timestamp": np.arange(60) * 20}
    found = examples_of(long.assign(**extras), time="time")
    assert_array_equal(np.stack(found.inputs), block)
    assert found.groups.tolist() == [(100 + number) % 3 for number in range(12)]


def test_the_forms_of_pandas_give_the_same_sequences(long, block):
    labels, bare = ["a", "b"] * 6, long.drop(columns="label")
    by_id = pd.Series(labels, range(100, 112))[::-1]
    frames = [part.drop(columns="id") for _, part in bare.groupby("id")]
    indexed = bare.set_index(["id", "time"]).rename_axis([None, None])
    numbered_by_subject = long.assign(subject=(long["id"] - 100) // 4, id=long["id"] % 4)
    forms = [(bare, labels), (bare, by_id), (bare, long["label"]), (frames, labels), (indexed, labels)]
    for X, y in [*forms, (numbered_by_subject, None)]:
        found = examples_of(X, y)
        assert_array_equal(np.stack(found.inputs), block)
        assert found.targets.tolist() == labels


@pytest.mark.parametrize("name", ["{channel}_{step}", "t{step}_{channel}", "s{number}_t{step}"])
def test_a_wide_table_is_read_by_channel_and_step(block, name):
    columns = {
        name.format(channel="xy"[at], number=at, step=step + 8): block[:, step, at]
        for at in (0, 1)
        for step in range(5)
    }
    table = pd.DataFrame(dict(sorted(columns.items()))).assign(id=range(12), kind=["a", "b"] * 6)
    assert_array_equal(np.stack(examples_of(table).inputs), block)


def test_a_wide_file_without_a_header_and_with_short_rows(tmp_path):
    (tmp_path / "wide.tsv").write_text(
        "".join(f"{n % 2}\t0.{n}\t1.{n}\t{2.5 if n == 1 else ''}\n" for n in range(6))
    )
    found = examples_of(tmp_path / "wide.tsv", label="column 1")
    assert [len(sequence) for sequence in found.inputs] == [2, 3, 2, 2, 2, 2]
    assert found.targets.tolist() == ["0", "1"] * 3


def test_doubtful_tables_stop_with_the_setting_that_decides(long):
    sessions = pd.concat([recording(300), recording(300).eval("time = time + 0.01")], ignore_index=True)
    cases = [
        (long.assign(time=long["time"] // 2), {}, "Rows 0 and 1 have the same 'time'.*time=false"),
        (long.assign(label=range(60)), {"layout": "long"}, "label changes within 12 sequences"),
        (long.assign(label=long["label"].mask(long.index == 7, "b.")), {}, "label changes within 1 seq"),
        (long.drop(columns=["id", "time"]), {}, "layout is unclear"),
        (long, {"features": "x,time", "time": "time"}, "features= holds 'time'"),
        (long.assign(id=long["id"].mask(long.index == 7)), {}, "'id' is empty in 1 rows, first in row 7"),
        (sessions, {}, "'time' starts again in row 300"),
    ]
    for table, settings, message in cases:
        with pytest.raises(InputError, match=message):
            examples_of(table, **settings)


def test_windows_take_the_commonest_label_or_the_last_number():
    table = pd.DataFrame({"x": np.arange(9.0), "label": ["a"] * 4 + ["b"] * 3 + [None] * 2})
    found = examples_of(table, window=3, stride=2)
    assert np.stack(found.inputs)[..., 0].tolist() == [[0, 1, 2], [2, 3, 4], [4, 5, 6]]
    assert found.targets.tolist() == ["a", "a", "b"]
    numbers = table.drop(columns="label").assign(target=table["x"] * 10, machine=[1] * 7 + [2] * 2)
    found = examples_of(numbers, kind=SequenceRegressor, features="x", window=3, stride=2)
    assert found.targets.tolist() == [20, 40, 60, 80]
    assert found.inputs[-1][:, 0].tolist() == [7, 8]


@pytest.mark.parametrize(("rows", "stride"), [(900, 3), (3000, 1), (20_000, None)])
@pytest.mark.parametrize("seed", range(3))
def test_a_single_recording_is_split_in_blocks_with_a_gap(rows, stride, seed):
    model = SequenceClassifier(window=20, stride=stride, features="x", seed=seed)
    training, test = model.hold_out(model._given(recording(rows)))
    learnt, validation = model._validation_split(training)
    parts = [rows_in(training, learnt), rows_in(training, validation), rows_in(test, slice(None))]
    for one, other in [(0, 1), (0, 2), (1, 2)]:
        assert not np.intersect1d(parts[one], np.add.outer(parts[other], np.arange(-20, 21))).size
    assert set(training.targets[learnt]) == {"sit", "walk", "run"}
    assert len(learnt) > 2 * len(test)


@pytest.mark.parametrize("column", ["subject", "recording", None])
def test_groups_and_recordings_stay_whole(column):
    table, owners = recording(stretch=100), np.arange(3000) // 300
    given = (table.assign(**{column: owners}),) if column else (table, None, owners)
    found = examples_of(*given, window=32, features="x")
    kept, held = (set(rows_in(found, rows) // 300) for rows in found.split(0.2, 0))
    assert (len(kept), len(held), kept & held) == (8, 2, set())
