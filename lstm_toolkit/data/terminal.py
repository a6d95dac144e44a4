"""Text that stays text in a terminal."""

import re

# Control codes other than tab and line feed, codes that reorder a line, and halves of surrogate pairs.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Return `text` with control and escape codes spelled out, as in `\x1b`. Tabs and line feeds stay."""
    return UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
