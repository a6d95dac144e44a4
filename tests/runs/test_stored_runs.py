"""Runs that a release has stored must open in every later one, with the same predictions.

`python -m tests.runs.test_stored_runs` adds the runs that the current format lacks. Never replace an old one.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lstm_toolkit
from lstm_toolkit.runs.folder import FORMAT
from tests import phrases, signals
from tests.reviews import reviews

STORED = Path(__file__).with_name("stored")
TINY = {"units": 4, "epochs": 3, "verbose": 0}


def create_sales_with_covariates():
    frame = signals.sales(shops=[f"shop {index}" for index in range(18)], days=77)
    frame["region"] = frame["shop"].str.replace("shop", "region")
    frame["area"] = frame["shop"].str.len() * 10.0
    return frame.assign(units=frame["units"].where(frame["date"] < "2024-03-11"))


def create_multilabel_reviews():
    frame = reviews(60)
    return frame.assign(
        verdict=frame["verdict"] + np.where(frame["review"].str.contains("film"), ";film", "")
    )


def create_fixture_specs():
    """Map `ESTIMATOR[-variant]` to its settings, its training method and that method's arguments."""
    sequences, heights, _ = signals.bumps(40)
    table = signals.long_table(sequences, np.where(heights > 0, "bump", "flat"))
    covariates = {"future": ["promotion", "price"], "static": ["region", "area"]}
    return {
        "TextClassifier": ({"embedding_size": 4, "cell": "peephole"}, "fit", (reviews(60),)),
        "TextClassifier-train": ({"embedding_size": 4, "cell": "gru"}, "train", (reviews(60),)),
        "TextClassifier-multilabel": (
            {"embedding_size": 4, "separator": ";"},
            "train",
            (create_multilabel_reviews(),),
        ),
        "SequenceClassifier": ({"random_filters": 48}, "fit", (sequences, heights > 0)),
        "SequenceClassifier-table": ({"random_filters": 48}, "train", (table,)),
        "SequenceRegressor": ({"random_filters": 48, "cell": "multiplicative"}, "fit", (sequences, heights)),
        "SequenceRegressor-train": ({"random_filters": 48}, "train", ((sequences, heights),)),
        "AudioClassifier": ({"random_filters": 48, "mels": 8}, "fit", signals.beeps(20)),
        "AudioClassifier-train": ({"random_filters": 48, "mels": 8}, "train", (signals.beeps(20),)),
        "Forecaster": (signals.SALES | {"past": "promotion"}, "fit", (signals.sales(days=70),)),
        "Forecaster-covariates": (signals.SALES | covariates, "fit", (create_sales_with_covariates(),)),
        "Forecaster-holidays": (
            signals.SALES | {"units": None, "epochs": 0, "holidays": "US", "point": "mean"},
            "fit",
            (signals.sales(days=70),),
        ),
        "Tagger": ({"embedding_size": 4}, "fit", phrases.tagged(40)),
        "Tagger-train": ({"embedding_size": 4}, "train", (phrases.tagged(40),)),
        "LanguageModel": ({"embedding_size": 4, "layers": 2}, "fit", (phrases.prose(60),)),
        "LanguageModel-ngrams": ({"embedding_size": 4, "ngrams": 6}, "train", (phrases.prose(60),)),
        "Translator": ({"layers": 2, "attention": "bahdanau"}, "fit", phrases.pairs(80)),
        "Translator-train": ({}, "train", (phrases.pairs(80),)),
        "FramePredictor": ({"epochs": 10}, "fit", (signals.drifting(12),)),
    }


def compute_predictions(model):
    """The inputs are spelt out here, so that no change to the other tests' data can move them."""
    name, wave = type(model).__name__, np.sin(np.arange(4000) ** 1.3 / 9)
    if name == "Forecaster":
        return model.predict().select_dtypes("float").to_numpy()
    if name == "TextClassifier":
        return model.predict_proba(["the plot was superb", "Très-moyen, 糟糕", ""])
    if name == "Tagger":
        return model.predict_table(["Ada saw the red cat.", "Très 糟糕"])["confidence"].to_numpy()
    if name == "LanguageModel":
        return model.stream(2).chunk(["Ada saw", "Très 糟糕"])
    if name == "Translator":
        pair = ["Zoë saw 3 red cat.", "Zoë a vu 3 chat rouge !"]
        loss = model.evaluate(pair[:1], pair[1:])["loss"]
        return [loss, *model.align(*pair).to_numpy().ravel(), *map(ord, model.predict(pair[:1])[0])]
    if name == "FramePredictor":
        return model.predict(np.abs(wave[:572]).reshape(4, 11, 13, 1), steps=2)
    if name == "AudioClassifier":
        return model.predict_proba([(wave, 8000), (wave[:3000], 16000)])
    sequences = wave[:192].reshape(2, 32, 3)
    if "features" in getattr(model, "columns_", {}):
        table = pd.DataFrame(sequences.reshape(-1, 3), columns=["flow", "pressure", "speed"])
        return model.predict_proba(table.assign(id=np.repeat(["a", "b"], 32), step=np.tile(range(32), 2)))
    return getattr(model, "predict_proba", model.predict)(sequences)


def test_every_fixture_is_stored_in_current_format():
    names = {path.stem for path in STORED.glob(f"format_{FORMAT}/*.zip")}
    assert names == set(create_fixture_specs()) >= set(lstm_toolkit.ESTIMATORS)


@pytest.mark.parametrize(
    "archive", sorted(STORED.glob("*/*.zip")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_run_keeps_predictions_after_load_and_resave(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path / "run")
    expected = np.load(tmp_path / "run" / "answers.npy")
    model = lstm_toolkit.load(tmp_path / "run")
    np.testing.assert_allclose(compute_predictions(model), expected, rtol=1e-3, atol=1e-3)
    if (metrics_path := tmp_path / "run" / "metrics.json").exists():
        assert model.metrics_["model"] == json.loads(metrics_path.read_text())["model"]
        assert model.verdict().endswith(".")
    model.save(tmp_path / "resaved")
    resaved = lstm_toolkit.load(tmp_path / "resaved")
    np.testing.assert_allclose(compute_predictions(resaved), expected, rtol=1e-3, atol=1e-3)


def store_missing_fixtures():
    for name, (settings, method, arguments) in create_fixture_specs().items():
        if not (archive := STORED / f"format_{FORMAT}" / name).with_suffix(".zip").exists():
            model = getattr(lstm_toolkit, name.partition("-")[0])(**TINY | settings)
            getattr(model, method)(*arguments)
            with tempfile.TemporaryDirectory() as directory:
                model.save(Path(directory, "run"))
                np.save(Path(directory, "run", "answers.npy"), compute_predictions(model))
                shutil.make_archive(str(archive), "zip", Path(directory, "run"))


if __name__ == "__main__":
    store_missing_fixtures()
