"""Find the column that identifies entities, such as people, from how its values relate to the targets."""

import logging
import re

import numpy as np
import pandas as pd
from scipy import sparse, stats

logger = logging.getLogger(__name__)

MIN_ENTITY_COUNT, MIN_NESTED_ENTITY_COUNT = 8, 5
# An ordered column with up to this many values is a scale, such as a rating from 0 to 10.
MAX_SCALE_LEVELS = 11
# Fractions of the target variance that a column must explain. Numbers that may be a feature need more.
MIN_INTRACLASS_CORRELATION, MIN_NUMERIC_INTRACLASS_CORRELATION = 0.3, 0.8
MAX_P_VALUE = 1e-3
MIN_SMOOTHNESS = 0.55
ID_FORM_BONUS = (
    0.1  # An id is preferred to an equally predictive attribute of the entity, such as its weight.
)
# A finer labeling has the structure of an entity with one label, so only its name tells them apart.
_LABEL_NAME = re.compile(r"(?i)(?:\b|_|sub|fine)(?:label|class|category|intent|topic|tag|type)s?(?:\b|_|\d)")


def find_entity_column(
    candidates: pd.DataFrame,
    targets: np.ndarray | pd.Series,
    is_continuous: bool = False,
    accepts_nested: bool = False,
) -> str | None:
    """Return the column whose repeated values best predict `targets`, or None if none does.

    A model can score well on such data by recognizing the entity, so splits must keep each one whole.

    Args:
        candidates: The columns that have no other role, with a row for each example.
        targets: A label, a list of labels or a number for each example.
        is_continuous: Whether the targets are numbers to regress on.
        accepts_nested: Whether a column also counts if the rows are arranged in one block per value.
    """
    values = np.asarray(targets)
    if values.ndim > 1 or values.dtype == object:
        values = np.array([str(value) for value in values.tolist()], object)
    encoded = stats.rankdata(values, nan_policy="omit") if is_continuous else pd.factorize(values)[0]
    scores = {
        name: _score_column(candidates[name], encoded, is_continuous, accepts_nested)
        for name in candidates
        if not _LABEL_NAME.search(str(name))
    }
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or not scores[best]:
        return None
    logger.info(
        "The column %r appears to identify entities, so splits keep the rows of each value together. "
        "To override this, set group=NAME or group=false.",
        best,
    )
    return best


def _score_column(column: pd.Series, targets: np.ndarray, is_continuous: bool, accepts_nested: bool) -> float:
    """Return 0 for a column that names no entities, and otherwise more the more it predicts `targets`."""
    is_observed = column.notna().to_numpy() & (targets >= 0)
    if not is_observed.any() or is_observed.mean() < 0.5:
        return 0.0
    column, targets = column[is_observed], targets[is_observed]
    ids, distinct = pd.factorize(column.astype("str") if column.dtype == object else column)
    if (
        not MIN_NESTED_ENTITY_COUNT <= len(distinct) <= 0.75 * len(ids)
        or np.bincount(ids).max() > len(ids) / 2
    ):
        return 0.0
    correlation, p_value = _analyze_variance(ids, targets, is_continuous)
    is_predictive = correlation >= MIN_INTRACLASS_CORRELATION and p_value <= MAX_P_VALUE
    if is_predictive and not is_continuous and len(distinct) < 2 * len(np.unique(targets)):
        return 0.0  # With so few values per class, the column is another form of the label.
    is_contiguous = int(np.count_nonzero(np.diff(ids))) < len(distinct)
    is_nested, has_id_form = accepts_nested and is_contiguous, True
    numbers = pd.to_numeric(pd.Series(distinct.astype("str")), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all():
        is_serial = not (numbers % 1).any() and np.ptp(numbers) < 2 * len(numbers)
        has_id_form = (
            is_serial and len(numbers) > MAX_SCALE_LEVELS and (is_contiguous or numbers.min() in (0, 1))
        )
        is_decisive = correlation >= MIN_NUMERIC_INTRACLASS_CORRELATION
        is_predictive &= is_decisive or has_id_form
        is_nested &= is_serial and len(numbers) >= MIN_ENTITY_COUNT
        # Ids that were assigned class by class also make the label a smooth function of the number.
        is_by_class = has_id_form and is_decisive and not is_continuous
        if not is_by_class and _compute_smoothness(numbers[ids], targets, is_continuous) >= MIN_SMOOTHNESS:
            return 0.0
    if is_predictive and len(distinct) >= MIN_ENTITY_COUNT:
        return 1 + correlation + ID_FORM_BONUS * has_id_form
    return 1 / len(distinct) if is_nested else 0.0


def _compute_smoothness(numbers: np.ndarray, targets: np.ndarray, is_continuous: bool) -> float:
    """Return the lag-1 autocorrelation of the mean targets in the order of `numbers`, as von Neumann's ratio.

    It is near 1 if the targets follow a measurement, monotonically or not, and near 0 for arbitrary ids.
    """
    ranks = np.unique(numbers, return_inverse=True)[1]
    weights = (targets if is_continuous else 1) / np.bincount(ranks)[ranks]
    means = sparse.csr_array((weights, (ranks, np.zeros_like(ranks) if is_continuous else targets)))
    deviation = means.power(2).sum() - np.square(means.sum(axis=0)).sum() / means.shape[0]
    return float(1 - (means[1:] - means[:-1]).power(2).sum() / (2 * deviation)) if deviation > 1e-9 else 0.0


def _analyze_variance(ids: np.ndarray, targets: np.ndarray, is_continuous: bool) -> tuple[float, float]:
    """One-way ANOVA, on one-hot vectors for class indices: the adjusted R² and the F-test's p-value."""

    def sum_squared_deviations(groups: np.ndarray) -> float:
        if is_continuous:
            return float(
                np.sum((targets - (np.bincount(groups, targets) / np.bincount(groups))[groups]) ** 2)
            )
        cells = pd.factorize(groups * (targets.max() + 1) + targets)[0]
        return float(np.sum(1 - np.bincount(cells)[cells] / np.bincount(groups)[groups]))

    total, within = sum_squared_deviations(np.zeros_like(ids)), sum_squared_deviations(ids)
    between_degrees, within_degrees = ids.max(), len(ids) - ids.max() - 1
    if not (total and between_degrees and within_degrees):
        return 0.0, 1.0
    within_variance = max(within, 1e-12 * total) / within_degrees
    p_value = stats.f.sf(
        (total - within) / between_degrees / within_variance, between_degrees, within_degrees
    )
    return 1 - within_variance / (total / (len(ids) - 1)), float(p_value)
