"""Stand-ins for a disk that fails and for a process that is killed."""

import errno
import os
import resource
import shutil
from contextlib import contextmanager

import pytest

_CHANGES = ("mkdir", "rename", "replace", "rmdir", "unlink", "fsync")


@contextmanager
def before_each_change(act):
    """Call `act()` before every change to a folder's entries, and before every flush of a file."""
    busy = []

    def preceded(real):
        def call(*arguments, **options):
            if not busy:
                busy.append(True)
                act()  # If it raises, it is not called again.
                busy.clear()
            return real(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in _CHANGES:
            patch.setattr(os, name, preceded(getattr(os, name)))
        yield


def left_by_kills(folder, write, scratch):
    """Copies of `folder` as `kill -9` would leave it at each moment of `write()`."""
    copies = []
    with before_each_change(lambda: copies.append(shutil.copytree(folder, scratch / str(len(copies))))):
        write()
    return copies


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def room_for(size):
    """Files cannot grow past `size` bytes. Unlike a patch, this reaches HDF5 and TensorFlow too."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
