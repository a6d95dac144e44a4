"""How a sweep validates a task's settings, and what its trials share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numpy as np

from lstm_toolkit.context import holding
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import speaking

_ROWS_FOR_ONE_FOLD = 3000  # from here on, the estimator's own validation rows tell settings apart
_store: ContextVar[dict | None] = ContextVar("prepared", default=None)


class Folds(ABC):
    """A task's data, read and split once, without the rows that `train` tests on."""

    count: int
    digest: str
    description: str  # of the loss

    @abstractmethod
    def loss(self, estimator: Any, fold: int) -> float:
        """Fit `estimator` on one fold, and return its validation loss, comparable between any settings."""

    def default(self, name: str) -> float:
        """A setting's default for this data, where a space gives multiples of it."""
        raise InputError(f"The search range of {name} cannot be multiples of its default. List its values.")


class RowFolds(Folds):
    """For estimators with an answer a row. Groups and duplicates stay together, and times roll forward."""

    def __init__(self, estimator: Any, data: Any, count: int | None, test_apart: bool) -> None:
        examples = estimator._given(data)
        self.examples = examples if test_apart else estimator.hold_out(examples)[0]
        self.found = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
        self.count = count or (1 if len(self.examples) >= _ROWS_FOR_ONE_FOLD else 3)
        self.splits = (
            self.examples.folds(self.count, estimator.seed, estimator._strata(self.examples))
            if self.count > 1
            else []
        )
        if not all(len(kept) and len(held) for kept, held in self.splits):
            raise InputError(
                f"The data has too few rows or groups for {self.count} folds. Ask for fewer folds."
            )
        places = [
            rows.tobytes()
            for split in self.splits or [estimator._validation_split(self.examples)]
            for rows in split
        ]
        self.digest = hashlib.sha256(b"".join([self.examples.digest().encode(), *places])).hexdigest()
        self.description = (
            f"the {estimator.validation_metric} over {self.count} folds"
            if self.splits
            else "the loss on validation rows"
        )

    def loss(self, estimator: Any, fold: int) -> float:
        kept, held = self.splits[fold] if self.splits else (np.arange(len(self.examples)), None)
        with estimator._fitting():
            vars(estimator).update(self.found)
            estimator._learn(self.examples.take(kept))
        if held is None:
            return estimator.validation_loss_
        with speaking(estimator.verbose):
            return estimator._score_examples(self.examples.take(held))[estimator.validation_metric]


def reusing(store: dict) -> AbstractContextManager[None]:
    """Let `reused` keep its results in `store`, which must only ever serve fits on the same data."""
    return holding(_store, store)


def reused[T](name: str, depends_on: Hashable, make: Callable[[], T]) -> T:
    """Return `make()`, or in a sweep the last trial's result if `depends_on` is unchanged."""
    store = _store.get()
    if store is None:
        return make()
    if name not in store or store[name][0] != depends_on:
        store.pop(name, None)
        store[name] = depends_on, make()
    return store[name][1]
