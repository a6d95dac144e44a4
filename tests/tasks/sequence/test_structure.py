"""What is inferred from the structure of the data: copies of the target, entities, axes and offsets."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from lstm_toolkit import SequenceClassifier, SequenceRegressor, load
from lstm_toolkit.errors import InputError

STEP_COUNT = 6
TINY = {"network": "plain", "units": 8, "verbose": 0}


def create_long_table(rng, **by_sequence):
    sequences = pd.DataFrame(by_sequence)
    table = sequences.loc[sequences.index.repeat(STEP_COUNT)].reset_index(drop=True)
    return table.assign(time=np.tile(range(STEP_COUNT), len(sequences)), x=rng.normal(size=len(table)))


@pytest.mark.parametrize("labels_as", ["column", "rows", "sequences"])
def test_encodings_of_the_label_are_not_features(rng, labels_as):
    codes = rng.integers(3, size=30)
    one_hot = {f"is_{code}": (codes == code) * 1 for code in range(3)}
    table = create_long_table(rng, id=range(30), kind=codes, half=codes / 2, **one_hot)
    y = {"column": None, "rows": table["kind"], "sequences": codes.tolist()}[labels_as]
    classifier = SequenceClassifier(label="kind" if y is None else None)
    classifier._given(table, y)
    assert classifier.columns_["features"] == ["x"]


def test_monotonic_functions_of_the_target_are_not_features(rng):
    values = rng.uniform(1, 9, 30)
    table = create_long_table(rng, id=range(30), target=values, inverse=1 / values, size=rng.normal(size=30))
    regressor = SequenceRegressor()
    regressor._given(table)
    assert regressor.columns_["features"] == ["size", "x"]


@pytest.mark.parametrize("structure", ["label per entity", "nested blocks", "trials numbered per entity"])
def test_entity_column_is_a_group_and_not_a_feature(rng, structure):
    cows, trials = np.repeat(np.arange(12), 5), np.arange(60)
    labels = (
        np.array(list("abbabaabbaab"))[cows]
        if structure == "label per entity"
        else rng.choice(["a", "b"], 60)
    )
    trials = trials % 5 if structure == "trials numbered per entity" else trials
    order = np.arange(60) if structure == "nested blocks" else rng.permutation(60)
    table = create_long_table(rng, cow=cows[order], trial=trials[order], label=labels[order])
    classifier = SequenceClassifier()
    assert classifier._given(table).groups.tolist() == cows[order].tolist()
    assert classifier.columns_["features"] == ["x"]
    assert len(classifier._given(table, labelled=False)) == 60


def test_numbered_sensors_with_a_target_per_row_are_a_recording(rng):
    table = pd.DataFrame(rng.normal([0, 90, 5, 700, 40], size=(400, 5))).add_prefix("s")
    table = table.assign(engine=np.arange(400) // 50, cycle=np.arange(400) % 50, life=lambda t: 50 - t.cycle)
    regressor = SequenceRegressor(target="life")
    regressor._given(table)
    assert (regressor.columns_["layout"], len(regressor.columns_["features"])) == ("recording", 5)


def test_headerless_file_with_recurring_label_runs_is_a_recording(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(400, 3))).assign(label=np.repeat(["walk", "sit"] * 2, 100))
    table.to_csv(tmp_path / "log.csv", header=False, index=False)
    examples = SequenceClassifier()._given(tmp_path / "log.csv")
    assert examples.inputs[0].shape == (8, 3)


@pytest.mark.parametrize("columns", [["x", "y"], [0, 1, 2]])
@pytest.mark.parametrize("level_count", [2, 3])
def test_unnamed_index_levels_are_ids_and_time(rng, columns, level_count):
    index = pd.MultiIndex.from_product([["p", "q"], range(5), range(STEP_COUNT)][-level_count:])
    table = pd.DataFrame(rng.normal(size=(len(index), len(columns))), index, columns)
    examples = SequenceClassifier()._given(table, np.arange(len(table) // STEP_COUNT) % 2)
    np.testing.assert_allclose(np.concatenate(examples.inputs), table, rtol=1e-6)


@pytest.mark.parametrize("shape", [(3, 50), (12, 400)])
def test_channels_first_arrays_need_the_setting(rng, shape):
    X, y = rng.normal(size=(10, *shape)).cumsum(axis=2), [0, 1] * 5
    with pytest.raises(InputError, match="channels_first=True"):
        SequenceClassifier()._given(X, y)
    assert SequenceClassifier(channels_first=True)._given(X, y).inputs[0].shape == shape[::-1]
    assert SequenceClassifier(channels_first=False)._given(list(X), y).inputs[0].shape == shape


def test_features_with_large_offset_work_in_runs_exports_and_streams(rng, tmp_path):
    y = np.arange(60) % 2
    X = rng.normal(0, 0.3, (60, 8, 2)) + y[:, None, None] * [2, 0] + [5e8, 0]
    SequenceClassifier(**TINY, epochs=15).fit(X, y).save(tmp_path / "run")
    classifier = load(tmp_path / "run")
    expected = classifier.predict_proba(X)
    assert classifier.score(list(X), y) == 1
    np.testing.assert_allclose(classifier.stream(60).chunk(X), expected, atol=1e-4)
    classifier.export(tmp_path / "export")
    with pytest.raises(InputError, match="LiteRT has no float64"):
        classifier.export(tmp_path / "litert", "litert")
    serve = tf.saved_model.load(tmp_path / "export").signatures["serving_default"]
    np.testing.assert_allclose(serve(sequences=tf.constant(X))["probabilities"], expected, atol=1e-4)


def test_directory_with_splits_gives_classes_and_test_set(rng, tmp_path):
    for split, count in (("train", 6), ("test", 2)):
        for level, label in enumerate(["low", "high"]):
            (directory := tmp_path / split / label).mkdir(parents=True)
            for number in range(count):
                steps = pd.DataFrame(rng.normal(level, size=(9 + number, 2)), columns=["x", "y"])
                steps.to_csv(directory / f"{number}.csv", index=False)
    classifier = SequenceClassifier(**TINY, epochs=1).train(tmp_path)
    details = classifier.metrics_["details"]
    assert (classifier.classes_.tolist(), details["training_rows"], details["rows"]) == (
        ["high", "low"],
        12,
        4,
    )
    assert details["comparison"]["unit_count"] == 4
    assert len(pd.concat(classifier.predict_file(tmp_path))) == 16
    assert len(pd.concat(classifier.predict_file(directory / "0.csv"))) == 1
    assert len(classifier.predict(steps)) == 1


def test_label_copy_with_missing_values_is_not_a_feature(rng):
    codes = rng.integers(3, size=30)
    table = create_long_table(rng, id=range(30), label=codes, code=np.where(np.arange(30) % 7, codes, np.nan))
    classifier = SequenceClassifier()
    classifier._given(table)
    assert classifier.columns_["features"] == ["x"]
    with pytest.raises(InputError, match="without the columns 'code'"):
        SequenceClassifier()._given(table.drop(columns="x"))


def test_precise_measurement_of_the_target_is_a_feature(rng):
    table = create_long_table(rng, id=range(40), target=np.arange(40) % 10)
    regressor = SequenceRegressor()
    regressor._given(table.assign(x=table["target"] + table["x"] / 20))
    assert regressor.columns_["features"] == ["x"]


def test_counter_of_a_recording_is_not_a_group(rng):
    table = pd.DataFrame({"time": range(800), "x": rng.normal(size=800), "laps": np.arange(800) // 4})
    classifier = SequenceClassifier(window=16)
    examples = classifier._given(table.assign(label=np.repeat(["walk", "sit"] * 4, 100)))
    assert (examples.groups, classifier.columns_["features"]) == (None, ["x", "laps"])


def test_few_smooth_steps_of_many_features_are_not_transposed(rng):
    X = rng.normal(size=(10, 8, 64)).cumsum(axis=1)
    assert SequenceClassifier()._given(X, [0, 1] * 5).inputs[0].shape == (8, 64)
