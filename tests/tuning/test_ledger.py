"""The chief's bookkeeping for every oracle, with made-up scores in place of training."""

import pytest

from lstm_toolkit import InputError, TextClassifier
from lstm_toolkit.tuning import HyperModel
from lstm_toolkit.tuning.ledger import CAUSE, Ledger
from lstm_toolkit.tuning.space import ORACLES, SweepSettings

SPACE = {"units": [4, 8, 16, 32], "bidirectional": [True, False], "projection": [None, 2, 3]}


@pytest.fixture
def hypermodel():
    return HyperModel(TextClassifier(), SPACE)


@pytest.fixture
def open_ledger(tmp_path, hypermodel):
    return lambda **settings: Ledger(tmp_path / "ledger.json", hypermodel, SweepSettings(**settings))


def finish(ledger, trial, score=None):
    ledger.update_trial(
        trial.trial_id, {"val_loss": score or 1 / trial.hyperparameters.values.get("units", 1)}
    )
    ledger.end_trial(trial)


@pytest.mark.parametrize("oracle", ORACLES)
def test_a_sweep_that_is_killed_in_every_other_trial_repeats_no_finished_one(oracle, open_ledger):
    finished = []
    while not (ledger := open_ledger(oracle=oracle, trials=14)).is_over:
        trial = ledger.create_trial("worker")
        finish(ledger, trial)
        finished.append((trial.trial_id, str(sorted(trial.hyperparameters.values.items()))))
        ledger.create_trial("worker")  # killed while it runs
    assert [number for number, _ in finished] == list(map(str, range(14)))
    assert len({values for _, values in finished}) == 14
    assert ledger.records[0].values == {}
    if oracle == "hyperband":  # Nine short trials, of which three go on, and then one.
        assert [record.values["tuner/epochs"] for record in ledger.records[1:]] == [1] * 9 + [3] * 3 + [9]
        assert ledger.records[-1].score == min(record.score for record in ledger.records)


def test_a_grid_serves_many_workers_at_once_and_ends_when_it_is_covered(open_ledger, hypermodel):
    ledger = open_ledger(oracle="grid", trials=100)
    trials = [ledger.create_trial(f"worker {number}") for number in range(25)]
    assert ledger.create_trial("late").status == "IDLE"
    for trial in trials:
        finish(ledger, trial)
    assert ledger.create_trial("late").status == "STOPPED"
    tried = {tuple(hypermodel.settings_for(record.values).values()) for record in ledger.records[1:]}
    assert tried == {(a, b, c) for a in SPACE["units"] for b in (True, False) for c in (None, 2, 3)}


def test_failures_are_recorded_with_their_cause_and_the_sweep_goes_on(open_ledger):
    ledger = open_ledger(oracle="random", trials=6)
    for _ in range(4):
        trial = ledger.create_trial("worker")
        trial.hyperparameters.values[CAUSE] = "diverged"
        ledger.end_trial(trial)
    finish(ledger, ledger.create_trial("worker"), float("nan"))
    finish(ledger, ledger.create_trial("worker"))
    assert [record.status for record in ledger.records] == ["failed"] * 5 + ["completed"]
    assert ledger.records[0].cause == "diverged"


def test_a_silent_workers_trial_goes_to_another_but_not_for_ever(open_ledger):
    ledger = open_ledger(trials=1)
    first = ledger.create_trial("one")
    for _ in range(3):
        ledger.lose_silent_workers(40, patience=60)
        ledger.get_trial(first.trial_id)
    assert ledger.create_trial("two").status == "IDLE"
    ledger.lose_silent_workers(61, patience=60)
    assert ledger.create_trial("two").trial_id == first.trial_id
    ledger.lose("two")
    finish(ledger, first)
    assert ledger.is_over
    assert "died twice" in ledger.records[0].cause


def test_the_time_limit_spares_the_defaults_and_can_be_raised(open_ledger):
    ledger = open_ledger(minutes=1e-9)
    finish(ledger, ledger.create_trial("worker"))
    assert ledger.create_trial("worker").status == "STOPPED"
    assert open_ledger(minutes=5).create_trial("worker").trial_id == "1"


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"unit": [1]}, "Did you mean 'units'"),
        ({"seed": [1, 2]}, "cannot be searched"),
        ({"units": [0]}, "at least 1"),
        ({"units": 5}, "a list of values"),
        ({"dropout": {"min": 0, "max": 0.5, "log": True}}, "not allowed"),
        ({}, "nothing to search"),
    ],
)
def test_a_bad_space_is_refused(space, message):
    with pytest.raises(InputError, match=message):
        HyperModel(TextClassifier(), space)
