"""Public holidays as categorical known-future covariates, from the `holidays` library."""

from dataclasses import dataclass

import holidays
import numpy as np

from lstm_toolkit.errors import InputError

NEIGHBOR_DAYS = 3  # days before and after a holiday that may have an effect of their own
MAX_STEP_DAYS = 7
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday


def _list_holidays(region: str, first_day: int, last_day: int) -> tuple[np.ndarray, list[str]]:
    """Return the days since 1970 and the names of the holidays in the years around these days."""
    first_year, last_year = (
        np.array([first_day, last_day], "datetime64[D]").astype("datetime64[Y]").astype(int)
    )
    country, _, subdivision = region.upper().partition("-")
    years = range(max(1969 + first_year, 1), min(1972 + last_year, 9999))
    try:
        calendar = holidays.country_holidays(country, subdivision or None, years, language="en_US")
    except NotImplementedError as error:
        raise InputError(
            f"holidays={region!r} is not supported: {error}. Give an ISO 3166 code such as DE, or DE-BY."
        ) from None
    dates = sorted(calendar)
    return np.array(dates, "datetime64[D]").astype(int), [calendar.get_list(date)[0] for date in dates]


@dataclass(frozen=True)
class HolidayCalendar:
    """The holidays of `region`. Those in `names` occurred in training, and have effects of their own."""

    region: str
    names: list[str]
    step_days: int  # 1 for daily and shorter steps

    @classmethod
    def create(cls, region: str, first_day: int, last_day: int, step_days: float) -> HolidayCalendar:
        if not 0 < step_days <= MAX_STEP_DAYS:
            raise InputError(f"holidays={region!r} needs dates with steps of at most {MAX_STEP_DAYS} days.")
        names = sorted(set(_list_holidays(region, first_day, last_day)[1]))
        return cls(region, names, round(step_days) if step_days >= 2 else 1)

    @property
    def category_counts(self) -> list[int]:
        """The sizes of `encode_days`' columns."""
        return [2, 3 * 7, 2 * len(self.names) or 1, 2 * (2 * NEIGHBOR_DAYS + 1) * len(self.names) or 1]

    def encode_days(self, days: np.ndarray) -> np.ndarray:
        """Return `(days, 4)` category codes from 1, or NaN, for days since 1970.

        From general to specific, the columns are: any holiday; the day before, of or after one, by weekday;
        each holiday; and each day near each holiday. All but the second tell weekends from working days.
        A step of several days counts as the holiday if it is less than one step before or after it.
        """
        codes = np.full((len(days), 4), np.nan, "float32")
        dates, names = _list_holidays(self.region, days.min(), days.max())
        if not len(dates):
            return codes
        nearest = np.searchsorted((dates[1:] + dates[:-1]) / 2, days)
        distance, weekday = days - dates[nearest], (days + _EPOCH_WEEKDAY) % 7
        offset = np.sign(distance) * (np.abs(distance) // self.step_days)
        side = (weekday >= 5) if self.step_days == 1 else (distance > 0)
        name_ids = {name: index for index, name in enumerate(self.names)}
        name_id = np.array([name_ids.get(name, np.nan) for name in names])[nearest]
        columns = [
            (offset == 0, side),
            (np.abs(offset) <= 1, 7 * (offset + 1) + weekday),
            (offset == 0, 2 * name_id + side),
            (
                (offset != 0) & (np.abs(offset) <= NEIGHBOR_DAYS // self.step_days),
                2 * ((2 * NEIGHBOR_DAYS + 1) * name_id + offset + NEIGHBOR_DAYS) + side,
            ),
        ]
        for index, (applies, code) in enumerate(columns):
            codes[applies, index] = code[applies] + 1
        return codes
