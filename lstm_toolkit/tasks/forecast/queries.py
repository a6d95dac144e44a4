"""Training queries. One pass over a window serves many origins, each with several leads."""

import numpy as np

from lstm_toolkit.tasks.forecast.evidence import RECURRENT_STEPS

LEAD_COUNT, STEPS_PER_ORIGIN, MIN_ORIGIN_COUNT, MIN_HISTORY_STEPS = 8, 10, 8, 3


def sample_queries(
    rng: np.random.Generator, step_count: int, horizon: int, origin_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs `origin`, `(origins,)`, and `lead`, `(origins, leads)`, for windows of `step_count`.

    The first origin is the window's last step, and its last lead is `horizon`. Short histories and long leads
    are drawn less often.
    """
    span = max(min(step_count - MIN_HISTORY_STEPS, RECURRENT_STEPS * 7 // 8), 1)
    origin_count = origin_count or max(span // STEPS_PER_ORIGIN, MIN_ORIGIN_COUNT)
    origin = (span * ((np.arange(origin_count) + rng.random(origin_count)) / origin_count) ** 1.25).astype(
        "int32"
    )
    fractions = (np.arange(LEAD_COUNT) + rng.random((origin_count, LEAD_COUNT))) / LEAD_COUNT
    lead = (horizon * fractions**1.4).astype("int32") + 1
    origin[0], lead[0, -1] = 0, horizon
    return origin, lead


def repeat_rows(shared: dict[str, np.ndarray], row_count: int) -> dict[str, np.ndarray]:
    """Give the inputs that apply to a whole batch a row for each window, so that a batch can be split."""
    return {name: np.broadcast_to(value, (row_count, *value.shape)) for name, value in shared.items()}
