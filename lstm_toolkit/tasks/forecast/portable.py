"""The forecaster in ONNX and LiteRT: the SavedModel's function, with categories given as codes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.categories import SPELLING_RULES
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.graph import Call, run_model
from lstm_toolkit.export.program import TOLERANCE, Portable, Predict, Program
from lstm_toolkit.tasks.forecast import serving
from lstm_toolkit.tasks.forecast.covariates import COVARIATE_ROLES
from lstm_toolkit.tasks.forecast.metrics import scores

_SERIES_MEASURED = 1000


def portable(forecaster: Any, real: str) -> Portable:
    plan, roles, served = forecaster._resolve_plan(), forecaster.reader_.roles, forecaster._serving()
    if plan.precision == "float64" and real != "float64":
        raise InputError(
            "This forecaster needs float64, because its targets change by little beside their size, and "
            "LiteRT has none. Use format=onnx, or subtract the series' level before training."
        )
    coded, axis = replace(roles, categories={}), forecaster.reader_.axis

    def function(call: Call, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        serve = serving.serving_function(forecaster.model_, coded, plan, axis, plan.precision)
        return serve(partial(run_model, call=call), **inputs)

    inputs = {
        name: tf.TensorSpec(spec.shape, real if spec.dtype.is_floating else spec.dtype)
        for name, spec in serving.signature(coded, plan).items()
    }
    tolerance = TOLERANCE
    if plan.precision == "float64":  # Beside such a level, any forecast at all would be near enough.
        bounds = np.stack(list(served.expected.values()))
        tolerance *= float(
            np.clip(10 * np.nanmax(np.ptp(bounds, axis=0)) / max(1, np.nanmax(abs(bounds))), 1e-8, 1)
        )
    settings = {
        "horizon": plan.horizon,
        "lookback": plan.lookback,
        "needs_history_times": serving.needs_history_times(plan, axis),
        "targets": roles.targets,
        "columns": {role: getattr(roles, role) for role in COVARIATE_ROLES if getattr(roles, role)},
        "categories": roles.categories,
        "spelling_rules": SPELLING_RULES,
    }
    return Portable(
        {"model": Program(function, inputs, served.sample, served.expected, tolerance)},
        partial(_measure, forecaster),
        Path(__file__).with_name("frontend.py"),
        settings,
    )


def _measure(forecaster: Any, predict: Predict, data: Any) -> dict[str, Any]:
    """Score the last horizon of each series, in `data` or else in the training data."""
    plan, panel = forecaster._resolve_plan(), forecaster._read(data)
    panel = panel.select((panel.ends > 1) & (np.cumsum(panel.ends > 1) <= _SERIES_MEASURED))
    if not len(panel.lengths):
        raise InputError("No series in the data has two values, so there is nothing to forecast.")
    panel = serving.cut_last_windows(panel, plan)
    answers = predict(serving.example_request(panel, forecaster.reader_.roles, plan))

    def by_window(values: np.ndarray) -> np.ndarray:  # to (series * targets, horizon)
        return values.reshape(len(panel.lengths), plan.horizon, -1).swapaxes(1, 2).reshape(-1, plan.horizon)

    actual = by_window(
        panel.targets.reshape(len(panel.lengths), plan.lookback + plan.horizon, -1)[:, plan.lookback :]
    )
    quantiles = np.stack([by_window(answers[name]) for name in plan.outputs], axis=1)
    found = scores(actual, quantiles, np.ones(len(actual)), plan.levels)
    return found[["mae", "rmse", "smape", "pinball"]].iloc[0].to_dict()
