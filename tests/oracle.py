"""The cells in float64 NumPy, straight from the papers' equations. It shares no code with the package."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def run(weights, x, h, c, mask=None, reverse=False, repeat_output=True, cell_clip=None, keep=(None, None)):
    """Return `(outputs, h, c, gates)`. `weights` is a dict; gates are `(batch, time, 4, units)`."""
    w = {name: np.float64(value) for name, value in weights.items() if value is not None}
    x, h, c = np.float64(x), np.float64(h), np.float64(c)
    p_i, p_f, p_o = w.get("peephole", (0, 0, 0))
    mask = np.ones(x.shape[:2], bool) if mask is None else mask
    output, outputs, gates = np.zeros_like(h), [], []
    for t in range(x.shape[1])[:: -1 if reverse else 1]:
        given, fed = (
            value if factor is None else value * factor
            for value, factor in zip((x[:, t], h), keep, strict=True)
        )
        if "factor_kernel" in w:
            fed = (given @ w["factor_kernel"]) * (fed @ w["factor_recurrent_kernel"])
        z_i, z_f, z_g, z_o = np.split(
            given @ w["kernel"] + fed @ w["recurrent_kernel"] + w.get("bias", 0), 4, 1
        )
        i, f, g = sigmoid(z_i + p_i * c), sigmoid(z_f + p_f * c), np.tanh(z_g)
        new_c = f * c + i * g
        if cell_clip:
            new_c = new_c.clip(-cell_clip, cell_clip)
        o = sigmoid(z_o + p_o * new_c)
        new_h = o * np.tanh(new_c)
        if "projection" in w:
            new_h = new_h @ w["projection"]
        real = mask[:, t, None]
        h, c = np.where(real, new_h, h), np.where(real, new_c, c)
        output = np.where(real, new_h, output if repeat_output else 0)
        outputs.append(output)
        gates.append(np.stack([i, f, g, o], 1))
    return np.stack(outputs, 1), h, c, np.stack(gates, 1)


def awkward_mask(rng, batch, time):
    """Rows in turn: holes, padded on the right, padded on the left, wholly empty, full."""
    steps, cut = np.arange(time), rng.integers(1, time + 1, (batch, 1))
    kinds = [
        rng.random((batch, time)) < 0.6,
        steps < cut,
        steps >= time - cut,
        steps < 0 * cut,
        steps >= 0 * cut,
    ]
    return np.stack([kinds[row % 5][row] for row in range(batch)])
