"""The arguments of `Forecaster`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass

from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.settings import ReaderSettings, setting

MAX_HORIZON, MAX_SEASON, MAX_LOOKBACK = 5_000, 10_080, 50_000
AGGREGATES = ("sum", "mean", "median", "min", "max", "first", "last", "count")


@dataclass(frozen=True)
class Architecture:
    """The settings that the pretrained weights depend on, with their values."""

    cell: str = "lstm"
    units: int = 64
    layers: int = 1
    projection: int | None = None
    bidirectional: bool = False


@dataclass(eq=False, repr=False)
class ForecasterSettings(ReaderSettings):
    adjustable = (
        *ReaderSettings.adjustable,
        "decimal",
        "dayfirst",
        "time_format",
        "horizon",
        "levels",
        "point",
    )
    tunable = (*ReaderSettings.tunable, "lookback")

    horizon: int | None = setting(None, "steps to forecast", least=1, most=MAX_HORIZON)
    target: str | Sequence[str] | None = setting(None, "the column or columns to forecast")
    time: str | Sequence[str] | None = setting(None, "the time column, or its parts such as year,month")
    series: str | Sequence[str] | None = setting(None, "the columns that tell series apart")
    season: int | float | Sequence[float] | None = setting(
        None, "steps in a season, or in up to three; 1 for none", least=1, most=MAX_SEASON
    )
    past: str | Sequence[str] | None = setting((), "covariates known only up to the present")
    future: str | Sequence[str] | None = setting((), "covariates known ahead, such as holidays or prices")
    static: str | Sequence[str] | None = setting((), "covariates that never change within a series")
    _: KW_ONLY
    epochs: int | None = setting(None, "passes of fine-tuning; 0 is zero-shot", least=0, most=100_000)
    pretrained: bool | None = setting(None, "start from the pretrained weights, as is the default")
    holidays: str | None = setting(None, "the country of public holidays, such as DE or DE-BY")
    point: str | None = setting(None, "what the column `forecast` holds", choices=("median", "mean"))
    categorical: str | Sequence[str] | None = setting((), "covariates whose numbers are labels")
    lookback: int | None = setting(None, "steps of history in a window", least=1, most=MAX_LOOKBACK)
    levels: float | Sequence[float] = setting((80, 95), "the prediction intervals, in percent")
    time_format: str | None = setting(None, "how times are written, such as %d.%m.%y, ymd, unix_s or rows")
    frequency: str | int | None = setting(
        None, "the step, such as 15min, h, D, B, W, MS or another pandas alias"
    )
    timezone: str | None = setting(None, "the zone of the times, such as Europe/Berlin")
    aggregate: str | None = setting(None, "how to combine the rows of one period", choices=AGGREGATES)
    gaps: str | None = setting(None, "what a step with no row means", choices=("zero", "missing"))
    decimal: str | None = setting(None, "the decimal mark of numbers in text", choices=(".", ","))
    dayfirst: bool | None = setting(None, "read 01/02/2024 as 1 February")

    def check(self) -> None:
        super().check()
        self.band_levels()
        self.get_seasons()
        custom = self._list_custom_architecture()
        if custom and (self.pretrained or self.epochs == 0):
            raise InputError(
                f"{custom[0]}={getattr(self, custom[0])!r} needs training from scratch: the pretrained "
                f"network has {custom[0]}={getattr(Architecture, custom[0])!r}. "
                f"Leave it out, or leave out {'pretrained' if self.pretrained else 'epochs=0'}."
            )
        if self.epochs == 0 and self.pretrained is False:
            raise InputError("epochs=0 needs the pretrained weights, and pretrained=False excludes them.")

    def _list_custom_architecture(self) -> list[str]:
        return [
            name for name, value in asdict(Architecture()).items() if getattr(self, name) not in (None, value)
        ]

    def resolve_pretrained(self) -> bool:
        return not self._list_custom_architecture() if self.pretrained is None else bool(self.pretrained)

    def get_seasons(self) -> list[float] | None:
        """Return `season` as a list of numbers. From the command line its items come as text."""
        if self.season is None:
            return None
        try:
            seasons = [
                float(item) for item in (self.season if isinstance(self.season, Sequence) else [self.season])
            ]
        except TypeError, ValueError, OverflowError:
            seasons = []
        if (
            isinstance(self.season, str)
            or not 1 <= len(seasons) <= 3
            or not all(1 <= item <= MAX_SEASON for item in seasons)
        ):
            raise InputError(
                f"season={self.season!r} is not allowed: give up to three lengths from 1 to "
                f"{MAX_SEASON:,} steps, as in season=7,365."
            )
        return seasons

    def band_levels(self) -> list[float]:
        """`levels` as ascending numbers. From the command line they come as text."""
        try:
            levels = sorted(
                {
                    float(level)
                    for level in (self.levels if isinstance(self.levels, Sequence) else [self.levels])
                }
            )
        except TypeError, ValueError, OverflowError:
            levels = []
        if (
            isinstance(self.levels, str)
            or not 1 <= len(levels) <= 10
            or not all(1 <= level < 100 for level in levels)
        ):
            raise InputError(
                f"levels={self.levels!r} is not allowed: give up to ten percentages, as in levels=80,95."
            )
        return levels
