"""The report's charts. Each is about as wide as a phone, and is returned as a `data:` address."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lstm_toolkit.report.forecast_plot import FORECAST as MODEL
from lstm_toolkit.report.forecast_plot import plot_forecast
from lstm_toolkit.report.images import from_figure

BASELINE, GUIDE = "#c76a00", "#9aa1ab"
_SIZE = (4.2, 2.7)  # inches
_MOST_DOTS, _MOST_MARKED, _MOST_STEPS = 1000, 40, 2000


def _axes(x_label: str, y_label: str, counts_along: bool = False) -> Axes:
    axes = Figure(_SIZE, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e8eaee")
    axes.set_axisbelow(True)
    if counts_along:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return axes


def _finished(axes: Any) -> str:
    if len(axes.get_legend_handles_labels()[1]) > 1:
        axes.legend(frameon=False, fontsize=9, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderpad=0)
    return from_figure(axes.figure)


def _line(axes: Axes, x: Any, y: Any, colour: str, label: str) -> None:
    axes.plot(x, y, marker="o" if len(x) <= _MOST_MARKED else "", markersize=3, color=colour, label=label)


def learning_curve(history: list[dict[str, float]], key: str) -> str:
    """Training and validation get a chart each, as they need not be on one scale."""
    axes = _axes("epoch", "training loss" if key == "loss" else "validation loss", counts_along=True)
    _line(axes, range(1, len(history) + 1), [epoch[key] for epoch in history], MODEL, key)
    return _finished(axes)


def calibration(bins: list[dict[str, float]]) -> str:
    axes, table = _axes("confidence", "share right"), pd.DataFrame(bins)
    axes.plot([0, 1], [0, 1], "--", color=GUIDE, linewidth=1)
    sizes = 12 + 200 * table["rows"] / table["rows"].max()
    axes.scatter(table["confidence"], table["accuracy"], sizes, MODEL, alpha=0.8, linewidths=0, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _finished(axes)


def against_diagonal(x: Any, y: Any, x_label: str, y_label: str) -> str:
    """A dot for each pair, or for an even sample of them."""
    every = -(-len(x) // _MOST_DOTS)
    axes, x, y = _axes(x_label, y_label), np.asarray(x, float)[::every], np.asarray(y, float)[::every]
    axes.plot(x, y, "o", color=MODEL, markersize=4, markeredgewidth=0, alpha=0.5 if len(x) > 30 else 1)
    both = np.append(x, y)[np.isfinite(np.append(x, y))]
    if len(both):
        axes.plot(*[[both.min(), both.max()]] * 2, "--", color=GUIDE, linewidth=1)
        if 0 < 100 * both.min() < both.max():
            axes.set(xscale="log", yscale="log")
    return _finished(axes)


def errors(actual: np.ndarray, predicted: np.ndarray) -> str:
    axes = _axes("predicted − actual", "answers")
    counts, edges = np.histogram(np.float32(predicted - actual).astype(float), 30)
    axes.stairs(counts, edges, fill=True, color=MODEL)
    axes.axvline(0, color=GUIDE, linestyle="--", linewidth=1)
    return _finished(axes)


def error_by_step(by_step: pd.DataFrame, metric: str) -> str:
    axes = _axes("steps ahead", metric.upper(), counts_along=True)
    _line(axes, by_step["steps_ahead"], by_step[metric], MODEL, "model")
    _line(axes, by_step["steps_ahead"], by_step[f"baseline_{metric}"], BASELINE, "baseline")
    axes.set_ylim(bottom=0)
    return _finished(axes)


def coverage_by_step(by_step: pd.DataFrame, levels: Sequence[float]) -> str:
    axes = _axes("steps ahead", "share inside the band", counts_along=True)
    # Of many bands, the narrowest and the widest tell the story.
    for level, colour in {levels[0]: "#6aaee6", levels[-1]: MODEL}.items():
        _line(axes, by_step["steps_ahead"], by_step[f"coverage_{level:g}"], colour, f"{level:g}% band")
        axes.axhline(level / 100, color=colour, linestyle="--", linewidth=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _finished(axes)


def forecast(forecasts: pd.DataFrame, history: pd.DataFrame) -> str:
    """One series. The page gives its name and the key."""
    figure = plot_forecast(forecasts, history)
    figure.set_size_inches(*_SIZE)
    figure.legends.clear()
    (axes,) = figure.axes
    axes.set_title("", loc="left")
    if isinstance(axes.xaxis.get_major_locator(), AutoDateLocator):
        zone = getattr(forecasts.iloc[:, forecasts.columns.get_loc("target") - 1].dtype, "tz", None)
        axes.xaxis.set_major_locator(locator := AutoDateLocator(zone, minticks=3, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return from_figure(figure)


def attributed_line(values: np.ndarray, shares: np.ndarray) -> str:
    """One feature of a sequence, over bands in the colour of each step's attribution."""
    axes = _axes("step", "value", counts_along=True)
    every, reach = -(-len(values) // _MOST_STEPS), np.abs(shares).max() or 1.0
    axes.plot(np.arange(len(values))[::every], values[::every], color="#222222", linewidth=1)
    low, high = axes.get_ylim()
    extent = (-0.5, len(values) - 0.5, low, high)
    axes.imshow(shares[None], "RdBu_r", aspect="auto", alpha=0.6, vmin=-reach, vmax=reach, extent=extent)
    axes.grid(False)
    return _finished(axes)
