"""What the report shows of a text classifier, as plain data."""

from typing import Any

from lstm_toolkit.tasks.classification.reporting import classifier_data, classifier_mistakes
from lstm_toolkit.tasks.text.classifier import TextClassifier


def report_data(classifier: TextClassifier) -> dict[str, Any]:
    data = classifier_data(classifier, "texts")
    data["facts"]["Known words"] = len(classifier.vocabulary_)
    if classifier.group or classifier.time:
        ways = ["keep each group on one side"] * bool(classifier.group)
        ways += ["hold out the latest rows"] * bool(classifier.time)
        data["notes"].append(f"Splits {' and '.join(ways)}.")
    return data


def mistakes(classifier: TextClassifier) -> dict[str, Any] | None:
    if not hasattr(classifier, "tested_"):
        return None
    return classifier_mistakes(classifier, lambda text: len(classifier._encoder.words(text)))
