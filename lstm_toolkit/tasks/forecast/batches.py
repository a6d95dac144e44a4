"""Turn windows of a panel into the network's inputs. Each target of each window is one example."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.data.time_axis import DAY, SECOND, local_clock
from lstm_toolkit.data.windows import Located, Windows, gather
from lstm_toolkit.tasks.forecast.clock import clock_input
from lstm_toolkit.tasks.forecast.network import create_periods, create_selection
from lstm_toolkit.tasks.forecast.plan import Plan
from lstm_toolkit.tasks.forecast.queries import repeat_rows

# History and forecast steps in one batch at prediction. Small batches stay in the CPU's cache.
STEPS_PER_BATCH = 30_000
# An example: where its window lies, and which target it forecasts.
EXAMPLE = np.dtype([*((name, "int64") for name in Located._fields), ("target", "int32")])


def create_shared_inputs(plan: Plan) -> dict[str, np.ndarray]:
    """Return the inputs that ask for the whole horizon after a window, without their batch axis."""
    return {
        "periods": create_periods(plan.seasons),
        "origin": np.zeros(1, "int32"),
        "lead": np.arange(1, plan.horizon + 1, dtype="int32")[None],
        "selection": create_selection(plan.quantiles, plan.point),
    }


class WindowInputs:
    """Gathers the inputs for arrays of `EXAMPLE`."""

    def __init__(self, panel: Panel, plan: Plan) -> None:
        self.panel, self.plan, self.future = panel, plan, panel.future
        self.targets, self.shared = panel.targets.shape[1], create_shared_inputs(plan)
        # The targets lie one after another, so that a window of one target is one block of memory.
        self.values = panel.targets.T.ravel()
        if plan.cycles or plan.holidays:
            self.tick_numbers, ticks = pd.factorize(panel.ticks(*panel.row_places()))
            microseconds = local_clock(panel.axis.times(ticks))
            self.clock = np.stack(clock_input(microseconds // SECOND), axis=-1).astype("float32")
            if plan.holidays:
                codes = plan.holidays.encode_days(microseconds // DAY)
                self.future = np.concatenate([panel.future, codes[self.tick_numbers]], axis=1)

    def replace_plan(self, plan: Plan) -> WindowInputs:
        """Return the same windows under a plan that differs in neither calendar features nor holidays."""
        replaced = copy.copy(self)
        replaced.plan, replaced.shared = plan, create_shared_inputs(plan)
        return replaced

    def windows(self, start: Any, stop: np.ndarray, **options: Any) -> Windows:
        """The windows that predict any of steps `start` to `stop`, however little history they have."""
        options = {"min_history": 1, "min_future": 1, "align": "start", **options}
        return Windows(
            self.panel.lengths, self.plan.lookback, self.plan.horizon, start=start, stop=stop, **options
        )

    def count(self, windows: Windows) -> int:
        return len(windows) * self.targets

    def examples(self, windows: Windows, numbers: np.ndarray | None = None) -> np.ndarray:
        """Example `n` is target `n % targets` of window `n // targets`. By default, all are returned."""
        numbers = np.arange(self.count(windows)) if numbers is None else numbers
        examples = np.empty(len(numbers), EXAMPLE)
        for name, values in windows.locate(numbers // self.targets)._asdict().items():
            examples[name] = values
        examples["target"] = numbers % self.targets
        return examples

    def list_last_examples(self) -> np.ndarray:
        """Return the examples whose horizon is the end of their series."""
        return self.examples(
            self.windows(self.panel.lengths - self.plan.horizon, self.panel.lengths, stride=self.plan.horizon)
        )

    def create_examples(
        self, series: np.ndarray, target: np.ndarray, origin_steps: np.ndarray, stop_steps: np.ndarray
    ) -> np.ndarray:
        """Return examples that forecast from `origin_steps` on, and read only steps before `stop_steps`."""
        examples, first = np.empty(len(series), EXAMPLE), self.panel.offsets[series]
        examples["series"], examples["target"], examples["first"] = series, target, first
        examples["origin"], examples["stop"] = first + origin_steps, first + stop_steps
        return examples

    def sample(self, windows: Windows, most: int, rng: np.random.Generator) -> np.ndarray:
        count = self.count(windows)
        return self.examples(
            windows, np.sort(rng.choice(count, most, replace=False)) if count > most else None
        )

    def count_history_steps(self, examples: np.ndarray) -> np.ndarray:
        """Return each window's length. Padding affects only a bidirectional or format 1 network."""
        if self.plan.is_bidirectional or self.plan.is_legacy:
            return np.full(len(examples), self.plan.lookback)
        return np.clip(examples["origin"] - examples["first"], 1, self.plan.lookback)

    def __call__(
        self, examples: np.ndarray, origin: np.ndarray | None = None, lead: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Gather the inputs. Only declared future covariates and the clock are read from the origin on.

        `origin` and `lead` replace the default query, which is the whole horizon after the window.
        """
        shared = self.shared | ({} if origin is None or lead is None else {"origin": origin, "lead": lead})
        horizon = int((shared["lead"] - shared["origin"][:, None]).max())
        step_count, series = int(self.count_history_steps(examples).max()), examples["series"]
        at = Located(series, examples["origin"], examples["first"], self.panel.offsets[series + 1])
        inputs = repeat_rows(shared, len(examples)) | {
            "history": self.target_values(examples, -step_count, 0),
            "target": np.ascontiguousarray(examples["target"]),
            "is_nonnegative": np.array(self.plan.never_negative, "float32")[examples["target"]],
        }
        if self.panel.past.shape[1]:
            inputs["past"] = gather(self.panel.past, at, -step_count, 0)
        if self.future.shape[1]:
            inputs["future"] = gather(self.future, at, -step_count, horizon)
        if self.panel.static.shape[1]:
            inputs["static"] = self.panel.static[series, None]
        if self.plan.cycles:
            first_step = -int(shared["origin"].max())
            inputs["clock"] = self.clock[gather(self.tick_numbers, at, first_step, horizon, fill=0)]
        return inputs

    def target_values(self, examples: np.ndarray, begin: int, end: int) -> np.ndarray:
        shift = examples["target"].astype("int64") * len(self.panel.targets)
        rows = (examples[name] + shift for name in ("origin", "first", "stop"))
        return gather(self.values, Located(examples["series"], *rows), begin, end)

    def group_by_length(
        self, examples: np.ndarray, steps_per_batch: int = STEPS_PER_BATCH
    ) -> Iterator[np.ndarray]:
        """Yield the indices of batches of `examples` whose histories have similar lengths."""
        lengths = self.count_history_steps(examples)
        order, start = np.argsort(-lengths, kind="stable"), 0
        while start < len(order):
            size = max(1, steps_per_batch // (lengths[order[start]] + self.plan.horizon))
            yield order[start : start + size]
            start += size
