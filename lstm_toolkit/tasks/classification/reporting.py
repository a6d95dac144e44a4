"""What the report shows of a classifier, as plain data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lstm_toolkit.tasks import review
from lstm_toolkit.tasks.classification.classifier import Classifier


def classifier_data(classifier: Classifier, noun: str) -> dict[str, Any]:
    data = review.split_data(classifier, noun)
    data["facts"]["Classes"] = len(classifier.classes_)
    if not hasattr(classifier, "metrics_"):
        return data
    details = classifier.metrics_["details"]
    low, high = details["accuracy_interval"]
    data["certainty"] = f"With 95% confidence, the model's accuracy is from {low:.1%} to {high:.1%}."
    if details.get("unknown_labels"):
        data["notes"].append(
            f"{details['unknown_labels']:,} test labels were never seen, and count as wrong."
        )
    return data | {"classes": {key: details.get(key) for key in ("per_class", "confusion", "calibration")}}


def classifier_mistakes(
    classifier: Classifier, steps_of: Callable[[Any], int], most: int = review.MOST_MISTAKES, **options: Any
) -> dict[str, Any]:
    """The test's most confident wrong answers. `steps_of` gives an input's length."""
    model, examples, found = classifier.tested_
    targets = model._encoded(examples).targets
    if model._several:  # A row's worst yes or no stands for it.
        errors = np.abs(found - targets)
        answers, sureness = errors.argmax(axis=1), errors.max(axis=1)
        wrong = np.flatnonzero(((found >= 0.5) != targets).any(axis=1))
    else:
        answers, sureness = found.argmax(axis=1), found.max(axis=1)
        wrong = np.flatnonzero(answers != targets)
    rows = wrong[np.argsort(-sureness[wrong], kind="stable")][:most]
    lengths = np.array([steps_of(each) for each in examples.inputs[rows]])
    cases = review.explained(classifier, rows, lengths, model.classes_[answers[rows]].tolist(), **options)
    for case, row in zip(cases, rows, strict=False):
        label, truth = model.classes_.tolist()[answers[row]], examples.targets[row]
        if model._several:
            truth = ", ".join(map(str, model.classes_[targets[row] > 0])) or "no label"
            label = f"not {label}" if targets[row, answers[row]] else label
        case["input"] = examples.inputs[row]
        case["facts"] = {
            "Predicted": str(label),
            "Labelled": str(truth),
            "Confidence": f"{sureness[row]:.1%}",
        }
    summary = f"{len(wrong):,} of {len(examples):,} test answers are wrong."
    if cases:
        summary += " Those that the model was surest of come first. Some may be wrong labels."
    return {"summary": summary, "cases": cases}
