"""The error that users can fix, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, column or setting is wrong. The command line prints the message without a traceback."""


class DivergenceError(InputError):
    """Training has produced numbers that are not finite."""


def suggestion(given: str, allowed: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest allowed name, or "" when none is near."""
    by_folded = {name.casefold(): name for name in allowed}
    nearest = get_close_matches(given.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
