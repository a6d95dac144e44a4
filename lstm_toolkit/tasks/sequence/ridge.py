"""Ridge regression, with the penalty that has the least leave-one-out error.

`RidgeCV` finds the same, but with more rows than features it repeats its largest product for every penalty.
"""

import numpy as np

_PENALTIES = np.logspace(-4, 1.5, 12)  # for each feature


def fit_ridge(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights and biases for `(rows, outputs)` targets, and each row's outputs as if it had been left out."""
    mean, usual = features.mean(axis=0, dtype=float), targets.mean(axis=0, dtype=float)
    x, y = features - mean, targets - usual
    spread = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)) + 0.01  # A rare filter must not be magnified.
    x /= spread
    components, sizes = _principal_components(x)
    penalties = _PENALTIES * x.shape[1]
    gains = 1 / (sizes + penalties[:, None])  # (penalties, components)
    along = components.T @ y
    residuals = np.stack([y - components @ (gain[:, None] * along) for gain in gains])
    leverages = 1 / len(x) + gains @ np.square(components, out=components).T
    left_out_errors = residuals / (1 - leverages[..., None])
    best = np.square(left_out_errors).sum(axis=(1, 2)).argmin()
    weights = x.T @ residuals[best] / penalties[best] / spread[:, None]
    return weights, usual - mean @ weights, targets - left_out_errors[best]


def _principal_components(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal columns that span what `x` does, and their squared lengths, from the smaller Gram matrix."""
    if len(x) > x.shape[1]:
        sizes, directions = np.linalg.eigh(x.T @ x)
        return x @ directions, sizes
    sizes, directions = np.linalg.eigh(x @ x.T)
    return directions * np.sqrt(sizes.clip(0)), sizes.clip(0)
