"""Train the LSTM and the path of random filters. Sequences and speech, labels and numbers all share this."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd

from lstm_toolkit.data.batching import in_row_order, object_array, pad, prediction_batches, training_batches
from lstm_toolkit.data.examples import Examples
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import progress
from lstm_toolkit.tasks.sequence.network import default_shortening, lstm_features
from lstm_toolkit.tasks.sequence.preparation import Preparation, centre_and_scale
from lstm_toolkit.tasks.sequence.random_filters import draw_filters
from lstm_toolkit.tasks.sequence.references import typical_motion
from lstm_toolkit.tasks.sequence.ridge import fit_ridge
from lstm_toolkit.training import loop
from lstm_toolkit.training.prediction import Predictor

logger = logging.getLogger(__name__)

_FEW_ROWS, MANY_ROWS = 2500, 20_000
_ROWS_FOR_EARLY_STOPPING = 100  # Fewer validation rows would pick an epoch by luck.
_VALUES_FOR_SCALING, _VALUES_FOR_THRESHOLDS = 20_000_000, 1_000_000
_GROUPS_TO_TRUST = 8
_STRETCH = 0.15  # deviation of the logarithm of each quarter's speed


@dataclass
class Goal:
    """What a classifier or a regressor wants of both paths."""

    score_layer: keras.layers.Dense
    loss: Callable[[Any, Any], Any]
    judge: Callable[[np.ndarray, np.ndarray], float]  # the loss of `(scores, targets)` on validation rows
    as_matrix: Callable[[np.ndarray], np.ndarray]  # targets as `(rows, outputs)`, for ridge regression


@dataclass
class Paths:
    """The LSTM's scores, and then those of the filters if there are any."""

    inputs: Any
    scores: list
    validation_scores: list[np.ndarray]
    history: list[dict[str, float]]
    left_out: tuple[np.ndarray, np.ndarray] | None = None  # the filters' leave-one-out scores, and targets


def lengths_of(sequences: np.ndarray) -> np.ndarray:
    return np.fromiter(map(len, sequences), int, len(sequences))


def run(predict: Callable, sequences: np.ndarray, padding: float = np.nan, steps: int = 8192) -> np.ndarray:
    """Call `predict` on padded batches of about `steps` steps in all."""
    batches, results = prediction_batches(lengths_of(sequences), steps), []
    with progress("Predicting", len(sequences), "sequences") as bar:
        for batch in batches:
            results.append(predict(pad(sequences[batch], padding)))
            bar.update(len(batch))
    return in_row_order(results, batches)


def defaults(settings: Any, sequences: np.ndarray, outputs: int, may_stretch: bool) -> dict[str, Any]:
    """Settings that follow from the number and the length of the training sequences."""
    rows, length, plain = (
        len(sequences),
        max(1.0, np.median(lengths_of(sequences))),
        settings.network == "plain",
    )
    batch_size = settings.batch_size or int(np.clip(2 ** round(math.log2(0.7 * rows**0.5)), 16, 256))
    # With plenty of rows the LSTM needs no help, and predicts several times faster without.
    wants_filters = (
        not plain and settings.bidirectional is not False and rows * max(outputs, 100) <= 100 * MANY_ROWS
    )
    return {
        "units": 64 if rows <= MANY_ROWS else 128,
        "layers": 1,
        "bidirectional": not plain,
        "dropout": 0.3 if rows <= MANY_ROWS else 0.1,
        "batch_size": batch_size,
        "epochs": max(2, round(np.clip(4 * rows, 400, 3000) / math.ceil(rows / batch_size))),
        "learning_rate": 5e-3,
        "shorten": 1 if plain else default_shortening(length),
        "random_filters": (9600 if rows <= _FEW_ROWS else 2400) if wants_filters else 0,
        "own_scale": not plain and settings.bidirectional is not False,
        "augment": bool(may_stretch and not plain and length >= 32 and rows <= MANY_ROWS),
    }


def fit_paths(
    examples: Examples, training: np.ndarray, validation: np.ndarray, chosen: Any, goal: Goal
) -> Paths:
    sequences, rng = examples.inputs, np.random.default_rng(chosen.seed)
    steps = np.concatenate(_sample(sequences[training], _VALUES_FOR_SCALING, rng))
    if np.isnan(steps).all():
        raise InputError("The training sequences hold no values. Are those the right columns?")
    preparation = Preparation(
        *centre_and_scale(steps),
        chosen.own_scale,
        bool(np.isnan(steps).any()),
        typical_motion(sequences[training]).tolist(),
        name="preparation",
    )
    inputs = keras.Input((None, steps.shape[1]), name="sequences")
    prepared = channels, mask = preparation(inputs)
    network = keras.Model(inputs, goal.score_layer(lstm_features(channels, mask, chosen)))
    history, scores = train_network(network, examples, training, validation, chosen, goal)
    paths = Paths(inputs, [network.output], [scores], history)
    if chosen.random_filters and len(training) > 1:
        sample = _sample(sequences[training], _VALUES_FOR_THRESHOLDS, rng)
        padded = each_output(keras.Model(inputs, channels), sample, np.nan, 8192)
        shown = [x[: max(1, len(given))] for x, given in zip(padded, sample, strict=True)]
        filters = draw_filters(
            shown, preparation.views(), chosen.random_filters, not chosen.bidirectional, rng
        )
        _add_linear_path(
            paths, filters(*prepared), examples, rng.permutation(training)[:MANY_ROWS], validation, goal
        )
    return paths


def train_network(
    network: keras.Model,
    examples: Examples,
    training: np.ndarray,
    validation: np.ndarray,
    chosen: Any,
    goal: Goal,
) -> tuple[list[dict[str, float]], np.ndarray]:
    """Train the recurrent path. Returns its history, and its scores for the validation rows."""
    sequences, targets = examples.inputs, examples.targets
    lengths, predict = lengths_of(sequences[training]), Predictor(network) if len(validation) else None

    def batches(rng: np.random.Generator) -> Iterator[tuple]:
        for batch in training_batches(lengths, chosen.batch_size, rng):
            given = sequences[training[batch]]
            yield (
                pad([stretched(x, rng) for x in given] if chosen.augment else given, np.nan),
                targets[training[batch]],
            )

    def validation_scores() -> np.ndarray:
        return run(predict, sequences[validation]) if predict else np.zeros((0, goal.score_layer.units))

    def validate() -> float:
        return goal.judge(validation_scores(), targets[validation])

    schedule = loop.Schedule(
        chosen.epochs, math.ceil(len(training) / chosen.batch_size), chosen.learning_rate, chosen.seed
    )
    stops_early = len(validation) >= _ROWS_FOR_EARLY_STOPPING
    history = loop.fit(network, goal.loss, batches, schedule, validate if stops_early else None)
    return history, validation_scores()


def trust_in(examples: Examples, validation: np.ndarray) -> float:
    """How far the validation rows may decide the mix of the paths, from 0 to 1.

    One subject's rows are a single sample of how the LSTM meets a new subject. With few such samples, the
    mix falls back on the filters, which are linear and go on to learn from every group.
    """
    groups = np.inf if examples.groups is None else len(pd.unique(examples.groups[validation]))
    return min(1.0, groups / _GROUPS_TO_TRUST)


def filter_features(inputs: Any, shares: Any, sequences: np.ndarray) -> np.ndarray:
    return run(Predictor(keras.Model(inputs, shares)), sequences, steps=2048)


def each_output(model: keras.Model, sequences: np.ndarray, padding: float, steps: int) -> np.ndarray:
    """For a model whose outputs have a time axis: an object array of them, still padded."""
    predict = Predictor(model)
    return run(lambda batch: object_array(list(predict(batch))), sequences, padding, steps)


def _add_linear_path(
    paths: Paths, shares: Any, examples: Examples, training: np.ndarray, validation: np.ndarray, goal: Goal
) -> None:
    """Ridge regression is cheap enough to learn from the validation rows as well."""
    logger.info("Fitting the linear path over %d random filters.", shares.shape[1])
    rows, first = np.concatenate([training, validation]), len(training)
    features = filter_features(paths.inputs, shares, examples.inputs[rows])
    wanted = goal.as_matrix(examples.targets[rows])
    weights, bias, left_out = fit_ridge(features, wanted)
    related = examples.groups is not None or getattr(examples, "spans", None) is not None
    if related or len(np.unique(examples.get_unit_ids())) < 0.95 * len(examples):
        # A row that is left out would still have its neighbours, or its copies, in the fit.
        earlier_weights, earlier_bias, _ = fit_ridge(features[:first], wanted[:first])
        paths.validation_scores.append(features[first:] @ earlier_weights + earlier_bias)
    else:
        paths.validation_scores.append(left_out[first:])
        paths.left_out = left_out, examples.targets[rows]
    layer = keras.layers.Dense(len(bias), trainable=False, name="filter_scores")
    paths.scores.append(layer(shares))
    layer.set_weights([weights, bias])


def _sample(sequences: np.ndarray, values: int, rng: np.random.Generator) -> np.ndarray:
    """Random sequences that hold about `values` numbers in all, though never just a handful."""
    shuffled = sequences[rng.permutation(len(sequences))]
    enough = np.searchsorted(np.cumsum(lengths_of(shuffled)) * shuffled[0].shape[1], values)
    return shuffled[: max(enough, 32)]


def stretched(sequence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Play each quarter at a speed of its own, by repeating or skipping steps. Both ends stay."""
    if len(sequence) < 2:
        return sequence
    knots = np.cumsum([0, *np.exp(rng.normal(0, _STRETCH, 4))]) / 4 * (len(sequence) - 1)
    moments = np.linspace(0, knots[-1], max(2, round(knots[-1]) + 1))
    return sequence[np.rint(np.interp(moments, knots, np.linspace(0, len(sequence) - 1, 5))).astype(int)]
