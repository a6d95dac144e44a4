"""Real sweeps, with real processes on loopback."""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import keras_tuner
import numpy as np
import pandas as pd
import psutil
import pytest

import lstm_toolkit
from lstm_toolkit import Forecaster, InputError, TextClassifier
from lstm_toolkit.cli.main import main
from lstm_toolkit.data.examples import Examples
from lstm_toolkit.runs.recipes import built_in, read_recipe
from lstm_toolkit.tasks.settings import settings_of
from lstm_toolkit.tasks.text import classifier
from lstm_toolkit.tuning import HyperModel, Sweep
from lstm_toolkit.tuning.space import default_space, read_space
from tests import phrases, signals
from tests.reviews import reviews

TINY = {"units": 4, "embedding_size": 4, "epochs": 2, "bidirectional": False, "ngrams": False, "verbose": 0}
RECIPE = {
    "estimator": "TextClassifier",
    "data": "reviews.csv",
    **TINY,
    "search": {"learning_rate": [0.03, 0.06, 0.1, 1e38]},
}


def until(condition, seconds=240):
    for _ in range(10 * seconds):
        if value := condition():
            return value
        time.sleep(0.1)
    pytest.fail("timed out")


def test_the_command_survives_a_killed_worker_and_resumes_after_its_own_death(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    reviews().to_csv("reviews.csv", index=False)
    (tmp_path / "mine.yaml").write_text(json.dumps(RECIPE))
    arguments = ["tune", "mine.yaml", "--oracle=grid", "--folds=1"]

    def records(status):
        files = tmp_path.glob("models/mine.sweeps/*/ledger.json")
        return [
            each
            for file in files
            for each in json.loads(file.read_bytes())["records"]
            if each["status"] == status
        ]

    chief = psutil.Popen([sys.executable, "-m", "lstm_toolkit", *arguments])
    try:
        until(lambda: records("running"))
        listening = [each.laddr.ip for each in chief.net_connections() if each.status == "LISTEN"]
        assert listening and all(address.endswith("127.0.0.1") for address in listening)
        chief.children()[0].kill()
        before = until(lambda: len(done := records("completed")) >= 2 and done)
        workers = chief.children()
    finally:
        chief.kill()
    until(lambda: all(not each.is_running() or each.status() == "zombie" for each in workers))

    assert main([*arguments, "--workers=2"]) == 0
    assert records("completed")[: len(before)] == before
    trials = pd.read_csv("models/mine/trials.csv")
    assert list(trials)[:5] == ["trial", "status", "score", "seconds", "learning_rate"]
    assert trials["status"].tolist() == ["completed"] * 4 + ["failed"]
    assert "diverged" in trials["cause"][4]
    winner = lstm_toolkit.load("models/mine")
    assert winner.learning_rate == float(trials["learning_rate"][trials["score"].idxmin()])
    assert winner.validation_loss_ == pytest.approx(trials["score"].min(), abs=1e-4)
    assert f"learning_rate={winner.learning_rate}" in capsys.readouterr().out
    assert {"saved_model", "trials.png"} < {path.name for path in (tmp_path / "models/mine").iterdir()}
    assert len(list(tmp_path.glob("models/mine/tensorboard/*/events.*"))) == 4
    assert main(["train", "models/mine/recipe.yaml", "--out", "again"]) == 0
    assert lstm_toolkit.load("again").metrics_ == winner.metrics_


def test_a_worker_joins_by_address_unless_its_data_differs_and_a_sweep_of_failures_fails(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def sweep():
        broken = TextClassifier(**TINY, learning_rate=1e38)
        return Sweep(broken, {"units": [3]}, tmp_path, workers=0, listen=address, folds=1, oracle="random")

    with ThreadPoolExecutor(1) as pool:
        chief = pool.submit(sweep().fit, reviews())
        try:
            with pytest.raises(InputError, match="differ from the chief's"):
                sweep().join(address, reviews(seed=1))
        finally:
            sweep().join(address, reviews())
        with pytest.raises(InputError, match=r"No trial trained.*diverged"):
            chief.result()


def test_a_changed_space_setting_or_data_set_is_another_sweep():
    def digest(data=None, space=(4, 8), estimator=None, **limits):
        sweep = Sweep(estimator or TextClassifier(), {"units": space}, **limits)
        return sweep._prepare(reviews() if data is None else data, None)[1]

    relabelled = reviews().replace({"verdict": {"meh": "so-so"}})
    others = [
        digest(relabelled),
        digest(space=(4, 9)),
        digest(estimator=TextClassifier(epochs=2)),
        digest(oracle="grid"),
        digest(folds=2),
    ]
    assert digest() == digest(trials=3, workers=2, minutes=1)
    assert len({digest(), *others}) == 6


def test_a_users_own_tuner_never_sees_test_rows_and_prepares_data_once(tmp_path, monkeypatch):
    counted, count_words = [], classifier.count_words
    monkeypatch.setattr(
        classifier, "count_words", lambda texts: (counted.append(texts), count_words(texts))[1]
    )
    estimator, data = TextClassifier(**TINY), reviews()
    hypermodel = HyperModel(estimator, {"units": {"min": 2, "max": 60}}, folds=1, max_epochs=2)
    tuner = keras_tuner.Hyperband(hypermodel, "val_loss", max_epochs=2, factor=2, directory=tmp_path, seed=1)
    tuner.search(data, verbose=0)
    assert {trial.status for trial in tuner.oracle.trials.values()} == {"COMPLETED"}
    assert len(tuner.oracle.trials) > 2 and len(counted) == 1
    assert not set(hypermodel.folds.examples.inputs) & set(
        estimator.hold_out(estimator._given(data))[1].inputs
    )
    best = tuner.get_best_hyperparameters()[0]
    assert hypermodel.estimator_for(best).units == best["units"]


@pytest.mark.parametrize("kind", ["plain", "groups", "times"])
def test_folds_hold_out_different_rows_and_leak_nothing(kind, rng):
    keys, other = np.arange(300) // 2, rng.integers(0, 40, 150).repeat(2)
    splits = Examples(keys, keys, **({} if kind == "plain" else {kind: other})).folds(4, 0, keys % 3)
    held_rows = np.concatenate([held for _, held in splits])
    assert len(set(held_rows)) == len(held_rows) == pytest.approx(240 if kind == "times" else 300, abs=15)
    for kept, held in splits:
        assert not set(keys[kept]) & set(keys[held])
        assert kind != "groups" or not set(other[kept]) & set(other[held])
        assert kind != "times" or other[kept].max() < other[held].min()


def test_forecast_folds_roll_forward_and_ignore_the_test_part(rng):
    steps = np.arange(200)
    frame = pd.DataFrame({"t": steps, "y": 10 + np.sin(steps * np.pi / 2) + rng.normal(size=200) / 10})
    changed = frame.assign(y=frame["y"].where(steps < 134, frame["y"] * 3))
    losses = []
    for data in (frame, changed):
        estimator = Forecaster(4, "y", "t", season=4, epochs=0, verbose=0)
        hypermodel = HyperModel(estimator, {"lookback": {"times": [2]}}, folds=2)
        folds = hypermodel.prepare(data)
        assert np.ravel(folds.origins).tolist() == [94, 114, 134]
        assert hypermodel.settings_for({"lookback": 2.0}) == {"lookback": 2 * folds.plan.lookback}
        losses.append(folds.loss(estimator, 1))
    assert 0 < losses[0] == losses[1] < 5


@pytest.mark.parametrize("name", built_in())
def test_every_recipe_has_a_valid_space(name):
    recipe = read_recipe(name)
    assert "learning_rate" in read_space(
        settings_of(recipe.estimator), recipe.search or default_space(recipe.estimator)
    )


@pytest.mark.parametrize("folds", [1, 2])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("Tagger", phrases.tagged(40)),
        ("Translator", phrases.pairs(40)),
        ("LanguageModel", phrases.prose(40)),
        ("FramePredictor", signals.drifting(20) / 255),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_models_that_write_sequences_can_be_tuned(name, data, folds):
    hypermodel = HyperModel(getattr(lstm_toolkit, name)(epochs=1), {"units": [4, 6]}, folds)
    hp = keras_tuner.HyperParameters()
    hypermodel.declare_hyperparameters(hp)
    assert hypermodel.prepare(data).count == folds
    assert 0 < hypermodel.run(hp)[0] < 6
