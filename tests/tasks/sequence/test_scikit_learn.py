"""scikit-learn's own checks, on the smallest network, since each of them fits it once or more."""

from functools import partial

import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_checks

from lstm_toolkit import SequenceClassifier, SequenceRegressor

SMALL = {"network": "plain", "units": 8, "epochs": 12, "learning_rate": 0.03, "dropout": 0.0, "verbose": 0}
ESTIMATORS = [SequenceClassifier(**SMALL), SequenceRegressor(**SMALL | {"epochs": 30})]
ANY_LENGTH = "The columns of 2-D input are time steps, and a sequence may have any number of them."
EXPECTED_FAILURES = {"check_n_features_in_after_fitting": ANY_LENGTH, "check_classifiers_train": ANY_LENGTH}


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=True
)
def test_the_estimator_checks(estimator, check, monkeypatch):
    # The network is float32, and on some CPUs a row's last bit depends on its place in the batch.
    close = partial(estimator_checks.assert_allclose_dense_sparse, rtol=1e-6)
    monkeypatch.setattr(estimator_checks, "assert_allclose_dense_sparse", close)
    check(estimator)


def test_the_training_check_passes_but_for_its_demand_to_refuse_other_lengths():
    class Unchecked(SequenceClassifier):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.no_validation = True
            return tags

    estimator_checks.check_classifiers_train("SequenceClassifier", Unchecked(**SMALL))


def test_model_selection_takes_ragged_lists_and_several_processes(rng):
    y = np.resize([-1.0, 1.0], 48)
    X = [rng.normal(level, 0.3, (rng.integers(3, 9), 2)) for level in y]
    assert cross_val_score(ESTIMATORS[1], X, y, cv=2).min() > 0.8
    search = GridSearchCV(ESTIMATORS[0], {"units": [4, 8]}, cv=2, n_jobs=2, error_score="raise").fit(X, y > 0)
    assert search.cv_results_["mean_test_score"].min() > 0.9
    assert np.mean(search.predict(X) == (y > 0)) > 0.9
