"""The lengths of the seasons, from the calendar or else from the values."""

from collections.abc import Iterator

import numpy as np
from scipy import fft, ndimage

from lstm_toolkit.data.panel import Panel

MAX_SEASON, MAX_LONG_SEASON, MAX_MULTIPLE = 1440, 2016, 12
SAMPLED_SERIES, SAMPLED_STEPS = 200, 5000
OVERTONES, PADDING, NEIGHBOURS = 6, 8, 21
# One series' noise stays below this many times its background; a mean over many series stays far lower.
CHANCE_HEIGHT = 14


def resolve_seasons(panel: Panel, requested: list[float] | None) -> list[float]:
    """Return the seasons in steps, shortest first. `[1]` requests none, and None requests inference.

    A single season, requested or inferred, is followed by a longer one if the data has it. A requested
    length within half a step of a calendar cycle stands for that cycle: 365 days for 365.2425.
    """
    cycles = panel.axis.get_cycle_lengths()
    if requested is None:
        requested = [_choose_calendar_season(cycles, panel.ends.max()) if cycles else _repeating_lag(panel)]
        requested = [1] if panel.axis.step_microseconds and not cycles else requested
    seasons = [
        next((cycle for cycle in cycles.values() if abs(cycle - length) < 0.5), length)
        for length in requested
    ]
    seasons = sorted({float(season) for season in seasons if season >= 2})
    if len(requested) == len(seasons) == 1:
        longer = [cycle for cycle in cycles.values() if 2 * seasons[0] <= cycle <= MAX_LONG_SEASON]
        if not cycles:
            longer = _find_repeating_multiple(panel, round(seasons[0]))
        seasons += [float(season) for season in longer[:1] if season < panel.ends.max()]
    return seasons


def _choose_calendar_season(cycles: dict[str, float], longest_series: int) -> float:
    """Prefer the day, where it has a manageable number of steps; then the hour or minute, week and year."""
    lengths = (cycles.get(name, np.inf) for name in ("day", "hour", "minute", "week", "year"))
    season = next((length for length in lengths if length <= MAX_SEASON), 1)
    return season if season <= longest_series else 1


def _find_repeating_multiple(panel: Panel, season: int) -> list[float]:
    """Return the smallest multiple of `season` at which values repeat better than one season off, if any."""
    samples = list(_sample(panel))
    for multiple in range(3, MAX_MULTIPLE + 1):
        lags, log_ratios = [season * (multiple + offset) for offset in (-1, 0, 1)], []
        for values in samples:
            if len(values) >= 4 * lags[1] and lags[1] <= MAX_LONG_SEASON:
                changes = np.abs([values[lags[2] :] - values[lags[2] - lag : -lag] for lag in lags])
                before, at, after = changes[:, ~np.isnan(changes).any(axis=0)].sum(axis=1)
                log_ratios += [np.log(2 * at / (before + after))] if at > 0 < before + after else []
        if log_ratios and np.mean(log_ratios) < -0.02 - 0.1 / np.sqrt(len(log_ratios)):
            return [lags[1]]
    return []


def _sample(panel: Panel) -> Iterator[np.ndarray]:
    """Yield the latest values of each target, for series spread over the panel."""
    for series in np.unique(np.linspace(0, len(panel.ends) - 1, SAMPLED_SERIES).astype(int)):
        end = panel.offsets[series] + panel.ends[series]
        yield from panel.targets[max(panel.offsets[series], end - SAMPLED_STEPS) : end].T


def _repeating_lag(panel: Panel) -> int:
    """Return the season whose frequency and overtones stand highest above the spectrum around them."""
    seasons = np.arange(2, min(int(np.quantile(panel.ends, 0.75)) // 3, MAX_SEASON) + 1)
    frequencies = np.arange(1, OVERTONES + 1) / seasons[:, None]  # (seasons, overtones)
    measured = (_height_above_background(values, frequencies) for values in _sample(panel))
    heights = [height for height in measured if height is not None]
    if not heights or not seasons.size:
        return 1
    excess = np.mean(heights, axis=0) - 1 - CHANCE_HEIGHT / np.sqrt(len(heights))
    scores = np.where(excess[:, 0] > 0, np.where(frequencies <= 0.5, excess, 0).sum(axis=1), -np.inf)
    return int(seasons[scores.argmax()]) if np.isfinite(scores.max()) else 1


def _height_above_background(values: np.ndarray, frequencies: np.ndarray) -> np.ndarray | None:
    """Return the power at each frequency over that of its neighbours: about 1 for noise, trends and walks."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < 12:
        return None
    changes = np.diff(np.interp(np.arange(known[0], known[-1] + 1), known, values[known]))
    if changes.std() <= 1e-12 * np.abs(values[known]).max():
        return None
    # The spectrum of an outlier is flat, and would hide every peak.
    limit = 5 * np.quantile(np.abs(changes), 0.9)
    if np.ptp(clipped := np.clip(changes, -limit, limit)) > 0:
        changes = clipped
    changes = (changes - changes.mean()) / changes.std()
    # Padding gives the power between the natural frequencies, where most seasons fall.
    power = np.abs(fft.rfft(changes, PADDING * len(changes))) ** 2
    background = ndimage.median_filter(power[::PADDING], NEIGHBOURS, mode="mirror") / np.log(2)
    background = np.maximum(background, 1e-3 * len(changes))  # noise-free data has none
    places = frequencies * len(changes)
    return np.interp(places * PADDING, np.arange(len(power)), power) / np.interp(
        places, np.arange(len(background)), background
    )
