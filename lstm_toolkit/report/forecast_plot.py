"""Plot forecasts, their intervals and anomalies from the long frames that a forecaster returns."""

import math
from collections.abc import Callable

import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

HISTORY, FORECAST, SURPRISE = "#333333", "#1f6fb5", "#d1332e"
HORIZONS_OF_HISTORY, MIN_HISTORY = 4, 48


def plot_forecast(
    forecasts: pd.DataFrame, history: pd.DataFrame | None = None, max_series: int = 6
) -> Figure:
    """Draw a panel for each of the first `max_series` series; filter the frames to choose others.

    `forecasts` is from `Forecaster.predict` or `Backtest.points`, and `history` from `Forecaster.observed`.
    A backtest also shows the actual values, with those outside the widest band marked.
    """

    def draw_panel(axes: Axes, ahead: pd.DataFrame, key: pd.DataFrame, time: str) -> None:
        if history is not None:
            before = history.merge(key)
            horizon = ahead["steps_ahead"].max() if "steps_ahead" in ahead else len(ahead)
            before = before[before[time] < ahead[time].min()].tail(
                max(HORIZONS_OF_HISTORY * horizon, MIN_HISTORY)
            )
            axes.plot(before[time], before["actual"], color=HISTORY, linewidth=1, label="actual")
        _draw_forecasts(axes, ahead, time)

    return _plot_panels(forecasts, draw_panel, max_series)


def plot_anomalies(table: pd.DataFrame, max_series: int = 6) -> Figure:
    """Draw the result of `Forecaster.detect_anomalies`, starting with the series of the highest score."""

    def draw_panel(axes: Axes, rows: pd.DataFrame, _: pd.DataFrame, time: str) -> None:
        rows = rows.sort_values(time)
        flagged = rows[rows["is_anomaly"]]
        axes.plot(rows[time], rows["forecast"], color=FORECAST, linewidth=0.8, label="one-step forecast")
        axes.plot(rows[time], rows["actual"], color=HISTORY, linewidth=1, label="actual")
        axes.plot(flagged[time], flagged["actual"], "o", color=SURPRISE, markersize=4, label="anomaly")
        for _, event in flagged.groupby("event"):
            axes.axvspan(event[time].iloc[0], event[time].iloc[-1], color=SURPRISE, alpha=0.15)

    return _plot_panels(table.sort_values("score", ascending=False), draw_panel, max_series)


def _plot_panels(
    table: pd.DataFrame, draw_panel: Callable[[Axes, pd.DataFrame, pd.DataFrame, str], None], max_series: int
) -> Figure:
    """Call `draw_panel` with the axes, the rows, the key and the time column of each series and target."""
    *names, time = table.columns[: table.columns.get_loc("target")]
    every = table[[*names, "target"]].drop_duplicates()
    shown = every.head(max_series)
    columns = 1 if len(shown) < 4 else 2
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(11, 0.8 + 2.6 * rows), layout="constrained")
    for index in range(len(shown)):
        axes, key = figure.add_subplot(rows, columns, index + 1), shown.iloc[[index]]
        draw_panel(axes, table.merge(key), key, time)
        axes.set_title(" · ".join(map(str, key.iloc[0])), loc="left", fontsize=10, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if table[time].dtype.kind == "M":
            axes.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(axes.xaxis.get_major_locator(), table[time].dt.tz)
            )
    legend = {
        label: handle for handle, label in zip(*figure.axes[0].get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False)
    if len(shown) < len(every):
        figure.suptitle(f"The first {len(shown)} of {len(every):,} series", fontsize=10)
    return figure


def _draw_forecasts(axes: Axes, table: pd.DataFrame, time: str) -> None:
    levels = [
        name.removeprefix("lower_")
        for name in table.columns[table.columns.get_loc("forecast") :]
        if name.startswith("lower_")
    ]
    # Where a backtest's windows overlap, each time shows its most recent forecast.
    if "cutoff" in table:
        table = (
            table.sort_values("cutoff", kind="stable").drop_duplicates(time, keep="last").sort_values(time)
        )
    is_one_step = len(table) == 1
    in_pieces = "cutoff" in table and table["cutoff"].nunique() * 2 <= len(table)
    for _, piece in table.groupby("cutoff") if in_pieces else [(None, table)]:
        for number, level in enumerate(levels):
            style: dict = {"color": FORECAST, "alpha": 0.28 / (number + 1), "label": f"{level}% band"}
            bounds = piece[time], piece[f"lower_{level}"], piece[f"upper_{level}"]
            axes.fill_between(*bounds, linewidth=8 * is_one_step, **style)
        axes.plot(
            piece[time], piece["forecast"], "o" if is_one_step else "-", color=FORECAST, label="forecast"
        )
    if "actual" in table:
        axes.plot(table[time], table["actual"], color=HISTORY, linewidth=1, label="actual")
        missed = table[table[f"outside_{levels[-1]}"]]
        axes.plot(
            missed[time],
            missed["actual"],
            "o",
            color=SURPRISE,
            markersize=4,
            label=f"outside the {levels[-1]}% band",
        )
