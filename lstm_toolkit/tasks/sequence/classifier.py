"""`SequenceClassifier`, and the classifier of sequences that speech builds on too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import Tags

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.tasks.classification.calibration import calibrate
from lstm_toolkit.tasks.classification.classifier import Classifier
from lstm_toolkit.tasks.classification.labels import is_from_file, mask_blank, read_labels
from lstm_toolkit.tasks.sequence import baseline, learning
from lstm_toolkit.tasks.sequence.inputs import SequenceInputs
from lstm_toolkit.tasks.sequence.settings import SequenceClassifierSettings
from lstm_toolkit.tasks.sequence.tables import Cut


class PathsClassifier(Classifier):
    """Mixes and calibrates the scores of the LSTM and of the random filters."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _as_matrix(self, targets: np.ndarray) -> np.ndarray:
        return (
            targets
            if self._several
            else (targets[:, None] == np.arange(len(self.classes_))).astype(np.float32)
        )

    def _goal(self, score_layer: Any) -> learning.Goal:
        return learning.Goal(
            score_layer,
            self._loss,
            lambda scores, targets: calibrate([scores], targets)[1],
            lambda targets: self._as_matrix(targets) - 0.5,  # A sigmoid needs "yes" to be above 0.
        )

    def _fit_sequences(
        self, examples: Examples, training: np.ndarray, validation: np.ndarray, **own_defaults: Any
    ) -> None:
        """Set `model_` for `examples` whose inputs are `(time, features)` arrays."""
        defaults = learning.defaults(self, examples.inputs[training], len(self.classes_), may_stretch=True)
        goal = self._goal(self._score_layer(examples.targets[training]))
        paths = learning.fit_paths(
            examples, training, validation, self._choose(**defaults | own_defaults), goal
        )
        self.history_ = paths.history
        # Every row has a leave-one-out score, which calibrates far better than a few validation rows.
        known = {1: calibrate([paths.left_out[0]], paths.left_out[1])[0][0]} if paths.left_out else {}
        self._calibrate(
            paths.inputs,
            paths.scores,
            paths.validation_scores,
            examples.targets[validation],
            known,
            learning.trust_in(examples, validation),
        )

    def _baseline_features(self, inputs: np.ndarray) -> np.ndarray:
        return baseline.summaries(inputs)

    def _baseline_outputs(self, training: Examples, inputs: np.ndarray) -> np.ndarray:
        return super()._baseline_outputs(baseline.affordable(training, self.seed), inputs)

    def _baseline_scorer(self, examples: Examples, inputs: np.ndarray) -> Callable[[np.ndarray], tuple]:
        known, given = self._baseline_features(examples.inputs), self._baseline_features(inputs)
        as_scores = special.logit if self._several else np.log

        def trained_on(rows: np.ndarray) -> tuple:
            forest = baseline.fit_forest(known[rows], self._as_matrix(examples.targets[rows]), "sqrt")
            return tuple(as_scores(0.005 + 0.99 * forest.predict(each)) for each in (known, given))

        return trained_on


class SequenceClassifier(SequenceClassifierSettings, SequenceInputs, PathsClassifier):
    """One label for each sequence of numbers, of any length and with NaN for missing values.

        model = SequenceClassifier().fit(sequences, labels)
        model.predict_proba(sequences)

    `sequences` is `(n, time)`, `(n, time, features)` or a list of `(time, features)`. `fit` also takes a
    long table, a wide table, a recording or a `.ts` file alone.
    `SequenceClassifierSettings` lists the arguments.
    """

    answer_key = "label"
    stored = (*Classifier.stored, "columns_", "n_features_in_", "feature_offsets_")

    def _as_answers(self, column: pd.Series) -> pd.Series:
        return self._merge_spellings(column) if is_from_file(column) else mask_blank(column)

    def _window_answers(self, cut: Cut, answers: pd.Series) -> pd.Series:
        return cut.commonest(answers)

    def _targets(self, y: Any, rows: int) -> np.ndarray:
        return read_labels(y, rows)

    def _fit_encoded(self, examples: Examples, training: np.ndarray, validation: np.ndarray) -> None:
        self._fit_sequences(examples, training, validation)

    def _table_of(self, rows: pd.DataFrame, outputs: np.ndarray) -> pd.DataFrame:
        return self._prediction_table(rows, outputs)

    def _serving(self) -> Serving:
        return self._serving_of(self._served, "probabilities")
