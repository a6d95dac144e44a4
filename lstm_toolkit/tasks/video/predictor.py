"""`FramePredictor`: the next frames of a clip."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.frames import ARRAYS, Place, check_amount, read_frames, write_frames
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.layers import fast_paths
from lstm_toolkit.messages import speaking
from lstm_toolkit.paths import expand_path
from lstm_toolkit.runs.outputs import write_output_directory
from lstm_toolkit.tasks.base import Estimator
from lstm_toolkit.tasks.settings import check_value, declaration
from lstm_toolkit.tasks.video import scoring
from lstm_toolkit.tasks.video.clips import Clips, as_clips, opened, unpack
from lstm_toolkit.tasks.video.learning import Plan, Window, choose_window, squared_error
from lstm_toolkit.tasks.video.network import build_model
from lstm_toolkit.tasks.video.serving import serving
from lstm_toolkit.tasks.video.settings import FramePredictorSettings
from lstm_toolkit.tasks.video.units import Units, scales
from lstm_toolkit.training import loop

logger = logging.getLogger(__name__)

_VALIDATION_SHARE, _MOST_VALIDATION_VALUES = 0.1, 2_000_000
_PATCHES_AT_ONCE, _VALUES_AT_ONCE = 8192, 1 << 24


class FramePredictor(FramePredictorSettings, Estimator):
    """Predicts the next frames of a clip with convolutional LSTMs.

        model = FramePredictor().fit(clips)
        frames = model.predict(clips[0], steps=5)

    A clip is `(time, height, width, channels)`. Each method takes one, an array or a list or a dict of
    them, or the path of a folder of images or of NumPy's files. `FramePredictorSettings` has the arguments.
    """

    baseline_name = "repeat the last frame"
    headline_metric = ("mse", -1)
    answers_in_files = True
    stored = (*Estimator.stored, "units_", "seen_")

    units_: Units
    seen_: np.ndarray  # `movements_in` the training clips
    shown_: list[dict[str, Any]]  # test frames for the report; the user's data, so no run or pickle has them

    def read(self, path: Path) -> dict[Place, np.ndarray]:
        return self._opened(path)

    def _opened(self, given: Any, last: int | None = None) -> Any:
        return opened(given, last=last, colour=hasattr(self, "units_") and self.units_.channels == 3)

    def fit(self, clips: Any, y: None = None, groups: Any = None) -> Self:
        """Train. Clips of one of `groups` stay on one side of the validation split."""
        if y is not None:
            raise InputError("A FramePredictor learns from the clips' own later frames. Leave y out.")
        with self._fitting():
            everything = as_clips(self._opened(clips), groups)
            self._learn(everything, self._window_for(everything))
        return self

    def _window_for(self, clips: Clips) -> Window:
        return choose_window(clips, self.context, self.steps)

    def _validation_split(self, clips: Clips, window: Window) -> tuple[Clips, Clips]:
        return clips.apart_for_scoring(_VALIDATION_SHARE, self.seed + 1, sum(window))

    def _learn(self, clips: Clips, window: Window) -> None:
        self.units_, self.fingerprint_ = Units.of(clips.inputs), clips.digest()
        self.seen_ = np.unique(clips.hash_movements())
        training, validation = self._validation_split(clips, window)
        plan = Plan(training, window, self.patch, self.batch_size)
        chosen = self._choose(
            **window._asdict(), patch=plan.patch, batch_size=plan.batch_size, epochs=plan.epochs,
            units=64 if plan.patch > 2 else 32, layers=2, dropout=0.0, learning_rate=0.005,
        )  # fmt: skip
        design = {
            name: self.chosen_[name]
            for name in ("cell", "units", "layers", "kernel_size", "patch", "dropout")
        }
        design |= {"steps": plan.steps} | scales(training.inputs)
        self.model_ = build_model(design)
        cases = len(validation) and scoring.thinned(
            scoring.cases_of(validation, window), _MOST_VALIDATION_VALUES
        )
        validate = (lambda: scoring.score(self._predict, cases)[0]["mse"]) if cases else None
        schedule = loop.Schedule(chosen.epochs, plan.batches_an_epoch, chosen.learning_rate, self.seed)
        self.history_ = loop.fit(
            self.model_, squared_error(design["change"]), plan.batches, schedule, validate
        )
        self.validation_loss_ = min(epoch.get("validation", np.inf) for epoch in self.history_)

    def hold_out(self, clips: Clips, window: Window) -> tuple[Clips, Clips]:
        """Split off `test_size` of the frames."""
        training, testing = clips.apart_for_scoring(self.test_size, self.seed, sum(window))
        if not len(testing):
            raise InputError(
                f"The {clips.lengths.sum()} frames are too few or too alike to hold some out for testing. "
                "Add frames, or give test data of its own with --test."
            )
        return training, testing

    def train(self, data: Any, test: Any = None) -> Self:
        with self._fitting():
            clips = as_clips(self._opened(data))
            window = self._window_for(clips)
            training, testing = (
                self.hold_out(clips, window) if test is None else (clips, as_clips(self._opened(test)))
            )
            units = Units.of(training.inputs)
            for clip in testing.inputs:  # A test that does not fit is refused before training.
                units.factor(clip)
            cases = scoring.cases_of(testing, window)
            unit_ids = np.repeat(testing.get_unit_ids(), scoring.count_cases(testing, window))
            if test is not None:
                unseen = self._find_unseen_cases(training, testing, window)
                cases, unit_ids = [cases[index] for index in unseen], unit_ids[unseen]
            frames = {"training_frames": training.lengths.sum(), "test_frames": testing.lengths.sum()}
            logger.info("Training on %d frames; %d more are held out for the test.", *frames.values())
            self._learn(training, window)
            scores, errors = self._score(testing, cases, count_seen=test is None)
            self.shown_ = scoring.examples(self._predict, cases, errors)
            comparison = scoring.compare_cases(cases, errors, unit_ids)
            self._set_metrics(scores, scores.pop("baseline"), **frames, **comparison.to_details())
        return self

    def _find_unseen_cases(self, training: Clips, testing: Clips, window: Window) -> np.ndarray:
        """Return the indices of the test's cases that neither repeat training frames nor nearly copy them."""
        cases = scoring.cases_of(testing, window)
        is_copy = np.repeat(testing.find_copies_of(training), scoring.count_cases(testing, window))
        unseen = scoring.find_unseen_cases(cases, training.hash_movements())
        unseen = unseen[~is_copy[unseen]]
        if not len(unseen):
            raise InputError(
                "All test windows repeat frames of the training clips. "
                "Pass other clips as `test` (--test), or omit it to hold out part of the data."
            )
        if len(unseen) < len(cases):
            logger.warning(
                "%d of %d test windows repeat training frames, and are not scored.",
                len(cases) - len(unseen),
                len(cases),
            )
        return unseen

    def evaluate(self, clips: Any, /) -> dict[str, Any]:
        """Errors over `steps` frames, in the clips' units. Those of the baseline are under `baseline`."""
        check_is_fitted(self)
        with speaking(self.verbose):
            testing = as_clips(self._opened(clips))
            for clip in testing.inputs:
                self.units_.factor(clip)
            cases = scoring.cases_of(testing, Window(self.chosen_["context"], self._steps(None)))
            return self._score(testing, cases, count_seen=True)[0]

    def _score(
        self, clips: Clips, cases: list[scoring.Case], count_seen: bool
    ) -> tuple[dict[str, Any], np.ndarray]:
        """Return the metrics and each case's error. Without `count_seen`, the cases have no seen frames."""
        scores, errors = scoring.score(self._predict, cases)
        seen = int(np.isin(clips.hash_movements(), self.seen_).sum()) if count_seen else 0
        summary = f"Scored on {len(cases)} predictions of up to {len(scores['by_step']['mse'])} frames."
        if seen:
            summary += f" Of the {clips.lengths.sum()} frames, {seen} were seen in training."
        return scores | {"frames_seen": seen, "summary": f"{summary} {clips.note or ''}".strip()}, errors

    def _steps(self, steps: int | None) -> int:
        steps = self.steps if steps is None else steps
        check_value(declaration(FramePredictorSettings, "steps"), steps)
        return int(steps or self.chosen_["steps"])

    def predict(self, clips: Any, steps: int | None = None) -> Any:
        """The `steps` frames after each clip, in the form and units in which the clips came.

        uint8 gives uint8, and any other numbers float32. A path gives a dict, by the clips' names.
        """
        check_is_fitted(self)
        steps, context = self._steps(steps), self.chosen_["context"]
        with speaking(self.verbose):
            given = self._opened(clips, context)
        arrays, as_given = unpack(given)
        size = sum(clip[0].size * (1 if clip.dtype == np.uint8 else 4) for clip in arrays)
        check_amount("The answer", steps * len(arrays), steps * size)
        answers = as_given(self._predict([clip[-context:] for clip in arrays], steps))
        return answers if given is clips else {str(place): frames for place, frames in answers.items()}

    def _predict(self, clips: list[np.ndarray], steps: int) -> list[np.ndarray]:
        factors, by_shape = list(map(self.units_.factor, clips)), defaultdict(list)
        for number, clip in enumerate(clips):
            by_shape[clip.shape].append(number)
        answers = {}
        for (time, height, width, channels), numbers in by_shape.items():
            by_states = _PATCHES_AT_ONCE * self.chosen_["patch"] ** 2 // (height * width)
            at_once = max(1, min(by_states, _VALUES_AT_ONCE // ((time + steps) * height * width * channels)))
            for batch in np.split(numbers, range(at_once, len(numbers), at_once)):
                frames = np.stack(
                    [np.float32(clips[number]) * np.float32(factors[number]) for number in batch]
                )
                for number, predicted in zip(batch, self._roll(frames, steps), strict=True):
                    answers[number] = self.units_.answer(
                        predicted, factors[number], clips[number].dtype == np.uint8
                    )
        return [answers[number] for number in range(len(clips))]

    @cached_property
    def _roll(self) -> Callable[[np.ndarray, int], np.ndarray]:
        specs = tf.TensorSpec(self.model_.input.shape), tf.TensorSpec([], tf.int32)
        with fast_paths(True):
            traced = tf.function(self.model_.layers[-1].roll, autograph=False).get_concrete_function(*specs)
        return lambda frames, steps: traced(tf.constant(frames), tf.constant(steps)).numpy()

    def predict_file(
        self, path: Path | None, future: Path | None = None, folder: Path | None = None
    ) -> Iterator[pd.DataFrame]:
        """Write the next frames into `folder`, as the clips were stored, and yield the files' names."""
        if future is not None:
            raise InputError("--future is for forecasts. Leave it out.")
        if path is None or folder is None:
            raise InputError("Give the clips with --data, and a directory for their next frames with --out.")
        path, folder = expand_path(path), expand_path(folder)
        if folder.suffix.lower() in (*ARRAYS, ".csv", ".png"):
            raise InputError(f"--out {folder} must name a directory, in which the frames will be written.")
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"--out {folder} contains the input {path}. Choose another directory.")
        rows = []
        with write_output_directory(folder, "frames") as draft:
            for place, clips in read_frames(path, self.chosen_["context"], self.units_.channels == 3):
                names = write_frames(draft, place, self.predict({place: clips})[place])
                rows += [(str(place), str(folder / name)) for name in names]
        yield pd.DataFrame(rows, columns=["clip", "file"])

    def _serving(self) -> Serving:
        return serving(self)

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state | {"units_": Units(*state["units_"])})
