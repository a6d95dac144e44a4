import io

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import lstm_toolkit
from lstm_toolkit import InputError, SequenceClassifier, SequenceRegressor
from lstm_toolkit.cli.main import main
from lstm_toolkit.data.batching import pad

QUICK = {"units": 8, "epochs": 15, "random_filters": 240, "verbose": 0}


def waves(count, seed=0):
    """Slow and fast waves of unequal length, beside noise, with gaps. Returns their speeds too."""
    rng = np.random.default_rng(seed)
    speeds = np.resize([0.2, 0.8], count) + rng.uniform(0, 0.1, count)
    sequences = []
    for speed in speeds:
        steps = np.arange(rng.integers(40, 120))
        x = np.column_stack([50 + np.sin(speed * steps + rng.uniform(0, 6)), rng.normal(size=len(steps))])
        sequences.append(np.where(rng.random(x.shape) < 0.05, np.nan, x).astype(np.float32))
    return sequences, speeds


def long_table(sequences, **answers):
    parts = [
        pd.DataFrame(x, columns=["a", "b"]).assign(
            id=f"s{n}", time=range(len(x)), **{k: v[n] for k, v in answers.items()}
        )
        for n, x in enumerate(sequences)
    ]
    return pd.concat(parts, ignore_index=True)


def served(folder, sequences):
    serve = tf.saved_model.load(str(folder)).signatures["serving_default"]
    return {
        name: value.numpy() for name, value in serve(sequences=tf.constant(pad(sequences, np.nan))).items()
    }


@pytest.fixture(scope="module")
def classifier():
    sequences, speeds = waves(40)
    labels = np.where(speeds > 0.5, 7, -1)
    labels[0] = 99  # a class of one
    return SequenceClassifier(**QUICK).fit(sequences, labels)


def test_forty_examples_are_enough(classifier):
    sequences, speeds = waves(60, seed=1)
    assert classifier.classes_.tolist() == [-1, 7, 99]
    assert np.mean(classifier.predict(sequences) == np.where(speeds > 0.5, 7, -1)) >= 0.95
    assert classifier.predict_proba(sequences).max(axis=1).mean() > 0.8


def test_padding_and_batch_mates_change_nothing(classifier):
    sequences = [*waves(6, seed=1)[0], np.float32([[50, 0]]), np.full((33, 2), 50.3, np.float32)]
    alone = np.vstack([classifier.predict_proba([x]) for x in sequences])
    assert_allclose(classifier.predict_proba([*sequences, np.full((999, 2), 1e9)])[:-1], alone, atol=1e-4)
    padded = pad([*sequences, np.ones((301, 2))], np.nan)
    assert_allclose(classifier.model_(padded)[:-1], alone, atol=1e-4)


def test_other_features_are_refused(classifier):
    with pytest.raises(InputError, match=r"3 features a step.*trained on 2"):
        classifier.predict(np.ones((1, 9, 3)))


@pytest.mark.parametrize("network", ["plain", "convolutional"])
def test_the_lstm_alone_learns_which_of_two_events_came_first(rng, network):
    X, places = rng.normal(0, 0.1, (300, 12, 2)), np.array([rng.permutation(12)[:2] for _ in range(300)])
    X[np.arange(300)[:, None], places, [0, 1]] += 2
    y = places[:, 0] < places[:, 1]
    model = SequenceClassifier(network=network, bidirectional=False, units=16, epochs=15, verbose=0)
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) >= 0.95
    assert model.predict(X[:1]).dtype == bool
    kinds = {type(layer).__name__ for layer in model.model_.layers}
    assert "RandomFilters" not in kinds and ("Conv1D" in kinds) == (network != "plain")


def test_the_regressor_keeps_small_differences_between_large_targets(tmp_path):
    (sequences, speeds), (new, new_speeds) = waves(80), waves(20, seed=1)
    model = SequenceRegressor(**QUICK, refit=True).train(long_table(sequences, target=1e9 + speeds))
    assert model.metrics_["model"]["r2"] > 0.9 and model.metrics_["baseline"]["r2"] > 0.9
    model.save(tmp_path / "run")
    loaded = lstm_toolkit.load(tmp_path / "run")
    found = loaded.predict_table(long_table(new))
    assert found["id"].tolist() == [f"s{n}" for n in range(20)]
    assert np.abs(found["prediction"] - 1e9 - new_speeds).mean() < 0.06
    assert loaded.evaluate(sequences, speeds)["seen_in_training"] == 80
    loaded.export(tmp_path / "served")
    assert_allclose(served(tmp_path / "served", new)["prediction"], model.predict(new), rtol=0, atol=1e-4)


def command(capsys, *words):
    assert main(list(map(str, words))) == 0
    return capsys.readouterr().out


def test_the_commands_on_a_ts_file_and_both_tables(tmp_path, capsys):
    sequences, speeds = waves(40)
    labels, run = np.where(speeds > 0.5, "Fast", "slow"), tmp_path / "run"
    lines = [
        ":".join([*(",".join(map(str, c)) for c in x.T), y]) for x, y in zip(sequences, labels, strict=True)
    ]
    (tmp_path / "a.ts").write_text("\n".join(["@classLabel true Fast slow", "@data", *lines]))
    long = long_table(sequences, label=labels)
    long.to_csv(tmp_path / "long.csv", index=False, sep=";", decimal=",")
    wide = long.pivot(index=["id", "label"], columns="time").loc[long["id"].unique()]
    wide.set_axis([f"{name}_{step}" for name, step in wide.columns], axis=1).to_csv(tmp_path / "wide.csv")
    settings = [f"{key}={value}" for key, value in QUICK.items()]
    assert "extra trees" in command(
        capsys, "train", "sequence", "--data", tmp_path / "a.ts", "--out", run, *settings
    )
    expected = served(run / "saved_model", sequences)
    assert np.mean(expected["label"].astype(str) == labels) >= 0.95
    for name in ("a.ts", "long.csv", "wide.csv"):
        found = pd.read_csv(io.StringIO(command(capsys, "predict", run, "--data", tmp_path / name)))
        assert_allclose(found[["probability_Fast", "probability_slow"]], expected["probabilities"], atol=1e-4)
        assert "40 rows scored, 34 were seen" in command(capsys, "evaluate", run, "--data", tmp_path / name)


def test_a_recording_is_predicted_by_window_without_its_labels_or_subject(rng, tmp_path):
    rows = np.arange(4000)
    fast = rows // 250 % 2
    table = pd.DataFrame(
        {"time": pd.date_range("2024-01-01", periods=4000, freq="s"), "subject": rows // 500}
    )
    table["x"] = np.sin(rows * (0.3 + fast)) + rng.normal(0, 0.1, 4000)
    model = SequenceClassifier(**QUICK | {"epochs": 3}).train(table.assign(activity=fast))
    assert (model.columns_["window"], model.columns_["features"]) == (32, ["x"])
    assert model.metrics_["model"]["accuracy"] > 0.9
    model.save(tmp_path / "run")
    found = lstm_toolkit.load(tmp_path / "run").predict_table(table[["time", "x"]][218:282])
    assert found["window_start"].tolist() == table["time"][[218, 234, 250]].tolist()
    assert found["prediction"][[0, 2]].tolist() == [0, 1]
