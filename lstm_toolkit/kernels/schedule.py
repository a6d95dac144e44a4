"""Which steps each team takes, in what order. Masked steps are left out, so padding costs nothing."""

from typing import NamedTuple

import numpy as np

from lstm_toolkit.kernels.target import compiled, entry_point, inlined


class Schedule(NamedTuple):
    """A slot is one unmasked step of one row. A team's slots lie step after step, longest row first.

    Rows therefore drop out from the end, and the rows of any step are a prefix of the team's rows.
    Positions count in the order of reading, so they run against time when the layer goes backwards.
    """

    rows: np.ndarray  # (teams, batch): each team's rows of the batch
    row_counts: np.ndarray  # (teams,)
    step_counts: np.ndarray  # (teams,)
    starts: np.ndarray  # (teams, time + 1): the first slot of each step
    slots: np.ndarray  # (slots, 3): row, position, and the position of the row's next slot or `time`
    leads: np.ndarray  # (batch,): masked positions before a row's first slot


@compiled
def _plan(mask: np.ndarray, teams: int) -> Schedule:
    batch, time = mask.shape
    lengths = np.zeros(batch, np.int64)
    shorter = np.zeros(time + 2, np.int64)  # a counting sort, which compiles far faster than argsort
    for row in range(batch):
        for position in range(time):
            lengths[row] += mask[row, position]
        shorter[time - lengths[row] + 1] += 1
    for index in range(time):
        shorter[index + 1] += shorter[index]
    longest_first = np.zeros(batch, np.int64)
    for row in range(batch):
        longest_first[shorter[time - lengths[row]]] = row
        shorter[time - lengths[row]] += 1

    rows, starts = np.zeros((teams, batch), np.int64), np.zeros((teams, time + 1), np.int64)
    row_counts, step_counts, loads = (
        np.zeros(teams, np.int64),
        np.zeros(teams, np.int64),
        np.zeros(teams, np.int64),
    )
    for rank in range(batch):
        row = int(longest_first[rank])
        team = int(loads.argmin())
        rows[team, row_counts[team]] = row
        row_counts[team] += 1
        loads[team] += lengths[row]
        step_counts[team] = max(step_counts[team], lengths[row])
        for step in range(lengths[row]):
            starts[team, step + 1] += 1
    total = 0
    for team in range(teams):
        for step in range(time + 1):
            total += starts[team, step]
            starts[team, step] = total

    slots, leads = np.zeros((total, 3), np.int64), np.zeros(batch, np.int64)
    for team in range(teams):
        for place in range(row_counts[team]):
            row = rows[team, place]
            step, following = int(lengths[row]), time
            for position in range(time - 1, -1, -1):
                if mask[row, position]:
                    step -= 1
                    slot = starts[team, step] + place
                    slots[slot, 0], slots[slot, 1], slots[slot, 2] = row, position, following
                    following = position
            leads[row] = following
    return Schedule(rows, row_counts, step_counts, starts, slots, leads)


plan = entry_point(_plan)


@inlined
def chunk_end(starts: np.ndarray, step: int, limit: int, capacity: int) -> int:
    """Go from `step` towards `limit`, either way, for as many whole steps as fit in `capacity` slots."""
    direction = 1 if limit > step else -1
    end = step
    while end != limit and abs(starts[end + direction] - starts[step]) <= capacity:
        end += direction
    return end
