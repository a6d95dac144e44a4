"""Train a forecaster further, keeping its columns, categories and time axis."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from lstm_toolkit.data.panel import Panel
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.continuing import choose, comparison, inherit
from lstm_toolkit.tasks.forecast import notices, rolling
from lstm_toolkit.tasks.forecast.baseline import naive_errors
from lstm_toolkit.tasks.forecast.fitting import Split, Trainer, choose_training_defaults
from lstm_toolkit.tasks.forecast.forecaster import Forecaster
from lstm_toolkit.tasks.forecast.plan import make_plan
from lstm_toolkit.tasks.forecast.recent import ARRAYS, Recent
from lstm_toolkit.tasks.forecast.scoring import create_backtest

logger = logging.getLogger(__name__)

CHANGEABLE = ()


def continue_fit(forecaster: Forecaster, earlier: Forecaster, frame: pd.DataFrame) -> None:
    plan, stored = earlier._resolve_plan(), earlier.recent_
    panel = notices.with_history(earlier._read(frame))
    history = panel.cut(0, panel.ends)
    split = _split_new_steps(history.ends, stored.seen_steps(history), plan.horizon)
    forecaster.plan_, forecaster.reader_, forecaster.fingerprint_ = plan, earlier._reader(), history.digest()
    if plan.is_legacy:
        logger.warning(
            "The network of a format 1 run is replaced by the current one. Its stored history is kept."
        )
        known = history.cut(0, split.test)
        forecaster.plan_ = replace(
            make_plan(known, forecaster), horizon=plan.horizon, cycles=plan.cycles, point=plan.point
        )
        chosen = forecaster._choose_settings(history, forecaster.plan_)
        forecaster.model_ = forecaster._build_model(known, chosen)
    else:
        inherit(forecaster, earlier)
        defaults = choose_training_defaults(history, plan, is_pretrained=True)
        chosen = choose(forecaster, earlier, horizon=plan.horizon, point=plan.point, **defaults)
    forecaster.recent_ = _latest_of_each(stored, Recent.of(panel, forecaster.plan_), panel)
    notices.describe(history, forecaster.plan_, earlier.reader_.roles)

    is_untrained = plan.is_legacy and not chosen.pretrained
    trainer = Trainer(forecaster.model_, forecaster._predict_batch, split, chosen, is_untrained)
    errors = stored.with_stored_errors(naive_errors(history, plan.season, split.test), history, split.test)
    scored_plan = forecaster.plan_
    never_negative = np.logical_and(scored_plan.never_negative, ~(history.targets < 0).any(axis=0))
    forecaster.plan_ = replace(scored_plan, never_negative=never_negative.tolist())
    forecaster._run_stages(trainer, history, scored_plan, errors)

    inputs, metric = rolling.inputs_of(history, plan), plan.primary_metric
    test = rolling.forecast_windows(
        earlier._predict_batch, inputs, split.get_test_windows(inputs), earlier.reader_.roles
    )
    before = create_backtest(inputs, *test, errors).metrics["model"][metric]
    forecaster.metrics_["details"] |= comparison(metric.upper(), before)


def _split_new_steps(ends: np.ndarray, seen: np.ndarray, horizon: int) -> Split:
    """As usual, except that each held-out part takes at most a third of the steps after training."""
    new = np.maximum(ends - seen, 0)
    if not new.any():
        raise InputError(
            "The earlier model was trained on this whole period, which leaves nothing to score it on. "
            "Add later rows or new series, or train a new model without warm_start or --from."
        )
    default_size = ends - Split.create(ends, horizon).test
    test = ends - np.minimum(default_size, -(-new // 3))
    return Split(test - np.minimum(default_size, new // 3), test, ends, np.minimum(seen, ends))


def _latest_of_each(stored: Recent, given: Recent, panel: Panel) -> Recent:
    """Series that the new data lacks, or ends sooner, keep their stored ends. Those mark what was learnt."""
    is_later = panel.ends >= stored.seen_steps(panel)
    replaced = np.isin(np.arange(len(stored.panel.lengths)), panel.find_in(stored.panel)[is_later])
    parts = stored.panel.select(~replaced), given.panel.select(is_later)
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS}
    keys = pd.concat([part.keys for part in parts if len(part.keys)], ignore_index=True)
    errors = stored.with_stored_errors(given.naive_errors, panel, panel.ends)
    return Recent(
        Panel(panel.axis, keys, **arrays), np.concatenate([stored.naive_errors[~replaced], errors[is_later]])
    )
