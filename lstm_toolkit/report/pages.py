"""Write `report.html`, `mistakes.html` and pages of explanations. Each is one file, with no script."""

import json
from collections.abc import Iterable
from functools import cache
from numbers import Integral, Real
from pathlib import Path, PurePath
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from lstm_toolkit.data.terminal import printable
from lstm_toolkit.paths import expand_path
from lstm_toolkit.report import sections
from lstm_toolkit.report.cases import case_view
from lstm_toolkit.runs.folder import MANIFEST
from lstm_toolkit.runs.outputs import write_output_file


def write_report(estimator: Any, folder: str | Path) -> None:
    """Write the pages of a fitted estimator into `folder`, with any sweep's trials that lie there.

    `mistakes.html` needs the test rows, which no run stores, so it is written only straight after `train`.
    """
    folder, task = expand_path(folder), estimator.task_part("reporting")
    manifest = json.loads((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).is_file() else {}
    title = manifest.get("recipe") or estimator.public_name()
    data = {
        "title": title,
        "estimator": estimator.public_name(),
        "source": {"Data": manifest.get("data"), "Test data": manifest.get("test")},
        "settings": estimator.chosen_,
        "history": estimator.history_,
        "weights": estimator.model_.count_params(),
        "trials": sections.trials(folder),
    }
    if hasattr(estimator, "metrics_"):
        data |= {"verdict": estimator.verdict(), "metrics": estimator.metrics_}
        data["outcome"] = estimator.metrics_["details"].get("comparison", {}).get("outcome")
        data["headline"] = estimator.headline_metric[0]
    _write(folder / "report.html", report_page(data | (task.report_data(estimator) if task else {})))
    if mistakes := task and task.mistakes(estimator):
        _write(folder / "mistakes.html", cases_page(f"{title}: worst mistakes", **mistakes))


def write_explanations(explanations: Iterable[Any], path: str | Path) -> None:
    """Write what `explain` returned as a page."""
    cases = [{"name": None, "facts": each.subject, "explanation": each} for each in explanations]
    _write(expand_path(path), cases_page("Explanations", "Attributions by integrated gradients.", cases))


def report_page(data: dict[str, Any]) -> str:
    """The HTML of what `write_report` gathers, joined with a task's `report_data`."""
    views = {key: view(**data[key]) for key, view in sections.OF_TASKS.items() if key in data}
    # A setting such as `vectors` may hold a path, which would tell a reader about the user's machine.
    settings = [
        [key, PurePath(value).name if isinstance(value, str) and Path(value).is_absolute() else str(value)]
        for key, value in data["settings"].items()
        if value not in (None, [])
    ]
    views |= {"curves": sections.curves(data["history"]), "settings": settings}
    return _templates().get_template("report.html").render(data | views)


def cases_page(title: str, summary: str, cases: list[dict[str, Any]]) -> str:
    """The HTML of mistakes or explanations; `case_view` describes a case."""
    template = _templates().get_template("cases.html")
    return template.render(title=title, summary=summary, cases=[case_view(case) for case in cases])


def _write(path: Path, page: str) -> None:
    with write_output_file(path) as draft:
        draft.write_text(page, "utf-8")


def _shown(value: Any) -> Any:
    """Format any value for a page. Jinja escapes the result, unless it is the templates' own markup."""
    if isinstance(value, Markup):
        return value
    if value is None or (isinstance(value, Real) and np.isnan(float(value))):
        return "–"
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
        return printable(str(value).replace("\r\n", "\n"))
    if isinstance(value, Integral) or 1000 <= abs(float(value)) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4g}"


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("lstm_toolkit.report")
    return jinja2.Environment(
        loader=loader, autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True
    )
