"""Rolling origins for a sweep of `Forecaster`."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lstm_toolkit.tasks.folds import Folds
from lstm_toolkit.tasks.forecast import rolling
from lstm_toolkit.tasks.forecast.baseline import naive_errors
from lstm_toolkit.tasks.forecast.fitting import Split
from lstm_toolkit.tasks.forecast.scoring import create_backtest


class OriginFolds(Folds):
    """Each fold trains before an origin and forecasts up to the next. The last ends before the test."""

    def __init__(self, estimator: Any, frame: pd.DataFrame, count: int | None, test_apart: bool) -> None:
        self.reader, panel = estimator._fit_reader(clone(estimator)._fit_schema(frame))
        plan = estimator._create_plan(self.reader, panel.cut(0, panel.ends))
        # The longer of the two possible test parts, so that no trial's settings bring the test into a fold.
        split = Split.create(panel.ends, plan.horizon, needs_validation=False)
        end = split.end if test_apart else split.test
        self.panel, self.count = panel.cut(0, end), count or 1
        self.plan = plan.restrict_to(self.panel, estimator)
        size = np.minimum(panel.ends - Split.create(panel.ends, plan.horizon).test, end // (2 * self.count))
        self.origins = [end - back * size for back in range(self.count, -1, -1)]
        self.digest = self.panel.digest()
        origins = f"{self.count} rolling origin{'s' * (self.count > 1)}"
        self.description = f"the {self.plan.primary_metric.upper()} from {origins} a series"

    def default(self, name: str) -> float:
        return self.plan.lookback if name == "lookback" else super().default(name)

    def loss(self, estimator: Any, fold: int) -> float:
        start, stop = self.origins[fold : fold + 2]
        estimator.set_params(horizon=self.plan.horizon, point=self.plan.point)
        with estimator._fitting():
            estimator._learn(self.reader, self.panel.cut(0, start), is_scored=False)
        inputs = rolling.inputs_of(self.panel.cut(0, stop), estimator.plan_)
        windows = inputs.windows(start, stop, stride=self.plan.horizon)
        examples, forecasts = rolling.forecast_windows(
            estimator._predict_batch, inputs, windows, self.reader.roles
        )
        result = create_backtest(
            inputs, examples, forecasts, naive_errors(self.panel, self.plan.season, start)
        )
        return np.float64(result.metrics["model"][self.plan.primary_metric])


make_folds = OriginFolds
