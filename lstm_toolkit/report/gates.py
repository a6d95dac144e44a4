"""A heat map of an LSTM's gates and states."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from lstm_toolkit.layers import Gates

_MOST_LABELS = 120


def plot_gates(gates: Gates, labels: Sequence[str] | None = None, row: int = 0) -> Figure:
    """Draw one row of `look_inside`'s result: a panel for each gate and state, units against steps.

    `labels` name the steps, such as a text's tokens. Masked steps stay blank.
    """
    steps = gates.cell.shape[1] if labels is None else max(len(labels), 1)
    figure = Figure((min(4 + 0.17 * steps, 22), 9), layout="constrained")
    panels = figure.subplots(len(gates), sharex=True)
    for panel, name, values in zip(panels, gates._fields, gates, strict=True):
        values = values[row, :steps].T
        reach = float(np.abs(np.nan_to_num(values)).max()) or 1.0
        is_gate = name in ("input", "forget", "output")
        low, high, colours = (0.0, 1.0, "viridis") if is_gate else (-reach, reach, "RdBu_r")
        image = panel.imshow(values, colours, aspect="auto", interpolation="nearest", vmin=low, vmax=high)
        panel.set(ylabel=f"{name} gate" if is_gate else name, yticks=[])
        figure.colorbar(image, pad=0.01)
    if labels is None:
        panels[-1].set_xlabel("step")
    else:
        shown = range(0, len(labels), -(-steps // _MOST_LABELS))
        panels[-1].set_xticks(shown, [labels[step][:20] for step in shown], rotation=90, parse_math=False)
    return figure
