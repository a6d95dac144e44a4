"""What every estimator has: scikit-learn's contract, runs on disk, export, and the command line's hooks."""

import copy
import inspect
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Self
from zipfile import BadZipFile

import keras
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.messages import progress, speaking
from lstm_toolkit.paths import expand_path
from lstm_toolkit.runs import folder as run_folder
from lstm_toolkit.runs import state as run_state
from lstm_toolkit.runs.migrations import StoredRun, migrate_run
from lstm_toolkit.streaming.stream import Stepper, Stream
from lstm_toolkit.tasks import continuing, exporting
from lstm_toolkit.tasks.core.comparison import format_verdict, get_comparison
from lstm_toolkit.tasks.core.reading import ReaderMixin
from lstm_toolkit.tasks.explanation import Explanation
from lstm_toolkit.tasks.folds import Folds
from lstm_toolkit.tasks.settings import Settings, task_module
from lstm_toolkit.training import loop
from lstm_toolkit.training.cluster import is_chief
from lstm_toolkit.training.distribution import choose_strategy
from lstm_toolkit.training.fork import check_runtime_not_inherited
from lstm_toolkit.training.prediction import Predictor

_MODEL_FILE = "model.keras"
# Settings that only direct the next `fit`. A trained model stays usable after they change.
_TRAINING_PARAMS = ("epochs", "batch_size", "learning_rate", "seed", "test_size", "refit", "mirror")
_TEST_ROW_ATTRIBUTES = ("tested_", "shown_")  # raw test rows, which only the report needs


class StaleModelError(InputError, NotFittedError):
    """A setting that the trained model depends on has changed since `fit`."""


class Estimator(Settings, ReaderMixin, BaseEstimator, ABC):
    """A task's estimator derives from its settings dataclass first, and then from this class.

    Attributes:
        model_: The Keras model.
        chosen_: The settings, with those that were None as the data decided them.
        history_: Each epoch's `loss`, `validation` and `seconds`.
        validation_loss_: The model's loss on its validation data, by which sweeps compare settings.
        metrics_: After `train`: `model` and `baseline`, each a map of metric to value, and `details`.
        fingerprint_: A digest of the training data.
    """

    baseline_name: ClassVar[str]
    headline_metric: ClassVar[tuple[str, int]]  # its name, and 1 if higher is better or -1
    # Whether `predict_file` also takes the folder --out, writes its answers there, and yields their list.
    answers_in_files: ClassVar[bool] = False
    # Learnt attributes that a run stores as they are; see `runs.state` for the types that it takes.
    stored: ClassVar[tuple[str, ...]] = (
        "chosen_",
        "history_",
        "validation_loss_",
        "metrics_",
        "fingerprint_",
    )

    model_: keras.Model
    chosen_: dict[str, Any]
    history_: list[dict[str, float]]
    validation_loss_: float
    metrics_: dict[str, Any]
    fingerprint_: str
    _earlier: Any = None  # during a fit with `warm_start`, the estimator as it was
    _fitted_params: dict[str, Any] | None = None  # the settings at the end of `fit`, as JSON values
    _fitted_columns: dict[str, Any] | None = None  # `columns_` at the end of `fit`

    @abstractmethod
    def train(self, data: Any, test: Any = None) -> Self:
        """Fit, and set `metrics_` beside the baseline's: on `test`, or else on a held-out part of `data`."""

    @abstractmethod
    def evaluate(self, data: Any, /) -> dict[str, Any]:
        """The model's metrics on `data`. Values that are not numbers are details."""

    @abstractmethod
    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        """The rows that the `predict` command writes, a chunk at a time."""

    def folds(self, data: Any, count: int | None, test_apart: bool) -> Folds:
        """How a sweep validates on `data`. With `test_apart`, none of it is kept back for the test."""
        return task_module(self.public_name(), "folds").make_folds(self, data, count, test_apart)

    @abstractmethod
    def _serving(self) -> Serving:
        """What the SavedModel computes."""

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Wrap a `fit`: check the settings, forget any earlier fit, seed the weights and show progress."""
        self.check()
        check_runtime_not_inherited()
        is_warm = self.warm_start and self._has_model()
        before = vars(self).copy() if is_warm else {}
        if is_warm:
            unchecked = copy.copy(self)
            unchecked._fitted_params = None  # `snapshot` decides which settings a warm start may change.
            self._earlier = continuing.snapshot(unchecked)
        self._forget()
        outer_state = random.getstate()
        random.seed(int(self.seed))  # Keras draws the seeds of its layers from here.
        try:
            with speaking(self.verbose), loop.distributed(choose_strategy(self.mirror)):
                yield
            self._record_fitted_params()
        except BaseException:
            self._forget()
            self.__dict__.update(before)
            raise
        finally:
            self.__dict__.pop("_earlier", None)
            random.setstate(outer_state)

    def _record_fitted_params(self) -> None:
        self._fitted_params = run_state.plain(self.get_params())
        self._fitted_columns = dict(getattr(self, "columns_", None) or {})

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name in self._cached()]:
            delattr(self, name)
        for name in ("_fitted_params", "_fitted_columns"):
            self.__dict__.pop(name, None)

    @classmethod
    def _cached(cls) -> set[str]:
        return {
            name
            for base in cls.__mro__
            for name, value in vars(base).items()
            if isinstance(value, cached_property)
        }

    def _choose(self, **defaults: Any) -> SimpleNamespace:
        """Return the settings with `defaults` in place of None, and keep them as `chosen_`."""
        given = {
            name: value
            for name, value in self.get_params().items()
            if value is not None or name not in defaults
        }
        self.chosen_ = run_state.plain(defaults | given)
        return SimpleNamespace(**self.chosen_)

    def _set_metrics(self, model: dict[str, Any], baseline: dict[str, Any], **details: Any) -> None:
        """Keep as metrics the numbers that both have. Whatever else the model has is a detail."""
        model, baseline = run_state.plain(model), run_state.plain(baseline)
        shared = [
            name for name, value in model.items() if name in baseline and isinstance(value, float | None)
        ]
        self.metrics_ = {
            "model": {name: model.pop(name) for name in shared},
            "baseline": {name: baseline[name] for name in shared},
            "details": {"baseline": self.baseline_name} | model | run_state.plain(details),
        }

    def set_params(self, **params: Any) -> Self:
        """Change settings. On a trained estimator, those in `adjustable` take effect at once.

        Those of the training loop, such as `epochs`, apply to the next `fit`. After a change to any other,
        such as `units`, using the model raises an error until it is fitted again or the change is undone.
        """
        previous = run_state.plain(self.get_params())
        super().set_params(**params)
        changes = {
            name: value
            for name, value in params.items()
            if name in self.adjustable and name != "verbose" and run_state.plain(value) != previous[name]
        }
        if changes:
            for name in self._cached():
                self.__dict__.pop(name, None)
            self._replace_columns(changes)
        return self

    def _replace_columns(self, changes: dict[str, Any]) -> None:
        """Use the columns that `changes` names. None restores the column that training used."""
        if columns := getattr(self, "columns_", None):
            fitted = self._fitted_columns or columns
            changes = {role: fitted.get(role) if name is None else name for role, name in changes.items()}
            self.columns_ = {role: changes.get(role, name) for role, name in columns.items()}

    def adjust(self, **changes: Any) -> Self:
        """Change settings of a trained estimator. A column named here replaces the one found in training."""
        self._replace_columns(changes)
        return self.set_params(**changes)

    def _check_fitted_params(self) -> None:
        """Raise `StaleModelError` if a setting has changed since `fit` to a value that cannot take effect."""
        fitted = self._fitted_params or {}
        changed = [name for name, value in fitted.items() if run_state.plain(getattr(self, name)) != value]
        for name in changed:
            value = run_state.plain(getattr(self, name))
            is_allowed = name in (*self.adjustable, *_TRAINING_PARAMS, "warm_start")
            if not is_allowed and value != self.chosen_.get(name, fitted[name]):
                raise StaleModelError(
                    f"{name}={value!r} was set after training, and the model was trained with "
                    f"{name}={self.chosen_.get(name, fitted[name])!r}. Call fit() or train() again, or undo "
                    f"the change with set_params({name}={fitted[name]!r})."
                )
        if changed:
            try:
                self.check()
            except InputError as error:  # The notebook display handles only `NotFittedError`.
                raise StaleModelError(str(error)) from None

    def verdict(self) -> str:
        """Return one sentence on the model against its baseline, from the paired test in `train`."""
        check_is_fitted(self)
        if not hasattr(self, "metrics_"):
            raise InputError("verdict() needs held-out scores, which fit() does not compute. Call train().")
        name = self.headline_metric[0]
        values = (self.metrics_[side][name] for side in ("model", "baseline"))
        return format_verdict(get_comparison(self.metrics_), self.baseline_name, name, *values)

    def explain(self, X: Any = None, **options: Any) -> list[Explanation]:
        """Share out each prediction among its tokens, or its steps and features, by integrated gradients.

        `X` is what `predict` takes. A classifier explains the likeliest label, or `label=`. A forecaster
        takes `future=`, and explains the mean over the horizon, or `step=` steps ahead.
        """
        return list(self.explanations(X, **options))

    def explanations(self, X: Any = None, **options: Any) -> Iterator[Explanation]:
        """`explain`, one at a time."""
        check_is_fitted(self)
        allowed = list(inspect.signature(self._explainer).parameters)[1:]
        if wrong := [key for key in options if key not in allowed]:
            raise InputError(f"A {self.public_name()} explains with {' or '.join(allowed)}, not {wrong[0]}.")
        if "future" in options:
            options["future"] = self._load_input(options["future"])
        explanations = self._explainer(self._load_input(X), **options)
        with speaking(self.verbose):
            bar = progress("Explaining", None, "predictions")
        with bar:
            for explanation in explanations:
                bar.update()
                yield explanation

    @classmethod
    def public_name(cls) -> str:
        """The name in `lstm_toolkit`, even of a user's subclass."""
        return next(base.__name__ for base in cls.__mro__ if base.__module__.startswith("lstm_toolkit."))

    def task_part(self, name: str, needed_for: str | None = None) -> Any:
        """The optional module `name` in this task's folder. It must exist if `needed_for` is given."""
        try:
            return task_module(self.public_name(), name)
        except ModuleNotFoundError as error:
            if not str(error.name).endswith(f".{name}"):
                raise
        if needed_for:
            raise InputError(f"A {self.public_name()} does not offer {needed_for}.")
        return None

    @cached_property
    def _explainer(self) -> Any:
        return self.task_part("explaining", "explanations").Explainer(self)

    @cached_property
    def _predict_batch(self) -> Predictor:
        return Predictor(self.model_)

    def _has_model(self) -> bool:
        """Whether there is a trained model, even one that the current settings do not match."""
        return "model_" in vars(self)

    def __sklearn_is_fitted__(self) -> bool:
        """Every use of the model calls `check_is_fitted`, so the settings are checked here too."""
        if not self._has_model():
            return False
        check_runtime_not_inherited()
        self._check_fitted_params()
        return True

    def __dir__(self) -> list[str]:
        """Omit cached properties, since scikit-learn's `dir` and notebook display evaluate every name."""
        names = set(object.__dir__(self)) - self._cached()
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        """Omit test rows, and cached properties: traced functions and lookup tables cannot be pickled."""
        omitted = {*self._cached(), *_TEST_ROW_ATTRIBUTES}
        return {name: value for name, value in super().__getstate__().items() if name not in omitted}

    def _state(self) -> dict[str, Any]:
        """Extend this and `_restore` for learnt objects that need turning into plain data."""
        state = {name: getattr(self, name) for name in self.stored if hasattr(self, name)}
        return state | self._get_schema_state()

    def _restore(self, state: dict[str, Any]) -> None:
        self._restore_schema(state)
        for name in state.keys() & set(self.stored):
            setattr(self, name, state[name])

    def save(self, folder: str | Path) -> None:
        """Write a run that `lstm_toolkit.load` opens. A run already there is kept beside it."""
        check_is_fitted(self)
        if is_chief():
            with run_folder.new_run(expand_path(folder)) as draft:
                self.write_run(draft)

    def write_run(self, folder: Path, **facts: Any) -> None:
        """Write the run's files into an existing folder, with `facts` added to the manifest."""
        exporting.require_sound(self.model_)
        self.model_.save(folder / _MODEL_FILE)
        run_state.write_state(folder, self._state())
        if hasattr(self, "metrics_"):
            run_folder.write_json(folder / "metrics.json", self.metrics_)
        # The run records how it was trained, and not what was set for a later `fit`.
        fitted = {
            name: value for name, value in (self._fitted_params or {}).items() if name in _TRAINING_PARAMS
        }
        own = {
            "estimator": self.public_name(),
            "settings": self.get_params() | fitted,
            "chosen": self.chosen_,
            "fingerprint": self.fingerprint_,
        }
        run_folder.write_manifest(folder, run_state.plain(own | facts), [_MODEL_FILE, *run_state.FILES])

    @classmethod
    def read_run(cls, folder: Path, manifest: dict[str, Any]) -> Self:
        try:
            run = StoredRun(manifest, run_state.read_state(folder))
            migrate_run(run, manifest[run_folder.FORMAT_KEY])
            estimator = cls(**run.manifest["settings"])
            estimator.model_ = keras.saving.load_model(folder / _MODEL_FILE, compile=False, safe_mode=True)
            estimator._restore(run.state)
            estimator._record_fitted_params()
        except (TypeError, ValueError, KeyError, BadZipFile) as error:
            raise InputError(f"{folder} holds something that this release will not load: {error}") from error
        return estimator

    def export(
        self, path: str | Path, format: str = "saved_model", quantize: bool = False, data: Any = None
    ) -> dict[str, Any] | None:
        """Write a folder that serves raw input without this package, and check it against `predict`.

        `format` is "saved_model", "onnx" or "litert". `quantize` stores LiteRT's weights in 8 bits, and
        returns the size and the metrics before and after: on `data`, a labelled table or a pair `(X, y)`.
        """
        check_is_fitted(self)
        return exporting.export(self, expand_path(path), format, quantize, data)

    def stream(self, streams: int | None = None) -> Stream:
        """Predict a step or a chunk at a time: for one stream, or for `streams` side by side."""
        check_is_fitted(self)
        return Stream(self._stepper, streams)

    @cached_property
    def _stepper(self) -> Stepper:
        return self.task_part("streaming", "stream(). Call predict on all the input so far").stepper(self)
