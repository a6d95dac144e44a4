"""Read a file of history a few series at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from lstm_toolkit.data.columns import find_column
from lstm_toolkit.data.long_frame import LongFrameReader
from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.partition import partitioned
from lstm_toolkit.data.tables import BATCH_ROWS, TableReader

_ROWS_AT_ONCE = 500_000


def read_panels(path: Path, reader: LongFrameReader, table_reader: TableReader) -> Iterator[Panel]:
    """Together, the panels are what `reader` makes of the whole file."""
    # Whether the last period is complete is judged from all series at once. A wide table has few rows.
    if reader.in_periods or reader.roles.period_column:
        yield reader.read(table_reader.read_table(path))
        return

    def series(chunk: pd.DataFrame) -> list:
        return [find_column(chunk, name, "series") for name in reader.roles.series]

    # If training did not determine the order of day and month, one partition alone may not either.
    roles = reader.roles
    needs_day_order = reader.time_format.name is None and reader.dayfirst is None
    time = roles.time if needs_day_order and "year" not in roles.time_parts else None
    with partitioned(table_reader.read_chunks(path, BATCH_ROWS), series, time, _ROWS_AT_ONCE) as pieces:
        if needs_day_order and len(pieces) > 1:
            reader = replace(reader, dayfirst=pieces.dayfirst)
        until = None
        if reader.gaps == "zero" and len(pieces) > 1:
            lasts = (reader.read(piece).last_tick for piece in pieces)
            until = max((last for last in lasts if last is not None), default=None)
        for piece in pieces:
            yield reader.read(piece, until=until)
