"""A sweep's score against each setting."""

import math

import pandas as pd
from matplotlib.figure import Figure

_NOT_SETTINGS = ("trial", "status", "score", "seconds", "cause")


def plot_trials(trials: pd.DataFrame) -> Figure:
    """`trials` is the table of `trials.csv`. The line is the defaults' score; the star is the lowest."""
    done = trials.dropna(subset="score")
    searched = done[done["trial"] > 0]
    names = [name for name in trials if name not in _NOT_SETTINGS]
    across = min(3, len(names))
    down = math.ceil(len(names) / across)
    figure = Figure((0.6 + 2.9 * across, 0.5 + 2.3 * down), layout="constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for panel, name in zip(panels, names, strict=False):
        values = searched[name].infer_objects()
        if values.dtype.kind not in "if":
            values = values.astype(str)
        elif len(values) and values.min() > 0 and values.max() >= 8 * values.min():
            panel.set_xscale("log")
        panel.scatter(values.to_numpy(), searched["score"], alpha=0.7, label="trials")
        best = searched["score"] == done["score"].min()
        panel.scatter(values[best].to_numpy(), searched["score"][best], 160, "C1", marker="*", label="lowest")
        for score in done["score"][done["trial"] == 0]:
            panel.axhline(score, color="grey", linestyle="--", label="defaults")
        panel.set_xlabel(name)
        panel.margins(x=0.15)
    for panel in panels[len(names) :]:
        panel.remove()
    figure.supylabel("validation loss", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
