import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

from lstm_toolkit import InputError
from lstm_toolkit.tasks.classification import labels
from lstm_toolkit.tasks.classification.calibration import calibrate
from lstm_toolkit.tasks.classification.metrics import measure


def drawn(rng, rows, classes):
    """Scores, and labels that really follow their softmax."""
    scores = rng.normal(size=(rows, classes)) * 2
    return scores, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def test_metrics_match_scikit_learn(rng):
    scores, truth = drawn(rng, 500, 4)
    found = special.softmax(scores, axis=1)
    answers, ours = found.argmax(axis=1), measure(truth, found, list("abcd"), 0.7)
    sure = found.max(axis=1) >= 0.7
    expected = {
        "accuracy": metrics.accuracy_score(truth, answers),
        "macro_f1": metrics.f1_score(truth, answers, average="macro"),
        "log_loss": metrics.log_loss(truth, found),
        "roc_auc": metrics.roc_auc_score(truth, found, multi_class="ovr"),
        "answered_share": sure.mean(),
        "answered_accuracy": metrics.accuracy_score(truth[sure], answers[sure]),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["confusion"] == metrics.confusion_matrix(truth, answers).tolist()
    per_class = pd.DataFrame(ours["per_class"])[["precision", "recall", "f1", "rows"]]
    np.testing.assert_allclose(
        per_class.T, metrics.precision_recall_fscore_support(truth, answers, average=None)
    )
    half_width = 1.96 * np.sqrt(ours["accuracy"] * (1 - ours["accuracy"]) / 500)
    assert ours["accuracy_interval"] == pytest.approx(
        ours["accuracy"] + np.array([-1, 1]) * half_width, abs=3e-3
    )


def test_metrics_of_several_labels_match_scikit_learn(rng):
    found = rng.random((200, 3))
    truth = np.float32(rng.random(found.shape) < found)
    ours = measure(truth, found, list("abc"), None)
    assert ours["accuracy"] == metrics.accuracy_score(truth, found >= 0.5)
    assert ours["macro_f1"] == pytest.approx(metrics.f1_score(truth, found >= 0.5, average="macro"))
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(truth.ravel(), found.ravel()))


def test_calibration_undoes_overconfidence_and_mutes_a_useless_source(rng):
    scores, truth = drawn(rng, 4000, 3)
    (useful, useless), loss = calibrate([scores * 5, rng.normal(size=scores.shape)], truth)
    assert useful == pytest.approx(0.2, rel=0.1)
    assert useless < 0.05
    assert loss == pytest.approx(metrics.log_loss(truth, special.softmax(scores, axis=1)), abs=0.01)


def test_a_few_faultless_rows_do_not_bring_certainty():
    (scale,), _ = calibrate([np.eye(2)[[0, 1, 0, 1]]], np.array([0, 1, 0, 1]))
    assert 0.8 < special.expit(scale) < 0.95


@pytest.mark.parametrize(
    ("given", "classes", "encoded"),
    [
        (["b", "B", "b", "a"], ["B", "a", "b"], [2, 0, 2, 1]),
        ([True, False], [False, True], [1, 0]),
        ([2.0, 10.0], [2.0, 10.0], [0, 1]),
        (pd.Series([3, 1], dtype="category"), [1, 3], [1, 0]),
        ([["x", "y"], [], {"y"}], ["x", "y"], [[1, 1], [0, 0], [0, 1]]),
        (np.array([[0, 1], [1, 1]]), [0, 1], [[0, 1], [1, 1]]),
    ],
)
def test_forms_of_labels(given, classes, encoded):
    read = labels.read_labels(given, len(given))
    found = labels.find_classes(read)
    assert [(type(label), label) for label in found.tolist()] == [(type(label), label) for label in classes]
    assert labels.encode(read, found, labels.form_of(read) != "single").tolist() == encoded


@pytest.mark.parametrize(("given", "message"), [([0.5, 1.5], "continuous"), (range(6000), "the limit is")])
def test_labels_that_are_no_classes(given, message):
    with pytest.raises(InputError, match=message):
        labels.find_classes(labels.read_labels(given, len(given)))
