"""From the tasks' plain data to what the templates lay out: charts, and tables of a bounded size."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.report import charts
from lstm_toolkit.report.frames import frames
from lstm_toolkit.report.images import data_address, heat_map

_MOST_CLASSES_IN_A_GRID, _COMMONEST_CONFUSIONS = 8, 10


def curves(history: list[dict[str, float]]) -> dict[str, Any]:
    keys = [key for key in ("loss", "validation") if any(np.isfinite(e.get(key, np.nan)) for e in history)]
    return {
        "charts": {key: charts.learning_curve(history, key) for key in keys},
        "epochs": len(history),
        "seconds": sum(epoch["seconds"] for epoch in history),
    }


def classes(per_class: list[dict], confusion: list[list[int]] | None, calibration: list[dict]) -> dict:
    """`confusion` is truth by answer, and is None where a row may have several labels."""
    labels, bins = [row["label"] for row in per_class], pd.DataFrame(calibration)
    tested = sorted((row for row in per_class if row["rows"]), key=lambda row: row["f1"])
    view = {
        "labels": labels,
        "rows": [
            [str(row["label"]), row["rows"], row["precision"], row["recall"], row["f1"]] for row in tested
        ],
        "calibration": charts.calibration(calibration),
        "calibration_error": np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["rows"]),
    }
    if confusion is None:
        return view
    counts = np.array(confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    if len(labels) <= _MOST_CLASSES_IN_A_GRID:
        return view | {
            "grid": [list(zip(*rows, strict=True)) for rows in zip(confusion, shares, strict=True)]
        }
    np.fill_diagonal(counts, 0)
    truths, answers = np.nonzero(counts)
    commonest = np.argsort(-counts[truths, answers], kind="stable")[:_COMMONEST_CONFUSIONS]
    pairs = zip(truths[commonest], answers[commonest], strict=True)
    return view | {
        # The root keeps a single mistake visible beside a full diagonal.
        "map": heat_map(np.sqrt(shares), "Blues", 0, 1),
        "pairs": [[f"{labels[truth]} → {labels[answer]}", counts[truth, answer]] for truth, answer in pairs],
    }


def numbers(actual: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    return {
        "scatter": charts.against_diagonal(actual, predicted, "actual", "predicted"),
        "errors": charts.errors(actual, predicted),
    }


def forecasts(
    metric: str,
    levels: list[float],
    by_step: pd.DataFrame,
    by_series: pd.DataFrame,
    backtests: list[dict],
    ahead: list[dict],
) -> dict[str, Any]:
    """`by_series` has `name`, `model`, `baseline` and `points`. The lists hold `charts.forecast`'s frames."""
    name = metric.upper()
    view = {
        "metric": name,
        "levels": levels,
        "by_step": charts.error_by_step(by_step, metric),
        "coverage": charts.coverage_by_step(by_step, levels),
        "series": by_series[["name", "model", "baseline", "points"]].to_numpy(object).tolist(),
        "wins": int((by_series["model"] < by_series["baseline"]).sum()),
    }
    if len(by_series) > 1:
        scores = by_series["baseline"], by_series["model"]
        view["scatter"] = charts.against_diagonal(*scores, f"baseline's {name}", f"model's {name}")
    for key, panels in (("backtests", backtests), ("ahead", ahead)):
        view[key] = [each | {"chart": charts.forecast(each["forecasts"], each["history"])} for each in panels]
    return view


def alignments(weights: list[np.ndarray]) -> list[dict[str, Any]]:
    """Each matrix is target tokens by source tokens."""
    return [
        {"address": heat_map(each, "Blues", 0, 1), "ratio": each.shape[1] / len(each)}
        for each in weights
        if each.size
    ]


def trials(folder: Path) -> dict[str, Any] | None:
    """A sweep's trials, best first, if the folder holds any."""
    if not (folder / "trials.csv").is_file():
        return None
    table = pd.read_csv(folder / "trials.csv", dtype=str, keep_default_na=False)
    table = table.drop(columns="cause", errors="ignore")  # A failure's message may quote the data.
    for column in table.columns.drop(["trial", "status"]):
        parsed = pd.to_numeric(table[column], errors="coerce")
        if column == "score" or (parsed.notna() | (table[column] == "")).all():
            table[column] = parsed
    picture = folder / "trials.png"
    return {
        "columns": list(table.columns),
        "rows": table.sort_values("score", kind="stable").to_numpy(object).tolist(),
        "scored": int(table["score"].notna().sum()),
        "picture": data_address(picture.read_bytes(), "png") if picture.is_file() else None,
    }


# The keys that a task's `report_data` may hold, each with the function that takes its contents.
OF_TASKS: dict[str, Any] = {
    "alignments": alignments,
    "classes": classes,
    "numbers": numbers,
    "forecasts": forecasts,
    "frames": frames,
}
