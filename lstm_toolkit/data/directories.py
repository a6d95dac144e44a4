"""Datasets stored as a directory per class, optionally inside `train/` and `test/`."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)

_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class SplitData[T]:
    """A dataset with its own test set. `train` uses both parts, `fit` the first and `evaluate` the second."""

    train: T
    test: T


def list_class_directory(directory: Path, suffixes: tuple[str, ...]) -> pd.DataFrame:
    """List the files under `directory` whose lowercase names end in one of `suffixes`.

    Returns:
        A row per file, sorted and indexed by `path`, which is relative to `directory`. `split` is "train",
        "validation", "test" or missing. `label` is the first directory below the split, or missing.
    """
    files = _list_visible_files(directory)
    inputs = [file for file in files if file.name.lower().endswith(suffixes)]
    if not inputs:
        raise InputError(f"{directory} holds no files of a supported type ({', '.join(suffixes)}).")
    if others := [file for file in files if not file.name.lower().endswith(suffixes)]:
        logger.info("Skipping %d files of other types, such as %s.", len(others), others[0])
    is_split = _has_split_directories(inputs)
    splits = [_SPLIT_NAMES.get(file.parts[0].lower()) if is_split else None for file in inputs]
    labels = [
        file.parts[is_split] if len(file.parts) > 1 + is_split and (split or not is_split) else None
        for file, split in zip(inputs, splits, strict=True)
    ]
    paths = [check_file_name(file.as_posix()) for file in inputs]
    return pd.DataFrame({"path": paths, "label": labels, "split": splits}, index=paths)


def read_class_directory[T](
    directory: Path, suffixes: tuple[str, ...], load_files: Callable[[pd.DataFrame], T]
) -> T | SplitData[T]:
    """Read labeled data. `load_files` takes the `path` and `label` columns of each split's listing.

    A validation directory is the test set if there is no other, and otherwise joins the training set.
    """
    listing = list_class_directory(directory, suffixes)
    unlabeled = listing.index[listing["label"].isna()]
    if len(unlabeled) == len(listing):
        return load_files(listing[["path", "label"]])
    if len(unlabeled):
        logger.warning(
            "Skipping %d files that are in no class directory, such as %s.", len(unlabeled), unlabeled[0]
        )
    listing = listing.drop(index=unlabeled)
    splits = listing.pop("split")
    is_test = splits == ("test" if (splits == "test").any() else "validation")
    if not is_test.any():
        return load_files(listing)
    return SplitData(load_files(listing[~is_test]), load_files(listing[is_test]))


def check_file_name(name: str) -> str:
    """Return `name`, unless it has undecodable bytes, which Python stores as lone surrogates."""
    if re.search("[\ud800-\udfff]", name):
        raise InputError(
            f"The name {name!r} is not in the system's encoding. Rename it, or set PYTHONUTF8=1."
        )
    return name


def _list_visible_files(directory: Path) -> list[Path]:
    """Follow symbolic links, visiting each directory once, and omit hidden entries such as `._x.wav`."""
    files, visited = [], set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        is_new = (real_path := os.path.realpath(parent)) not in visited
        visited.add(real_path)
        subdirectories[:] = sorted(
            name for name in subdirectories if is_new and not name.startswith((".", "__MACOSX"))
        )
        files += [Path(parent, name).relative_to(directory) for name in names if is_new and name[0] != "."]
    return sorted(files)


def _has_split_directories(files: list[Path]) -> bool:
    """`train` can also be a class. As a split, it has subdirectories, and a test split or no other class."""
    splits = {_SPLIT_NAMES.get(file.parts[0].lower()) for file in files if len(file.parts) > 1}
    nested_splits = {_SPLIT_NAMES.get(file.parts[0].lower()) for file in files if len(file.parts) > 2}
    return "train" in nested_splits and (None not in splits or bool(nested_splits & {"test", "validation"}))
