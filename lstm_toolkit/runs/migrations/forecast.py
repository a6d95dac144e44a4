"""Migrations of a forecaster's network configuration and scores."""

from lstm_toolkit.runs.migrations.stored_run import StoredRun

_UNCHANGED_PLAN_KEYS = ("horizon", "lookback", "levels", "never_negative", "precision", "cycles")


def migrate_format_1(run: StoredRun) -> None:
    """Mark the network as the one of format 1, which had one season, forecast medians, and one baseline.

    The plan's other keys repeat the configuration of that network's layers.
    """
    if run.estimator != "Forecaster":
        return
    stored, holdout = run.state["plan"], run.state["holdout"]
    run.state["plan"] = plan = {key: stored[key] for key in _UNCHANGED_PLAN_KEYS} | {
        "seasons": [stored["season"]] if stored["season"] > 1 else [],
        "point": "median",
        "holidays": None,
        "is_legacy": True,
    }
    holdout |= {"plan": plan, "rest": [*holdout["rest"], "seasonal naive"], "sampled_backtest": None}
