"""How good a classifier's probabilities are."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import metrics

_LEAST_PROBABILITY = 1e-7  # also what a label unknown to the model is given
_CALIBRATION_BINS = 10


def confidence(probabilities: np.ndarray, several: bool) -> np.ndarray:
    """The probability of the answer; with several labels, that of its least certain yes or no."""
    return np.maximum(probabilities, 1 - probabilities).min(axis=1) if several else probabilities.max(axis=1)


def find_correct(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose predicted label, or whole set of labels, is right."""
    if targets.ndim == 2:
        return ((probabilities >= 0.5) == targets).all(axis=1)
    return probabilities.argmax(axis=1) == targets


def compute_accuracy_interval(is_correct: np.ndarray, unit_ids: np.ndarray) -> list[float]:
    """Return the 95% Wilson interval, at the effective sample size given the dependence within units."""
    accuracy, ids = is_correct.mean(), pd.factorize(unit_ids, use_na_sentinel=False)[0]
    residuals = is_correct - accuracy
    design_effect = np.sum(np.bincount(ids, residuals) ** 2) / (np.sum(residuals**2) or 1)
    size = max(1, round(len(ids) / max(design_effect, 1)))
    interval = stats.binomtest(round(accuracy * size), size).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]


def measure(
    targets: np.ndarray,
    probabilities: np.ndarray,
    classes: list,
    min_confidence: float | None,
    chosen: np.ndarray | None = None,
) -> dict[str, Any]:
    """`targets` are class numbers with -1 for an unknown label, or a 0/1 matrix for several labels a row.

    With several labels, a row is right only if all are, and the log loss is the mean over labels.
    `chosen` are the answers, where those are not simply the likeliest classes.
    """
    several, numbers = targets.ndim == 2, np.arange(len(classes))
    truth = targets > 0 if several else numbers == targets[:, None]
    picked = probabilities.argmax(axis=1) if chosen is None else chosen
    answers = probabilities >= 0.5 if several else numbers == picked[:, None]
    right = (truth == answers).all(axis=1)
    given = (
        np.where(truth, probabilities, 1 - probabilities) if several else (truth * probabilities).sum(axis=1)
    )

    hits, actual, claimed = (truth & answers).sum(axis=0), truth.sum(axis=0), answers.sum(axis=0)
    f1 = 2 * hits / np.maximum(actual + claimed, 1)
    rankable = np.flatnonzero((actual > 0) & (actual < len(targets))).tolist()
    areas = {k: metrics.roc_auc_score(truth[:, k], probabilities[:, k]) for k in rankable}
    sure = confidence(probabilities if several else probabilities * answers, several)
    scores: dict[str, Any] = {
        "accuracy": float(right.mean()),
        "macro_f1": _mean(f1[actual + claimed > 0]),
        "log_loss": float(-np.log(np.maximum(given, _LEAST_PROBABILITY)).mean()),
        "roc_auc": _mean(np.array(list(areas.values()))),
    }
    if min_confidence is not None:
        answered = sure >= min_confidence
        scores |= {"answered_share": float(answered.mean()), "answered_accuracy": _mean(right[answered])}
    scores["accuracy_interval"] = compute_accuracy_interval(right, np.arange(len(right)))
    scores["per_class"] = [
        {
            "label": label,
            "rows": int(actual[k]),
            "precision": float(hits[k] / max(claimed[k], 1)),
            "recall": float(hits[k] / max(actual[k], 1)),
            "f1": float(f1[k]),
            "roc_auc": areas.get(k),
        }
        for k, label in enumerate(classes)
    ]
    bins = np.minimum(sure * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    scores["calibration"] = [
        {
            "confidence": _mean(sure[bins == k]),
            "accuracy": _mean(right[bins == k]),
            "rows": int((bins == k).sum()),
        }
        for k in np.unique(bins)
    ]
    if not several:
        scores["unknown_labels"] = int((targets < 0).sum())
        scores["confusion"] = (truth.T.astype(np.float32) @ answers).astype(int).tolist()  # truth by answer
    return scores


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else float("nan")
