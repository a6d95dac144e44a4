"""The paired significance test of a model against its baseline, and the wording of its verdict."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

SIGNIFICANCE_LEVEL = 0.05
PERMUTATION_COUNT = 4096
# More units than this are pooled into random blocks, which bounds the cost and keeps the test valid.
MAX_BLOCK_COUNT = 1000
# With fewer units, the smallest two-sided permutation p-value (2 / 2**unit_count) exceeds the level.
MIN_PERMUTATION_UNITS = 6
# From this size on, the mean loss of a unit is close enough to normal for a t-test.
MIN_T_TEST_ROWS_PER_UNIT = 10

type Outcome = Literal["win", "loss", "inconclusive"]
type LossFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Comparison:
    """The result of a two-sided paired test.

    Attributes:
        outcome: "win" or "loss" if `p_value` is below `SIGNIFICANCE_LEVEL`, otherwise "inconclusive".
        p_value: The probability of a difference this large if model and baseline were exchangeable.
        unit_count: The number of independent units in the test set.
    """

    outcome: Outcome
    p_value: float
    unit_count: int

    def to_details(self) -> dict[str, dict[str, str | float]]:
        """Return the entry of `metrics_["details"]` that `get_comparison` reads."""
        return {"comparison": asdict(self)}


def get_comparison(metrics: Mapping[str, Any]) -> Comparison | None:
    """Return the test result in an estimator's `metrics_`, or None if it has none, as in format 1 runs."""
    stored = metrics["details"].get("comparison")
    return Comparison(**stored) if stored else None


def compare_losses(
    model_losses: ArrayLike, baseline_losses: ArrayLike, groups: ArrayLike | None = None
) -> Comparison:
    """Test whether the model's total loss differs from the baseline's.

    Args:
        model_losses: Shape `(row_count,)`; lower is better. A row that is NaN on either side is omitted.
        baseline_losses: The baseline's losses on the same rows.
        groups: An id for each row. Rows with the same id are dependent, and count as one unit.
    """
    model, baseline = (np.asarray(losses, float) for losses in (model_losses, baseline_losses))
    is_scored = ~np.isnan(model) & ~np.isnan(baseline)
    ones = np.ones(is_scored.sum())
    return compare_statistics(
        np.column_stack([model[is_scored], ones]),
        np.column_stack([baseline[is_scored], ones]),
        compute_mean_loss,
        None if groups is None else np.asarray(groups)[is_scored],
    )


def compute_mean_loss(totals: np.ndarray) -> np.ndarray:
    """The `LossFunction` of statistics whose columns are a loss and its weight."""
    return totals[:, 0] / totals[:, 1]


def compare_statistics(
    model_statistics: np.ndarray,
    baseline_statistics: np.ndarray,
    compute_loss: LossFunction,
    groups: ArrayLike | None = None,
) -> Comparison:
    """Run a paired permutation test on a metric that is a function of sums over rows, such as F1 or BLEU.

    Args:
        model_statistics: Shape `(row_count, statistic_count)`: each row's sufficient statistics.
        baseline_statistics: The baseline's statistics on the same rows.
        compute_loss: Maps totals of shape `(n, statistic_count)` to `n` losses; lower is better.
        groups: An id for each row. Rows with the same id are dependent, and count as one unit.
    """
    rows = np.stack([model_statistics, baseline_statistics], axis=1).astype(float)
    if not len(rows):
        return Comparison("inconclusive", 1.0, 0)
    units = rows
    if groups is not None:
        units = _sum_by_id(rows, pd.factorize(np.asarray(groups), use_na_sentinel=False)[0])
    if 1 < len(units) < MIN_PERMUTATION_UNITS and len(rows) >= MIN_T_TEST_ROWS_PER_UNIT * len(units):
        # The row-level test guards against a few units whose differences agree by coincidence.
        p_value = max(_run_t_test(units, compute_loss), _run_permutation_test(rows, compute_loss))
    else:
        p_value = _run_permutation_test(units, compute_loss)
    model_loss, baseline_loss = compute_loss(units.sum(axis=0))
    if p_value >= SIGNIFICANCE_LEVEL:
        return Comparison("inconclusive", p_value, len(units))
    return Comparison("win" if model_loss < baseline_loss else "loss", p_value, len(units))


def _sum_by_id(rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
    totals = np.zeros((ids.max() + 1, *rows.shape[1:]))
    np.add.at(totals, ids, rows)
    return totals


def _run_t_test(units: np.ndarray, compute_loss: LossFunction) -> float:
    differences = compute_loss(units[:, 0]) - compute_loss(units[:, 1])
    standard_error = differences.std(ddof=1) / np.sqrt(len(units))
    if not standard_error > 0:
        return float(not abs(differences.mean()) > 0)
    return float(2 * stats.t.sf(abs(differences.mean()) / standard_error, len(units) - 1))


def _run_permutation_test(units: np.ndarray, compute_loss: LossFunction) -> float:
    """Return the p-value from swapping model and baseline within units; exact for up to 12 that differ."""
    model_total, baseline_total = totals = units.sum(axis=0)
    deltas = units[:, 1] - units[:, 0]
    deltas = deltas[deltas.any(axis=1)]
    rng = np.random.default_rng(0)
    if len(deltas) > MAX_BLOCK_COUNT:
        deltas = _sum_by_id(deltas, rng.permutation(len(deltas)) % MAX_BLOCK_COUNT)
    if 2 ** len(deltas) <= PERMUTATION_COUNT:
        swaps = (np.arange(2 ** len(deltas))[:, None] >> np.arange(len(deltas))) & 1
    else:
        swaps = rng.integers(2, size=(PERMUTATION_COUNT, len(deltas)), dtype=np.int8)
        swaps[0] = 0  # Counting the observed assignment keeps the Monte Carlo p-value valid.
    shifts = swaps @ deltas
    differences = np.abs(compute_loss(model_total + shifts) - compute_loss(baseline_total - shifts))
    rounding_error = 1e-9 * np.abs(compute_loss(totals)).max()
    return float(np.mean(~(differences < differences[0] - rounding_error)))


def format_verdict(
    comparison: Comparison | None,
    baseline_name: str,
    metric_name: str,
    model_value: float | None,
    baseline_value: float | None,
) -> str:
    """Return the verdict on a held-out metric. Without a `comparison`, it claims neither win nor loss."""
    baseline = f"the baseline ({baseline_name})"
    if model_value is None or baseline_value is None:
        return f"The held-out data gives no {metric_name} to compare with {baseline}."
    scores = f"on held-out {metric_name}: {model_value:.4g} against {baseline_value:.4g}"
    if comparison is None:
        return (
            f"The model was compared with {baseline} {scores}. "
            "This run stores no significance test, so the difference may be chance."
        )
    p_value = "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.2g}"
    if comparison.outcome != "inconclusive":
        verb = "beats" if comparison.outcome == "win" else "LOSES to"
        return f"The model {verb} {baseline} {scores} (paired test, {p_value})."
    sample_size = ""
    if comparison.unit_count < MIN_PERMUTATION_UNITS:
        plural = "" if comparison.unit_count == 1 else "s"
        sample_size = f", on only {comparison.unit_count} independent unit{plural}"
    return f"The model and {baseline} are too close to call {scores} (paired test, {p_value}{sample_size})."
