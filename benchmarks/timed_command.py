"""Run a command of the CLI, and then print the seconds that it spent in each of the estimator's methods.

python -m benchmarks.timed_command TASK COMMAND ...
"""

import inspect
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

import lstm_toolkit
from lstm_toolkit.cli.main import main
from lstm_toolkit.cli.startup import import_tensorflow
from lstm_toolkit.runs.recipes import read_recipe

_PUBLIC = "read train evaluate predict predict_proba predict_table predict_file export backtest generate"
# Where a command does not call the public method, the one that does that method's work is timed.
METHODS = {name: name for name in _PUBLIC.split()} | {
    "_learn": "fit",
    "write_run": "save",
    "read_run": "load",
    "explanations": "explain",
}
seconds: Counter[str] = Counter()


@contextmanager
def _counted(name: str) -> Iterator[None]:
    seconds[name] -= time.perf_counter()
    yield
    seconds[name] += time.perf_counter()


def _timed(name: str, method: Callable) -> Callable:
    def stepwise(*arguments: object, **keywords: object) -> Iterator:
        items = method(*arguments, **keywords)
        while (item := _counted(name)(next)(items, None)) is not None:
            yield item

    return wraps(method)(stepwise) if inspect.isgeneratorfunction(method) else _counted(name)(method)


if __name__ == "__main__":
    import_tensorflow()
    estimator = getattr(lstm_toolkit, read_recipe(sys.argv[1]).estimator)
    for method, shown in METHODS.items():
        if hasattr(estimator, method):
            setattr(estimator, method, _timed(shown, getattr(estimator, method)))
    status = main(sys.argv[2:])
    print(json.dumps(seconds))
    sys.exit(status)
