"""Pretrain the forecasting network on synthetic series, and write the weights that the package ships."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import keras
import numpy as np

from lstm_toolkit.messages import speaking
from lstm_toolkit.tasks.forecast import network
from lstm_toolkit.tasks.forecast.evidence import RECURRENT_STEPS
from lstm_toolkit.tasks.forecast.pretraining.generator import REGIMES, Regime, SeriesGenerator
from lstm_toolkit.tasks.forecast.queries import repeat_rows, sample_queries
from lstm_toolkit.tasks.forecast.settings import Architecture
from lstm_toolkit.training import loop

EPOCH_COUNT = 20
STEPS_PER_BATCH = 6144  # recurrent steps, over all windows of a batch
BATCHES_PER_POOL = 8  # the generator is called for this many batches at once
WEIGHT_DECAY = 0.02


@dataclass(frozen=True)
class Phase:
    """One learning rate cycle. `regular_fraction` of its series are nearly deterministic."""

    step_count: int
    learning_rate: float
    regular_fraction: float


PHASES = (Phase(32_000, 3e-3, 0.0), Phase(6_000, 1e-3, 0.12))


@dataclass
class BatchSampler:
    """Draws each batch from a random regime."""

    rng: np.random.Generator
    regular_fraction: float
    pools: dict[Regime, list[tuple[tuple[float, ...], np.ndarray]]] = field(default_factory=dict)

    def sample_batch(self) -> dict[str, np.ndarray]:
        weights = np.array([regime.weight for regime in REGIMES])
        regime = REGIMES[self.rng.choice(len(REGIMES), p=weights / weights.sum())]
        if not self.pools.get(regime):
            self.pools[regime] = self._generate_pool(regime)
        seasons, values = self.pools[regime].pop()
        row_count, step_count = len(values), values.shape[1] - regime.horizon
        origin, lead = sample_queries(self.rng, step_count, regime.horizon)
        shared = {
            "is_nonnegative": np.ones((), "float32"),
            "target": np.zeros((), "int32"),
            "periods": network.create_periods(seasons),
            "origin": origin,
            "lead": lead,
            "selection": network.create_selection([0.5], "median"),
        }
        actual = values[:, step_count - 1 - origin[:, None] + lead]
        return repeat_rows(shared, row_count) | {"history": values[:, :step_count], "actual": actual}

    def _generate_pool(self, regime: Regime) -> list[tuple[tuple[float, ...], np.ndarray]]:
        step_count = round(math.exp(self.rng.uniform(*np.log(regime.lengths))))
        seasons = regime.seasons
        if seasons == (0,):
            seasons = (round(math.exp(self.rng.uniform(math.log(2), math.log(min(100, step_count / 2))))),)
        row_count = STEPS_PER_BATCH // min(step_count + 24, RECURRENT_STEPS)
        generator = SeriesGenerator(self.rng, row_count * BATCHES_PER_POOL, step_count + regime.horizon)
        values = generator.generate_series(regime, seasons)
        if self.regular_fraction:
            rows = self.rng.permutation(len(values))[: math.ceil(self.regular_fraction * len(values))]
            values[rows] = SeriesGenerator(self.rng, len(rows), values.shape[1]).generate_regular_series(
                seasons
            )
        batches = np.split(values, BATCHES_PER_POOL)
        # Users may declare only the short season of a series that has two.
        return [(seasons[:1] if self.rng.random() < 0.15 else seasons, batch) for batch in batches]


def train_phase(model: keras.Model, phase: Phase, seed: int) -> None:
    def generate_batches(rng: np.random.Generator) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
        sampler = BatchSampler(rng, phase.regular_fraction)
        while True:
            yield sampler.sample_batch(), np.zeros(1, "float32")

    epoch_count = min(EPOCH_COUNT, phase.step_count)
    schedule = loop.Schedule(
        epoch_count, phase.step_count // epoch_count, phase.learning_rate, seed, WEIGHT_DECAY
    )
    loop.fit(network.derive_loss_model(model), lambda _, losses: losses, generate_batches, schedule)


def pretrain_model(seed: int, step_fraction: float) -> keras.Model:
    keras.utils.set_random_seed(seed)
    model = network.build_model(Architecture())
    for index, phase in enumerate(PHASES):
        train_phase(
            model, replace(phase, step_count=math.ceil(phase.step_count * step_fraction)), seed + index
        )
    return model


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--step-fraction", type=float, default=1.0, help="shorten every phase, for a trial")
    parser.add_argument("--out", type=Path, default=Path(network.__file__).with_name(network.WEIGHTS_FILE))
    options = parser.parse_args(arguments)
    with speaking(1):
        network.save_pretrained_weights(pretrain_model(options.seed, options.step_fraction), options.out)
    print(f"Wrote {options.out}.")


if __name__ == "__main__":
    main()
