"""What the report shows of a forecaster, as plain data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.tasks.forecast.backtest import Backtest
from lstm_toolkit.tasks.forecast.forecaster import Forecaster
from lstm_toolkit.tasks.forecast.forecasts import observed_frame
from lstm_toolkit.tasks.review import MOST_MISTAKES

_FEWEST_WINDOWS_SHOWN, _FEWEST_STEPS_SHOWN = 3, 40


def report_data(forecaster: Forecaster) -> dict[str, Any]:
    result, roles = forecaster.holdout_, forecaster.reader_.roles
    plan = result.forecasts.plan
    facts = {
        "Series": len(forecaster.recent_.panel.lengths),
        "Targets": len(roles.targets),
        "Covariates": len(roles.past + roles.future + roles.static),
        "Step": str(result.forecasts.axis),
        "Seasons": ", ".join(f"{season:.4g}" for season in plan.seasons) or "none",
        "Look-back": plan.lookback,
        "Horizon": plan.horizon,
        "Test forecasts": len(result.actual),
        "Test values": result.count,
    }
    notes = [
        "Each series is split by time. Its end was forecast and scored before the model saw it. "
        "The saved model has learnt from all the training data, held-out parts included."
    ]
    data = {"facts": facts, "notes": notes, "split": forecaster.metrics_["details"].get("steps")}
    if not result.count:
        return data
    metric = result.metric_name
    labels, scores = (
        result.by_series.iloc[:, part] for part in np.s_[: len(roles.series) + 1, len(roles.series) + 1 :]
    )
    series = scores[[metric, f"baseline_{metric}", "points"]].set_axis(
        ["model", "baseline", "points"], axis=1
    )
    series["name"] = _names(labels, roles.targets)
    return data | {
        "forecasts": {
            "metric": metric,
            "levels": plan.levels,
            "by_step": result.by_step,
            "by_series": series.sort_values("model", ascending=False, kind="stable"),
            "backtests": _backtests(forecaster),
            "ahead": _ahead(forecaster),
        }
    }


def mistakes(forecaster: Forecaster) -> dict[str, Any]:
    """The worst test forecasts. They get no attributions, as the model has since learnt their answers."""
    result, cases = forecaster.holdout_, []
    errors = _window_errors(result)
    for window in errors.sort_values("error", ascending=False).drop_duplicates("pair").index[:MOST_MISTAKES]:
        one = result.select(np.array([window]))
        points, widest = one.points, f"{result.forecasts.plan.levels[-1]:g}"
        facts = {
            "Made at": str(points["cutoff"].iloc[0]).removesuffix(" 00:00:00"),
            "MAE": one.metrics["model"]["mae"],
            "Baseline's MAE": one.metrics["baseline"]["mae"],
            f"Outside the {widest}% band": f"{points[f'outside_{widest}'].sum()} of {one.count}",
        }
        cases.append(_panel(forecaster, one) | {"facts": facts})
    summary = "The worst test forecasts, by error on each series' own scale, and at most one a series."
    return {"summary": summary if cases else result.summary(), "cases": cases}


def _names(labels: pd.DataFrame, targets: list[str]) -> list[str]:
    """`labels` has the series' columns and then the target's, which a lone target can do without."""
    shown = labels.iloc[:, :-1] if len(targets) == 1 and labels.shape[1] > 1 else labels
    return [" · ".join(map(str, row)) for row in shown.itertuples(index=False)]


def _window_errors(result: Backtest) -> pd.DataFrame:
    """For each scored window, its scaled `error` and the number of its `pair` of series and target."""
    made = result.forecasts
    error = pd.DataFrame(np.abs(result.actual - made.quantiles[:, len(made.plan.levels)])).mean(axis=1)
    if (result.scale > 0).any():
        error /= np.where(result.scale > 0, result.scale, np.nan)
    return pd.DataFrame(
        {"error": error, "pair": made.series * len(made.roles.targets) + made.target}
    ).dropna()


def _panel(forecaster: Forecaster, part: Backtest) -> dict[str, Any]:
    """One series' forecasts, and what the run keeps of its history."""
    made, recent = part.forecasts, forecaster.recent_.panel
    same = replace(recent, keys=made.keys.iloc[made.series[:1]]) if made.roles.series else recent
    chosen = np.arange(len(recent.lengths)) == same.find_in(recent)[0]
    history = observed_frame(recent.select(chosen), made.roles)
    # A test file may spell a series' name in another way than training did.
    history = history.assign(**{name: column.iloc[made.series[0]] for name, column in made.keys.items()})
    name = _names(made.labels(np.arange(1)), made.roles.targets)[0]
    return {"name": name, "forecasts": part.points, "history": history}


def _backtests(forecaster: Forecaster) -> list[dict[str, Any]]:
    """The latest test windows of the best, the middle and the worst series."""
    result = forecaster.holdout_
    errors = _window_errors(result)
    ranked = errors.groupby("pair")["error"].mean().sort_values().index
    places = {len(ranked) // 2: "median", 0: "best", len(ranked) - 1: "worst"} if len(ranked) else {}
    horizon = result.forecasts.plan.horizon
    most = max(_FEWEST_WINDOWS_SHOWN, _FEWEST_STEPS_SHOWN // horizon)
    # Of overlapping windows, those a whole horizon apart are shown.
    first_steps = pd.Series(result.forecasts.first_tick // result.forecasts.axis.step)[errors.index]
    blocks = (first_steps - first_steps.groupby(errors["pair"]).transform("min")) // horizon
    errors = errors.assign(block=blocks).drop_duplicates(["pair", "block"])
    return [
        _panel(forecaster, result.select(errors.index[errors["pair"] == ranked[place]].to_numpy()[-most:]))
        | {"rank": rank if len(ranked) > 1 else None}
        for place, rank in sorted(places.items())
    ]


def _ahead(forecaster: Forecaster) -> list[dict[str, Any]]:
    """What comes next for the first series, unless that needs covariates which only the user has."""
    recent, plan, roles = forecaster.recent_.panel, forecaster.plan_, forecaster.reader_.roles
    if roles.future:
        return []
    first = recent.select((recent.ends > 0) & (np.cumsum(recent.ends > 0) <= _FEWEST_WINDOWS_SHOWN))
    made = forecaster._forecast_last_steps(first.cut(0, first.ends + plan.horizon), plan)
    names = _names(made.labels(np.arange(len(made.series))), roles.targets)[:_FEWEST_WINDOWS_SHOWN]
    table, history = made.frame(), observed_frame(first, roles)
    return [
        {"name": name, "forecasts": table[number * plan.horizon :][: plan.horizon], "history": history}
        for number, name in enumerate(names)
    ]
