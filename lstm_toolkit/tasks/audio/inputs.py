"""Clips and labels from a folder, a table or a list."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data import wav
from lstm_toolkit.data.columns import choose_column, find_column
from lstm_toolkit.data.directories import check_file_name, list_class_directory
from lstm_toolkit.data.entities import find_entity_column
from lstm_toolkit.data.tables import TableReader
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import progress
from lstm_toolkit.paths import expand_path
from lstm_toolkit.tasks.sequence import names

_ROWS_AT_ONCE = 10_000


def is_sound(cell: Any) -> bool:
    if isinstance(cell, str | os.PathLike):
        return str(cell).strip().lower().endswith(wav.SUFFIXES)
    return isinstance(cell, np.ndarray | tuple | list)


def read_clips(path: Path, reader: TableReader) -> Iterator[pd.DataFrame]:
    """Tables whose paths start from `attrs["folder"]`. A listing of ours also has `attrs["columns"]`."""
    path = expand_path(path)
    if path.is_dir():
        yield tag_listing(path, list_class_directory(path, wav.SUFFIXES).drop(columns="split"))
    elif is_sound(path):
        yield tag_listing(path.parent, pd.DataFrame({"path": [check_file_name(path.name)], "label": None}))
    else:
        for table in reader.read_chunks(path, _ROWS_AT_ONCE):
            table.attrs["folder"] = path.parent
            yield table


def tag_listing(directory: Path, listing: pd.DataFrame) -> pd.DataFrame:
    """Mark `listing` as a table of the `path` and `label` of files in `directory`."""
    listing.attrs |= {"folder": directory, "columns": {"path": "path", "label": "label", "group": None}}
    return listing


def find_columns(frame: pd.DataFrame, known: dict[str, Any], with_label: bool) -> dict[str, Any]:
    """The `path`, `label` and `group` columns: those in `known`, or the only ones that fit."""
    if "columns" in frame.attrs:
        if known["group"]:
            raise InputError(
                "A folder has no column for group=. List the clips in a table with their groups."
            )
        if with_label and frame["label"].hasnans:
            raise InputError(
                f"{frame['path'][frame['label'].isna()].iloc[0]} has no label. "
                "Give each class a folder of its own, or list paths and labels in a table."
            )
        return frame.attrs["columns"]
    sounds = [name for name in frame.columns if frame[name].iloc[:100].map(is_sound).mean() > 0.5]
    path = choose_column(frame, known["path"], "path", sounds)
    if not with_label:
        label = known["label"]
    else:
        free = [name for name in frame.columns if name not in (path, known["group"])]
        repeating = [name for name in free if len(free) == 1 or 1 < frame[name].nunique() <= len(frame) / 2]
        label = choose_column(frame, known["label"], "label", names.called(names.LABELS, free) or repeating)
    group = find_column(frame, known["group"], "group") if known["group"] else None
    if known["group"] is None and (found := names.called(names.GROUPS, set(frame.columns) - {path, label})):
        group = choose_column(frame, None, "group", sorted(found))
    elif known["group"] is None and label in frame:
        candidates = frame.drop(columns=[path, label])
        group = find_entity_column(candidates, frame[label], accepts_nested=True)
    return {"path": path, "label": label, "group": group}


def clips_of(column: pd.Series, folder: Path | None) -> list:
    """A relative path starts from the table's folder. Windows' backslashes part folders too."""
    if (empty := column.isna()).any():
        raise InputError(f"The column {column.name!r} is empty in row {empty.idxmax()}. Name a file there.")
    return [
        Path(folder or ".", os.path.expanduser(cell.strip().replace("\\", "/").replace("\0", "")))
        if isinstance(cell, str)
        else cell
        for cell in column
    ]


def own_rate(clip: Any) -> float | None:
    """The rate of a file or a `(waveform, rate)` pair. A bare waveform has none."""
    if isinstance(clip, str | os.PathLike):
        return wav.rate_of(Path(clip))
    return clip[1] if _is_pair(clip) else None


def _is_pair(clip: Any) -> bool:
    return (
        isinstance(clip, tuple | list) and len(clip) == 2 and np.ndim(clip[0]) > 0 and np.ndim(clip[1]) == 0
    )


def waveforms(clips: list, rate: int, bare_rate: float | None, rate_is_known: bool) -> Iterator[np.ndarray]:
    """Each clip as one channel at `rate`. Waveforms without a rate are at `bare_rate`."""
    with progress("Reading", len(clips), "clips") as bar:
        for number, clip in enumerate(clips):
            is_file, name = isinstance(clip, str | os.PathLike), f"Clip {number}"
            if (is_file or _is_pair(clip)) and not rate_is_known:
                raise InputError(
                    "The model learnt from waveforms of unknown rate, so it cannot resample to match. "
                    "Give bare waveforms, or train with sample_rate=."
                )
            if is_file:
                yield wav.read_wav(clip, rate)
            elif _is_pair(clip):
                yield wav.as_waveform(clip[0], clip[1], rate, name)
            elif bare_rate:
                yield wav.as_waveform(clip, bare_rate, rate, name)
            else:
                raise InputError(
                    f"{name} has no rate, and the training clips have no single one. Give (waveform, rate), "
                    "or train with sample_rate=."
                )
            bar.update()
