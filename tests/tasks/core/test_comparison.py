import numpy as np
import pytest
from scipy import stats

from lstm_toolkit.tasks.core.comparison import (
    Comparison,
    compare_losses,
    compare_statistics,
    format_verdict,
    get_comparison,
)


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (6, 0), (9, 2), (30, 18), (20, 45), (1500, 1400)])
def test_zero_one_losses_match_exact_mcnemar_test(wins, losses):
    model = np.r_[np.zeros(wins), np.ones(losses), np.zeros(100)]
    baseline = np.r_[np.ones(wins), np.zeros(losses), np.zeros(100)]
    expected = stats.binomtest(wins, wins + losses).pvalue
    comparison = compare_losses(model, baseline)
    assert comparison.p_value == pytest.approx(expected, abs=0.015)
    assert comparison.outcome == ("inconclusive" if expected >= 0.05 else "win" if wins > losses else "loss")


@pytest.mark.parametrize("group_count", [3, 10])
def test_dependent_rows_do_not_raise_false_positive_rate(group_count):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(group_count), 12)
    outcomes = [
        compare_losses(rng.normal(size=group_count)[groups], np.zeros(len(groups)), groups).outcome
        for _ in range(200)
    ]
    assert outcomes.count("inconclusive") >= 180


def test_large_consistent_difference_wins_on_three_large_groups():
    rng, groups = np.random.default_rng(0), np.repeat(list("abc"), 100)
    comparison = compare_losses(rng.random(300) < 0.05, rng.random(300) < 0.6, groups)
    assert (comparison.outcome, comparison.unit_count) == ("win", 3)


@pytest.mark.parametrize("losses", [[], [np.nan], [0.0], [1.0] * 50])
def test_equal_or_missing_losses_are_inconclusive(losses):
    comparison = compare_losses(losses, losses)
    assert (comparison.outcome, comparison.p_value) == ("inconclusive", 1.0)


def test_statistics_are_summed_before_loss_is_computed():
    model, baseline = np.tile([3, 4], (20, 1)), np.tile([4, 8], (20, 1))
    assert compare_statistics(model, baseline, lambda totals: -totals[:, 0] / totals[:, 1]).outcome == "win"


def test_verdict_claims_only_what_was_tested():
    def format_for(comparison):
        return format_verdict(comparison, "ridge", "accuracy", 0.91, 0.9)

    win = Comparison("win", 0.01, 900)
    assert get_comparison({"details": win.to_details()}) == win
    assert " beats " in format_for(win)
    assert "too close to call" in format_for(Comparison("inconclusive", 0.4, 90))
    untested = format_for(get_comparison({"details": {}}))
    assert "beats" not in untested
    assert "0.91 against 0.9" in untested
