"""Path arguments as users write them."""

import os
from pathlib import Path


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, accept a name such as `~draft.csv` unchanged."""
    return Path(os.path.expanduser(path))
