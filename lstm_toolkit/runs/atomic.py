"""Write a file or a folder whole or not at all."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lstm_toolkit.errors import InputError
from lstm_toolkit.paths import expand_path

_ACL_ATTRIBUTE = "system.posix_acl_access"


def beside(path: Path, role: str) -> Path:
    """A hidden name next to `path`, and so on the same disk, where a rename is atomic."""
    return path.with_name(f".{path.name}.{role}")


def remove(path: Path) -> None:
    if path.is_dir():
        for directory, _, _ in path.walk():
            if not os.access(directory, os.W_OK):
                directory.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Refuse other writers of `path` meanwhile. The system frees the lock of a process that is killed."""
    lock = FileLock(beside(path, "lock"), timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another command is writing {path}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file, and filelock does it there.
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write to, which becomes `path` if the block succeeds, with the same permissions."""
    path = expand_path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder, a device or a pipe, so it was left alone. Name a file.")
    path = path.resolve()
    with _draft_of(path) as draft:
        draft.touch(0o600 if path.exists() else 0o666)
        yield draft
        _flush(draft)
        _copy_permissions(path, draft)
        draft.replace(path)


@contextmanager
def replacing_folder(path: Path, make_way: Callable[[Path], None]) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block succeeds.

    No portable call swaps two folders, so `make_way(path)` moves the old one aside. By then the new one is
    named as ready, and if the process dies in between, `finish_replacing` puts it in place.
    The directory, and each entry that the old one also has, keeps its permissions.
    """
    path = expand_path(path).resolve()
    if os.path.ismount(path):
        raise InputError(f"{path} is a mount point, which cannot be replaced. Choose a folder inside it.")
    ready = beside(path, "ready")
    with _draft_of(path) as draft:
        finish_replacing(path)
        with suppress(FileNotFoundError):  # It is never deleted under the name that vouches for it.
            remove(ready.rename(draft))
        draft.mkdir(0o700 if path.exists() else 0o777)
        yield draft
        entries = list(draft.rglob("*"))
        _flush(*filter(Path.is_file, entries))
        for entry in [*entries, draft]:
            _copy_permissions(path / entry.relative_to(draft), entry)
        try:
            draft.rename(ready)
            make_way(path)
            with suppress(FileNotFoundError):  # A reader was quicker.
                ready.rename(path)
        finally:
            finish_replacing(path)


def finish_replacing(path: Path) -> None:
    if not path.exists():
        with suppress(FileNotFoundError, NotADirectoryError):
            beside(path.resolve(), "ready").rename(path.resolve())


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = beside(path, "partial")
    with exclusive(path):
        try:
            remove(draft)  # left by a process that was killed
            yield draft
        finally:
            remove(draft)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, mode and ACL of `source`, if it exists and has the same file type."""
    if not source.exists() or source.is_dir() != destination.is_dir():
        return
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    if (status.st_uid, status.st_gid) != (destination.stat().st_uid, destination.stat().st_gid):
        with suppress(OSError):  # Only root can change the owner, and only a member the group.
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
        if destination.stat().st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG
    with suppress(AttributeError, OSError):  # There is no ACL, or this is not Linux.
        os.setxattr(destination, _ACL_ATTRIBUTE, os.getxattr(source, _ACL_ATTRIBUTE))
    if stat.S_IMODE(destination.stat().st_mode) != mode:
        destination.chmod(mode)


def _flush(*files: Path) -> None:
    for file in files:
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
