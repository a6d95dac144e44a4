"""`AudioClassifier`: from sound files or waveforms to calibrated labels."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import fft
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data import wav
from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.directories import SplitData, read_class_directory
from lstm_toolkit.data.examples import Examples, as_groups, content_keys
from lstm_toolkit.data.limits import up_to
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.paths import expand_path
from lstm_toolkit.tasks.audio import inputs as audio_inputs
from lstm_toolkit.tasks.audio.features import LogMel
from lstm_toolkit.tasks.audio.settings import AudioClassifierSettings
from lstm_toolkit.tasks.classification.labels import read_labels
from lstm_toolkit.tasks.sequence import baseline, learning
from lstm_toolkit.tasks.sequence.classifier import PathsClassifier

logger = logging.getLogger(__name__)

_SPEECH_RATE = 16_000
_FRAMES_AT_ONCE, _SAMPLES_AT_ONCE = 4096, 8_000_000
_CEPSTRAL_COEFFICIENTS = 13


class AudioClassifier(AudioClassifierSettings, PathsClassifier):
    """The sequence classifier's network, behind a log-mel spectrogram.

        model = AudioClassifier().fit(paths, labels)
        model.predict(["yes.wav", (waveform, 44_100)])

    `fit` also takes a folder with a folder for each class, or a table of paths and labels, alone.
    `AudioClassifierSettings` lists the arguments.

    Attributes:
        sample_rate_: The rate of the waveforms that `model_` and the export take.
        waveform_rate_: The rate at which `predict` reads a waveform that comes without one, if any.
        rate_is_known_: False if training had only such waveforms, and no `sample_rate`.
        columns_: The `path`, `label` and `group` columns, if it was fitted on a table.
    """

    baseline_name = "extra trees on statistics of MFCCs"
    stored = (*PathsClassifier.stored, "sample_rate_", "waveform_rate_", "rate_is_known_", "columns_")
    sample_rate_: int
    waveform_rate_: float | None
    rate_is_known_: bool
    columns_: dict[str, Any]

    def read(self, path: Path) -> pd.DataFrame | SplitData[pd.DataFrame]:
        if (path := expand_path(path)).is_dir():
            return read_class_directory(path, wav.SUFFIXES, partial(audio_inputs.tag_listing, path))
        return pd.concat(self._tables(path))

    def _given(self, X: Any, y: Any = None, groups: Any = None, labelled: bool = True) -> Examples:
        if isinstance(X, str | Path) and not labelled:  # Every file is predicted, whatever its directory.
            X = pd.concat(self._tables(Path(X)))
        return super()._given(Path(X) if isinstance(X, str) else X, y, groups, labelled)

    def _tables(self, path: Path) -> Iterator[pd.DataFrame]:
        return audio_inputs.read_clips(path, self._create_reader())

    def _waveforms(self, clips: list) -> Iterator[np.ndarray]:
        return audio_inputs.waveforms(clips, self.sample_rate_, self.waveform_rate_, self.rate_is_known_)

    def _examples(self, X: Any, y: Any, groups: Any, labelled: bool) -> Examples:
        learning_now = not hasattr(self, "sample_rate_")
        if isinstance(X, pd.DataFrame):
            columns = self._columns_of(X, labelled and y is None, learning_now)
            y = X[columns["label"]] if labelled and y is None else y
            if learning_now and "columns" not in X.attrs:
                self.columns_ = columns
            if learning_now and groups is None and columns["group"] is not None:
                groups = X[columns["group"]] if X[columns["group"]].nunique() > 1 else None
            X = audio_inputs.clips_of(X[columns["path"]], X.attrs.get("folder"))
        clips = list(X)
        if labelled and not clips:
            raise InputError("There are no clips.")
        targets = read_labels(y, len(clips)) if labelled else None
        if learning_now:
            self._settle_rates({audio_inputs.own_rate(clip) for clip in clips})
        waveforms = object_array(list(self._waveforms(clips)))
        keys = content_keys(waveform.tobytes() for waveform in waveforms)
        names = object_array(
            [str(clip) if isinstance(clip, str | Path) else at + 1 for at, clip in enumerate(clips)]
        )
        return Examples(waveforms, keys, targets, as_groups(groups, len(clips)), names=names)

    def _columns_of(self, frame: pd.DataFrame, with_label: bool, with_group: bool) -> dict[str, Any]:
        known = {"path": self.path, "label": self.label} | (self._known_columns() or {})
        return audio_inputs.find_columns(frame, known | {"group": with_group and self.group}, with_label)

    def _settle_rates(self, given: set) -> None:
        """The lowest rate decides: above it, a band's silence would tell how a clip was recorded."""
        if self._earlier:
            for name in ("sample_rate_", "waveform_rate_", "rate_is_known_"):
                setattr(self, name, getattr(self._earlier, name))
            return
        rates = given - {None}
        self.rate_is_known_ = bool(self.sample_rate or rates)
        self.sample_rate_ = int(self.sample_rate or min([_SPEECH_RATE, *rates]))
        if self.sample_rate or not rates:
            self.waveform_rate_ = self.sample_rate_
        else:
            self.waveform_rate_ = float(min(rates)) if len(given) == 1 else None
        if self.rate_is_known_:
            logger.info("The model takes sound at %d Hz.", self.sample_rate_)
        else:
            logger.info(
                "Taking the waveforms to be at %d Hz. Set sample_rate= if they are not.", _SPEECH_RATE
            )

    def _spectrograms(self, layer: LogMel, waveforms: np.ndarray) -> np.ndarray:
        inputs = keras.Input((None,))
        padded = learning.each_output(
            keras.Model(inputs, layer(inputs)), waveforms, 0, _FRAMES_AT_ONCE * layer.hop
        )
        return object_array([x[: layer.frames_in(clip)] for x, clip in zip(padded, waveforms, strict=True)])

    def _fit_encoded(self, examples: Examples, training: np.ndarray, validation: np.ndarray) -> None:
        # The spectrogram has nothing to learn, so it is computed once and joins the model afterwards.
        log_mel = LogMel(self.sample_rate_, self.mels, name="log_mel")
        self._fit_sequences(
            replace(examples, inputs=self._spectrograms(log_mel, examples.inputs)),
            training,
            validation,
            own_scale=False,
            sample_rate=self.sample_rate_,
        )
        waveform = keras.Input((None,), name="waveform")
        self.model_ = keras.Model(waveform, self.model_(log_mel(waveform)))

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return learning.run(
            self._predict_batch, inputs, 0, _FRAMES_AT_ONCE * self.model_.get_layer("log_mel").hop
        )

    def _baseline_features(self, inputs: np.ndarray) -> np.ndarray:
        spectrograms = self._spectrograms(self.model_.get_layer("log_mel"), inputs)
        return baseline.summaries(
            object_array([fft.dct(x)[:, :_CEPSTRAL_COEFFICIENTS] for x in spectrograms])
        )

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        check_is_fitted(self)
        if path is None or future is not None:
            raise InputError(
                "This model needs a sound file, a folder or a table as --data, and takes no --future."
            )
        column = None
        for table in self._tables(path):
            column = column or self._columns_of(table, False, False)["path"]
            waveforms = self._waveforms(audio_inputs.clips_of(table[column], table.attrs["folder"]))
            found = [self._outputs(object_array(part)) for part in up_to(_SAMPLES_AT_ONCE, waveforms, len)]
            rows = table.dropna(axis=1, how="all") if "columns" in table.attrs else table
            yield self._prediction_table(rows, np.concatenate(found))

    def _serving(self) -> Serving:
        sample = np.random.default_rng(0).normal(0, 0.1, (2, self.sample_rate_ // 2)).astype(np.float32)
        sample[1, self.sample_rate_ // 5 :] = 0
        return Serving(
            function=lambda waveform: (
                self._served(self.model_(waveform))
                | {"sample_rate": tf.fill(tf.shape(waveform)[:1], self.sample_rate_)}
            ),
            inputs={"waveform": tf.TensorSpec([None, None])},
            sample={"waveform": sample},
            expected={"probabilities": self._outputs(object_array([np.trim_zeros(x, "b") for x in sample]))},
            derive=[
                lambda outputs: {"sample_rate": np.full(len(outputs["probabilities"]), self.sample_rate_)}
            ],
        )
