"""The forecaster's ONNX and LiteRT exports, fed by hand from the raw frame."""

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import Forecaster, InputError
from lstm_toolkit.export.portable import FORMATS, ask
from tests.exports import served

DAYS = pd.date_range("1969-09-20", periods=107)  # The last week spans 1970, where times change sign.
QUICK = {"units": 8, "epochs": 1, "verbose": 0}


def trained(model):
    """Random weights make every part of the network, the covariates' adapters too, affect the forecast."""
    rng = np.random.default_rng(0)
    for variable in model.model_.trainable_variables:
        variable.assign_add(rng.normal(0, 0.03, variable.shape).astype("float32"))
    return model


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": np.repeat(range(20), len(DAYS)), "day": np.tile(DAYS, 20)})
    frame["units"] = (1 + frame["shop"]) * (frame["day"].dt.day_of_week + rng.random(len(frame)))
    frame[["balance", "price", "visitors"]] = rng.normal(size=(len(frame), 3))
    frame["offer"] = rng.choice(["leaflet", "plain"], len(frame))
    frame.loc[5::13, ["units", "visitors"]] = np.nan
    return frame


@pytest.fixture(scope="module")
def model(shops):
    covariates = {"past": "visitors", "future": ["offer", "price"], "static": "shop", "holidays": "US"}
    forecaster = Forecaster(7, ["units", "balance"], "day", "shop", **covariates, **QUICK, cell="peephole")
    return trained(forecaster.fit(shops[shops["day"] < DAYS[100]]))


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_takes_raw_values_of_any_length(model, shops, format, tmp_path, monkeypatch):
    # Like an export, `predict` is to read the request alone, without the stored history.
    monkeypatch.setattr(Forecaster, "_continue_history", lambda _, panel: panel)
    model.export(tmp_path / "out", format)
    for steps in (3, 100):
        frame = shops.query("shop in (2, 17)").groupby("shop").tail(steps + 7).replace({"shop": {17: 77}})
        frame.iloc[1, frame.columns.get_loc("offer")] = "never seen"
        by_column = {name: frame[name].to_numpy().reshape(2, -1, 1) for name in frame}
        request = {
            "history": np.concatenate([by_column["units"], by_column["balance"]], 2)[:, :steps],
            "past": by_column["visitors"][:, :steps],
            "future": by_column["price"],
            "future_categories": by_column["offer"],
            "static_categories": [["2.0"], ["77"]],
            "time": by_column["day"][:, steps:, 0].astype("datetime64[s]").astype("int64"),
        }
        found, expected = (
            served(tmp_path / "out", request),
            model.predict(frame.groupby("shop").head(steps), frame.groupby("shop").tail(7)),
        )
        assert set(found) == set(expected.columns[3:])
        for name, values in found.items():
            np.testing.assert_allclose(values.swapaxes(1, 2).ravel(), expected[name], rtol=1e-4, atol=1e-4)
    with pytest.raises(RuntimeError, match="past has 99 steps, and needs 100"):
        ask(tmp_path / "out", request | {"past": request["past"][:, 1:]})


def test_quantising_is_scored_on_the_last_horizon(model, shops, tmp_path):
    cost = model.export(tmp_path / "out", "litert", quantize=True, data=shops)
    forecasts = model.predict(shops[shops["day"] < DAYS[100]], shops[shops["day"] >= DAYS[100]])
    actual = shops.melt(["shop", "day"], ["units", "balance"], "target")
    both = forecasts.astype({"shop": int, "target": str}).merge(actual)
    assert cost["float32"]["mae"] == pytest.approx((both["forecast"] - both["value"]).abs().mean(), rel=1e-3)
    assert cost["int8"]["mae"] == pytest.approx(cost["float32"]["mae"], rel=0.05)
    assert cost["int8"]["bytes"] < cost["float32"]["bytes"]


def test_a_large_meter_keeps_its_precision_in_onnx_and_is_refused_by_litert(tmp_path, rng):
    meter = pd.DataFrame({"step": range(80), "reading": 1e9 + np.cumsum(rng.random(80))})
    model = trained(Forecaster(4, "reading", "step", **QUICK, cell="multiplicative").fit(meter))
    model.export(tmp_path / "out", "onnx")
    found = served(tmp_path / "out", {"history": [meter["reading"].tolist()]})
    np.testing.assert_allclose(found["forecast"][0], model.predict()["forecast"], rtol=0, atol=1e-3)
    with pytest.raises(InputError, match=r"float64.*format=onnx"):
        model.export(tmp_path / "other", "litert")
