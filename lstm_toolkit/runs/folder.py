"""The run folder and its manifest, `run.json`."""

import hashlib
import json
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from lstm_toolkit.errors import InputError
from lstm_toolkit.runs.atomic import finish_replacing, replacing_folder

logger = logging.getLogger(__name__)

FORMAT = 2
MANIFEST = "run.json"
FORMAT_KEY = "lstm_toolkit_format"
_LIBRARIES = ("lstm-toolkit", "tensorflow", "keras", "numba", "numpy", "pandas", "scikit-learn")


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", "ascii")


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def write_manifest(folder: Path, facts: dict[str, Any], files: list[str]) -> None:
    """`files` are those that loading reads; their digests expose a damaged copy."""
    digests = {name: digest(folder / name) for name in files}
    write_json(folder / MANIFEST, {FORMAT_KEY: FORMAT, **facts, "versions": versions(), "files": digests})


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None
    kinds = {FORMAT_KEY: int, "estimator": str, "settings": dict, "files": dict}
    if not isinstance(manifest, dict) or not isinstance(manifest.get(FORMAT_KEY), int):
        return None
    whole = all(isinstance(manifest.get(key), kind) for key, kind in kinds.items())
    return manifest if whole or manifest[FORMAT_KEY] > FORMAT else None


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest of a whole run that this release can open."""
    finish_replacing(folder)
    if not folder.exists():
        raise InputError(f"There is no run at {folder}. Train one first, or check the path.")
    manifest = _manifest(folder)
    if manifest is None:
        raise InputError(
            f"{folder} is not a run of lstm-toolkit: its {MANIFEST} is missing, damaged or foreign."
        )
    if manifest[FORMAT_KEY] > FORMAT:
        raise InputError(
            f"{folder} has format {manifest[FORMAT_KEY]}, and this release reads up to {FORMAT}. Upgrade it."
        )
    for name, expected in manifest["files"].items():
        file = folder / Path(name).name
        if not file.is_file() or digest(file) != expected:
            raise InputError(f"{file} is missing or damaged. Copy the run again, or train again.")
    return manifest


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Fail if another run takes the folder's place meanwhile, as the block would have mixed the two."""
    before = _manifest(folder)
    try:
        yield
    finally:
        if before is not None and _manifest(folder) != before:
            raise InputError(f"Another command has replaced {folder} meanwhile. Run this one again.")


def _check_replaceable(folder: Path) -> None:
    if folder.exists() and _manifest(folder) is None and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a run, so it was left alone. Choose another place.")


def get_run_format(directory: Path) -> int | None:
    """Return the format of the run in `directory`, or None if it holds no run."""
    with suppress(OSError):
        if manifest := _manifest(directory):
            return manifest[FORMAT_KEY]
    return None


def move_to_backup(path: Path) -> Path:
    """Rename `path` to the first unused one of `NAME.1`, `NAME.2`..., and return that."""
    candidates = (path.with_name(f"{path.name}.{index}") for index in count(1))
    return path.rename(next(candidate for candidate in candidates if not os.path.lexists(candidate)))


def _keep_earlier(folder: Path) -> None:
    _check_replaceable(folder)
    if _manifest(folder) is not None:
        logger.info("The earlier run is now %s.", move_to_backup(folder))
    elif folder.exists():
        folder.rmdir()


@contextmanager
def new_run(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `folder` on success. An earlier run is kept as `NAME.1`..."""
    _check_replaceable(folder)
    with replacing_folder(folder, _keep_earlier) as draft:
        yield draft
