"""What the report shows of an audio classifier, as plain data."""

from typing import Any

from lstm_toolkit.tasks.audio.classifier import AudioClassifier
from lstm_toolkit.tasks.classification.reporting import classifier_data, classifier_mistakes
from lstm_toolkit.tasks.sequence.reporting import mistakes_shown


def report_data(classifier: AudioClassifier) -> dict[str, Any]:
    data = classifier_data(classifier, "clips")
    data["facts"]["Sample rate"] = classifier.sample_rate_
    return data


def mistakes(classifier: AudioClassifier) -> dict[str, Any] | None:
    if not hasattr(classifier, "tested_"):
        return None
    return classifier_mistakes(
        classifier, classifier.model_.get_layer("log_mel").frames_in, mistakes_shown(classifier), quick=True
    )
