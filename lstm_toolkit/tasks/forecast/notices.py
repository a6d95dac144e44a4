"""What the forecaster tells the user about their data: what it inferred, what it skips and what it lacks."""

import logging

import numpy as np
import pandas as pd

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.roles import Roles
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.forecast.forecasts import Forecasts
from lstm_toolkit.tasks.forecast.plan import Plan

logger = logging.getLogger(__name__)

MIN_SPARSE_FRACTION = 0.5
MAX_CHECKED_ROWS, MIN_DISTINCT_VALUES, MAX_SQUARED_CORRELATION = 100_000, 10, 0.9995


def check_history(history: Panel, roles: Roles) -> None:
    for name, is_empty in zip(roles.targets, np.isnan(history.targets).all(axis=0), strict=True):
        if is_empty:
            raise InputError(f"The target {name!r} has no values.")
    if history.ends.max() < 2:
        raise InputError(
            "No series has two steps to learn from. Check the columns given as time= and series=."
        )


def describe(history: Panel, plan: Plan, roles: Roles) -> None:
    shortest, longest = history.ends.min(), history.ends.max()
    lengths = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    missing = np.isnan(history.targets).mean()
    logger.info(
        "%s series of %s steps, %.1f%% of the values missing.",
        f"{len(history.ends):,}",
        lengths,
        100 * missing,
    )
    logger.info(
        "Frequency %s, seasons %s, look-back %d, horizon %d.",
        *(
            history.axis,
            " and ".join(f"{season:.4g}" for season in plan.seasons) or "none",
            plan.lookback,
            plan.horizon,
        ),
    )
    if plan.point == "mean":
        logger.info(
            "The column forecast holds the mean, so that forecasts add up, and RMSE is the primary metric."
        )
    if roles.categories:
        logger.info("Categorical covariates: %s.", ", ".join(map(repr, roles.categories)))
    if longest < 3 * plan.horizon:
        logger.warning(
            "No series has over %d steps, too few to score all %d steps of the horizon.",
            longest,
            plan.horizon,
        )


def with_history(panel: Panel) -> Panel:
    """Leave out the series that have no known value to forecast from."""
    has_history = panel.ends > 0
    if not has_history.any():
        raise InputError("The history has no target values. A frame of future covariates goes in future=.")
    if not has_history.all():
        first = panel.name(int(has_history.argmin()))
        logger.warning("Leaving out %d series with no target value, first %s.", (~has_history).sum(), first)
    return panel.select(has_history)


def check_future(panel: Panel, plan: Plan, roles: Roles) -> None:
    """Require the known-future covariates at every forecast step. `panel` ends with the horizon."""
    rows = panel.offsets[1:, None] - np.arange(plan.horizon, 0, -1)
    # A category that is mostly empty in the history, such as the name of an event, may be empty here too.
    history = panel.future[~np.isnan(panel.targets).all(axis=1)]
    empty_fraction = np.isnan(history).mean(axis=0)
    is_categorical = np.array([name in roles.categories for name in roles.future], bool)
    is_sparse = is_categorical & (empty_fraction >= MIN_SPARSE_FRACTION) & (empty_fraction < 1)
    is_missing = np.isnan(panel.future[rows]) & ~is_sparse
    if is_missing.any():
        incomplete = np.flatnonzero(is_missing.any(axis=(1, 2)))
        series = incomplete[0]
        names = [
            name
            for name, missing in zip(roles.future, is_missing[series].any(axis=0), strict=True)
            if missing
        ]
        steps = panel.ends[series] + np.flatnonzero(is_missing[series].any(axis=1))
        first, last = panel.axis.times(panel.ticks(incomplete[:1], steps[[0, -1]]))
        others = f" and {len(incomplete) - 1} more" if len(incomplete) > 1 else ""
        raise InputError(
            f"The forecast needs {', '.join(map(repr, names))} at {len(steps)} more steps, "
            f"from {first} to {last}, for {panel.name(series)}{others}. "
            "Give those values with future= (--future on the command line)."
        )


def check_target_copies(history: Panel, roles: Roles) -> None:
    """Reject a known-future covariate that is a linear function of a target, and so cannot be known ahead."""
    series = history.row_places()[0][:MAX_CHECKED_ROWS]
    for name, covariate in zip(roles.future, history.future[:MAX_CHECKED_ROWS].T, strict=True):
        for target_name, target in zip(roles.targets, history.targets[:MAX_CHECKED_ROWS].T, strict=True):
            pairs = pd.DataFrame({"x": covariate, "y": target, "series": series}, dtype=float).dropna()
            if name in roles.categories or pairs["x"].nunique() < MIN_DISTINCT_VALUES:
                continue
            # Changes, unlike levels, are not correlated by a trend. Each series may have its own factor.
            changes = pairs.groupby("series").diff()
            changes -= changes.groupby(pairs["series"]).transform("mean")
            sums = changes.assign(xy=changes["x"] * changes["y"], x=changes["x"] ** 2, y=changes["y"] ** 2)
            sums = sums.groupby(pairs["series"]).sum()[pairs.groupby("series").size() >= MIN_DISTINCT_VALUES]
            if (sums["xy"] ** 2 > MAX_SQUARED_CORRELATION * sums["x"] * sums["y"]).mean() > 0.5:
                raise InputError(
                    f"future={name!r} is a linear function of the target {target_name!r}, so it is not known "
                    "before the target is. Remove it from future=, or name it in past=."
                )


def warn_of_unused_covariates(roles: Roles, epochs: int) -> None:
    if names := ", ".join(map(repr, [*roles.past, *roles.static])):
        cause = "showed no gain on the validation part" if epochs else "is off (epochs=0)"
        logger.warning(
            "The covariates %s have no effect: they act through fine-tuning, which %s.", names, cause
        )


def warn_of_blank_forecasts(made: Forecasts, panel: Panel) -> None:
    blank = np.flatnonzero(np.isnan(made.quantiles[:, 0, 0]))
    if blank.size:
        logger.warning(
            "%d forecasts are empty, as the look-back holds no value of their target: first %r of %s.",
            *(blank.size, made.roles.targets[made.target[blank[0]]], panel.name(made.series[blank[0]])),
        )
