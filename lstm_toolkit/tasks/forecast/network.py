"""The forecasting network: raw windows in, forecasts in the user's units out.

    history -> transform -> candidates and their errors -> LSTM -> decoder -> intervals -> inverse transform

The LSTM and the decoder hold the pretrained weights. They depend on no season, horizon or window length.
"""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from scipy import stats

from lstm_toolkit.export.graph import inputs_of
from lstm_toolkit.layers import Bidirectional
from lstm_toolkit.layers.cells import register
from lstm_toolkit.tasks.forecast.candidates import NO_PERIOD
from lstm_toolkit.tasks.forecast.clock import Calendar
from lstm_toolkit.tasks.forecast.covariates import Column, CovariateAdapter, CovariateEncoder, RemoveEffects
from lstm_toolkit.tasks.forecast.decoder import MEAN, MEDIAN, QUANTILE_LEVELS, CandidateDecoder
from lstm_toolkit.tasks.forecast.evidence import CandidateEvidence
from lstm_toolkit.tasks.forecast.losses import ForecastLoss
from lstm_toolkit.tasks.forecast.settings import Architecture
from lstm_toolkit.tasks.forecast.transform import WindowStatistics, WindowTransform, invert_transform
from lstm_toolkit.tasks.networks import recurrent_layer

WEIGHTS_FILE = "pretrained.npz"
TARGET_EMBEDDING_SIZE = 4
MIN_WIDTH_ABOVE_FLOOR = 0.2  # the fraction of its distance from the median that an upper bound keeps above 0


@register
class ForecastOutput(keras.layers.Layer):
    """Turn the decoder's output into `(batch, outputs, origins * leads)` in the user's units.

    `selection`, `(batch, quantiles + 1, outputs)`, interpolates the outputs; see `create_selection`.
    `interval_scale` holds each target's calibration factor.
    """

    def __init__(self, target_count: int, **kwargs: object) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.interval_scale = self.add_weight((target_count,), "ones", trainable=False)

    def call(
        self, outputs: tf.Tensor, statistics: tf.Tensor, target: tf.Tensor, selection: tf.Tensor
    ) -> tf.Tensor:
        window = WindowStatistics.unpack(tf.cast(statistics, tf.float32), 3)
        outputs = tf.reshape(outputs, (tf.shape(outputs)[0], -1, MEAN + 1))
        median = outputs[:, :, MEDIAN, None]
        is_quantile = np.array(np.arange(MEAN + 1) < MEAN, "float32")
        distances = (outputs - median) * is_quantile * tf.gather(self.interval_scale, target)[:, None, None]
        # A constant history is continued exactly, with normal intervals of its assumed spread.
        normal = np.array([*stats.norm.ppf(QUANTILE_LEVELS), 0], "float32")
        distances = tf.where(window.varies > 0, distances, normal)
        points = (median * is_quantile + outputs * (1 - is_quantile)) * window.varies
        is_upper = (np.arange(MEAN + 1) > MEDIAN) * is_quantile
        lowest = tf.where(is_upper > 0, window.floor + MIN_WIDTH_ABOVE_FLOOR * distances, -1e9)
        selected = tf.maximum(points + distances, lowest) @ selection[:1]
        return invert_transform(tf.transpose(selected, (0, 2, 1)), statistics)

    def compute_output_spec(self, _: object, statistics: keras.KerasTensor, *__: object) -> keras.KerasTensor:
        return keras.KerasTensor((None, None, None), statistics.dtype)

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"target_count": self.interval_scale.shape[0]}


def create_selection(quantile_levels: Sequence[float], point: str) -> np.ndarray:
    """Return `ForecastOutput`'s matrix. It interpolates, or extrapolates, linearly in normal scores.

    With `point="mean"`, the mean takes the place of the level 0.5.
    """
    grid, scores = stats.norm.ppf(QUANTILE_LEVELS), stats.norm.ppf(quantile_levels)
    left = np.clip(np.searchsorted(grid, scores) - 1, 0, len(grid) - 2)
    fraction = (scores - grid[left]) / (grid[left + 1] - grid[left])
    selection = np.eye(MEAN + 1)[:, left] * (1 - fraction) + np.eye(MEAN + 1)[:, left + 1] * fraction
    if point == "mean":
        selection[:, scores == 0] = np.eye(MEAN + 1)[:, [MEAN]]
    return selection.astype("float32")


def create_periods(seasons: Sequence[float]) -> np.ndarray:
    """Return the `periods` input for up to three seasons, shortest first."""
    long = seasons[1] if len(seasons) > 1 else NO_PERIOD
    return np.array([seasons[0], long, seasons[-1]] if seasons else [NO_PERIOD] * 3, "float32")


def build_model(
    architecture: Architecture,
    dropout: float = 0.0,
    target_count: int = 1,
    columns: Mapping[str, Sequence[Column]] | None = None,
    cycles: Sequence[str] = (),
) -> keras.Model:
    """Build the network. `columns` maps `past`, `future` and `static` to their covariates.

    Of the inputs `periods`, `origin`, `lead` and `selection`, the first row applies to the whole batch.
    """
    specs = {
        "history": ((None,), "float64"),
        "is_nonnegative": ((), "float32"),
        "target": ((), "int32"),
        "periods": ((3,), "float32"),
        "origin": ((None,), "int32"),
        "lead": ((None, None), "int32"),
        "selection": ((MEAN + 1, None), "float32"),
    }
    columns = {role: covariates for role, covariates in (columns or {}).items() if covariates}
    specs |= {role: ((None, len(covariates)), "float32") for role, covariates in columns.items()}
    specs |= {"clock": ((None, 2), "float32")} if cycles else {}
    inputs = {name: keras.Input(shape, name=name, dtype=dtype) for name, (shape, dtype) in specs.items()}
    target, origin, lead = inputs["target"], inputs["origin"], inputs["lead"]

    values, observed, statistics = WindowTransform(name="transform")(
        inputs["history"], inputs["is_nonnegative"], origin
    )
    features = {}
    for role, covariates in columns.items():
        encoder = CovariateEncoder(
            [vars(column) for column in covariates], target_count, name=f"{role}_encoder"
        )
        features[role], effects = encoder(inputs[role], target)
        if role == "future":
            values, features["effects"] = RemoveEffects()(values, observed, statistics, effects)
    if cycles:
        features["calendar"] = Calendar(list(cycles), name="calendar")(inputs["clock"])
    if target_count > 1:
        features["target"] = keras.layers.Embedding(target_count, TARGET_EMBEDDING_SIZE)(target[:, None])

    evidence = CandidateEvidence(name="evidence")(
        values, observed, statistics, inputs["periods"], origin, lead
    )
    states, adapted = evidence["steps"], None
    if features:
        states, adapted = CovariateAdapter(name="adapter")(states, features, values, origin, lead)
    for depth in range(1, architecture.layers + 1):
        # A backward pass has read the steps after any origin but the last, so it serves that origin alone.
        is_pooled = architecture.bidirectional and depth == architecture.layers
        layer = recurrent_layer(
            architecture, use_bias=False, return_sequences=not is_pooled, name=f"recurrent_{depth}"
        )
        if architecture.bidirectional:
            layer = Bidirectional(layer, name=f"both_ways_{depth}")
        states = layer(states)
    outputs = CandidateDecoder(dropout, name="decoder")(states, evidence, statistics, origin, lead, adapted)
    forecasts = ForecastOutput(target_count, name="output")(outputs, statistics, target, inputs["selection"])
    return keras.Model(inputs, forecasts, name="forecaster")


def derive_loss_model(model: keras.Model) -> keras.Model:
    """Return a model on the same weights that also takes `actual`, and gives each window's loss."""
    actual = keras.Input((None, None), name="actual", dtype="float64")
    decoded = model.get_layer("decoder").output
    (_, evidence, statistics, *_), _ = inputs_of(decoded)
    outputs = ForecastLoss()(decoded, actual, evidence, statistics)
    return keras.Model({**model.input, "actual": actual}, outputs)


def _get_pretrained_variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.get_layer("recurrent_1").weights, *model.get_layer("decoder").weights]


def save_pretrained_weights(model: keras.Model, path: Path) -> None:
    np.savez_compressed(path, *(variable.numpy() for variable in _get_pretrained_variables(model)))


def load_pretrained_weights(model: keras.Model) -> None:
    with resources.files(__package__).joinpath(WEIGHTS_FILE).open("rb") as stream, np.load(stream) as arrays:
        for variable, array in zip(_get_pretrained_variables(model), arrays.values(), strict=True):
            variable.assign(array)
