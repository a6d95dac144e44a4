"""Errors of the model and of the baseline, over the same windows of held-out clips."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lstm_toolkit.tasks.core.comparison import Comparison, compare_statistics, compute_mean_loss
from lstm_toolkit.tasks.video.clips import Clips, movements_in
from lstm_toolkit.tasks.video.learning import Window

Case = tuple[np.ndarray, np.ndarray]  # the frames that a prediction reads, and the true ones after them
Predict = Callable[[list[np.ndarray], int], list[np.ndarray]]

_VALUES_AT_ONCE = 1 << 22
_MOST_SHOWN_STEPS = 6
# With fewer independent clips, the units of the paired test are this many blocks of consecutive windows.
MIN_TEST_UNITS = 8


def cases_of(clips: Clips, window: Window) -> list[Case]:
    """Windows whose true frames follow on from each other. A short clip gives up context before steps."""
    cases = []
    for clip in clips.inputs:
        first = min(window.context, max(len(clip) - window.steps, min(2, len(clip) - 1)))
        for origin in range(first, max(first, len(clip) - window.steps) + 1, window.steps):
            cases.append(
                (clip[max(0, origin - window.context) : origin], clip[origin : origin + window.steps])
            )
    return cases


def find_unseen_cases(cases: list[Case], seen_movements: np.ndarray) -> np.ndarray:
    """Return the indices of the cases in which no transition to a true frame is among `seen_movements`."""
    seen = set(seen_movements.tolist())
    movements = (movements_in([context[-1], *truth]) for context, truth in cases)
    return np.flatnonzero([seen.isdisjoint(digests.tolist()) for digests in movements])


def count_cases(clips: Clips, window: Window) -> list[int]:
    """Return how many of `cases_of(clips, window)` come from each clip."""
    return [len(cases_of(clips.take(np.array([row])), window)) for row in range(len(clips))]


def compare_cases(cases: list[Case], errors: np.ndarray, unit_ids: np.ndarray) -> Comparison:
    """Test the model's mean squared `errors` on `cases` against those of repeating the last frame."""
    sizes = np.array([truth.size for _, truth in cases])
    baseline_errors = [np.mean(np.square(context[-1] - truth.astype(np.float32))) for context, truth in cases]
    if len(set(unit_ids.tolist())) < MIN_TEST_UNITS:
        unit_ids = np.arange(len(cases)) * MIN_TEST_UNITS // len(cases)
    model, baseline = (np.column_stack([sizes * means, sizes]) for means in (errors, baseline_errors))
    return compare_statistics(model, baseline, compute_mean_loss, unit_ids)


def thinned(cases: list[Case], most_values: int) -> list[Case]:
    """An even sample that reads about `most_values`."""
    return cases[:: -(-sum(context.size for context, _ in cases) // most_values)]


def _predictions(predict: Predict, cases: list[Case]) -> Iterator[np.ndarray]:
    steps = max(len(truth) for _, truth in cases)
    at_once = max(1, _VALUES_AT_ONCE // (steps * max(truth[0].size for _, truth in cases)))
    for start in range(0, len(cases), at_once):
        yield from predict([context for context, _ in cases[start : start + at_once]], steps)


def score(predict: Predict, cases: list[Case]) -> tuple[dict[str, Any], np.ndarray]:
    """Return the metrics, with the baseline's under `baseline`, and each case's mean squared error."""
    totals = np.zeros((2, 2, max(len(truth) for _, truth in cases)))  # model or baseline; squared or absolute
    counts, by_case = np.zeros(totals.shape[-1]), []
    for (context, truth), predicted in zip(cases, _predictions(predict, cases), strict=True):
        for step, frame in enumerate(truth):
            errors = np.abs(np.stack([predicted[step], context[-1]]) - frame.astype(float)).reshape(2, -1)
            totals[:, 0, step] += np.square(errors).sum(axis=1)
            totals[:, 1, step] += errors.sum(axis=1)
        counts[: len(truth)] += truth[0].size
        by_case.append(np.mean(np.square(predicted[: len(truth)] - truth.astype(np.float32))))
    model, baseline = (
        {
            "mse": float(squared.sum() / counts.sum()),
            "mae": float(absolute.sum() / counts.sum()),
            "next_frame_mse": float(squared[0] / counts[0]),
        }
        for squared, absolute in totals
    )
    by_step = dict(zip(("mse", "baseline_mse"), (totals[:, 0] / counts).tolist(), strict=True))
    return model | {"baseline": baseline, "by_step": by_step, "windows": len(cases)}, np.array(by_case)


def examples(predict: Predict, cases: list[Case], errors: np.ndarray) -> list[dict[str, Any]]:
    """The cases of the median, the smallest and the largest error, each with its prediction."""
    order = np.argsort(errors, kind="stable")
    ranks = {order[-1]: "Worst", order[0]: "Best", order[len(order) // 2]: "Median"}
    return [
        {
            "rank": rank,
            "error": float(errors[number]),
            "context": cases[number][0][-2:].copy(),
            "truth": (truth := cases[number][1][:_MOST_SHOWN_STEPS].copy()),
            "predicted": predict([cases[number][0]], len(truth))[0],
        }
        for number, rank in reversed(ranks.items())
    ]
