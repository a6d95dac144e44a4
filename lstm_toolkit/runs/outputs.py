"""Write an output file or directory, replacing only an unmodified output of this package.

Each output has a record of its SHA-256 digests. A directory holds its record as a hidden file. A file has it
in an extended attribute, or in a hidden sibling file on systems without extended attributes.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lstm_toolkit.errors import InputError
from lstm_toolkit.paths import expand_path
from lstm_toolkit.runs import state
from lstm_toolkit.runs.atomic import beside, remove, replacing, replacing_folder
from lstm_toolkit.runs.folder import MANIFEST, digest, get_run_format, move_to_backup, write_json

logger = logging.getLogger(__name__)

DIRECTORY_RECORD = ".lstm_toolkit.json"
_DIGEST_ATTRIBUTE = "user.lstm_toolkit.sha256"
_REPORT_PAGES = ("report.html", "mistakes.html")
_RUN_ENTRIES = (
    MANIFEST, "model.keras", *state.FILES, "metrics.json", "saved_model", *_REPORT_PAGES,
    "trials.csv", "trials.png", "tensorboard", "recipe.yaml",
)  # fmt: skip


def find_owning_run(path: Path) -> Path | None:
    """Return the run that reserves `path` for one of its own files, whether or not that file exists."""
    path = path.resolve()
    for entry in (path, *path.parents):
        if entry.name.lower() in _RUN_ENTRIES and get_run_format(entry.parent):
            return entry.parent
    return None


def _create_error(path: Path, cause: str) -> InputError:
    return InputError(f"{path} {cause}, so it was left alone. Choose another path, or delete it first.")


def _read_file_digests(path: Path) -> list[str]:
    digests = []
    with suppress(AttributeError, OSError):
        digests += os.getxattr(path, _DIGEST_ATTRIBUTE).decode("ascii", "replace").split()
    with suppress(FileNotFoundError):
        digests += beside(path, "sha256").read_text("ascii", "replace").split()
    return digests


def _is_unrecorded_report(path: Path) -> bool:
    """Whether `path` is a run's page without a record, as in a format 1 run or a copy of a run."""
    is_report = path.name in _REPORT_PAGES and get_run_format(path.parent) is not None
    return is_report and path.is_file() and not _read_file_digests(path)


def check_output_file(path: Path) -> None:
    """Raise `InputError` if writing `path` would destroy content that this package did not write."""
    target = path.resolve()
    if not target.is_file() or not target.stat().st_size or _is_unrecorded_report(target):
        return
    digests = _read_file_digests(target)
    if not digests:
        raise _create_error(path, "exists and has no record of being an output of lstm-toolkit")
    if digest(target) not in digests:
        raise _create_error(path, "has been modified since lstm-toolkit wrote it")


@contextmanager
def write_output_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary file that atomically becomes `path` if the block succeeds."""
    path = expand_path(path)
    check_output_file(path)
    with replacing(path) as temporary_path:
        yield temporary_path
        check_output_file(path)  # The file may have changed while the block ran.
        target, new_digest = path.resolve(), digest(temporary_path)
        if _is_unrecorded_report(target):
            logger.warning("The previous %s is now %s.", target.name, move_to_backup(target))
        try:
            os.setxattr(temporary_path, _DIGEST_ATTRIBUTE, new_digest.encode())
        except AttributeError, OSError:
            # The previous digest stays valid in case the process is killed before the rename.
            digests = [new_digest, digest(target)] if target.exists() else [new_digest]
            with replacing(beside(target, "sha256")) as record_path:
                record_path.write_text("\n".join(digests), "ascii")


def _compute_directory_digests(directory: Path) -> dict[str, str]:
    """Map each entry's relative path to its digest, or to its type if it is not a regular file."""
    digests = {}
    for entry in sorted(directory.rglob("*")):
        name = entry.relative_to(directory).as_posix()
        is_bytecode = entry.name == "__pycache__" or entry.match("__pycache__/*.pyc")
        # Python writes bytecode when it runs `example.py`, and file managers write caches on browsing.
        if name == DIRECTORY_RECORD or is_bytecode or entry.name in (".DS_Store", "Thumbs.db"):
            continue
        is_regular = entry.is_file() and not entry.is_symlink()
        digests[name] = digest(entry) if is_regular else "link" if entry.is_symlink() else "directory"
    return digests


def _is_unrecorded_export(path: Path, kind: str) -> bool:
    """Whether `path` is the default export directory of a format 1 run, whose exports had no record."""
    is_default_path = path.name == kind and get_run_format(path.parent) == 1
    return is_default_path and path.is_dir() and not (path / DIRECTORY_RECORD).exists()


def _check_output_directory(path: Path, kind: str) -> None:
    if (run := find_owning_run(path)) and path != run / kind:
        raise InputError(f"{path} belongs to the run {run}. Choose another path.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())) or _is_unrecorded_export(path, kind):
        return
    try:
        record = json.loads((path / DIRECTORY_RECORD).read_bytes())
        recorded_kind, recorded_digests = record["kind"], dict(record["files"])
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
        raise _create_error(path, "exists and has no record of being an output of lstm-toolkit") from None
    if recorded_kind != kind:
        raise _create_error(path, f"holds {recorded_kind} output, not {kind}")
    for name, actual_digest in _compute_directory_digests(path).items():
        if recorded_digests.get(name) != actual_digest:
            raise _create_error(path, f"holds {name}, which was added or modified after it was written")


@contextmanager
def write_output_directory(path: str | Path, kind: str) -> Iterator[Path]:
    """Yield an empty directory that becomes `path` if the block succeeds.

    It replaces only an unmodified output of the same `kind`, such as "onnx" or "frames".
    """
    path = expand_path(path).resolve()

    def move_existing(path: Path) -> None:
        remove(beside(path, "old"))
        if _is_unrecorded_export(path, kind):
            logger.warning("The previous export is now %s.", move_to_backup(path))
        elif path.exists():
            path.rename(beside(path, "old"))

    _check_output_directory(path, kind)
    with replacing_folder(path, move_existing) as temporary_path:
        yield temporary_path
        record = {"kind": kind, "files": _compute_directory_digests(temporary_path)}
        write_json(temporary_path / DIRECTORY_RECORD, record)
        _check_output_directory(path, kind)  # The directory may have changed while the block ran.
    remove(beside(path, "old"))
