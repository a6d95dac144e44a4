"""Migrations of the sequence and audio estimators."""

from lstm_toolkit.runs.migrations.stored_run import StoredRun


def migrate_format_1(run: StoredRun) -> None:
    """Format 1 subtracted no offsets from the features."""
    if run.estimator in ("SequenceClassifier", "SequenceRegressor"):
        run.state["feature_offsets_"] = None
