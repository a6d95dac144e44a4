"""A linear support vector machine with a score for every class, however few of them its rows hold."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC


def fit_svm(
    features: Any, targets: np.ndarray, classes: int, **settings: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights `(features, classes)` and biases. `targets` are class numbers, or a 0/1 matrix."""
    features = features.astype(np.float64, copy=False)  # as scikit-learn would, for every fit
    weights, bias = np.zeros((features.shape[1], classes), np.float32), np.full(classes, -1, np.float32)

    def learn(y: np.ndarray) -> LinearSVC:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return LinearSVC(random_state=0, **settings).fit(features, y)

    if targets.ndim == 2:
        for k, column in enumerate(targets.T):
            if 0 < column.sum() < len(column):
                svm = learn(column)
                weights[:, k], bias[k] = svm.coef_[0], svm.intercept_[0]
            elif column.all():
                bias[k] = 1
    elif len(np.unique(targets)) == 1:
        bias[targets[0]] = 1
    else:
        svm = learn(targets)
        signs = np.array([-1, 1]) if len(svm.classes_) == 2 else 1  # Two classes share one set of weights.
        weights[:, svm.classes_], bias[svm.classes_] = svm.coef_.T * signs, svm.intercept_ * signs
    return weights, bias
