"""Every example of the README and the manual runs, page by page and in order, on `doc_samples`.

What is checked is that the examples fit the product. To be quick, the networks are tiny, a sweep has one
trial, and `train` leaves out its report, and its SavedModel unless the page loads that.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lstm_toolkit.cli import commands, jobs
from lstm_toolkit.cli.main import _parser, main
from lstm_toolkit.tasks import folds
from lstm_toolkit.tasks.base import Estimator
from lstm_toolkit.tuning import chief, worker
from tests import doc_samples

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.stem: re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
CANNOT_RUN = {
    "installs": r"pip install",
    "this suite, or benchmarks": r"make (test|bench)|python -m benchmarks",
    "a server that is not installed": r"tensorflow_model_server|curl",
    "other hosts": r".*\.example:",
}
# In place of the defaults that follow from the data.
TINY = {"units": 4, "embedding_size": 4, "epochs": 1, "random_filters": 0, "characters": False}


@pytest.fixture
def quick(monkeypatch):
    def choose(estimator, real=Estimator._choose, **defaults):
        tiny = {} if estimator._earlier else {"epochs": 0} if "pretrained" in defaults else TINY
        return real(estimator, **{name: tiny.get(name, value) for name, value in defaults.items()})

    def example(job, real=jobs.Job.example):
        data = real(job)
        return data if data is None else doc_samples.PART_OF_EXAMPLE.get(job.recipe.name, lambda x: x)(data)

    def conduct(ledger, hypermodel, *_):
        worker._run(hypermodel, ledger, ledger.create_trial("here"))

    monkeypatch.setattr(Estimator, "_choose", choose)
    monkeypatch.setattr(jobs.Job, "example", example)
    monkeypatch.setattr(chief, "conduct", conduct)
    monkeypatch.setattr(folds, "_ROWS_FOR_ONE_FOLD", 0)
    monkeypatch.setattr(commands, "_write_report", lambda *_: None)


@pytest.fixture(scope="module")
def expand_make(tmp_path_factory):
    """From the words after `make` to those that the real Makefile gives the command."""
    folder = tmp_path_factory.mktemp("make")
    shutil.copy(ROOT / "Makefile", folder)
    (folder / "lstm-toolkit").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (folder / "lstm-toolkit").chmod(0o755)
    command = ["make", "-s", "-o", "install", "BIN=."]
    return lambda words: subprocess.check_output([*command, *words], cwd=folder, text=True).splitlines()


def run_line(line, expand_make):
    program, *words = shlex.split(line, comments=True) or [None]
    if any(re.match(pattern, line) for pattern in CANNOT_RUN.values()):
        if program == "lstm-toolkit":
            _parser()[1][words[0]].parse_intermixed_args(words[1:])
    elif program in ("make", "lstm-toolkit"):
        assert main(expand_make(words) if program == "make" else words) == 0, line
    elif program == "cd":
        os.chdir(*words)
    elif program == "echo" and words[1:3] == ["|", "python"]:
        assert subprocess.check_output([sys.executable, *words[3:]], input=words[0], text=True), line
    else:
        assert program is None, f"Teach this test to run {line!r}, or list it in CANNOT_RUN."


def check_recipe(text):
    Path("recipe.yaml").write_text(text, "utf-8")
    jobs.sweep_of(jobs.resolve("recipe.yaml", None, None, None, []), [], {})


def check_synopsis(text):
    """A block with no language is no example, but the commands and flags that it lists must exist."""
    assert not re.search(r"^make |^lstm-toolkit \w+ +[a-z]", text, re.MULTILINE), "Mark this block as sh."
    for command, rest in re.findall(r"^lstm-toolkit (\w+)(.*)", text, re.MULTILINE):
        known = re.findall(r"--[\w-]+", _parser()[1][command].format_usage())
        assert set(re.findall(r"--[\w-]+", rest)) <= set(known), command


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize("page", [page for page, blocks in BLOCKS.items() if blocks])
def test_the_examples_run(page, expand_make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = getattr(doc_samples, page.lower(), dict)() or {}
    if not any("/saved_model" in text for _, text in BLOCKS[page]):
        monkeypatch.setattr(commands, "_fill_run", lambda folder, _, estimator: estimator.write_run(folder))
    for language, text in BLOCKS[page]:
        os.chdir(tmp_path)
        if language == "python":
            exec(compile(text, f"{page}.md", "exec"), names)
        elif language in ("sh", "bash"):
            for line in text.replace("\\\n", "").splitlines():
                run_line(line, expand_make)
        else:
            {"yaml": check_recipe, "": check_synopsis, "text": check_synopsis}[language](text)
