"""The record that migrations operate on."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class StoredRun:
    """The contents of `run.json` and of the state files. A migration changes both dicts in place."""

    manifest: dict[str, Any]
    state: dict[str, Any]

    @property
    def estimator(self) -> str:
        return self.manifest["estimator"]
