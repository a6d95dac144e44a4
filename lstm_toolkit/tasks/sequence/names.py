"""What the names of a table's columns say about them."""

import re
from collections.abc import Iterable
from typing import Any

from lstm_toolkit.data.roles import TIME_NAMES

LABELS = {"label", "labels", "class", "target", "activity", "category"}
GROUPS = {"group", "subject", "participant", "patient", "person", "user", "speaker", "machine", "device"}
GROUPS |= {"unit", "engine"}
SEQUENCES = {"", "sequence", "seq", "series", "sample", "trial", "recording", "case", "instance", "session"}
SEQUENCES |= {"run", "segment", "unique"}
TIMES = TIME_NAMES | {"datetime", "timestep", "ts", "frame", "cycle", "cycles", "seconds", "timepoints"}
_NUMBERING = {"id", "idx", "index", "no", "nr", "number", "name"}
_TIME_UNITS = {"s", "sec", "ms", "us", "ns", "min", "h", "seconds", "stamp", "step", "utc", "elapsed"}
_CHANNELS = re.compile(r"(?i)sensor|ch|acc|gyr|mag|emg|eeg|ecg|lead|axis|electrode")
_NUMBER = re.compile(r"(\d+)")


def words(name: Any) -> list[str]:
    """`subjectID` and `Subject id` are both `subject`, `id`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())


def called(nouns: set[str], names: Iterable[Any]) -> list[Any]:
    """The names that are one of `nouns`, perhaps with a word such as `id`."""
    return [name for name in names if "".join(w for w in words(name) if w not in _NUMBERING) in nouns]


def is_time(name: Any) -> bool:
    """`time`, `Time (s)` and `event_timestamp` are, but not `reaction_time` or the step `t_3`."""
    found = words(name)
    rest = "".join(word for word in found if word not in _TIME_UNITS | _NUMBERING)
    return "timestamp" in found or rest in TIMES or "".join(found) in TIMES


def is_identifier(name: Any) -> bool:
    found = words(name)
    return "id" in found or found[:1] in (["unnamed"], ["uuid"]) or bool(called(SEQUENCES | GROUPS, [name]))


def is_channel(name: Any) -> bool:
    """Whether a numbered name, such as `sensor_3`, counts channels rather than steps."""
    return bool(_CHANNELS.match(str(name)))


def pattern(name: Any) -> str | None:
    """A numbered name without its numbers: `x_12` is `x_#`. Bare numbers and dates are all `#`."""
    if not _NUMBER.search(str(name)):
        return None
    return _NUMBER.sub("#", str(name)) if re.search(r"[^\W\d_]", str(name)) else "#"


def by_channel(names: list[Any]) -> list[list[Any]]:
    """Arrange a wide table's columns as channels of steps: `x_1, y_1, x_2, y_2` as `x_1, x_2` and `y_1, y_2`.

    Of several numbers in a name, the one with the most values counts the steps. Names that fit no
    such scheme are one channel, in the order given.
    """
    parts = [_NUMBER.split(str(name)) for name in names]  # text, number, text...
    if {len(part) for part in parts} not in ({3}, {5}) or "#" in map(pattern, names):
        return [names]
    at = max(range(1, len(parts[0]), 2), key=lambda at: (len({part[at] for part in parts}), at))
    channels: dict[tuple, dict[int, Any]] = {}
    for name, part in zip(names, parts, strict=True):
        channels.setdefault((*part[:at], *part[at + 1 :]), {})[int(part[at])] = name
    steps = {tuple(sorted(channel)) for channel in channels.values()}
    if len(steps) > 1 or len(min(steps)) < 2 or len(min(steps)) * len(channels) < len(names):
        return [names]
    return [[channel[step] for step in min(steps)] for channel in channels.values()]
