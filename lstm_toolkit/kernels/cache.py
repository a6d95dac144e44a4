"""Numba's disk cache, made optional: an entry that cannot be read or written is compiled again."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.serialize import dumps


class _VerifiedCacheFile(IndexDataCacheFile):
    """Stores each entry with its key and a checksum.

    Corrupt object code would crash the process. Numba writes the index before the entry and without a lock,
    so an index can also point to the entry of another key.
    """

    def save(self, key: tuple, data: object) -> None:
        payload = dumps((key, data))
        super().save(key, (hashlib.sha256(payload).digest(), payload))

    def load(self, key: tuple) -> object:
        with suppress(Exception):  # Unpickling a corrupt file can raise any exception.
            checksum, payload = super().load(key)
            if checksum == hashlib.sha256(payload).digest():
                stored_key, data = pickle.loads(payload)
                return data if stored_key == key else None
        return None

    def _load_index(self) -> dict:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self._cache_file = _VerifiedCacheFile(
            self.cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):  # The disk is full, or has become read-only.
            super().save_overload(sig, data)


def create_cache(function: Callable) -> FunctionCache | NullCache:
    """Return the disk cache of `function`, or a no-op cache if no cache directory is writable."""
    try:
        return _KernelCache(function)
    except RuntimeError:  # Numba's "no locator available"
        return NullCache()
