"""Progress and notices, which go to standard error through the package's logger."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from lstm_toolkit.data.terminal import printable

_logger = logging.getLogger("lstm_toolkit")


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(printable(self.format(record)), sys.stderr)


_terminal = _Terminal()


@contextmanager
def speaking(verbose: int) -> Iterator[None]:
    """Show warnings inside this block, and with `verbose` also notices and progress."""
    level, handlers, propagate = _logger.level, _logger.handlers, _logger.propagate
    _logger.setLevel(logging.INFO if verbose else logging.WARNING)
    if not logging.getLogger().handlers:  # A program that has set up logging keeps its own way.
        # An export makes absl add a root handler, which would repeat each line.
        _logger.handlers, _logger.propagate = [_terminal], False
    try:
        yield
    finally:
        _logger.setLevel(level)
        _logger.handlers, _logger.propagate = handlers, propagate


def progress(name: str, total: int | None, unit: str) -> tqdm:
    """A bar with the time left. It appears once the work has taken a second, and rarely redraws in a log."""
    return tqdm(
        desc=name,
        total=total,
        unit=f" {unit}",
        delay=1,
        leave=False,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        maxinterval=60,
        disable=not _logger.isEnabledFor(logging.INFO),
    )
