"""Beam search over any step function, for a batch of rows at once."""

from collections.abc import Callable
from typing import Any

from keras import ops

_NEVER = -1e30

# From tokens (rows, beams) and states, each (rows, beams, size): log probabilities and the next states.
Step = Callable[[Any, list], tuple[Any, list]]


def beam_search(
    step: Step, states: list, limits: Any, start: int, end: int, length_penalty: float
) -> tuple[Any, Any]:
    """Return each row's best tokens, filled up with `end`, and their score.

    A row has at most its `limits` tokens before the end. The score is the log probability, the end's
    included, over `((5 + length) / 6) ** length_penalty` (Wu et al., 2016).
    """
    rows, beams, longest = ops.shape(states[0])[0], states[0].shape[1], ops.max(limits)

    def normalised(scores: Any, length: Any) -> Any:
        return scores / ((5 + ops.cast(length, "float32")) / 6) ** length_penalty

    def is_open(
        time: Any, last: Any, scores: Any, paths: Any, states: list, best: Any, best_score: Any
    ) -> Any:
        # Log probabilities only fall, so this is the most that a row's open paths can still reach.
        return ops.any(ops.logical_and(time <= limits, normalised(scores[:, 0], limits + 1) > best_score))

    def extend(
        time: Any, last: Any, scores: Any, paths: Any, states: list, best: Any, best_score: Any
    ) -> tuple:
        found, states = step(last, states)
        totals, classes = scores[:, :, None] + ops.cast(found, "float32"), found.shape[-1]
        ending = totals[:, :, end]
        going_on = totals + ops.where(ops.arange(classes) == end, _NEVER, 0.0)
        scores, places = ops.top_k(ops.reshape(going_on, (-1, beams * classes)), beams)

        # A path may end if the end is as likely as a token that is kept, and must at its limit.
        closer, closing = ops.argmax(ending, axis=1), ops.max(ending, axis=1)
        may_end = ops.where(time < limits, closing >= scores[:, -1], time == limits)
        closing = normalised(closing, time + 1)
        wins = ops.logical_and(may_end, closing > best_score)
        best = ops.where(wins[:, None], _of_beams(paths, closer[:, None])[:, 0], best)

        parents, last = ops.cast(places // classes, "int32"), ops.cast(places % classes, "int32")
        paths = ops.where(ops.arange(longest) == time, last[:, :, None], _of_beams(paths, parents))
        states = [_of_beams(state, parents) for state in states]
        return time + 1, last, scores, paths, states, best, ops.where(wins, closing, best_score)

    first = (
        ops.convert_to_tensor(0, "int32"),
        ops.full((rows, beams), start, "int32"),
        ops.zeros((rows, beams))
        + ops.where(ops.arange(beams) > 0, _NEVER, 0.0),  # All would be the same path.
        ops.full((rows, beams, longest), end, "int32"),
        states,
        ops.full((rows, longest), end, "int32"),
        ops.full((rows,), float("-inf"), "float32"),
    )
    *_, best, best_score = ops.while_loop(is_open, extend, first)
    return best, best_score


def _of_beams(values: Any, numbers: Any) -> Any:
    """From `(rows, beams, size)`, the beams that `(rows, count)` names."""
    rows, beams, size = ops.shape(values)
    places = ops.cast(numbers, "int32") + ops.arange(rows, dtype="int32")[:, None] * beams
    return ops.take(ops.reshape(values, (rows * beams, size)), places, axis=0)
