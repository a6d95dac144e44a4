"""How large one sequence may be, and how much is held at once. Light enough for settings to import."""

from collections.abc import Callable, Iterable, Iterator

from lstm_toolkit.errors import InputError

MAX_STEPS, MAX_FEATURES = 250_000, 2000


def check_shape(steps: int, features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"A sequence has {features:,} features, and the limit is {MAX_FEATURES:,}. "
            "Are time and features swapped?"
        )
    if steps > MAX_STEPS:
        raise InputError(
            f"A sequence has {steps:,} steps, and the limit is {MAX_STEPS:,}. "
            "Resample it, or give it as a table and cut it with window=."
        )


def up_to[Item](limit: float, items: Iterable[Item], size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Gather items into lists, each of which ends with the item that takes its size to `limit`."""
    part, size = [], 0
    for item in items:
        part.append(item)
        if (size := size + size_of(item)) >= limit:
            yield part
            part, size = [], 0
    if part:
        yield part
