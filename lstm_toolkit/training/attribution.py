"""Integrated gradients (Sundararajan et al., 2017), on a grid that is refined until they add up."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.export.graph import follow
from lstm_toolkit.layers import fast_paths
from lstm_toolkit.training.prediction import Predictor

_POINTS_A_ROUND = 8
_VALUES_A_BATCH, _MOST_KEPT_VALUES = 500_000, 100_000_000


@dataclass(frozen=True)
class Effort:
    first_points: int = 17
    most_points: int = 257
    tolerance: float = 0.005  # of the distance that the score travels along the path


@dataclass
class Integral:
    """`(end - start) * gradient` is each input's attribution. Together they make `score - reference`."""

    gradients: list[np.ndarray]  # of each faded tensor, averaged over the path
    score: float
    reference: float


class Attributor:
    """Cuts a model in two, and integrates the second half's gradient from a blank input to the real one.

    Args:
        model: A functional model.
        faded: The symbolic tensors to attribute to. They may lie after layers that look up or rescale
            raw input: ids have no gradient, and rescaling would undo the fading.
        fixed: The other tensors that `outputs` depend on, such as masks.
        outputs: Symbolic tensors that `score` takes.
        score: From the outputs and a vector that selects what to explain, to one number a row.
    """

    def __init__(
        self,
        model: keras.Model,
        faded: Sequence[Any],
        fixed: Sequence[Any],
        outputs: Sequence[Any],
        score: Callable[[list, tf.Tensor], tf.Tensor],
    ) -> None:
        cut = [*faded, *fixed]
        self._faded = len(faded)
        self._model, self._cut = model, cut

        def gradients(selection: tf.Tensor, *values: tf.Tensor) -> list[tf.Tensor]:
            # A stopped gradient steers training, but what it hides still moves the answer.
            with tf.compat.v1.get_default_graph().gradient_override_map({"StopGradient": "Identity"}):
                # `keras.Model(cut, outputs)` would add nodes to the layers, which breaks `model.save`.
                results = follow(list(outputs), zip(cut, values, strict=True), operator.call)
            scores = score(results, selection)
            found = tf.gradients(scores, values[: len(faded)], unconnected_gradients="zero")
            # A constant's deviation has no gradient, and says so by NaN.
            return [scores, *(tf.where(tf.math.is_finite(each), each, 0) for each in found)]

        specs = [tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype) for tensor in cut]
        with fast_paths(True):
            traced = tf.function(gradients, autograph=False)
            self._gradients = traced.get_concrete_function(tf.TensorSpec([None]), *specs)

    @cached_property
    def _first_half(self) -> Predictor:
        return Predictor(keras.Model(self._model.input, self._cut))

    def at_cut(self, inputs: Any) -> list[np.ndarray]:
        """The faded tensors and then the fixed ones, for a batch of one input, without the batch axis."""
        return [values[0] for values in self._first_half(inputs)]

    def integrate(
        self,
        values: list[np.ndarray],
        selection: np.ndarray,
        starts: Sequence[Any] | None = None,
        effort: Effort | None = None,
    ) -> Integral:
        """Follow the straight line from `starts`, or else zeros, to `at_cut`'s `values`.

        The score is known at every point, and so is each trapezoid's error. The worst are halved first.
        """
        ends, fixed = values[: self._faded], values[self._faded :]
        starts = starts or [np.zeros_like(end) for end in ends]
        moves = [np.nan_to_num(end - start) for start, end in zip(starts, ends, strict=True)]
        size = sum(move.size for move in moves)
        effort = effort or Effort()
        most = min(_MOST_KEPT_VALUES // size, effort.most_points)
        points: dict[float, tuple[float, float, list[np.ndarray]]] = {}  # score, slope and gradients
        wanted = np.linspace(0, 1, effort.first_points)
        while True:
            at_once = int(np.clip(_VALUES_A_BATCH // size, 1, _POINTS_A_ROUND + 1))
            for shares in np.split(wanted, range(at_once, len(wanted), at_once)):
                batch = [
                    (start + np.multiply.outer(shares, move)).astype(move.dtype)
                    for start, move in zip(starts, moves, strict=True)
                ] + [np.repeat(value[None], len(shares), axis=0) for value in fixed]
                found = self._gradients(tf.constant(selection, tf.float32), *map(tf.constant, batch))
                for share, score, *gradients in zip(shares, *(part.numpy() for part in found), strict=True):
                    slope = sum(np.vdot(*pair) for pair in zip(gradients, moves, strict=True))
                    points[share] = float(score), float(slope), gradients
            places = np.array(sorted(points))
            scores, slopes = np.array([points[place][:2] for place in places]).T
            widths, rises = np.diff(places), np.diff(scores)
            errors = widths * (slopes[1:] + slopes[:-1]) / 2 - rises
            # Float32 cannot tell a smaller error from none.
            allowed = effort.tolerance * np.abs(rises).sum() + 2e-7 * np.abs(scores).max()
            if not abs(errors.sum()) > allowed or len(places) >= most:
                break
            wanted = (places[:-1] + widths / 2)[np.argsort(-np.abs(errors))[:_POINTS_A_ROUND]]
        weights = (np.append(widths, 0) + np.append(0, widths)) / 2
        means: list = [
            sum(weight * points[place][2][number] for weight, place in zip(weights, places, strict=True))
            for number in range(self._faded)
        ]
        return Integral(means, scores[-1], scores[0])
