"""Users' labels, one a row or several, as class numbers."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.values import label_key
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

MAX_CLASSES = 5000
# A spelling is stray up to this fraction of the rows of the commonest one, or up to this many rows.
MAX_STRAY_FRACTION, MAX_STRAY_ROWS = 0.2, 2
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def read_labels(y: Any, rows: int, separator: str | None = None) -> np.ndarray:
    """Return one label a row; or, for several, an array of lists or the 0/1 matrix that was given."""
    if y is None:
        raise InputError(
            "A classifier requires y to be passed, but the target y is None. Give a label for each row."
        )
    nested = isinstance(y, list | tuple) and any(isinstance(item, _COLLECTIONS) for item in y)
    if nested and not _is_matrix(y):
        y = object_array(y)
    if not isinstance(y, pd.Series):
        # Beside texts, NumPy would turn a missing label into the class "nan".
        has_gap = isinstance(y, list | tuple) and any(isinstance(item, float) and item != item for item in y)
        y = np.asarray(y, object if has_gap else None)
        if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all():
            _check_count(y.shape[1])
            return _of_length(y.astype(int), rows)
        y = pd.Series(column_or_1d(y, warn=True))
    _of_length(y, rows)
    if separator:
        y = y.astype("str").fillna("").str.split(separator, regex=False)
    if y.dtype == object and any(isinstance(item, _COLLECTIONS) for item in y):
        each = y.reset_index(drop=True).explode()
        each = mask_blank(each.str.strip() if separator else each).dropna()
        _check_count(each.nunique())
        lists = each.groupby(level=0).unique()
        return object_array([list(lists.get(row, ())) for row in range(rows)])
    y = mask_blank(y)
    missing = y.index[y.isna() | y.isin([np.inf, -np.inf])]
    if len(missing):
        shown = ", ".join(map(str, missing[:5])) + (", ..." if len(missing) > 5 else "")
        raise InputError(
            f"{len(missing)} rows have no label, or NaN or inf: rows {shown}. Label or remove them."
        )
    _check_count(y.nunique())  # Before any split, which takes long over so many classes.
    return y.infer_objects().to_numpy()


def mask_blank(labels: pd.Series) -> pd.Series:
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(object)
    if not pd.api.types.is_string_dtype(labels.dtype):
        return labels
    return labels.mask(labels.map(lambda label: isinstance(label, str) and not label.strip()).astype(bool))


def is_from_file(data: object) -> bool:
    """Whether `data` is a table or a column from the toolkit's reader, which names the index "row"."""
    return isinstance(data, pd.DataFrame | pd.Series) and data.index.name == "row"


def merge_spellings(
    labels: pd.Series, case_sensitive: bool | None, classes: Collection[object] | None = None
) -> pd.Series:
    """Give the labels of a file one spelling per class.

    Variants in spacing or Unicode form always merge. Variants in case merge if they are rare.

    Args:
        labels: One label per row; blank ones become missing.
        case_sensitive: True keeps all variants in case, and False merges all.
        classes: The classes of a trained model. These are never merged with each other.

    Raises:
        InputError: If variants in case are frequent, and `case_sensitive` and `classes` are both None.
    """
    labels = mask_blank(labels)
    variants: dict[str, Counter[str]] = {}
    written = {
        label: count for label, count in labels.value_counts(sort=False).items() if isinstance(label, str)
    }
    for label, count in written.items():
        variants.setdefault(label_key(label), Counter())[label.strip()] += count
    known = set(() if classes is None else classes)
    replacements: dict[str, str] = {}
    for counts in variants.values():
        by_case: dict[str, list[str]] = {}
        for label, _ in counts.most_common():
            by_case.setdefault(_normalize_spacing(label), []).append(label)
        totals = Counter({forms[0]: sum(counts[form] for form in forms) for forms in by_case.values()})
        (commonest, max_count), *others = totals.most_common()
        keeps_case = case_sensitive or len(known & totals.keys()) > 1
        for label, count in others if not keeps_case else ():
            is_stray = count <= max(MAX_STRAY_ROWS, MAX_STRAY_FRACTION * max_count)
            if not is_stray and case_sensitive is None and classes is None:
                raise InputError(
                    f"The labels {commonest!r} ({max_count} rows) and {label!r} ({count} rows) differ only "
                    "in case. Set case_sensitive=true if they are two classes, or case_sensitive=false "
                    "if they are one."
                )
            logger.info("Reading the label %r (%d rows) as %r.", label, count, commonest)
        for forms in by_case.values():
            replacements |= dict.fromkeys(forms, forms[0] if keeps_case else commonest)
    changes = {
        label: replacements[label.strip()] for label in written if replacements[label.strip()] != label
    }
    return labels.map(lambda label: changes.get(label, label)) if changes else labels


def _normalize_spacing(label: str) -> str:
    visible = "".join(character for character in label if character not in "\0\u200b\ufeff")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def transform_labels(labels: np.ndarray, transform: Callable[[pd.Series], pd.Series]) -> np.ndarray:
    """Apply `transform` to all text labels as one column, and return them in their original form."""
    if form_of(labels) == "matrix" or labels.dtype != object:
        return labels
    if form_of(labels) == "single":
        return transform(pd.Series(labels, dtype=object)).to_numpy(object)
    flat = iter(transform(pd.Series([label for row in labels for label in row], dtype=object)))
    return object_array([list(dict.fromkeys(next(flat) for _ in row)) for row in labels])


def match_classes(labels: pd.Series, classes: np.ndarray) -> pd.Series:
    """Return `labels` with each one that matches one of `classes` in the spelling of that class."""
    indices = encode(labels.to_numpy(object), classes, several=False) if len(labels) else np.zeros(0, int)
    return labels.where(indices < 0, classes[indices].astype(object))


def _check_count(classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"There are {classes} classes, and the limit is {MAX_CLASSES}. Is that the right column?"
        )


def _is_matrix(y: Any) -> bool:
    """To scikit-learn, lists of one label each, or of one length and only 0 and 1, are a matrix."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(y[0]) for row in y):
        return False
    return len(y[0]) == 1 or (len(y[0]) > 1 and all(item in (0, 1) for row in y for item in row))


def _of_length(y: Any, rows: int) -> Any:
    if len(y) != rows:
        raise InputError(f"There are {rows} inputs and {len(y)} labels. Give one for each.")
    return y


def form_of(labels: np.ndarray) -> str:
    """`single`, or for several labels a row `lists` or `matrix`."""
    return "matrix" if labels.ndim == 2 else "lists" if isinstance(labels[0], list) else "single"


def find_classes(labels: np.ndarray) -> np.ndarray:
    if form_of(labels) == "matrix":
        return np.arange(labels.shape[1])
    if form_of(labels) == "lists":
        labels = pd.Series([label for row in labels for label in row]).to_numpy()
    if labels.dtype.kind == "f" and type_of_target(labels) == "continuous":
        raise InputError(
            "Unknown label type: the labels are continuous numbers. Turn them into classes first."
        )
    distinct = pd.unique(labels)
    if len(distinct) < 2:
        raise InputError(
            f"The labels hold only one class, or none: {distinct.tolist()}. A classifier needs two."
        )
    kinds = set(map(type, distinct.tolist()))
    if len(kinds) > 1 or not kinds <= {str, int, float, bool}:
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise InputError(
            f"Unknown label type: {found}. Labels must be all text, all whole numbers or all booleans."
        )
    return np.sort(distinct)


def _format_label(label: Any) -> str:
    """Equal for 1, 1.0 and "1", since files hold text where Python held numbers."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _create_class_lookup(classes: np.ndarray) -> Callable[[object], int]:
    """Return a function from a label to its class index or -1. The closest unambiguous spelling matches."""
    forms: tuple[Callable[[str], str], ...] = (str, _normalize_spacing, label_key)
    tables: list[dict[str, int]] = [{} for _ in forms]
    for form, table in zip(forms, tables, strict=True):
        for index, label in enumerate(classes.tolist()):
            key = form(_format_label(label))
            table[key] = -1 if key in table else index

    def find_index(label: object) -> int:
        for form, table in zip(forms, tables, strict=True):
            if (index := table.get(form(_format_label(label)))) is not None:
                return index
        return -1

    return find_index


def encode(labels: np.ndarray, classes: np.ndarray, several: bool) -> np.ndarray:
    """Class numbers, -1 for an unknown label; with `several`, a float matrix of rows by classes."""
    if form_of(labels) == "matrix":
        if not several or labels.shape[1] != len(classes):
            raise InputError(
                f"The labels have {labels.shape[1]} columns, which do not match the model's classes."
            )
        return labels.astype(np.float32)
    find_index = _create_class_lookup(classes)
    if not several:
        if form_of(labels) != "single":
            raise InputError("This model gives one label a row, and these rows have lists of labels.")
        codes, distinct = pd.factorize(labels)
        return np.array([find_index(label) for label in distinct.tolist()], np.int32)[codes]
    matrix = np.zeros((len(labels), len(classes) + 1), np.float32)
    for row, given in enumerate(labels):
        matrix[row, [find_index(label) for label in (given if isinstance(given, list) else [given])]] = 1
    return matrix[:, :-1]
