"""Upgrade a stored run to the current format, in memory. The files on disk are never rewritten."""

from collections.abc import Callable

from lstm_toolkit.runs.migrations import forecast, sequence, text, time_axis
from lstm_toolkit.runs.migrations.stored_run import StoredRun

# The steps that upgrade a run from each format to the next one, in order.
MIGRATIONS: dict[int, tuple[Callable[[StoredRun], None], ...]] = {
    1: (
        text.migrate_format_1,
        sequence.migrate_format_1,
        time_axis.migrate_format_1,
        forecast.migrate_format_1,
    ),
}


def migrate_run(run: StoredRun, stored_format: int) -> None:
    """Apply the steps of `stored_format` and of every later format to `run`."""
    for source_format, steps in sorted(MIGRATIONS.items()):
        if source_format >= stored_format:
            for step in steps:
                step(run)
