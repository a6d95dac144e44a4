"""Labelled rows, and the seeded splits that keep what belongs together on one side."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.duplicates.index import DuplicateIndex, build_index, match_stored
from lstm_toolkit.data.values import as_labels
from lstm_toolkit.errors import InputError

logger = logging.getLogger(__name__)


@dataclass
class Examples:
    """Each array has a row for each example."""

    inputs: np.ndarray
    keys: np.ndarray  # from `content_keys`: equal for equal inputs
    targets: Any = None
    groups: np.ndarray | None = None  # rows of one group stay on one side of a split
    times: np.ndarray | None = None  # a split holds out the latest rows
    names: np.ndarray | None = field(default=None, kw_only=True)  # by which the user can find each row
    duplicates: DuplicateIndex | None = field(default=None, kw_only=True)  # cached by `index_duplicates`

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray) -> Self:
        columns = {f.name: getattr(self, f.name) for f in fields(self)}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    def joined(self, other: Self) -> Self:
        """Both sets of rows, with the columns that both have."""

        def join(one: Any, two: Any) -> Any:
            if one is None or two is None:
                return None
            return (
                np.concatenate([one, two]) if one.shape[1:] == two.shape[1:] else object_array([*one, *two])
            )

        names = [f.name for f in fields(self) if f.name != "duplicates"]
        columns = {name: join(getattr(self, name), getattr(other, name)) for name in names}
        return replace(self, **columns, duplicates=None)

    def index_duplicates(self, strata: np.ndarray | None = None) -> DuplicateIndex:
        """Return the index of copies and overlaps. It is built once, and subsets from `take` inherit it."""
        if self.duplicates is None:
            self.duplicates = build_index(self.inputs, self.keys, strata)
        return self.duplicates

    def split(
        self, share: float, seed: int, strata: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows to train on, and about `share` of all to hold out, which may be none.

        `strata` are class numbers. Each class gives its share, and keeps at least one row for training.
        """
        strata = np.zeros(len(self), int) if strata is None else strata
        self.index_duplicates(strata)
        if self.times is not None:
            is_held_out = _latest(self.times, self.groups, share)
        else:
            is_held_out = _stratified(self._get_split_units(), strata, share, seed)
        train_rows, holdout_rows = self.separate_rows(
            np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out), strata
        )
        if unscored_count := is_held_out.sum() - len(holdout_rows):
            logger.info("%d held-out rows repeat a training row, and are not scored.", unscored_count)
        return train_rows, holdout_rows

    def separate_rows(
        self, train_rows: np.ndarray, holdout_rows: np.ndarray, strata: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Remove rows until no held-out row copies or overlaps a training row.

        Copies leave the held-out side, since moving them would break up a group or a period. Overlapping
        rows leave the training side, unless that would remove a class or most of the training rows.
        """
        index = self.index_duplicates(strata)
        holdout_rows = holdout_rows[~index.find_copies(holdout_rows, train_rows)]
        remaining = train_rows[~index.find_overlaps(train_rows, holdout_rows)]
        if len(remaining) == len(train_rows):
            return train_rows, holdout_rows
        has_all_classes = strata is None or np.isin(strata[train_rows], strata[remaining]).all()
        disjoint = holdout_rows[~index.find_overlaps(holdout_rows, train_rows)]
        if has_all_classes and len(remaining) >= len(train_rows) / (2 if len(disjoint) else 10):
            logger.info("Skipping %d rows that overlap held-out rows.", len(train_rows) - len(remaining))
            return remaining, holdout_rows
        return train_rows, disjoint

    def folds(self, count: int, seed: int, strata: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
        """`count` splits that hold out different rows. With times, each trains only on what came before."""
        splits, left = [], np.arange(len(self))
        self.index_duplicates(strata)
        for fold in range(count):
            parts_left = count - fold + (self.times is not None)
            kept, held = np.arange(0), np.arange(len(left))
            if parts_left > 1 and len(left):
                kept, held = self.take(left).split(
                    1 / parts_left, seed, None if strata is None else strata[left]
                )
            held, left = left[held], left[kept]
            others = left
            if self.times is None:
                others = np.flatnonzero(~self.extend_to_groups(np.isin(np.arange(len(self)), held)))
            others, held = self.separate_rows(self.apart(others, held), held, strata)
            # A class that training would lack says nothing about the settings.
            splits.append((others, held if strata is None else held[np.isin(strata[held], strata[others])]))
        return splits

    def extend_to_groups(self, is_marked: np.ndarray) -> np.ndarray:
        """Return a mask of the marked rows and of the other rows in their groups."""
        if self.groups is None:
            return is_marked
        group_ids = pd.factorize(self.groups, use_na_sentinel=False)[0]
        return np.isin(group_ids, group_ids[is_marked])

    def _get_split_units(self) -> np.ndarray:
        return self.index_duplicates().unit_ids if self.groups is None else self.groups

    def get_unit_ids(self) -> np.ndarray:
        """Return an id for each row, equal for rows that are not independent."""
        return self._get_split_units()

    def find_copies_of(self, training: Examples, strata: np.ndarray | None = None) -> np.ndarray:
        """Return a mask of the rows that copy or overlap a row of `training`, whose classes are `strata`."""
        strata = np.zeros(len(training), int) if strata is None else strata
        index = build_index(
            object_array([*training.inputs, *self.inputs]),
            np.concatenate([training.keys, self.keys]),
            np.concatenate([strata, np.full(len(self), -1)]),
        )
        train_rows, rows = np.arange(len(training)), len(training) + np.arange(len(self))
        return index.find_copies(rows, train_rows) | index.find_overlaps(rows, train_rows)

    def traces(self) -> np.ndarray:
        """Digests to keep of training rows, by which `seen_in` knows them again."""
        return np.concatenate([self.keys, self.index_duplicates().get_stored_digests()])

    def seen_in(self, traces: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that copy or overlap the rows with these `traces`."""
        return np.isin(self.keys, traces) | match_stored(self.inputs, traces)

    def apart(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Those of `rows` that are not adjacent in time to `others`. Only a recording's windows can be."""
        return rows

    def digest(self) -> str:
        return hashlib.sha256(self.keys.tobytes() + repr(self.targets.tolist()).encode()).hexdigest()


def content_keys(contents: Iterable[bytes]) -> np.ndarray:
    """A 64-bit digest of each input, to find duplicates and rows seen in training without keeping them."""
    return np.frombuffer(
        b"".join(hashlib.blake2b(content, digest_size=8).digest() for content in contents), "<u8"
    )


def as_groups(groups: Any, rows: int) -> np.ndarray | None:
    """Spellings of one group count as one, and so do the rows that have none."""
    if groups is None:
        return None
    if len(groups) != rows:
        raise InputError(f"There are {rows} inputs and {len(groups)} groups. Give one for each.")
    return as_labels(pd.Series(np.asarray(groups))).to_numpy()


def _latest(times: np.ndarray, groups: np.ndarray | None, share: float) -> np.ndarray:
    """Equal times stay together. A group counts from its first row."""
    moments = pd.Series(pd.factorize(times, sort=True)[0])
    if groups is not None:
        moments = moments.groupby(pd.factorize(groups, use_na_sentinel=False)[0]).transform("min")
    cut = moments.quantile(1 - share, interpolation="higher")
    return ((moments >= cut) & (moments > moments.min())).to_numpy()


def _stratified(units: np.ndarray, strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    unit_of = pd.factorize(units, use_na_sentinel=False)[0]
    sizes, first_rows = np.bincount(unit_of), np.unique(unit_of, return_index=True)[1]
    chosen, owed = np.zeros(len(sizes), bool), 0.0
    # Class after class, take a unit whenever the rows owed to the held-out side cover half of it.
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), strata[first_rows]))
    for unit, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        owed += share * size
        if owed >= size / 2:
            chosen[unit] = True
            owed -= size
    if not chosen.any() and len(sizes) > 1:
        chosen[order[-1]] = True
    for lost in np.setdiff1d(strata, strata[~chosen[unit_of]]):
        chosen[unit_of[np.argmax(strata == lost)]] = False
    return chosen[unit_of]
