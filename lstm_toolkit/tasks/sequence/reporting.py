"""What the report shows of a sequence classifier or regressor, as plain data."""

from typing import Any

import numpy as np

from lstm_toolkit.tasks import review
from lstm_toolkit.tasks.classification.classifier import Classifier
from lstm_toolkit.tasks.classification.reporting import classifier_data, classifier_mistakes


def report_data(estimator: Any) -> dict[str, Any]:
    columns = getattr(estimator, "columns_", {})
    noun = "windows" if "window" in columns else "sequences"
    data = (classifier_data if isinstance(estimator, Classifier) else review.split_data)(estimator, noun)
    data["facts"]["Features"] = estimator.model_.input.shape[2]
    if "window" in columns:
        data["facts"]["Rows a window"] = columns["window"]
    if columns.get("group") is not None:
        data["notes"].append("Splits keep each group on one side.")
    if hasattr(estimator, "tested_") and not isinstance(estimator, Classifier):
        data["numbers"] = {
            "actual": estimator.tested_.examples.targets,
            "predicted": estimator.tested_.outputs,
        }
    return data


def mistakes_shown(estimator: Any) -> int:
    """Explaining through the random filters takes about a second each."""
    return review.MOST_MISTAKES // 2 if estimator.chosen_["random_filters"] else review.MOST_MISTAKES


def mistakes(estimator: Any) -> dict[str, Any] | None:
    if not hasattr(estimator, "tested_"):
        return None
    if isinstance(estimator, Classifier):
        page = classifier_mistakes(estimator, len, mistakes_shown(estimator), quick=True)
    else:
        page = _collect_largest_errors(estimator)
    for case in page["cases"] if estimator.feature_offsets_ is not None else ():
        case["input"] = case["input"] + estimator.feature_offsets_
    return page


def _collect_largest_errors(estimator: Any) -> dict[str, Any]:
    _, examples, predicted = estimator.tested_
    errors = predicted - examples.targets
    rows = np.argsort(-np.abs(errors), kind="stable")[: mistakes_shown(estimator)]
    cases = review.explained(
        estimator, rows, np.array([len(each) for each in examples.inputs[rows]]), quick=True
    )
    for case, row in zip(cases, rows, strict=False):
        case["input"] = examples.inputs[row]
        case["facts"] = {"Predicted": predicted[row], "Actual": examples.targets[row], "Error": errors[row]}
    return {"summary": f"The largest errors among {len(examples):,} test answers.", "cases": cases}
