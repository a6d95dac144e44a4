"""`Forecaster`: from a long frame to forecasts with prediction intervals."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.long_frame import LongFrameReader, ReaderSettings, fit_reader
from lstm_toolkit.data.panel import Panel
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.messages import speaking
from lstm_toolkit.tasks.base import Estimator
from lstm_toolkit.tasks.forecast import anomalies, network, notices, rolling, serving
from lstm_toolkit.tasks.forecast.backtest import Backtest
from lstm_toolkit.tasks.forecast.baseline import naive_errors
from lstm_toolkit.tasks.forecast.batches import WindowInputs
from lstm_toolkit.tasks.forecast.covariates import describe_columns
from lstm_toolkit.tasks.forecast.fitting import Split, Trainer, choose_training_defaults
from lstm_toolkit.tasks.forecast.forecasts import Forecasts, check_names, check_size, observed_frame
from lstm_toolkit.tasks.forecast.pieces import read_panels
from lstm_toolkit.tasks.forecast.plan import Plan, make_plan
from lstm_toolkit.tasks.forecast.prediction import Predict, create_predictor
from lstm_toolkit.tasks.forecast.recent import Recent
from lstm_toolkit.tasks.forecast.scoring import score_forecasts
from lstm_toolkit.tasks.forecast.settings import Architecture, ForecasterSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)


class Forecaster(ForecasterSettings, Estimator):
    """One pretrained LSTM for all the series of a long frame, which has a row per series and time.

        model = Forecaster(28, target="units", time="date", series="shop", future=["promotion"]).fit(sales)
        print(model.verdict())
        model.predict(future=planned_promotions)

    `ForecasterSettings` lists the arguments.

    Attributes:
        holdout_: The `Backtest` behind `metrics_`: the end of each series, forecast before it was learned.
        plan_: The horizon, seasons, look-back and all else that the network's inputs depend on.
        reader_: The columns and the time axis.
        recent_: The end of each training series.
    """

    baseline_name = "the best simple forecast"

    holdout_: Backtest
    plan_: Plan
    reader_: LongFrameReader
    recent_: Recent

    @property
    def headline_metric(self) -> tuple[str, int]:  # type: ignore[override]
        return self._resolve_plan().primary_metric if hasattr(self, "plan_") else "mase", -1

    def fit(self, frame: pd.DataFrame, y: None = None) -> Self:
        """Train, and score on the held-out end of each series. The model then learns from that end too."""
        with self._fitting():
            frame = self._fit_schema(frame)
            if self._earlier is None:
                self._learn(*self._fit_reader(frame))
            else:
                self.task_part("continuing").continue_fit(self, self._earlier, frame)
        return self

    def predict(
        self,
        history: pd.DataFrame | None = None,
        future: pd.DataFrame | None = None,
        *,
        horizon: int | None = None,
        levels: float | Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Forecast the steps after each series' last known value, in `history` or else in the training data.

        Known-future covariates come from `future`, or from rows of the history whose target is still empty.
        `horizon` and `levels` replace the settings for this call.
        """
        check_is_fitted(self)
        plan = self._resolve_plan(horizon=horizon, levels=levels)
        with speaking(self.verbose):
            return self._forecast(self._read(history), self._read_future(future), plan)

    def backtest(
        self, frame: pd.DataFrame, windows: int | None = None, stride: int | None = None, refit: bool = False
    ) -> Backtest:
        """Forecast from `windows` origins a series, `stride` steps apart, and compare with what happened.

        By default the windows do not overlap, and cover whatever came after training, or else the last five
        horizons. This model is used only if it has seen none of those values. Otherwise a copy is trained on
        the data before the first origin, or with `refit` before each. This model is left unchanged.
        """
        self.check()
        is_fitted = self.__sklearn_is_fitted__()
        with speaking(self.verbose):
            if is_fitted:
                reader, panel, plan = self._reader(), self._read(frame), self._resolve_plan()
            else:
                reader, panel = self._fit_reader(clone(self)._fit_schema(frame))
                plan = self._create_plan(reader, panel.cut(0, panel.ends))
            seen = self.recent_.seen_steps(panel) if is_fitted else panel.ends
            origins = rolling.choose_origins(panel.ends, seen, plan, windows, stride)
            first = np.asarray(origins.start)
            is_unseen = (first >= seen)[origins.counts > 0].all()
            if not is_unseen:
                plan = plan.restrict_to(panel.cut(0, np.minimum(first, panel.ends)), self)
            errors = naive_errors(panel, plan.season, first)
            if is_fitted and plan.season == self.plan_.season:
                errors = self.recent_.with_stored_errors(errors, panel, first)
            inputs, folds = rolling.inputs_of(panel, plan), []
            for fold in rolling.one_by_one(origins) if refit else [origins]:
                model, model_inputs = self, inputs
                if refit or not is_unseen:
                    model = self._copy_before(fold.start, reader, panel, plan)
                    model_inputs = rolling.inputs_of(panel, model.plan_)
                folds.append(rolling.forecast_windows(model._predict_batch, model_inputs, fold, reader.roles))
            return score_forecasts(inputs, *rolling.join_folds(folds), errors)

    def evaluate(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The metrics of `backtest(frame)`, with the best baseline's under `baseline`, and a `summary`."""
        check_is_fitted(self)
        result = self.backtest(frame)
        return {
            **result.metrics["model"],
            "baseline": result.metrics["baseline"],
            "summary": result.summary(),
        }

    def score(self, frame: pd.DataFrame, y: None = None) -> float:
        """Minus the MASE of `evaluate`, or the RMSE for forecasts of the mean, so that higher is better."""
        return -np.float64(self.evaluate(frame)[self._resolve_plan().primary_metric])

    def detect_anomalies(
        self, frame: pd.DataFrame | None = None, false_alarm_rate: float = 0.001
    ) -> pd.DataFrame:
        """Score each value of `frame`, or else of the stored history, against forecasts made before it.

        Without `fit`, the pretrained network is used. `false_alarm_rate` is the fraction of ordinary values
        that may be flagged.

        Returns:
            The columns of `observed`, and `forecast`, `score`, `is_anomaly` and `event`.
        """
        if not 1e-9 <= false_alarm_rate <= 0.05:
            raise InputError(
                f"false_alarm_rate={false_alarm_rate!r} is not allowed: it must be from 1e-9 to 0.05."
            )
        if frame is not None and not self._has_model():
            model = clone(self).set_params(epochs=self.epochs or (0 if self.resolve_pretrained() else None))
            with model._fitting():
                model._learn(*model._fit_reader(model._fit_schema(frame)), is_scored=False)
            return model.detect_anomalies(frame, false_alarm_rate)
        check_is_fitted(self)
        self._require_current_network("detect_anomalies")
        check_names(self.reader_.roles, anomalies.COLUMNS)
        plan = replace(self.plan_, levels=[anomalies.INTERVAL_LEVEL], point="median")
        with speaking(self.verbose):
            requested = self.recent_.panel if frame is None else self._reader().read(self._load_input(frame))
            panel = requested if frame is None else self._continue_history(requested)
            inputs = WindowInputs(notices.with_history(panel), plan)
            first_ticks = requested.starts[panel.ends > 0]
            return anomalies.detect_anomalies(
                self._predict_batch, inputs, self.reader_.roles, first_ticks, false_alarm_rate
            )

    def observed(self, frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """The targets as they were read, for plots: of `frame`, or else the end of the training data."""
        check_is_fitted(self)
        with speaking(0):
            return observed_frame(self._read(frame), self.reader_.roles)

    def plot(
        self, history: pd.DataFrame | None = None, future: pd.DataFrame | None = None, max_series: int = 6
    ) -> Figure:
        """Return a Matplotlib figure of `predict(history, future)`, for the first `max_series` series."""
        from lstm_toolkit.report.forecast_plot import plot_forecast

        return plot_forecast(self.predict(history, future), self.observed(history), max_series)

    def verdict(self) -> str:
        check_is_fitted(self)
        return self.holdout_.summary() if hasattr(self, "metrics_") else super().verdict()

    def train(self, data: pd.DataFrame, test: pd.DataFrame | None = None) -> Self:
        self.fit(data)
        if test is not None:
            self._keep_scores(self.backtest(test))
        return self

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        check_is_fitted(self)
        planned, plan = self._read_future(future), self._resolve_plan()
        if path is None:
            yield self._forecast(self.recent_.panel, planned, plan)
            return
        for panel in read_panels(path, self._reader(), self._create_reader()):
            yield self._forecast(self._continue_history(panel), planned, plan)

    def _expected_columns(self) -> list[str]:
        names = super()._expected_columns()
        if reader := getattr(self, "reader_", getattr(self._earlier, "reader_", None)):
            roles = reader.roles
            names += [roles.time, *roles.targets, *roles.series, *roles.past, *roles.future, *roles.static]
        return names

    def _fit_reader(self, frame: pd.DataFrame) -> tuple[LongFrameReader, Panel]:
        reader, panel = fit_reader(frame, ReaderSettings.from_attributes(self))
        check_names(reader.roles)
        return reader, panel

    def _create_plan(self, reader: LongFrameReader, history: Panel) -> Plan:
        notices.check_history(history, reader.roles)
        notices.check_target_copies(history, reader.roles)
        return make_plan(history, self)

    def _resolve_plan(
        self, horizon: int | None = None, levels: float | Sequence[float] | None = None
    ) -> Plan:
        """Return `plan_` with these arguments, or else with the current values of the adjustable settings."""
        settings = ForecasterSettings(
            self.horizon if horizon is None else horizon, levels=self.levels if levels is None else levels
        )
        settings.check()
        changes: dict[str, Any] = {
            "horizon": settings.horizon or self.plan_.horizon,
            "levels": settings.band_levels(),
            "point": self.point or self.plan_.point,
        }
        for name, value in changes.items():
            if value != getattr(self.plan_, name):
                self._require_current_network(f"{name}={value!r}")
        return replace(self.plan_, **changes)

    def _require_current_network(self, feature: str) -> None:
        if self.plan_.is_legacy:
            raise InputError(
                f"{feature} is not available for a model that was stored in format 1. Fit it again."
            )

    def _learn(self, reader: LongFrameReader, panel: Panel, is_scored: bool = True) -> None:
        # Nothing after a series' last known target may shape the model.
        history = panel.cut(0, panel.ends)
        plan = self._create_plan(reader, history)
        chosen = self._choose_settings(history, plan)
        has_effects = bool(reader.roles.future or plan.holidays)
        split = Split.create(history.ends, plan.horizon, needs_validation=bool(chosen.epochs or has_effects))
        # The scored model's configuration must not depend on the test part.
        known = history.cut(0, split.test)
        scored_plan = plan.restrict_to(known, self)
        self.plan_, self.reader_ = replace(plan, point=scored_plan.point), reader
        self.recent_, self.fingerprint_ = Recent.of(panel, plan), history.digest()
        self.chosen_["point"] = scored_plan.point
        notices.describe(history, self.plan_, reader.roles)
        self.model_ = self._build_model(known, chosen)
        trainer = Trainer(self.model_, self._predict_batch, split, chosen, is_untrained=not chosen.pretrained)
        errors = naive_errors(history, scored_plan.season, split.test) if is_scored else None
        self._run_stages(trainer, history, scored_plan, errors)

    def _choose_settings(self, history: Panel, plan: Plan) -> SimpleNamespace:
        is_pretrained, seasons = self.resolve_pretrained(), [round(season) for season in plan.seasons]
        return self._choose(
            horizon=plan.horizon,
            season=seasons if len(seasons) > 1 else plan.season,
            lookback=plan.lookback,
            point=plan.point,
            pretrained=is_pretrained,
            **asdict(Architecture()),
            **choose_training_defaults(history, plan, is_pretrained),
        )

    def _build_model(self, history: Panel, chosen: SimpleNamespace) -> keras.Model:
        architecture = Architecture(**{name: getattr(chosen, name) for name in asdict(Architecture())})
        columns = describe_columns(history, self.reader_.roles, self.plan_.holidays)
        model = network.build_model(
            architecture, chosen.dropout, history.targets.shape[1], columns, self.plan_.cycles
        )
        if chosen.pretrained:
            network.load_pretrained_weights(model)
        else:
            logger.info("Training from scratch, as pretrained=False or other recurrent layers require.")
        return model

    def _run_stages(
        self, trainer: Trainer, history: Panel, scored_plan: Plan, errors: np.ndarray | None
    ) -> None:
        """Train, score and train on. `errors` are `naive_errors` before the test part; None skips scoring."""
        split, inputs = trainer.split, rolling.inputs_of(history, self.plan_)
        scored_inputs = inputs.replace_plan(scored_plan)
        self.history_ = trainer.run_first_stage(scored_inputs)
        self.validation_loss_ = trainer.validation_loss
        if errors is not None:
            windows, roles = split.get_test_windows(inputs), self.reader_.roles
            test = rolling.forecast_windows(self._predict_batch, scored_inputs, windows, roles)
            self._keep_scores(score_forecasts(scored_inputs, *test, errors))
            sizes = np.diff([0, split.validation.sum(), split.test.sum(), split.end.sum()]).tolist()
            self.metrics_["details"]["steps"] = dict(
                zip(("training", "validation", "test"), sizes, strict=True)
            )
        trainer.run_second_stage(inputs, scored_inputs)
        if trainer.update_fraction == 0 and self._earlier is None:
            notices.warn_of_unused_covariates(self.reader_.roles, self.chosen_["epochs"])

    def _keep_scores(self, result: Backtest) -> None:
        self.holdout_ = result
        self._set_metrics(
            result.metrics["model"],
            result.metrics["baseline"],
            points=result.count,
            **result.comparison.to_details(),
        )
        self.metrics_["details"]["baseline"] = result.baseline_name

    def _copy_before(self, stops: Any, reader: LongFrameReader, panel: Panel, plan: Plan) -> Self:
        logger.info(
            "Training a copy on the data before the origin, so that it has not seen what it forecasts."
        )
        copy = clone(self).set_params(horizon=plan.horizon, point=plan.point)
        with copy._fitting():
            copy._learn(reader, panel.cut(0, np.minimum(stops, panel.ends)), is_scored=False)
        return copy

    @cached_property
    def _predict_batch(self) -> Predict:  # type: ignore[override]
        return create_predictor(self.model_, self.plan_.is_legacy)

    def _reader(self) -> LongFrameReader:
        return self.reader_.apply_overrides(ReaderSettings.from_attributes(self))

    def _read(self, frame: pd.DataFrame | None) -> Panel:
        if frame is None:
            return self.recent_.panel
        return self._continue_history(self._reader().read(self._load_input(frame)))

    def _continue_history(self, panel: Panel) -> Panel:
        return self.recent_.continued_by(panel, self.plan_, zero_gaps=self.reader_.gaps == "zero")

    def _read_future(self, frame: pd.DataFrame | Path | None) -> Panel | None:
        return None if frame is None else self._reader().read_future(self._load_input(frame))

    def _forecast(self, history: Panel, future: Panel | None, plan: Plan) -> pd.DataFrame:
        panel = self._last_windows(history, future, plan)
        forecasts = self._forecast_last_steps(panel, plan)
        notices.warn_of_blank_forecasts(forecasts, panel)
        return forecasts.frame()

    def _last_windows(self, history: Panel, future: Panel | None, plan: Plan) -> Panel:
        """Each series' last look-back, and the horizon after it."""
        panel = notices.with_history(history)
        check_size(len(panel.lengths) * len(plan.never_negative), plan.horizon)
        panel = panel.cut(np.maximum(panel.ends - plan.lookback, 0), panel.ends + plan.horizon)
        if future is not None:
            panel = panel.filled_from(future, panel.find_in(future), names=("future",))
        notices.check_future(panel, plan, self.reader_.roles)
        return panel

    def _forecast_last_steps(self, panel: Panel, plan: Plan) -> Forecasts:
        """Forecast the last `plan.horizon` steps of each series from the steps before them."""
        inputs = WindowInputs(panel, plan)
        return rolling.forecast(self._predict_batch, inputs, inputs.list_last_examples(), self.reader_.roles)

    def _serving(self) -> Serving:
        return serving.make_serving(
            self.model_,
            self.recent_.panel,
            self.reader_.roles,
            self._resolve_plan(),
            self._forecast_last_steps,
        )

    def _state(self) -> dict[str, Any]:
        own = {"plan": asdict(self.plan_), "reader": self.reader_.to_json()}
        return super()._state() | own | {"recent": self.recent_.state(), "holdout": self.holdout_.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.plan_, self.reader_ = Plan.from_json(state["plan"]), LongFrameReader.from_json(state["reader"])
        self.recent_ = Recent.restored(state["recent"], self.reader_.axis)
        self.holdout_ = Backtest.restored(state["holdout"], self.reader_.roles, self.reader_.axis)
