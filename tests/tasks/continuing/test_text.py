import copy
import json

import numpy as np
import pandas as pd
import pytest

import lstm_toolkit
from lstm_toolkit import InputError, TextClassifier
from lstm_toolkit.cli.main import main
from tests.reviews import QUICK, reviews

OLD = reviews()


@pytest.fixture(scope="module")
def first():
    return TextClassifier(**QUICK).train(OLD)


@pytest.fixture
def model(first):
    return copy.copy(first).set_params(warm_start=True, epochs=4, learning_rate=None)


def changed_meaning(rows, seed):
    """Customers have come to mean "passable" as an insult."""
    table = reviews(rows, seed)
    return table.assign(verdict=table["verdict"].mask(table["review"].str.contains("passable"), "bad"))


def test_it_learns_what_is_new_and_keeps_the_rest(first, model):
    new = changed_meaning(400, seed=1).query("verdict != 'good'")
    weights = first.model_.get_weights()
    model.fit(new.assign(review=new["review"] + " newword"))
    probe = changed_meaning(150, seed=2)
    assert first.score(probe) < 0.93 < 0.97 < model.score(probe)
    assert (model.vocabulary_, model.classes_.tolist()) == (first.vocabulary_, ["bad", "good", "meh"])
    assert all(map(np.array_equal, weights, first.model_.get_weights(), strict=True))
    assert model.evaluate(OLD)["seen_in_training"] >= first.evaluate(OLD)["seen_in_training"]


def test_trained_rows_never_reach_the_test_and_test_rows_stay_there(first, model):
    tested = set(first.tested_.examples.inputs)
    learnt = set(OLD["review"]) - tested
    for seed in (1, 2):
        grown = pd.concat([reviews(100, seed=10 + seed), OLD.assign(review=OLD["review"].str.upper())])
        model.set_params(seed=seed, test_size=0.4).train(grown.sample(frac=1, random_state=seed))
        now = {text.casefold() for text in model.tested_.examples.inputs}
        assert not now & {text.casefold() for text in learnt}
        assert now > {text.casefold() for text in tested}
        assert model.metrics_["details"]["rows"] == len(tested) + 40
    assert model.metrics_["details"]["seen_in_training"] == 0
    model.train(reviews(60, seed=20), test=OLD)
    assert set(model.tested_.examples.inputs) == tested


def test_a_new_row_follows_its_group_into_training(first, model):
    learnt = OLD[~OLD["review"].isin(first.tested_.examples.inputs)].head(10).assign(author=range(10))
    new = reviews(100, seed=3).assign(author=np.arange(100) % 20)
    model.set_params(group="author", test_size=0.5).train(pd.concat([learnt, new]))
    assert set(new.loc[new["review"].isin(model.tested_.examples.inputs), "author"]) < set(range(10, 20))


@pytest.mark.parametrize(
    ("changes", "table", "message"),
    [
        ({}, reviews(60, seed=4).replace({"meh": "mixed"}), "has no class for 'mixed'"),
        ({"units": 32}, OLD, "units=32 cannot apply to a model that was trained with units=16"),
        ({}, reviews(60, seed=4), "after the weights have moved"),
    ],
)
def test_a_failure_leaves_the_model_as_it_was(first, model, changes, table, message, monkeypatch):
    def fail(*_):
        raise InputError("after the weights have moved")

    before = first.predict_proba(OLD)
    monkeypatch.setattr(TextClassifier, "_baseline_outputs", fail)
    with pytest.raises(InputError, match=message):
        model.set_params(**changes).train(table)
    model.set_params(units=first.units)
    assert np.array_equal(model.predict_proba(OLD), before)
    assert model.metrics_ == first.metrics_


def test_the_command_continues_a_run_in_place(first, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first.save("models/text")
    changed_meaning(300, seed=1).rename(columns={"verdict": "stars"}).to_csv("new.csv", index=False)
    assert main(["train", "forecast", "--from", "models/text"]) == 2
    assert main(["train", "text", "--data", "new.csv", "warm_start=true"]) == 2
    assert "holds a TextClassifier" in capsys.readouterr().err
    assert (
        main(["train", "text", "--data", "new.csv", "--from", "models/text", "epochs=4", "label=stars"]) == 0
    )
    assert "continued from an earlier model, whose accuracy on this test is" in capsys.readouterr().out
    later = lstm_toolkit.load("models/text")
    assert later.metrics_["details"]["earlier"] < later.metrics_["model"]["accuracy"]
    assert later.predict(["the film was passable", "the film was superb"]).tolist() == ["bad", "good"]
    assert (later.warm_start, later.units, later.columns_["label"]) == (False, 16, "stars")
    assert json.loads((tmp_path / "models/text/run.json").read_bytes())["from"] == first.fingerprint_
    assert lstm_toolkit.load("models/text.1").predict(["the film was passable"]).tolist() == ["meh"]
