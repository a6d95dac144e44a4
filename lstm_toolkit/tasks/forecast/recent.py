"""The end of each training series, kept with the model: it is what `predict()` continues."""

import logging
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.categories import canonical
from lstm_toolkit.data.cells import folded
from lstm_toolkit.data.panel import BY_ROW, Panel
from lstm_toolkit.data.time_axis import TimeAxis
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.forecast.baseline import naive_errors
from lstm_toolkit.tasks.forecast.forecasts import keys_state, restored_keys
from lstm_toolkit.tasks.forecast.plan import Plan

logger = logging.getLogger(__name__)

ARRAYS = ("starts", "lengths", "static", *BY_ROW)
# New rows may replace this many stored steps by any values, and more steps by this relative change.
MAX_REPLACED_STEPS, MAX_REVISION = 2, 0.5


@dataclass(frozen=True, eq=False)
class Recent:
    panel: Panel
    naive_errors: np.ndarray  # (series, targets, 2), over the whole training history

    @classmethod
    def of(cls, panel: Panel, plan: Plan) -> Recent:
        begin, end = (
            np.maximum(panel.ends - plan.reach, 0),
            np.minimum(panel.ends + plan.horizon, panel.lengths),
        )
        return cls(panel.cut(begin, end), naive_errors(panel, plan.season, panel.ends))

    def seen_steps(self, panel: Panel) -> np.ndarray:
        """Per series of `panel`, how many of its first steps lie within the training period."""
        match = panel.find_in(self.panel)
        after_training = self.panel.ticks(match, self.panel.ends[match])
        return np.where(match >= 0, np.maximum(-((panel.starts - after_training) // panel.axis.step), 0), 0)

    def continued_by(self, panel: Panel, plan: Plan, zero_gaps: bool) -> Panel:
        """Prepend the stored history to series that start within it or soon after it.

        Where both have a value, that of `panel` is used.
        """
        match = panel.find_in(self.panel)
        self._check_new_names(panel, match)
        steps_before = (panel.starts - self.panel.starts[match]) // panel.axis.step
        is_near = steps_before - self.panel.ends[match] < plan.reach
        continues = (match >= 0) & (steps_before > 0) & is_near
        # Known series keep their static covariates where the frame has none.
        lacking = np.isnan(panel.static) & (match >= 0)[:, None]
        panel = replace(panel, static=np.where(lacking, self.panel.static[match], panel.static))
        if continues.any():
            continues &= ~self._find_conflicts(panel, match)
        if not continues.any():
            return panel
        logger.info("%d series continue the stored history.", continues.sum())
        steps_before = np.where(continues, steps_before, 0)
        longer = panel.cut(-steps_before, panel.lengths)
        series, steps = longer.row_places()
        if zero_gaps:
            longer.targets[(steps >= self.panel.ends[match][series]) & (steps < steps_before[series])] = 0
        longer = longer.filled_from(self.panel, np.where(continues, match, -1))
        # Last rows with an empty target are to be forecast, even where training had their values.
        longer.targets[(panel.ends > 0)[series] & (steps >= (steps_before + panel.ends)[series])] = np.nan
        return longer.filled_from(panel, np.arange(len(match)))

    def _find_conflicts(self, panel: Panel, match: np.ndarray) -> np.ndarray:
        """Mark the series whose values are too unlike the stored ones, at the same times, to be revisions."""
        overlap = panel.cut(0, np.minimum(self.seen_steps(panel), panel.lengths))
        empty = replace(overlap, targets=np.full_like(overlap.targets, np.nan))
        stored = empty.filled_from(self.panel, match, names=("targets",)).targets
        is_compared = ~np.isnan(stored - overlap.targets)
        counts, differences, magnitudes = (
            np.bincount(overlap.row_places()[0], np.where(is_compared, values, 0).sum(axis=1), len(match))
            for values in (1 / stored.shape[1], np.abs(stored - overlap.targets), np.abs(stored))
        )
        return (counts > MAX_REPLACED_STEPS) & (differences > MAX_REVISION * magnitudes)

    def _check_new_names(self, panel: Panel, match: np.ndarray) -> None:
        """Reject a new series whose name is a stored one except for leading zeros, case or punctuation."""
        new_indices = np.flatnonzero(match < 0)
        absent_indices = np.setdiff1d(np.arange(len(self.panel.lengths)), match)
        if not new_indices.size or not absent_indices.size:
            return
        stored = dict(
            zip(_simplify_keys(self.panel.keys.iloc[absent_indices]), absent_indices.tolist(), strict=True)
        )
        for index, key in zip(
            new_indices.tolist(), _simplify_keys(panel.keys.iloc[new_indices]), strict=True
        ):
            if key in stored:
                raise InputError(
                    f"The data has {panel.name(index)}, and training had {self.panel.name(stored[key])}. If "
                    "they are the same series, spell the name as in training. If not, rename it."
                )

    def with_stored_errors(self, errors: np.ndarray, panel: Panel, stops: np.ndarray) -> np.ndarray:
        """Replace `panel`'s `naive_errors` before `stops` where it holds only a series' stored end."""
        match, seen = panel.find_in(self.panel), self.seen_steps(panel)
        use_stored = (seen > 0) & (seen <= stops) & (seen <= self.panel.ends[match])
        return np.where(use_stored[:, None, None], self.naive_errors[match], errors)

    def state(self) -> dict[str, Any]:
        arrays = {name: getattr(self.panel, name) for name in ARRAYS}
        return {"keys": keys_state(self.panel.keys), "arrays": arrays, "naive_errors": self.naive_errors}

    @classmethod
    def restored(cls, state: dict[str, Any], axis: TimeAxis) -> Recent:
        return cls(Panel(axis, restored_keys(state["keys"]), **state["arrays"]), state["naive_errors"])


def _simplify_keys(keys: pd.DataFrame) -> list[tuple[str, ...]]:
    """Return each key without case, leading zeros, or spaces and separators next to a letter."""
    pattern = re.compile(r"(?<![0-9.])0+(?=[0-9])|(?<=[^\W\d])[-_. ]+|[-_. ]+(?=[^\W\d])")
    rows = keys.apply(canonical).itertuples(index=False)
    return [tuple(pattern.sub("", folded(value)) for value in row) for row in rows]
