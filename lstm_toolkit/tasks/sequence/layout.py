"""How a table holds its sequences, and which column plays which part.

The outcome is a plain dict, which a run stores: `layout`, `id` (a list), `time`, `group`, `features`
(for a wide table, a list of steps for each channel), the column of answers under its setting's name,
and `all` the table's columns.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.columns import choose_column, find_column, find_columns
from lstm_toolkit.data.values import as_labels, as_numbers, is_dates, is_numeric
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.sequence import leakage, names

logger = logging.getLogger(__name__)

_FEWEST_STEPS = 3  # numbered columns, for a table to look wide
# Adjacent numbered columns whose means typically differ by this many standard deviations are not steps.
MIN_CHANNEL_SEPARATION = 3.0
# A file without a header is a recording if it has few columns, and its labels recur in long runs.
MAX_UNNAMED_CHANNELS, MIN_MEAN_RUN_LENGTH = 12, 16
MIN_ENTITY_ROWS = 40  # on average, in a recording without ids


def find_layout(
    frame: pd.DataFrame, settings: Any, key: str, with_answer: bool, index: list, y: object
) -> dict[str, Any]:
    """`key` is `label` or `target`. The columns in `index` were the frame's index, and are never features.

    `y` holds the targets that came beside the table, for each row or each sequence, or is None.
    """
    features = find_columns(frame, settings.features, "features")
    ids = find_columns(frame, settings.id or None, "id")
    time = find_column(frame, settings.time, "time") if settings.time else None
    group = find_column(frame, settings.group, "group") if settings.group else None
    answer = getattr(settings, key)
    answer = find_column(frame, answer, key) if answer is not None and with_answer else answer
    if clash := [name for name in (*ids, time, group, answer) if name in features]:
        raise InputError(
            f"features= holds {clash[0]!r}, which is also the id, time, group or {key}. Remove it."
        )

    def free() -> list:
        return _other_than([*features, *ids, time, group, answer], frame.columns)

    if answer is None and (found := [name for name in free() if "".join(names.words(name)) in names.LABELS]):
        exact = [name for name in found if names.words(name) == [key]]
        answer = choose_column(frame, None, key, exact or found) if with_answer else (exact or found)[0]
    if settings.time is None and settings.layout != "wide":
        found = [name for name in free() if names.is_time(name)]
        found = found or [name for name in free() if not is_numeric(frame[name]) and is_dates(frame[name])]
        time = choose_column(frame, None, "time", found) if found else None
    if settings.group is None and (found := names.called(names.GROUPS, free())):
        group = choose_column(frame, None, "group", found)
    if settings.id is None and settings.layout != "wide":
        ids = _find_ids(frame, free(), time, group, settings)
    if answer is None and with_answer:
        answer = choose_column(frame, None, key, _possible_answers(frame, free(), ids, key))
    is_continuous = key == "target"
    answers = frame[answer] if y is None and answer in frame else _expand_to_rows(y, frame, [])
    if settings.group is None and group is None and ids and time is not None:
        group = _find_outer_id(frame, free(), [*ids, time], answers)
    if group is not None and ids and group not in ids:
        ids = [group, *ids]  # Trial 1 of one subject is not trial 1 of another.

    targets = answers if y is None else _expand_to_rows(y, frame, ids)
    if targets is not None and not is_continuous:
        targets = as_labels(targets)
    usable = features or [name for name in free() if name not in index and _is_measurement(frame[name])]
    copies = []
    if not features and targets is not None:
        copies = _find_copies(frame, usable, targets, is_continuous, is_wide=not ids and time is None)
        usable = _other_than(copies, usable)
    layout = settings.layout or _infer_layout(frame, settings, ids, time, group, answers, usable, with_answer)
    if layout == "long" and not ids:
        choose_column(frame, None, "id", [])
    if settings.group is None and group is None and targets is not None:
        candidates = _other_than([*copies, *(_steps(usable) if layout == "wide" else [])], free())
        if layout == "recording" and not ids:  # A sensor can also be discrete, but it revisits its values.
            candidates = [name for name in candidates if _forms_long_blocks(frame[name])]
        sequence_ids = _number_sequences(frame, ids if layout != "wide" else [])
        group = leakage.find_group_column(frame[candidates], sequence_ids, targets, is_continuous)
        usable = _other_than([group], usable)
    if layout == "wide" and not features:
        usable = _steps(usable) or usable
    if not usable and (excluded := [name for name in (*copies, group) if name is not None]):
        raise InputError(
            f"No feature remains without the columns {', '.join(map(repr, excluded[:30]))}, which encode the "
            f"{key} or name the group. If they are measurements, name them with features=A,B."
        )
    if not usable:
        raise InputError("No column holds numbers to learn from. Name them with features=A,B.")
    if left_out := _other_than(usable, free()):
        logger.info(
            "Not used as features: %s. To choose, set features=.", ", ".join(map(repr, left_out[:30]))
        )
    logger.info("Reading the table with layout=%s, and %d columns of features.", layout, len(usable))
    arranged: list = names.by_channel(usable) if layout == "wide" else usable
    found_columns = {"id": ids, "time": time, "group": group, "features": arranged, key: answer}
    return {"layout": layout, "all": frame.columns.tolist()} | found_columns


def _other_than(taken: list, columns: Iterable) -> list:
    lookup = set(taken)
    return [name for name in columns if name not in lookup]


def _find_ids(frame: pd.DataFrame, free: list, time: Any, group: Any, settings: Any) -> list:
    """A repeating column that is named like an id; else the group; else one that tells equal times apart."""
    repeating = [name for name in free if not names.pattern(name) and frame[name].nunique() * 2 <= len(frame)]
    named = [name for name in repeating if names.is_identifier(name)]
    found = names.called(names.SEQUENCES, named) or named
    if (
        not found
        and time is not None
        and frame.duplicated([n for n in (group, time) if n is not None]).mean() > 0.4
    ):
        keys = [name for name in (group, time) if name is not None]
        found = [name for name in repeating if not frame.duplicated([name, *keys]).any()]
    if found:
        return [choose_column(frame, None, "id", found)]
    is_series = time is not None or settings.layout or settings.window
    return [group] if group is not None and is_series else []


def _is_constant_within(column: pd.Series, ids: pd.DataFrame) -> bool:
    """Within most ids. A stray label is then reported, rather than turning the table into a recording."""
    counts = as_labels(column).groupby([ids[name].array for name in ids], sort=False).nunique()
    return bool((counts <= 1).mean() > 0.5)


def _possible_answers(frame: pd.DataFrame, free: list, ids: list, key: str) -> list:
    free = [name for name in free if not names.is_identifier(name)]
    if steps := _steps(free):
        others = _other_than(steps, free)
        # A file without a header has its answers first or last.
        free = others or ([steps[0], steps[-1]] if steps[0] == "column 1" else [])
    elif ids:
        free = [name for name in free if _is_constant_within(frame[name], frame[ids])] or free
    if key == "target":
        return [name for name in free if is_numeric(frame[name])]
    repeating = [name for name in free if 1 < frame[name].nunique() <= len(frame) / 2]
    return [name for name in repeating if not is_numeric(frame[name])] or repeating


def _is_measurement(column: pd.Series) -> bool:
    """Numbers, other than ids, times and row numbers. A wide table's last steps may be empty throughout."""
    if names.is_identifier(column.name) or names.is_time(column.name):
        return False
    if not column.notna().any():
        return names.pattern(column.name) is not None
    if not is_numeric(column):
        return False
    start = pd.to_numeric(column.iloc[:50], errors="coerce").to_numpy(float, na_value=np.nan)
    counts_rows = len(start) > 9 and (np.diff(start) == 1).all() and (np.diff(as_numbers(column)) > 0).all()
    return not counts_rows


def _number_sequences(frame: pd.DataFrame, ids: list) -> np.ndarray:
    """Return each row's sequence index, in order of first appearance. Without `ids`, a row is a sequence."""
    if not ids:
        return np.arange(len(frame))
    return frame.groupby([frame[name].array for name in ids], sort=False, dropna=False).ngroup().to_numpy()


def _expand_to_rows(y: object, frame: pd.DataFrame, ids: list) -> pd.Series | None:
    """Return one target per row, or None unless `y` has a single value for each row or each sequence."""
    values = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if values.ndim == 0 or values.size != len(values) or not pd.api.types.is_scalar(next(values.flat, None)):
        return None
    if len(values) == len(frame):
        return pd.Series(values.ravel(), frame.index).infer_objects()
    sequence_ids = _number_sequences(frame, ids)
    if len(values) != sequence_ids.max() + 1:
        return None
    if isinstance(y, pd.Series) and y.index.is_unique and y.index.nlevels == len(ids):
        row_ids = frame[ids].set_index(ids).index
        if row_ids.isin(y.index).all():
            return y.reindex(row_ids).set_axis(frame.index)
    return pd.Series(values.ravel()[sequence_ids], frame.index).infer_objects()


def _find_outer_id(frame: pd.DataFrame, free: list, keys: list, targets: pd.Series | None) -> str | None:
    """Return the only column that tells apart rows with equal `keys`, as a person does for trial numbers."""
    if frame.duplicated(keys).mean() <= 0.4:
        return None
    repeating = [name for name in free if frame[name].nunique() <= len(frame) / 10]
    matches = [name for name in repeating if not frame.duplicated([name, *keys]).any()]
    if targets is not None:
        matches = _other_than(leakage.find_target_copies(frame[matches], targets, False), matches)
    return matches[0] if len(matches) == 1 else None


def _forms_long_blocks(column: pd.Series) -> bool:
    """Whether each value is one block of rows, and longer than the steps of a counter or a clock."""
    ids, distinct = pd.factorize(column)
    return len(ids) >= MIN_ENTITY_ROWS * len(distinct) and bool((np.diff(ids) >= 0).all())


def _find_copies(
    frame: pd.DataFrame, usable: list, targets: pd.Series, is_continuous: bool, is_wide: bool
) -> list:
    """The steps of noise-free shapes also depend on the target alone, but outnumber any encoding of it."""
    copies = leakage.find_target_copies(frame[usable], targets, is_continuous)
    steps = set(_steps(usable) if is_wide else []) & set(copies)
    if len(steps) > (1 if is_continuous else targets.nunique()):
        copies = _other_than(list(steps), copies)
    if copies:
        logger.info(
            "These columns encode the target, and are not features: %s.", ", ".join(map(repr, copies))
        )
    return copies


def _is_unnamed_recording(steps: list, targets: pd.Series) -> bool:
    """A wide table that is sorted by label also has long runs, but only one for each label."""
    if not 0 < len(steps) <= MAX_UNNAMED_CHANNELS or names.pattern(steps[0]) != "column #":
        return False
    run_count = 1 + int(np.count_nonzero(np.diff(pd.factorize(targets)[0])))
    return targets.nunique() < run_count <= len(targets) / MIN_MEAN_RUN_LENGTH


def _have_distinct_scales(columns: pd.DataFrame) -> bool:
    """Whether numbered columns measure different quantities, rather than successive steps of one."""
    values = columns.iloc[:: -(-len(columns) // leakage.SCREENING_ROW_COUNT)].apply(as_numbers)
    separations = values.mean().diff().abs() / values.std().rolling(2).mean()
    return bool(separations.median() >= MIN_CHANNEL_SEPARATION)


def _steps(columns: list) -> list:
    """The numbered columns, if they are most of all."""
    counts = Counter(map(names.pattern, columns))
    steps = [name for name in columns if (shape := names.pattern(name)) and counts[shape] >= _FEWEST_STEPS]
    return steps if len(steps) > len(columns) / 2 else []


def _infer_layout(
    frame: pd.DataFrame,
    settings: Any,
    ids: list,
    time: Any,
    group: Any,
    answers: pd.Series | None,
    usable: list,
    with_answer: bool,
) -> str:
    if settings.window or settings.stride:
        return "recording"
    steps = _steps(usable)
    looks_wide = bool(steps) and not (names.is_channel(steps[0]) and len(names.by_channel(steps)) == 1)
    if answers is not None and not ids and _is_unnamed_recording(steps, answers):
        return "recording"
    if looks_wide and time is not None and _have_distinct_scales(frame[steps]):
        looks_wide = False
    if ids and frame.duplicated(ids).any():
        one_answer_each = answers is None or _is_constant_within(answers, frame[ids])
        if not looks_wide or settings.id or (one_answer_each and ids != [group]):
            return "long" if one_answer_each else "recording"
    elif time is None and (looks_wide or not with_answer):  # Beside `y`, a table is scikit-learn's X.
        return "wide"
    elif time is not None and not ids and not looks_wide:
        return "recording"
    raise InputError(
        "The table's layout is unclear. Set layout=wide if each row is a sequence, "
        "window=ROWS if the rows are one recording, or id=NAME if a column names each row's sequence."
    )
