"""Adapt the network to the user's data, and keep each adaptation only if validation shows a gain.

    each series:   | training . . . . . . . . . . . . . . | validation | test |

The first stage learns from the training part, makes every choice on the validation part, and is scored on the
test part. The second stage repeats those choices on all three parts, and gives the model that is saved.
"""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace

import keras
import numpy as np

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.windows import Windows
from lstm_toolkit.tasks.forecast import rolling
from lstm_toolkit.tasks.forecast.backtest import assign_units
from lstm_toolkit.tasks.forecast.baseline import naive_errors
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.calibration import compute_interval_factor
from lstm_toolkit.tasks.forecast.effects import estimate_effects
from lstm_toolkit.tasks.forecast.evidence import RECURRENT_STEPS
from lstm_toolkit.tasks.forecast.network import derive_loss_model
from lstm_toolkit.tasks.forecast.plan import Plan
from lstm_toolkit.tasks.forecast.prediction import Predict
from lstm_toolkit.tasks.forecast.queries import sample_queries
from lstm_toolkit.training import loop

logger = logging.getLogger(__name__)

EPOCHS, RECURRENT_STEPS_PER_BATCH, WEIGHT_DECAY = 5, 6144, 0.02
FINE_TUNING_RATE, FROM_SCRATCH_RATE = 1e-3, 3e-3
# With fewer values, a validation part cannot show a gain. Covariates often give a large one, and `past` and
# `static` ones have no effect without fine-tuning.
MIN_FINE_TUNING_VALUES, MIN_VALUES_WITH_COVARIATES, MIN_VALUES_WITH_INDIRECT_COVARIATES = 3000, 300, 50
# Training steps per square root of the value count. The covariates' weights start at 0, and need more.
STEP_FACTOR, STEP_FACTOR_WITH_COVARIATES = 1.7, 4.5
MIN_STEP_COUNT, MAX_STEP_COUNT = 50, 900
HELD_OUT_FRACTION, MAX_HELD_OUT_FRACTION = 0.1, 0.25  # of each series, for each of the two parts
MIN_TEST_VALUES = 200  # below it, a model that needs no validation part is tested on a third of each series
MIN_TEST_WINDOWS, MIN_VALIDATION_UNITS = 16, 4
MAX_VALIDATION_WINDOWS, MAX_VALIDATION_VALUES, MAX_CURVE_WINDOWS = 1500, 1_000_000, 200
UPDATE_FRACTIONS = (0.5, 1.0)  # of the fine-tuning's change to the weights
CALIBRATION_LEVELS = [80.0, 95.0]


def choose_training_defaults(panel: Panel, plan: Plan, is_pretrained: bool) -> dict[str, float]:
    minimum = MIN_FINE_TUNING_VALUES
    if _has_covariates(panel):
        minimum = (
            MIN_VALUES_WITH_INDIRECT_COVARIATES
            if panel.past.size + panel.static.size
            else MIN_VALUES_WITH_COVARIATES
        )
    mean_length = min(panel.ends @ panel.ends / panel.ends.sum(), plan.lookback)
    return {
        "dropout": 0.0,
        "epochs": 0 if is_pretrained and _count_values(panel) < minimum else EPOCHS,
        "batch_size": int(RECURRENT_STEPS_PER_BATCH // min(mean_length + 24, RECURRENT_STEPS)),
        "learning_rate": FINE_TUNING_RATE if is_pretrained else FROM_SCRATCH_RATE,
    }


def _has_covariates(panel: Panel) -> bool:
    return panel.past.size + panel.future.size + panel.static.size > 0


def _count_values(panel: Panel) -> int:
    return int(panel.ends.sum()) * panel.targets.shape[1]


@dataclass(frozen=True)
class Split:
    """The first step of each part of each series. Steps before `new` were seen by a previous model."""

    validation: np.ndarray
    test: np.ndarray
    end: np.ndarray
    new: np.ndarray

    @classmethod
    def create(cls, ends: np.ndarray, horizon: int, needs_validation: bool = True) -> Split:
        size = np.minimum(np.maximum(ends * HELD_OUT_FRACTION, horizon), ends * MAX_HELD_OUT_FRACTION).astype(
            int
        )
        if not needs_validation and size.sum() < MIN_TEST_VALUES:
            size = np.maximum(size, np.minimum(ends // 3, MIN_TEST_VALUES // len(ends)) * (ends > 3))
            return cls(ends - size, ends - size, ends, np.zeros_like(ends))
        return cls(ends - 2 * size, ends - size, ends, np.zeros_like(ends))

    def get_test_windows(self, inputs: WindowInputs) -> Windows:
        """Return windows one horizon apart or, where that gives only a few, overlapping ones."""
        horizon, step_count = inputs.plan.horizon, int((self.end - self.test).sum())
        stride = int(np.clip(step_count // MIN_TEST_WINDOWS, 1, horizon))
        if len(self.end) >= MIN_TEST_WINDOWS:
            stride = horizon
        return inputs.windows(self.test, self.end, stride=stride)


class Trainer:
    """Runs both stages on `model`. With `is_untrained`, the fine-tuning is kept whatever its gain."""

    def __init__(
        self,
        model: keras.Model,
        predict: Predict,
        split: Split,
        chosen: SimpleNamespace,
        is_untrained: bool,
    ) -> None:
        self.model, self.predict, self.split, self.chosen = model, predict, split, chosen
        self.is_untrained, self.initial_weights = is_untrained, self._get_weights()
        self.interval_scale = model.get_layer("output").interval_scale
        self.initial_interval_scale = self.interval_scale.numpy()
        self.whiten: bool | None = None  # how the effects are estimated; None keeps the initial ones
        self.update_fraction = 0.0
        self.validation_loss = math.nan

    def run_first_stage(self, inputs: WindowInputs) -> list[dict[str, float]]:
        """Learn from the training part, and return the history of the epochs."""
        split, history = self.split, []
        validation = _Validation(self.predict, inputs, split.validation, split.test, self.chosen.seed)
        if inputs.future.shape[1]:
            self._choose_effects(inputs, validation)
        if self.chosen.epochs:
            history = self._choose_update(inputs, validation)
        self.validation_loss = validation.compute_loss()
        self._calibrate([validation])
        self.validation = validation
        return history

    def run_second_stage(self, inputs: WindowInputs, scored_inputs: WindowInputs) -> None:
        """Calibrate on the first stage's held-out errors, and repeat its choices on all the data."""
        self.interval_scale.assign(self.initial_interval_scale)
        test = _Validation(self.predict, scored_inputs, self.split.test, self.split.end, self.chosen.seed)
        test.run()
        self._calibrate([self.validation, test])
        if self.whiten is not None:
            self._set_effects(inputs, self.split.end, self.whiten)
        if self.update_fraction:
            logger.info("Training again, on the held-out parts too.")
            self._set_weights(self.initial_weights)
            self._train(inputs, self.split.end)
            self._set_weights(self._interpolate(self._get_weights(), self.update_fraction))

    def _choose_effects(self, inputs: WindowInputs, validation: _Validation) -> None:
        """Take the better regression, unless the initial effects are clearly better still."""
        coefficients = self.model.get_layer("future_encoder").coefficients
        initial, initial_losses = coefficients.numpy(), validation.run()
        losses = {}
        for whiten in (False, True):
            self._set_effects(inputs, self.split.validation, whiten)
            losses[whiten] = validation.run()
        self.whiten = bool(losses[True].sum() < losses[False].sum())
        self._set_effects(inputs, self.split.validation, self.whiten)
        if _is_clear_gain(losses[self.whiten], initial_losses):
            logger.info("The known-future covariates' direct effects do not help on the validation part.")
            self.whiten = None
            coefficients.assign(initial)

    def _set_effects(self, inputs: WindowInputs, stop: np.ndarray, whiten: bool) -> None:
        encoder = self.model.get_layer("future_encoder")
        # A warm start estimates them from the new steps alone, if those outnumber the steps of a window.
        has_enough = np.maximum(stop - self.split.new, 0).sum() >= RECURRENT_STEPS
        start = np.minimum(self.split.new, stop) * has_enough
        encoder.coefficients.assign(estimate_effects(inputs, encoder.columns, start, stop, whiten))

    def _choose_update(self, inputs: WindowInputs, validation: _Validation) -> list[dict[str, float]]:
        initial_losses = validation.run()
        history = self._train(
            inputs, self.split.validation, lambda: validation.compute_loss(MAX_CURVE_WINDOWS)
        )
        self.update_fraction, tuned = 1.0, self._get_weights()
        if self.is_untrained:
            return history
        losses = {}
        for fraction in UPDATE_FRACTIONS:
            self._set_weights(self._interpolate(tuned, fraction))
            losses[fraction] = validation.run()
        best = min(losses, key=lambda fraction: losses[fraction].sum())
        self.update_fraction = best if _is_clear_gain(initial_losses, losses[best]) else 0.0
        self._set_weights(self._interpolate(tuned, self.update_fraction))
        if self.update_fraction:
            gain = 100 * (1 - losses[best].sum() / initial_losses.sum())
            logger.info("Fine-tuning lowers the validation error by %.1f%%, and is kept.", gain)
        else:
            logger.info("Fine-tuning shows no clear gain on the validation part, and is discarded.")
        return history

    def _calibrate(self, parts: list[_Validation]) -> None:
        actual, quantiles = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("actual", "quantiles")
        )
        target = np.concatenate([part.examples["target"] for part in parts])
        value_count = sum(part.step_count for part in parts)
        factors = [
            compute_interval_factor(
                actual[target == index], quantiles[target == index], CALIBRATION_LEVELS, value_count
            )
            for index in range(len(self.initial_interval_scale))
        ]
        self.interval_scale.assign(self.initial_interval_scale * factors)

    def _get_weights(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self.model.trainable_variables]

    def _set_weights(self, weights: list[np.ndarray]) -> None:
        for variable, values in zip(self.model.trainable_variables, weights, strict=True):
            variable.assign(values)

    def _interpolate(self, tuned: list[np.ndarray], fraction: float) -> list[np.ndarray]:
        return [
            start + fraction * (end - start) for start, end in zip(self.initial_weights, tuned, strict=True)
        ]

    def _train(
        self, inputs: WindowInputs, stop: np.ndarray, validate: Callable[[], float] | None = None
    ) -> list[dict[str, float]]:
        chosen, row_count = self.chosen, self.chosen.batch_size
        factor = STEP_FACTOR_WITH_COVARIATES if _has_covariates(inputs.panel) else STEP_FACTOR
        step_count = np.clip(factor * math.sqrt(_count_values(inputs.panel)), MIN_STEP_COUNT, MAX_STEP_COUNT)
        steps_per_epoch = math.ceil(step_count * (1 + self.is_untrained) / EPOCHS)

        def generate_batches(rng: np.random.Generator) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
            examples = _sample_examples(inputs, self.split.new, stop, steps_per_epoch * row_count, rng)
            by_length = examples[np.argsort(inputs.count_history_steps(examples), kind="stable")]
            for batch in rng.permutation(by_length.reshape(steps_per_epoch, row_count)):
                yield _create_training_batch(inputs, batch, rng), np.zeros(1, "float32")

        schedule = loop.Schedule(
            chosen.epochs,
            steps_per_epoch,
            chosen.learning_rate,
            chosen.seed,
            WEIGHT_DECAY,
            early_stopping=False,
        )
        return loop.fit(
            derive_loss_model(self.model), lambda _, losses: losses, generate_batches, schedule, validate
        )


def _sample_examples(
    inputs: WindowInputs, new: np.ndarray, stop: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw windows whose last `RECURRENT_STEPS` cover the steps before `stop` about evenly."""
    start = np.where(new < stop, new, 0)
    weights = np.maximum(stop - start, 1e-9)
    series = rng.choice(len(stop), count, p=weights / weights.sum())
    start, stop = start[series], stop[series]
    span = np.minimum(stop - start, RECURRENT_STEPS) * (not inputs.plan.is_bidirectional)
    ends = np.clip(rng.uniform(start + span / 2, stop + span * 0.6).astype(int), 1, np.maximum(stop - 1, 1))
    return inputs.create_examples(series, rng.integers(inputs.targets, size=count), ends, stop)


def _create_training_batch(
    inputs: WindowInputs, examples: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    plan = inputs.plan
    origin, lead = inputs.shared["origin"], inputs.shared["lead"]
    if not plan.is_bidirectional:
        origin, lead = sample_queries(rng, int(inputs.count_history_steps(examples).max()), plan.horizon)
    values = inputs.target_values(examples, -int(origin.max()), plan.horizon)
    return inputs(examples, origin, lead) | {"actual": values[:, origin.max() - origin[:, None] + lead - 1]}


def _is_clear_gain(losses_before: np.ndarray, losses_after: np.ndarray) -> bool:
    """Whether the mean gain over independent units exceeds its standard error."""
    gains = losses_before - losses_after
    return len(gains) > 1 and bool(gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains)))


class _Validation:
    """A fixed sample of the windows from `start` to `stop`. `run` keeps its forecasts as `quantiles`."""

    def __init__(
        self,
        predict: Predict,
        inputs: WindowInputs,
        start: np.ndarray,
        stop: np.ndarray,
        seed: int,
    ) -> None:
        plan, rng = inputs.plan, np.random.default_rng(seed)
        self.inputs = inputs.replace_plan(replace(plan, levels=CALIBRATION_LEVELS))
        self.predict, self.step_count = predict, int((stop - start).sum())
        # Windows that `stop` cuts short would give the first leads too much weight.
        longest = int((stop - start).max())
        windows = inputs.windows(
            start, np.maximum(stop, start), stride=max(1, min(plan.horizon, longest) // 2) | 1
        )
        self.examples = inputs.sample(
            windows, min(MAX_VALIDATION_WINDOWS, MAX_VALIDATION_VALUES // plan.horizon), rng
        )
        self.actual = inputs.target_values(self.examples, 0, plan.horizon)
        self.quantiles = np.empty((0, 2 * len(CALIBRATION_LEVELS) + 1, plan.horizon))
        series = self.examples["series"]
        scale = naive_errors(inputs.panel, plan.season, start)[series, self.examples["target"], 0]
        is_scored = ~np.isnan(self.actual)
        self.weights = is_scored / np.maximum(is_scored.sum(axis=0), 1)
        if plan.point == "median":
            self.weights *= np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)[:, None]
        first_steps = self.examples["origin"] - self.examples["first"]
        block_length = int(np.clip(longest // MIN_VALIDATION_UNITS, 1, plan.horizon))
        self.units = assign_units(series, first_steps, plan.horizon, block_length)

    def run(self) -> np.ndarray:
        """Forecast every window, and return the loss of each independent unit."""
        self.quantiles = rolling.predict_examples(self.predict, self.inputs, self.examples)
        losses = self._weigh_errors(self.quantiles, np.s_[:])
        return np.bincount(self.units.ravel(), losses.ravel())[np.unique(self.units[self.weights > 0])]

    def compute_loss(self, max_window_count: int | None = None) -> float:
        """Return the mean scaled absolute error, or for forecasts of the mean, the mean squared error."""
        if not self.weights.any():
            self.run()
            return math.nan
        if max_window_count is None:
            return float(self.run().sum() / self.actual.shape[1])
        rows = np.s_[:: math.ceil(len(self.examples) / max_window_count)]
        quantiles = rolling.predict_examples(self.predict, self.inputs, self.examples[rows])
        return float(self._weigh_errors(quantiles, rows).sum() * len(self.examples) / quantiles[:, 0].size)

    def _weigh_errors(self, quantiles: np.ndarray, rows: slice) -> np.ndarray:
        errors = np.abs(self.actual[rows] - quantiles[:, len(CALIBRATION_LEVELS)])
        return np.nan_to_num(errors ** (2 if self.inputs.plan.point == "mean" else 1)) * self.weights[rows]
