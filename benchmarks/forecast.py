"""Forecast accuracy, coverage and time, compared with the best baseline, AutoETS and AutoTheta."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import machine, race, table
from benchmarks.forecast_cases import CASES, Case
from benchmarks.forecast_peer import run_peers

HEADER = ["Data", "Model", "MASE", "MAE", "RMSE", "MSE", "Total", "80% interval", "95% interval", "Seconds"]
# The peers fit a model to each window, which takes from many minutes to hours on the long series.
# They take neither missing values nor holidays.
PEER_CASES = ["m3_monthly", "m3_quarterly", "m3_yearly", "hospital", "tourism_monthly", "airline_passengers"]
ALONE_SERIES_COUNT = 50


def get_histories(case: Case, frame: pd.DataFrame) -> list[np.ndarray]:
    """Return the values before each window of a case with one target, in the order of a backtest."""
    target, horizon = case.settings["target"], case.settings["horizon"]
    series = (
        [values.to_numpy(float) for _, values in frame.groupby("series", sort=False)[target]]
        if "series" in frame
        else [frame[target].to_numpy(float)]
    )
    offsets = horizon + case.stride * np.arange(case.windows)[::-1]
    return [values[:-offset] for values in series for offset in offsets]


def run_forecaster(case: Case, **settings: object):
    from lstm_toolkit import Forecaster

    start = time.perf_counter()
    model = Forecaster(**case.settings, **settings, verbose=0).fit(case.train)
    # A series with no test value has no window after training.
    result = model.backtest(case.whole, *((case.windows, case.stride) if case.windows > 1 else ()))
    if case.mase_lag:
        lag = case.mase_lag
        scale = [np.abs(values[lag:] - values[:-lag]).mean() for values in get_histories(case, case.whole)]
        result = replace(result, scale=np.array(scale))
    return result, time.perf_counter() - start


def summarize_forecasts(result, quantiles: np.ndarray, seconds: float) -> list[float]:
    """Score `(windows, quantiles, horizon)`, or points `(windows, horizon)`, on `result`'s values."""
    has_intervals = quantiles.ndim == 3
    quantiles = quantiles if has_intervals else np.repeat(quantiles[:, None], 5, axis=1)
    scores = replace(result, forecasts=replace(result.forecasts, quantiles=quantiles)).metrics["model"]
    total = quantiles[:, 2][~np.isnan(result.actual)].sum() / np.nansum(result.actual)
    coverage = [100 * scores[f"coverage_{level}"] if has_intervals else np.nan for level in (80, 95)]
    return [scores["mase"], scores["mae"], scores["rmse"], scores["rmse"] ** 2, total, *coverage, seconds]


def format_row(name: str, model: str, runs: list[list[float]]) -> list[str]:
    means = np.mean(runs, axis=0)
    return [name, model, *("" if np.isnan(x) else f"{x:,.0f}" if x >= 1000 else f"{x:#.4g}" for x in means)]


def measure_peers(name: str, case: Case, result) -> Iterator[list[str]]:
    forecasts, seconds = run_peers(
        get_histories(case, case.whole), case.settings["season"], case.settings["horizon"]
    )
    for model, values in forecasts.items():
        yield format_row(name, model, [summarize_forecasts(result, values, np.nan)])
    mean = np.mean(list(forecasts.values()), axis=0)
    yield format_row(name, "their mean", [summarize_forecasts(result, mean, seconds)])


def measure_case(name: str, case: Case, options: argparse.Namespace) -> Iterator[list[str]]:
    # A model that is not fine-tuned does not depend on the seed.
    for model, runs in (
        ("zero-shot", [{"epochs": 0}]),
        ("Forecaster", [{"seed": seed} for seed in options.seeds]),
    ):
        results = [run_forecaster(case, **settings) for settings in runs]
        if results:
            result = results[0][0]
            yield format_row(
                name, model, [summarize_forecasts(r, r.forecasts.quantiles, s) for r, s in results]
            )
    yield format_row(name, result.baseline_name, [summarize_forecasts(result, result.baseline, np.nan)])
    if options.peers and name in PEER_CASES:
        yield from measure_peers(name, case, result)


def measure_single_series(case: Case, options: argparse.Namespace) -> Iterator[list[str]]:
    """Fit each of some series of `case` alone."""
    names = np.random.default_rng(0).choice(case.train["series"].unique(), ALONE_SERIES_COUNT, replace=False)

    def select_series(selected) -> Case:
        return replace(
            case,
            **{
                key: frame[frame["series"].isin(selected)]
                for key, frame in (("train", case.train), ("whole", case.whole))
            },
        )

    results = [run_forecaster(select_series([name])) for name in names]
    runs = [summarize_forecasts(result, result.forecasts.quantiles, seconds) for result, seconds in results]
    yield format_row("m3_alone", "Forecaster, mean over the series", runs)
    if options.peers:
        yield from measure_peers(
            "m3_alone", select_series(names), run_forecaster(select_series(names), epochs=0)[0]
        )


def measure_speed() -> Iterator[list[object]]:
    from lstm_toolkit import Forecaster

    case = CASES["m3_monthly"]()
    values = case.train[case.train["series"] == case.train["series"].value_counts().idxmax()]["value"]
    frame = pd.DataFrame(
        {"month": pd.date_range("2015", periods=100, freq="MS"), "value": values[:100].to_numpy()}
    )
    single = Forecaster(12, verbose=0).fit(frame)
    many = Forecaster(**case.settings, epochs=0, verbose=0).fit(case.train)
    jobs = {
        "One series of 100 points: `fit` and `predict`": lambda: (
            Forecaster(12, verbose=0).fit(frame).predict()
        ),
        "The same: `predict(history)` alone": lambda: single.predict(frame),
        "M3 monthly, zero-shot: `fit` and `predict`": lambda: (
            Forecaster(**case.settings, epochs=0, verbose=0).fit(case.train).predict()
        ),
        "M3 monthly, zero-shot: `predict(history)` alone": lambda: many.predict(case.train),
    }
    yield from ([name, milliseconds] for name, milliseconds in race(jobs, rounds=1).items())


def main(arguments: list[str] | None = None) -> None:
    all_parts = [*CASES, "m3_alone", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(all_parts)} (default: all)")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--earlier",
        type=int,
        default=0,
        help="score this many test periods earlier, within the training data",
    )
    options = parser.parse_args(arguments)
    parts = options.parts or all_parts
    if unknown := set(parts) - set(all_parts):
        parser.error(f"unknown: {', '.join(unknown)}")

    def measure_accuracy() -> Iterator[list[str]]:
        for name in (name for name in parts if name != "speed"):
            case = CASES["m3_monthly" if name == "m3_alone" else name]()
            for _ in range(options.earlier):
                case = case.earlier()
            yield from (
                measure_single_series(case, options)
                if name == "m3_alone"
                else measure_case(name, case, options)
            )

    print(machine())
    period = f"{options.earlier} period(s) before the test" if options.earlier else "on test data"
    table(f"Forecasts {period}, mean of {len(options.seeds)} seed(s)", HEADER, measure_accuracy())
    if "speed" in parts:
        table("Warm forecasts", ["Job", "Milliseconds"], measure_speed())


if __name__ == "__main__":
    main()
