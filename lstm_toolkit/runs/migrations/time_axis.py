"""Migrations of a forecaster's reader, time axis and stored history."""

from lstm_toolkit.data.time_axis import ALL_WEEK, FIRST_MONDAY
from lstm_toolkit.runs.migrations.stored_run import StoredRun


def migrate_format_1(run: StoredRun) -> None:
    """Express business days and days of the month as slots with the same ticks, and add the time format."""
    if run.estimator != "Forecaster":
        return
    reader = run.state["reader"]
    axis, day_of_month = reader["axis"], reader["axis"].pop("day_of_month")
    if axis["unit"] == "month":
        axis |= {"cycle": 1, "slots": [day_of_month - 1]}
    elif axis["unit"] == "day" and axis["weekmask"] != ALL_WEEK:
        weekdays = [weekday for weekday, flag in enumerate(axis.pop("weekmask")) if flag == "1"]
        axis |= {"cycle": 7, "slots": weekdays, "origin": FIRST_MONDAY}
    elif axis["unit"] == "day":
        axis["origin"] = 4  # Periods of days start on a Monday.
    name = "steps" if axis["unit"] == "integer" else {True: "dmy", False: "mdy"}.get(reader["dayfirst"])
    reader["time_format"] = {"name": name, "first_year": 1969}
    del reader["frequency"], reader["timezone"]  # The axis holds both.
