"""One function a command. Each docstring is that command's help."""

import logging
import shutil
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lstm_toolkit import tuning
from lstm_toolkit.cli.jobs import Job, open_run, resolve, sweep_of
from lstm_toolkit.cli.tables import print_scores, print_table
from lstm_toolkit.data.terminal import printable
from lstm_toolkit.errors import InputError
from lstm_toolkit.messages import speaking
from lstm_toolkit.runs.folder import read_manifest, reading
from lstm_toolkit.runs.outputs import check_output_file, find_owning_run, write_output_file
from lstm_toolkit.runs.recipes import built_in, read_recipe
from lstm_toolkit.tasks.language.settings import Sampling
from lstm_toolkit.tasks.settings import parsed, settings_of
from lstm_toolkit.training.cluster import is_chief

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

_MOST_EXPLANATIONS_A_PAGE, _MOST_TEXTS_WRITTEN = 50, 10_000


def train(
    recipe: str,
    data: Path | None,
    test: Path | None,
    out: Path | None,
    settings: list[str],
    earlier: Path | None = None,
) -> None:
    """Train a model, score it beside a baseline, and export it. Run it again to resume."""
    job = resolve(recipe, data, test, out, settings, earlier)
    with speaking(job.settings.get("verbose", 1)), _run_of(job) as folder:
        estimator, given, held_out = job.load()
        job.train(estimator, given, held_out)
        estimator.set_params(warm_start=False)  # Whoever loads the run chooses that afresh.
        if folder is None:
            return
        _fill_run(folder, job, estimator)
    _announce(job, estimator)


def tune(
    recipe: str,
    data: Path | None,
    test: Path | None,
    out: Path | None,
    settings: list[str],
    join: str | None,
    **typed: str,
) -> None:
    """Search the recipe's settings with Keras Tuner, and train the winner. Run it again to resume."""
    job = resolve(recipe, data, test, out, settings)
    space, limits = sweep_of(job, settings, typed)
    with speaking(job.settings.get("verbose", 1)), nullcontext() if join else job.new_run() as folder:
        estimator, given, held_out = job.load()
        sweep = tuning.Sweep(estimator, space, Path(f"{job.out.resolve()}.sweeps"), **limits)
        if folder is None:
            sweep.join(join, given, held_out)
            return
        job.train(estimator.set_params(**sweep.search(given, held_out).best_settings_), given, held_out)
        from lstm_toolkit.report.trials_plot import plot_trials

        plot_trials(sweep.trials_).savefig(folder / "trials.png", dpi=90)
        shutil.copy(sweep.folder_ / "trials.csv", folder)
        shutil.copytree(sweep.folder_ / "tensorboard", folder / "tensorboard")
        (folder / "recipe.yaml").write_text(job.as_recipe(sweep.best_settings_), "utf-8")
        _fill_run(folder, job, estimator)
    winner = " ".join(f"{key}={value}" for key, value in sweep.best_settings_.items()) or "the defaults"
    print(f"The best of {len(sweep.trials_)} trials: {winner}\n")
    _announce(job, estimator)


def _run_of(job: Job) -> AbstractContextManager[Path | None]:
    """The folder to write the run in; None for a worker of a cluster, where only the chief writes."""
    return job.new_run() if is_chief() else nullcontext()


def _fill_run(folder: Path, job: Job, estimator: Any) -> None:
    estimator.write_run(folder, **job.facts())
    estimator.export(folder / "saved_model")
    _write_report(estimator, folder)


def _announce(job: Job, estimator: Any) -> None:
    from lstm_toolkit.tasks.core.comparison import get_comparison

    _print_metrics(estimator)
    comparison = get_comparison(estimator.metrics_)
    if comparison and comparison.outcome == "loss":
        print(f"The run is in {job.out}. The baseline is significantly better, so do not ship this model.")
    else:
        print(f"The run is in {job.out}, and the model to serve in {job.out / 'saved_model'}.")
    if (job.out / "report.html").exists():
        print(f"Open {job.out / 'report.html'} for the report.")


def _write_report(estimator: Any, folder: Path) -> None:
    from lstm_toolkit.report.pages import write_report

    try:
        write_report(estimator, folder)
    except Exception:  # A run is kept whole or not at all, and a page is not worth the trained model.
        logger.exception("The report could not be finished. The run is kept without it.")


def _print_metrics(estimator: Any) -> None:
    metrics = estimator.metrics_
    print_scores({name: metrics[name] for name in ("model", "baseline")}, metrics["details"])
    print(f"\n{estimator.verdict()}")
    if "continued" in metrics["details"]:
        print(metrics["details"]["continued"])


def evaluate(run: Path, data: Path | None, settings: list[str]) -> None:
    """Score a run on labelled data."""
    estimator = open_run(run, settings)
    if data is None:
        if not hasattr(estimator, "metrics_"):
            raise InputError(f"{run} has no stored scores. Give labelled data with --data.")
        _print_metrics(estimator)
        return
    with speaking(estimator.verbose):
        scores = estimator.evaluate(estimator.read(data))
    columns = {"model": {name: value for name, value in scores.items() if isinstance(value, float)}}
    print_scores(columns | ({"baseline": scores["baseline"]} if "baseline" in scores else {}), scores)


def predict(
    run: Path,
    data: Path | None,
    future: Path | None,
    out: Path | None,
    plot: Path | None,
    settings: list[str],
) -> None:
    """Write a run's predictions as a table, or as files that the table lists."""
    table_path = None if read_manifest(run)["estimator"] == "FramePredictor" else out
    _check_outputs(table_path, plot, [data, future])
    _check_table_format(table_path)
    estimator = open_run(run, settings)
    with speaking(estimator.verbose):
        if plot:
            _require(estimator, "observed", "--plot")
        if estimator.answers_in_files:
            tables = estimator.predict_file(data, future, out)
        else:
            tables = estimator.predict_file(data, future)
        if plot:
            import pandas as pd

            tables = [pd.concat(tables)]
            _plot(tables[0], estimator.observed(data and estimator.read(data)), plot)
        _write_tables(tables, table_path)


def backtest(
    run: Path,
    data: Path | None,
    by: str | None,
    out: Path | None,
    plot: Path | None,
    settings: list[str],
    **origins: Any,
) -> None:
    """Forecast from past origins, and score that beside the baseline."""
    _check_outputs(out, plot, [data])
    _check_table_format(out)
    if data is None and any(value not in (None, False) for value in origins.values()):
        raise InputError("--windows, --stride and --refit need the history, given with --data.")
    estimator = open_run(run, settings)
    _require(estimator, "backtest", "backtest")
    frame = data and estimator.read(data)
    result = estimator.holdout_ if frame is None else estimator.backtest(frame, **origins)
    if plot:
        _plot(result.points, estimator.observed(frame), plot)
    if by or out:
        _write_tables([result.points if by in (None, "point") else getattr(result, f"by_{by}")], out)
    if out or not by:
        print_scores(result.metrics, {"summary": result.summary()})


def detect(
    run: Path,
    data: Path | None,
    out: Path | None,
    plot: Path | None,
    false_alarm_rate: float,
    settings: list[str],
) -> None:
    """Score each value of a series against forecasts made before it, and flag anomalies."""
    _check_outputs(out, plot, [data])
    _check_table_format(out)
    estimator = open_run(run, settings)
    _require(estimator, "detect_anomalies", "detect")
    with speaking(estimator.verbose):
        table = estimator.detect_anomalies(data, false_alarm_rate)
        flagged_count, event_count = table["is_anomaly"].sum(), table["event"].nunique()
        logger.info(
            "Flagged %d of %d values. Events: %d.", flagged_count, table["score"].count(), event_count
        )
    if plot:
        from lstm_toolkit.report.forecast_plot import plot_anomalies

        _save_figure(plot_anomalies(table), plot)
    _write_tables([table], out)


def explain(
    run: Path,
    data: Path | None,
    out: Path | None,
    first: int | None,
    top: int | None,
    settings: list[str],
    **options: Any,
) -> None:
    """Attribute predictions to tokens, or to steps and features."""
    _check_outputs(out, None, [data, options["future"]])
    page_path = out if out and out.suffix.lower() in (".html", ".htm") else None
    _check_table_format(None if page_path else out)
    for flag, count in (("--first", first), ("--top", top)):
        if count is not None and count < 1:
            raise InputError(f"{flag} {count} is not allowed: it must be at least 1.")
    estimator = open_run(run, settings)
    if data is None and not hasattr(estimator, "observed"):
        raise InputError("This model needs the inputs to explain, given with --data.")
    with speaking(estimator.verbose):
        options["future"] = options["future"] and estimator.read(options["future"])
        given = {key: value for key, value in options.items() if value is not None}
        found = estimator.explanations(data and estimator.read(data), **given)
        if page_path is None:
            _write_tables((each.table(top) for each in islice(found, first)), out)
            return
        from lstm_toolkit.report.pages import write_explanations

        write_explanations(islice(found, first or _MOST_EXPLANATIONS_A_PAGE), page_path)
        if first is None and next(found, None):
            logger.warning(
                "The page holds the first %d. Change that with --first.", _MOST_EXPLANATIONS_A_PAGE
            )


def generate(run: Path, prompt: str, count: int, settings: list[str], **typed: str) -> None:
    """Let a language model write."""
    sampling = Sampling(**parsed(Sampling, typed))
    if not 1 <= count <= _MOST_TEXTS_WRITTEN:
        raise InputError(f"--count {count} is not allowed: it must be from 1 to {_MOST_TEXTS_WRITTEN}.")
    estimator = open_run(run, settings)
    _require(estimator, "generate", "generate", "language models")
    print(*map(printable, estimator.generate([prompt] * count, **vars(sampling))), sep="\n\n")


def _require(estimator: Any, method: str, asked: str, users: str = "forecasts") -> None:
    if not hasattr(estimator, method):
        raise InputError(f"{asked} is for {users}, and this run holds a {type(estimator).__name__}.")


def _check_outputs(out: Path | None, plot: Path | None, inputs: list[Path | None]) -> None:
    """Reject an output file before any work is done."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {plot} must end in .png, .svg or .pdf.")
    for flag, path in (("--out", out), ("--plot", plot)):
        if path is None:
            continue
        if path.exists() and (path.is_dir() or any(given and path.samefile(given) for given in inputs)):
            raise InputError(f"{flag} {path} is a folder or one of the input files. Choose a new name.")
        if run := find_owning_run(path):
            raise InputError(f"{flag} {path} belongs to the run {run}. Choose another name.")
        check_output_file(path)


def _check_table_format(out: Path | None) -> None:
    from lstm_toolkit.data.table_writers import check_table_extension

    if out:
        check_table_extension(out)


def _plot(forecasts: Any, history: Any, path: Path) -> None:
    from lstm_toolkit.report.forecast_plot import plot_forecast

    _save_figure(plot_forecast(forecasts, history), path)


def _save_figure(figure: Figure, path: Path) -> None:
    with write_output_file(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:].lower())


def _write_tables(tables: Iterable[Any], out: Path | None) -> None:
    """Write frames as one table: to `out` in the format of its extension, or as CSV to standard output."""
    from lstm_toolkit.data.table_writers import write_delimited, write_table

    if out is None:
        write_delimited(tables, sys.stdout)
        return
    with write_output_file(out) as temporary_path, temporary_path.open("wb") as stream:
        write_table(tables, stream, out)


def export(
    run: Path, format: str, out: Path | None, quantize: bool, data: Path | None, settings: list[str]
) -> None:
    """Write a run's model in a form that serves raw input, and check it."""
    out = out or run / format
    with reading(run) if run.resolve() in out.resolve().parents else nullcontext():
        estimator = open_run(run, settings)
        cost = estimator.export(out, format, quantize, data and estimator.read(data))
    print(f"Wrote {out}, and checked it against the run.")
    if cost:
        print_scores({name: cost[name] for name in ("float32", "int8")}, cost)


def tasks(task: str | None) -> None:
    """List the tasks, or the settings of one."""
    if task is None:
        print_table([[name, read_recipe(name).description] for name in built_in()])
        return
    recipe = read_recipe(task)
    rows: list[list] = [["setting", "default", "meaning"]]
    for declared in fields(settings_of(recipe.estimator)):
        value, choices = (
            recipe.settings.get(declared.name, declared.default),
            declared.metadata["limits"].get("choices"),
        )
        about = declared.metadata["about"] + (f": {', '.join(map(str, choices))}" if choices else "")
        rows.append([declared.name, None if value is None else str(value), about])
    print_table(rows)
