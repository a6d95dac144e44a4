"""Synthetic series: a random sum of structural components, passed through a random observation model."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

YEAR_DAYS = 365.2425


@dataclass(frozen=True)
class Regime:
    """A family of series that one training batch is drawn from."""

    weight: float
    seasons: tuple[float, ...]  # shortest first; (0,) draws a period at random
    lengths: tuple[int, int]
    horizon: int
    trend_steps: float  # the number of steps over which the trend moves by about the noise: a year, if short
    season_probability: float = 0.75
    max_season_size: float = 12.0


REGIMES = (
    Regime(0.11, (), (14, 56), 10, 1),
    Regime(0.05, (), (60, 500), 100, 30),
    Regime(0.13, (4,), (24, 100), 12, 4),
    Regime(0.27, (12,), (36, 260), 30, 12),
    Regime(0.07, (YEAR_DAYS / 7,), (80, 520), 52, 52),
    Regime(0.05, (7,), (28, 360), 42, 100, 0.8),
    Regime(0.06, (7, YEAR_DAYS), (420, 1800), 42, 200, 0.8),
    Regime(0.03, (7, YEAR_DAYS), (500, 1800), 400, 365, 0.85),
    Regime(0.02, (5, YEAR_DAYS * 5 / 7), (100, 1000), 60, 100, 0.5),
    Regime(0.13, (24, 168), (150, 1300), 72, 500, 0.93, 80),
    Regime(0.02, (24, 168), (500, 1300), 400, 500, 0.9, 30),
    Regime(0.01, (48, 336), (300, 1600), 150, 1000, 0.9, 60),
    Regime(0.01, (288, 2016), (500, 2400), 400, 2000, 0.7, 60),
    Regime(0.04, (0,), (60, 500), 60, 50, 0.85, 40),
)


class SeriesGenerator:
    """Draws `row_count` series of `length` steps. Components have the shape `(row_count, length)`."""

    def __init__(self, rng: np.random.Generator, row_count: int, length: int) -> None:
        self.rng, self.shape = rng, (row_count, length)
        self.time = np.arange(length, dtype=np.float32)

    def generate_series(self, regime: Regime, seasons: tuple[float, ...]) -> np.ndarray:
        """Return float64 series with NaN for missing values."""
        latent = (
            self._sample_noise_process(seasons)
            + self._sample_trend(regime)
            + self._sample_seasons(regime, seasons)
        )
        step_size = np.abs(np.diff(latent, axis=1)).mean(1, keepdims=True) + 1e-6
        latent -= latent[:, : max(8, self.shape[1] // 8)].mean(1, keepdims=True)
        gain = np.minimum(
            self._sample_log_uniform(0.008, 0.5) / step_size, 1.3 / (latent.std(1, keepdims=True) + 1e-6)
        )
        latent = (latent + self._sample_disturbances(regime, step_size)) * gain
        return self._remove_values(self._observe(latent.astype(np.float64), step_size * gain))

    def generate_regular_series(self, seasons: tuple[float, ...]) -> np.ndarray:
        """Return a line, fixed seasons and possibly one large shift, with noise that may be negligible."""
        position = self.time.astype(np.float64) / self.shape[1]
        slope = self._sample_uniform(-0.7, 1) * self._sample_log_uniform(1, 30) * self._sample_flag(0.65)
        values = slope * position
        for index, period in enumerate(seasons):
            pattern, is_sine = np.zeros(self.shape), self._sample_flag(0.5)
            for harmonic in range(1, min(round(period) // 2, 6) + 1):
                angle = 2 * np.pi * harmonic * self.time / period + self._sample_uniform(0, 2 * np.pi)
                pattern += np.sin(angle) * (1 if harmonic == 1 else self._sample_uniform(0, 1) * ~is_sine)
            values += pattern * self._sample_log_uniform(0.2, 2) * self._sample_flag(0.3 if index else 0.75)
        values += self._sample_normal() * self._sample_log_uniform(0.02, 0.6) * self._sample_flag(0.65)
        values += 1e-4 * self._sample_normal()
        step_size = np.abs(np.diff(values, axis=1)).mean(1, keepdims=True)
        shift = self._sample_uniform(-0.7, 1) * self._sample_log_uniform(4, 60) * self._sample_flag(0.35)
        values += shift * step_size * (position > self._sample_uniform(0.3, 1))
        values = (values - values.min(1, keepdims=True)) / np.ptp(values, axis=1, keepdims=True)
        link = self._sample_uniform(0, 1)
        base = np.where(link < 0.6, self._sample_log_uniform(0.01, 10), self._sample_log_uniform(10, 1e6))
        exponential = np.exp(values * self._sample_log_uniform(0.3, 3))
        return self._remove_values(
            np.select([link < 0.7, link < 0.85], [base + values, exponential], -values)
        )

    def _sample_uniform(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, (self.shape[0], 1)).astype(np.float32)

    def _sample_log_uniform(self, low: float, high: float) -> np.ndarray:
        return np.exp(self._sample_uniform(math.log(low), math.log(high)))

    def _sample_flag(self, probability: float) -> np.ndarray:
        return self._sample_uniform(0, 1) < probability

    def _sample_normal(self) -> np.ndarray:
        return self.rng.standard_normal(self.shape, np.float32)

    def _sample_events(self, rate: np.ndarray) -> np.ndarray:
        events = np.zeros(self.shape, np.float32)
        occurs = self.rng.random(self.shape, np.float32) < rate
        events[occurs] = self.rng.standard_normal(occurs.sum())
        return events

    def _filter(
        self, innovations: np.ndarray, time_constant: np.ndarray, frequency: np.ndarray | float = 0
    ) -> np.ndarray:
        """Apply an exponentially decaying impulse response, which oscillates at `frequency`."""
        lags = self.time[: math.ceil(5 * time_constant.max()) + 1]
        response = np.exp(np.maximum(-lags / time_constant, -20)) * np.cos(frequency * lags)
        return signal.fftconvolve(innovations, response, axes=1)[:, : self.shape[1]]

    def _sample_autoregression(
        self, time_constant: np.ndarray, frequency: np.ndarray | float = 0
    ) -> np.ndarray:
        """Return a stationary process with a standard deviation of about 1."""
        gain = np.sqrt(-np.expm1(-2 / time_constant))
        innovations = self._sample_normal()
        innovations[:, 1:] *= gain
        return self._filter(innovations, time_constant, frequency)

    def _sample_noise_process(self, seasons: tuple[float, ...]) -> np.ndarray:
        """White noise, short memory, cycles and, within a day or a week, smooth weather-like variation."""
        volatility = self._sample_autoregression(self._sample_log_uniform(3, 150)) * self._sample_uniform(
            -0.5, 0.6
        ).clip(0)
        tails = self._sample_normal() * self._sample_uniform(-0.3, 0.6).clip(0)
        self.volatility = np.exp(volatility + tails)
        noise = (
            self._sample_normal()
            * self.volatility
            * self._sample_log_uniform(0.15, 1.5)
            * self._sample_flag(0.8)
        )
        memory = self._sample_autoregression(self._sample_log_uniform(0.5, 40))
        noise += memory * np.exp(volatility) * self._sample_log_uniform(0.2, 3) * self._sample_flag(0.55)
        cycle = self._sample_autoregression(
            self._sample_log_uniform(3, 60), 2 * np.pi / self._sample_log_uniform(2.5, 120)
        )
        noise += cycle * self._sample_log_uniform(0.3, 4) * self._sample_flag(0.22)
        if len(seasons) > 1:
            smoothing = self._sample_log_uniform(0.05, 0.5) * seasons[0]
            weather = self._filter(
                self._sample_autoregression(self._sample_log_uniform(0.3, 6) * seasons[0]), smoothing
            )
            noise += weather / (smoothing + 0.5) * self._sample_log_uniform(0.3, 10) * self._sample_flag(0.35)
        return noise + 0.02 * self._sample_normal()

    def _sample_trend(self, regime: Regime) -> np.ndarray:
        """A random walk, a mean-reverting slope, and a piecewise constant slope that tends to be positive."""
        rate = 1 / regime.trend_steps
        steps = self._sample_normal() * self.volatility * self._sample_log_uniform(0.15, 2.5) * rate**0.3
        steps *= self._sample_flag(0.82 if len(regime.seasons) < 2 else 0.5)
        slope = self._sample_autoregression(self._sample_log_uniform(0.7, 40) * rate**-0.25)
        steps += slope * self._sample_log_uniform(0.05, 1.5) * rate**0.7 * self._sample_flag(0.55)
        breaks = self._sample_events(self._sample_log_uniform(0.01, 0.15) * rate**0.6).cumsum(1)
        slope = self._sample_uniform(-0.45, 1.5) + breaks * self._sample_flag(0.45)
        steps += slope * self._sample_log_uniform(0.1, 3) * rate**0.85 * self._sample_flag(0.68)
        return steps.cumsum(1)

    def _sample_season(self, period: float, max_drift: float = 0.35) -> np.ndarray:
        """Return a periodic pattern of size about 1, whose shape and amplitude may evolve."""
        row_count, length = self.shape
        phase_count, cycle_count = round(period), math.ceil(length / period) + 1
        harmonics = np.arange(1, phase_count // 2 + 1, dtype=np.float32)
        decay = self._sample_uniform(0, 2.2) if period <= 12 else self._sample_uniform(0.6, 2.6)

        def sample_shapes(count: int) -> np.ndarray:
            coefficients = self.rng.standard_normal((row_count, count, len(harmonics), 2), np.float32)
            spectrum = coefficients.view(np.complex64)[..., 0] * (harmonics**-decay)[:, None]
            shapes = fft.irfft(np.pad(spectrum, ((0, 0), (0, 0), (1, 0))), phase_count)
            return shapes / (shapes.std((1, 2), keepdims=True) + 1e-9)

        skew = (self._sample_uniform(-1.2, 1.2) * self._sample_flag(0.45) + 0.01)[:, None]
        base = np.exp(sample_shapes(1) * skew) * np.sign(skew)
        base = (base - base.mean(2, keepdims=True)) / (base.std(2, keepdims=True) + 1e-9)
        # Some seasons have a few special days, such as the end of the year.
        start = self._sample_uniform(0, phase_count)
        is_special = (np.arange(phase_count) - start) % phase_count < 1 + self._sample_uniform(
            0, 0.03
        ) * period
        base += (is_special * self._sample_uniform(-4, 4) * self._sample_flag(0.2))[:, None]
        drift = (
            sample_shapes(cycle_count).cumsum(1)
            * (self._sample_log_uniform(0.008, max_drift) * self._sample_flag(0.75))[:, None]
        )
        transient = (
            sample_shapes(cycle_count)
            * (self._sample_log_uniform(0.02, 0.5) * self._sample_flag(0.35))[:, None]
        )
        # A random offset keeps the changes between cycles away from a fixed phase.
        indices = ((self.time + self.rng.uniform(0, period - 1)) * (phase_count / period)).astype(int)
        pattern = (base + drift + transient).reshape(row_count, -1)[:, indices]
        amplitude = self._sample_autoregression(self._sample_log_uniform(1, 30) * period)
        amplitude = self._filter(amplitude, np.full((row_count, 1), period / 4, np.float32)) / (
            period / 4 + 0.5
        )
        return pattern * np.exp(amplitude * self._sample_uniform(0, 0.4) * self._sample_flag(0.6))

    def _sample_seasons(self, regime: Regime, seasons: tuple[float, ...]) -> np.ndarray:
        """The declared seasons, or for a few series another season, which the network is not told."""
        undeclared = self._sample_season(float(self.rng.integers(3, 31))) * self._sample_log_uniform(0.5, 8)
        is_misdeclared = self._sample_flag(0.04)
        if not seasons:
            return undeclared * is_misdeclared
        short = seasons[0]
        pattern = self._sample_season(short, 0.35 if len(seasons) == 1 else 0.25)
        pattern *= self._sample_log_uniform(0.3, regime.max_season_size) * self._sample_flag(
            regime.season_probability
        )
        if len(seasons) > 1:
            size = pattern.std(1, keepdims=True)
            if seasons[1] == 7 * short:
                day = (self.time + self._sample_uniform(0, seasons[1])) // short
                is_weekend = (day % 7 < 2) & self._sample_flag(0.5)
                weekend = self._sample_season(short, 0.1) * self._sample_uniform(
                    0, 0.8
                ) + self._sample_uniform(-1, 0.3)
                pattern += is_weekend * (size * weekend - pattern * self._sample_uniform(0, 0.8))
            probability = 0.3 if seasons[1] == 7 * short else 0.7
            long_pattern = self._sample_season(seasons[1], 0.2) * (1 + 0.15 * size)
            pattern += long_pattern * self._sample_log_uniform(0.3, 5) * self._sample_flag(probability)
        return np.where(is_misdeclared, undeclared, pattern)

    def _sample_disturbances(self, regime: Regime, step_size: np.ndarray) -> np.ndarray:
        """Level shifts, decaying shocks, outages and isolated outliers."""
        rate = regime.trend_steps**-0.3
        shifts = self._sample_events(self._sample_log_uniform(0.003, 0.04) * rate).cumsum(1)
        shifts *= self._sample_log_uniform(1, 30) * self._sample_flag(0.25)
        shocks = self._filter(
            self._sample_events(self._sample_log_uniform(0.003, 0.06) * rate),
            self._sample_log_uniform(0.1, 8),
        )
        shocks *= self._sample_log_uniform(1.5, 10) * self._sample_flag(0.3)
        outliers = self._sample_events(self._sample_log_uniform(0.002, 0.03))
        outliers *= self._sample_log_uniform(4, 150) * self._sample_flag(0.15)
        disturbances = shifts + shocks + outliers
        # Rare disturbances are sized by the noise in some series, and by the seasonal swing in others.
        return disturbances * np.where(self._sample_flag(0.5), np.minimum(step_size, 1), step_size)

    def _observe(self, latent: np.ndarray, step_size: np.ndarray) -> np.ndarray:
        """Map the latent process to positive, rounded, count, intermittent or real values."""
        power = self._sample_uniform(0.02, 1) * self._sample_flag(0.55) + 0.01
        positive = np.clip(1 + power * latent.clip(max=6), 0, None) ** (1 / power)
        resolution = step_size * self._sample_log_uniform(0.05, 1.5)
        overdispersion = np.exp(self._sample_normal() * self._sample_uniform(-0.3, 0.6).clip(0))
        counts = self.rng.poisson(
            np.minimum(positive * overdispersion * self._sample_log_uniform(0.3, 200), 1e9)
        )
        occurs = self.rng.random(self.shape) < -np.expm1(-positive * self._sample_log_uniform(0.03, 1.5))
        sizes = np.ceil(
            np.exp(self._sample_normal() * self._sample_uniform(0, 1)) * self._sample_log_uniform(0.4, 8)
        )
        link = self._sample_uniform(0, 1)
        values = np.select(
            [link < 0.62, link < 0.68, link < 0.79, link < 0.86],
            [positive, np.round(positive / resolution) * resolution, counts, occurs * sizes],
            latent - 100,
        )
        # A constant base makes the variation additive instead of proportional to the level.
        is_shifted = self._sample_flag(0.15) & (link < 0.62)
        return values + is_shifted * np.median(values, 1, keepdims=True) * self._sample_log_uniform(0.2, 10)

    def _remove_values(self, values: np.ndarray) -> np.ndarray:
        """Remove scattered values from some series, and contiguous runs from others."""
        is_missing = self.rng.random(self.shape) < self._sample_log_uniform(0.01, 0.5) * self._sample_flag(
            0.1
        )
        runs = self._sample_autoregression(self._sample_log_uniform(2, 60)) > self._sample_uniform(0.8, 2.2)
        return np.where(is_missing | (runs & self._sample_flag(0.07)), np.nan, values)
