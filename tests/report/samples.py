"""Made-up plain data for the pages, at the sizes and in the scripts that strain them."""

import numpy as np
import pandas as pd

from lstm_toolkit.report.pages import cases_page, report_page
from lstm_toolkit.tasks.classification.metrics import measure
from lstm_toolkit.tasks.explanation import Explanation

MARKUP = '"><img src=x onerror="document.title=1"></td><script>document.title=1</script>{{ 7*7 }}'
CHINESE = "送餐太慢了，等了两个小时，菜都凉了，不过味道还是不错的。"
_COMMON = {
    "title": "sample",
    "estimator": "Estimator",
    "settings": {"units": 8, "label": MARKUP, "vectors": "/home/somebody/private/glove.txt"},
    "history": [{"loss": 1 / n, "validation": 0.4 + 1 / n, "seconds": 1.0} for n in range(1, 7)],
    "weights": 1234,
    "facts": {"Training texts": 8000},
    "split": {"training": 8000, "test": 1500},
}


def classifier_report(labels, **more):
    rng = np.random.default_rng(0)
    targets = np.arange(20 * len(labels)) % len(labels)
    scores = np.exp(2 * rng.normal(size=(len(targets), len(labels))) + 7 * np.eye(len(labels))[targets])
    found = measure(targets, scores / scores.sum(axis=1, keepdims=True), labels, None)
    data = {
        "verdict": "The model LOSES to the baseline on held-out accuracy.",
        "metrics": {"model": {"accuracy": found["accuracy"]}, "baseline": {"accuracy": 0.99}, "details": {}},
        "classes": {key: found[key] for key in ("per_class", "confusion", "calibration")},
    }
    return report_page(_COMMON | data | more)


def forecast_report(names):
    rng, steps = np.random.default_rng(0), np.arange(1, 49)
    times = pd.date_range("2024-03-29", periods=148, freq="h", tz="Europe/Berlin")
    history = pd.DataFrame({"when": times, "target": "load", "actual": np.sin(np.arange(148) / 4)})
    ahead = history[100:].rename(columns={"actual": "forecast"})
    ahead = ahead.assign(lower_80=ahead["forecast"] - 0.3, upper_80=ahead["forecast"] + 0.3)
    scores = pd.DataFrame(rng.lognormal(size=(len(names), 2)), columns=["model", "baseline"])
    forecasts = {
        "metric": "mase",
        "levels": [80],
        "by_step": pd.DataFrame(
            {"steps_ahead": steps, "mase": steps**0.2, "baseline_mase": 2, "coverage_80": 0.8}
        ),
        "by_series": scores.sort_values("model", ascending=False).assign(name=names, points=48),
        "backtests": [],
        "ahead": [{"name": name, "forecasts": ahead, "history": history} for name in names[:3]],
    }
    return report_page(
        _COMMON
        | {"verdict": "The model beats it.", "metrics": {"model": {}, "details": {}}, "forecasts": forecasts}
    )


def sequence_report():
    """What a tagger, a translator and a frame predictor add."""
    rng = np.random.default_rng(0)
    clips = {name: rng.random((6, 20, 30, 3)) for name in ("truth", "predicted")}
    example = clips | {"rank": "Worst", "error": 0.1, "context": clips["truth"][:2]}
    data = {
        "verdict": "The model beats it.",
        "metrics": {"model": {}, "details": {}},
        "entities": [[MARKUP, 30, 0.5, 0.4, 0.44], [CHINESE, 1, 0.0, 0.0, 0.0]],
        "alignments": {"weights": [rng.random((5, 9)), rng.random((30, 12))]},
        "frames": {"by_step": {"mse": [1.0, 2.0], "baseline_mse": [2.0, 3.0]}, "examples": [example]},
    }
    return report_page(_COMMON | data)


def mistakes():
    rng, cases = np.random.default_rng(0), []
    for text, tokens in [
        (CHINESE, list(CHINESE)),
        (MARKUP, [MARKUP, "x" * 300, "مرحبا", "\u202e", "\ud800"]),
    ]:
        shares = pd.Series(rng.normal(size=len(tokens)), pd.Index(tokens, object))
        gates = {name: rng.random((len(tokens), 32)) for name in ("input", "forget", "output")}
        cases.append(
            {
                "explanation": Explanation({"label": text[:2]}, shares.sum(), 0, shares),
                "input": text,
                "gates": {"forward": gates},
            }
        )
    shares = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["温度", MARKUP, "$x^2$"])
    cases.append(
        {
            "explanation": Explanation({}, 1.0, 0.0, shares),
            "input": rng.normal(size=shares.shape).cumsum(axis=0),
        }
    )
    cases.append({"marked": [(MARKUP, MARKUP, 0.9), ("x" * 300, None, 0.0)]})
    cases.append(
        {"alignment": pd.DataFrame(rng.random((3, 28)), [MARKUP, "a", "b"], list(CHINESE.ljust(28)))}
    )
    facts = {"Predicted": "好评", "Labelled": MARKUP}
    return cases_page(MARKUP, "Some mistakes.", [{"name": MARKUP, "facts": facts} | case for case in cases])
