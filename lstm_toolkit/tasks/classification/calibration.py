"""Scores into probabilities that mean what they say, by scaling them on validation data."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import optimize, special

from lstm_toolkit.layers.cells import register

_LARGEST_SCALE = 50.0


def probabilities(scores: np.ndarray, several: bool) -> np.ndarray:
    return special.expit(scores) if several else special.softmax(scores, axis=-1)


def calibrate(
    sources: Sequence[np.ndarray], targets: np.ndarray, known: dict[int, float] | None = None
) -> tuple[np.ndarray, float]:
    """Return a scale for each source of `(rows, classes)` scores, and the log loss of their scaled sum.

    Each source gets its own temperature, and then a weight that leans towards an even mix, so that a
    handful of validation rows cannot switch a source off. `known` maps the position of a source to
    its scale, where that was found on more rows.
    """
    if not len(targets):
        return np.array([(known or {}).get(at, 1) / len(sources) for at in range(len(sources))]), float("nan")
    scores = np.stack(sources).astype(np.float64)
    scales = np.concatenate([_fit(source[None], targets, np.ones(1), 0.0)[0] for source in scores])
    for at, scale in (known or {}).items():
        scales[at] = scale
    even = np.full(len(scores), 1 / len(scores))
    weights, loss = _fit(scores * scales[:, None, None], targets, even, 4.0 * (len(scores) > 1))
    return scales * weights, loss


def _fit(scores: np.ndarray, targets: np.ndarray, start: np.ndarray, pull: float) -> tuple[np.ndarray, float]:
    """`pull` is the prior's strength, in validation rows."""
    several, rows, classes = targets.ndim == 2, *scores.shape[1:]
    # Platt's soft targets: with no mistake among the rows, the best scale would otherwise be infinite.
    doubt = 1 / (rows + 2)
    hard = targets if several else np.arange(classes) == targets[:, None]
    soft = hard * (1 - doubt) + doubt / max(classes, 2)

    def log_loss(z: np.ndarray, truth: np.ndarray) -> float:
        normaliser = np.logaddexp(0, z).sum() if several else special.logsumexp(z, axis=1).sum()
        return float(normaliser - (truth * z).sum()) / rows

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        z, shift = np.tensordot(weights, scores, 1), weights - start
        slope = np.tensordot(scores, probabilities(z, several) - soft, 2)
        return log_loss(z, soft) + pull * shift @ shift / rows, (slope + 2 * pull * shift) / rows

    bounds = [(0.01, _LARGEST_SCALE)] * len(start)  # Above zero, so that scaling never erases the ranking.
    best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return best, log_loss(np.tensordot(best, scores, 1), hard)


@register
class Probabilities(keras.layers.Layer):
    """A softmax, or sigmoids for `several` labels, of the scaled sum of its inputs."""

    def __init__(self, scales: Sequence[float], several: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scales, self.several = [float(scale) for scale in scales], several

    def scores(self, sources: list) -> Any:
        return sum(scale * scores for scale, scores in zip(self.scales, sources, strict=True))

    def call(self, sources: list) -> Any:
        z = self.scores(sources)
        return ops.sigmoid(z) if self.several else ops.softmax(z)

    def get_config(self) -> dict:
        return super().get_config() | {"scales": self.scales, "several": self.several}
