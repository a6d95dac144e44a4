"""Find the columns of a sequence table that would inflate its scores: target copies and entity ids."""

import numpy as np
import pandas as pd

from lstm_toolkit.data.entities import find_entity_column
from lstm_toolkit.data.values import as_numbers, is_numeric

SCREENING_ROW_COUNT = 2000  # Most columns are ruled out on a sample of this size.
# With fewer distinct values, a monotonic relation to a numeric target can be chance or a real effect.
MIN_MONOTONIC_VALUES = 8
MAX_VALUES_PER_TARGET = (
    2  # A target may be a rounded copy. A column with more values is a precise measurement.
)


def find_target_copies(frame: pd.DataFrame, targets: pd.Series, is_continuous: bool) -> list[str]:
    """Return the columns that are a function of the label, or a monotonic function of a numeric target.

    That covers one-hot columns, recoded labels, and targets in other units.
    """
    rows = np.flatnonzero(targets.notna())
    targets = targets.iloc[rows]
    is_monotonic = is_continuous and is_numeric(targets) and targets.nunique() >= MIN_MONOTONIC_VALUES
    encoded = as_numbers(targets).to_numpy(float) if is_monotonic else pd.factorize(targets)[0]
    if not is_monotonic and not 1 < encoded.max(initial=0) + 1 <= len(rows) / 2:
        return []
    depends_on_target = _is_monotonic if is_monotonic else _encodes_classes
    sample = slice(None, None, -(-len(rows) // SCREENING_ROW_COUNT))
    return [
        name
        for name, column in frame.items()
        if depends_on_target(column.iloc[rows[sample]], encoded[sample])
        and depends_on_target(column.iloc[rows], encoded)
        and column.iloc[rows].nunique(dropna=False) >= (MIN_MONOTONIC_VALUES if is_monotonic else 2)
    ]


def _is_constant_within(column: pd.Series, ids: np.ndarray) -> bool:
    value_ids, first_values = pd.factorize(column)[0], np.zeros(ids.max() + 1, int)
    first_values[ids] = value_ids
    return bool((first_values[ids] == value_ids).all())


def _encodes_classes(column: pd.Series, class_ids: np.ndarray) -> bool:
    """Whether the class determines `column`. A missing value is either a code or a gap in the copy."""
    if _is_constant_within(column, class_ids):
        return True
    is_observed = column.notna().to_numpy()
    observed = column[is_observed]
    return (
        is_observed.mean() > 0.5
        and _is_constant_within(observed, class_ids[is_observed])
        and observed.nunique() > 1
    )


def _is_monotonic(column: pd.Series, targets: np.ndarray) -> bool:
    values = as_numbers(column).to_numpy(float)
    values, targets = values[~np.isnan(values)], targets[~np.isnan(values)]
    if len(pd.unique(values)) > MAX_VALUES_PER_TARGET * len(pd.unique(targets)):
        return False
    return any((np.diff(signed[np.lexsort((signed, targets))]) >= 0).all() for signed in (values, -values))


def find_group_column(
    frame: pd.DataFrame, sequence_ids: np.ndarray, targets: pd.Series, is_continuous: bool
) -> str | None:
    """Return the column of `frame` that names the entity, such as the person, behind several sequences."""
    head = slice(SCREENING_ROW_COUNT)
    static = [
        name
        for name, column in frame.items()
        if _is_constant_within(column.iloc[head], sequence_ids[head])
        and _is_constant_within(column, sequence_ids)
    ]
    observed = np.flatnonzero(targets.notna())
    rows = observed[np.unique(sequence_ids[observed], return_index=True)[1]]
    is_continuous = is_continuous and is_numeric(targets)
    targets = as_numbers(targets.iloc[rows]) if is_continuous else targets.iloc[rows]
    return find_entity_column(frame[static].iloc[rows], targets, is_continuous, accepts_nested=True)
