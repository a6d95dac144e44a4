"""The contract of every estimator, on one model each with the smallest shapes: one feature, two classes."""

import copy
import os
import pickle
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lstm_toolkit
from lstm_toolkit import InputError
from lstm_toolkit.export import portable, saved_model
from lstm_toolkit.runs.folder import read_manifest
from tests import phrases, signals
from tests.reviews import reviews

TINY = {"units": 4, "epochs": 1, "verbose": 0}
ALL_FORMATS = ("saved_model", "onnx", "litert")
SEQUENCES = np.random.default_rng(0).normal(size=(40, 30)) + np.arange(40)[:, None] % 2
SERIES = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=90), "value": 9 + np.sin(np.arange(90))})


@dataclass
class Case:
    settings: dict
    create_data: Callable[[], object]
    query: object  # one row of input
    formats: tuple[str, ...] = ("saved_model",)
    adjustment: dict = field(default_factory=dict)  # settings that change the prediction for `query`
    supports_explain: bool = False


ABSTAIN = {"min_confidence": 1.0}
CASES = {
    "TextClassifier": Case(
        {"embedding_size": 4}, lambda: reviews(40), ["superb"], ALL_FORMATS, ABSTAIN, True
    ),
    "SequenceClassifier": Case(
        {"random_filters": 48},
        lambda: (SEQUENCES, np.arange(40) % 2),
        SEQUENCES[:1],
        ALL_FORMATS,
        ABSTAIN,
        True,
    ),
    "SequenceRegressor": Case(
        {"bidirectional": False}, lambda: (SEQUENCES, SEQUENCES.mean(1)), SEQUENCES[:1], ALL_FORMATS, {}, True
    ),
    "AudioClassifier": Case(
        {"random_filters": 0, "mels": 8},
        lambda: signals.beeps(20),
        [(np.sin(np.arange(2000) / 3), 8000)],
        ALL_FORMATS,
        ABSTAIN,
        True,
    ),
    "Forecaster": Case({"horizon": 1}, lambda: SERIES, SERIES, ALL_FORMATS, {"horizon": 24}, True),
    "Tagger": Case({"embedding_size": 4}, lambda: phrases.tagged(30), ["Ada"]),
    "LanguageModel": Case({"embedding_size": 4}, lambda: phrases.prose(40), "A"),
    "Translator": Case({}, lambda: phrases.pairs(40), ["Ada"]),
    "FramePredictor": Case({}, lambda: signals.drifting(8), signals.drifting(1), adjustment={"steps": 7}),
}


def predict(model):
    query = CASES[type(model).__name__].query
    output = model.generate(query, length=8, seed=1) if hasattr(model, "generate") else model.predict(query)
    values = np.asarray(output, object).tolist()
    return [values, model.predict_proba(query).tolist()] if hasattr(model, "predict_proba") else values


@cache
def train_model(name):
    return getattr(lstm_toolkit, name)(**TINY | CASES[name].settings).train(CASES[name].create_data())


@pytest.fixture(params=CASES)
def trained(request):
    return train_model(request.param)


@pytest.fixture
def model(trained):
    """The shared model, with its settings restored afterward."""
    params = trained.get_params()
    yield trained
    trained.set_params(**params)


@pytest.fixture
def case(trained):
    return CASES[type(trained).__name__]


def test_every_estimator_has_a_case():
    assert set(CASES) == set(lstm_toolkit.ESTIMATORS)


@pytest.mark.parametrize("name", CASES)
def test_unfitted_estimator_displays_and_rejects_use(name, tmp_path):
    model = getattr(lstm_toolkit, name)()
    assert "fit" in dir(model) and name in model._repr_mimebundle_()["text/html"]
    for use in (model.verdict, lambda: predict(model), lambda: model.save(tmp_path / "run")):
        with pytest.raises(NotFittedError):
            use()


def test_inspection_and_persistence_work_in_any_order(model, case, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    expected, config = predict(model), model.model_.get_config()

    def inspect_model(model):
        assert {"model_", "save"} <= set(dir(model))
        assert type(model).__name__ in model._repr_html_() and model._repr_mimebundle_()["text/html"]
        assert clone(model).get_params() == model.get_params() and not hasattr(clone(model), "model_")

    inspect_model(model)
    if case.supports_explain:
        assert np.isfinite(model.explain(case.query)[0].score)
    else:
        with pytest.raises(InputError, match="does not offer explanations"):
            model.explain(case.query)
    assert model.model_.get_config() == config and predict(model) == expected

    unpickled = pickle.loads(pickle.dumps(model))
    assert not {"tested_", "shown_"} & set(vars(unpickled))
    inspect_model(unpickled)
    unpickled.set_params(epochs=99).save("~/run")
    assert read_manifest(tmp_path / "run")["settings"]["epochs"] == TINY["epochs"]
    loaded = lstm_toolkit.load("~/run")
    inspect_model(loaded)
    duplicate = copy.deepcopy(loaded)
    assert predict(duplicate) == expected and duplicate.verdict() == model.verdict()
    with pytest.raises(InputError, match="units=9"):
        predict(duplicate.set_params(units=9))


def test_verdict_without_held_out_scores_raises(model, monkeypatch):
    monkeypatch.delattr(model, "metrics_")
    with pytest.raises(InputError, match=r"Call train\(\)"):
        model.verdict()


def test_fixed_setting_raises_at_every_use_until_it_is_restored(model, case, tmp_path):
    expected = predict(model)
    model.set_params(units=9)
    uses = [
        lambda: predict(model),
        lambda: model.evaluate(case.create_data()),
        lambda: model.explain(case.query),
        lambda: model.save(tmp_path / "run"),
        lambda: model.export(tmp_path / "export"),
        model.stream,
    ]
    for use in uses:
        with pytest.raises(InputError, match=r"units=9 was set after training.*set_params\(units=4\)"):
            use()
    assert not any(tmp_path.iterdir()) and model._repr_html_()
    assert predict(model.set_params(units=4, epochs=3, warm_start=True)) == expected
    with pytest.raises(InputError, match="epochs=-1"):
        model.set_params(epochs=-1).save(tmp_path / "run")


def test_adjustable_setting_takes_effect(model, case):
    expected = predict(model)
    assert (predict(model.set_params(**case.adjustment)) != expected) == bool(case.adjustment)


def test_every_export_format_checks_every_output(model, case, tmp_path, monkeypatch):
    unchecked_names, check_agreement = [], saved_model.check_agreement

    def record_unchecked(actual, expected, tolerance=saved_model.TOLERANCE, derive=()):
        outputs = {name: np.asarray(values) for name, values in actual.items()}
        checked = {*expected, *(name for function in derive for name in function(outputs))}
        unchecked_names.append(set(actual) - checked)
        check_agreement(actual, expected, tolerance, derive)

    for module in (saved_model, portable):
        monkeypatch.setattr(module, "check_agreement", record_unchecked)
    model.set_params(**case.adjustment)
    for format_name in ALL_FORMATS:
        if format_name in case.formats:
            model.export(tmp_path / format_name, format_name)
        else:
            with pytest.raises(InputError, match="Use format=saved_model"):
                model.export(tmp_path / format_name, format_name)
    assert {path.name for path in tmp_path.iterdir()} == set(case.formats)
    assert len(unchecked_names) >= len(case.formats) and not set().union(*unchecked_names)


@pytest.mark.parametrize("trained", ["TextClassifier"], indirect=True)
def test_column_setting_takes_effect_and_refit_applies_fixed_settings(model):
    table = reviews(40).assign(summary="superb")
    model = copy.copy(model).set_params(text="summary")
    assert (model.predict_proba(table) == model.predict_proba(["superb"] * 40)).all()
    assert model.set_params(text=None).columns_ == train_model("TextClassifier").columns_
    model.set_params(text="review", units=3).fit(table)
    assert model.chosen_["units"] == 3 and len(model.predict(table)) == 40


@pytest.mark.parametrize("trained", ["SequenceClassifier"], indirect=True)
@pytest.mark.parametrize("name", ["label", "abstained"])
def test_export_with_a_wrong_label_or_abstention_is_not_written(model, name, tmp_path, monkeypatch):
    serve = model.set_params(min_confidence=1.0)._served

    def serve_wrong_output(probabilities):
        outputs = serve(probabilities)
        return outputs | {name: ~outputs[name]}

    monkeypatch.setattr(type(model), "_served", staticmethod(serve_wrong_output))
    with pytest.raises(RuntimeError, match=f"'{name}' differs"):
        model.export(tmp_path / "export")
    assert not any(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("trained", ["SequenceRegressor"], indirect=True)
def test_prediction_in_a_forked_process_raises_instead_of_blocking(model):
    if (process_id := os.fork()) == 0:
        signal.alarm(30)
        try:
            predict(model)
        except RuntimeError as error:
            os._exit(0 if "spawn" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(process_id, 0)[1] == 0
