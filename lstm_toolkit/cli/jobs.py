"""From a recipe and the command line to checked settings and data. Nothing heavy loads before the checks."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import lstm_toolkit
from lstm_toolkit.cli.startup import import_tensorflow
from lstm_toolkit.errors import DivergenceError, InputError, suggestion
from lstm_toolkit.runs.atomic import beside, remove
from lstm_toolkit.runs.folder import MANIFEST, digest, new_run, read_manifest
from lstm_toolkit.runs.recipes import Recipe, read_recipe
from lstm_toolkit.tasks.settings import declaration, parse, parsed, settings_of, task_module
from lstm_toolkit.training.cluster import in_cluster
from lstm_toolkit.tuning.space import SweepSettings, default_space, read_space

logger = logging.getLogger(__name__)


def require_file(path: Path) -> None:
    if not path.exists():
        neighbours = [str(other) for other in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"There is no file {path}.{suggestion(str(path), neighbours)}")


def checked_settings(estimator: str, given: dict[str, Any], typed: list[str]) -> dict[str, Any]:
    """`given`, as a recipe or a run holds it, overridden by `key=value` words."""
    kind, settings = settings_of(estimator), {}
    for word in typed:
        if "=" not in word:
            raise InputError(f"Expected key=value, and got {word!r}. Quote a value that has spaces.")
    for key, value in [*given.items(), *(word.split("=", 1) for word in typed)]:
        declared = declaration(kind, key)
        # YAML, too, reads some numbers such as 1e-3 as text.
        settings[key] = parse(declared, value) if isinstance(value, str) else value
    kind(**settings).check()
    return settings


@dataclass
class Job:
    """A recipe with the command line's changes."""

    recipe: Recipe
    settings: dict[str, Any]
    data: Path | None  # None for the recipe's example
    test: Path | None
    out: Path
    earlier: Path | None = None  # the run to go on from

    def estimator(self) -> Any:
        import_tensorflow()
        if self.earlier:
            return lstm_toolkit.load(self.earlier).set_params(**self.settings | {"warm_start": True})
        return getattr(lstm_toolkit, self.recipe.estimator)(**self.settings)

    def example(self) -> Any:
        """The example data, unless the user gave their own."""
        if self.data is not None:
            return None
        name, module = str(self.recipe.example["source"]), task_module(self.recipe.estimator, "example")
        if getattr(getattr(module, name, None), "__module__", None) != module.__name__:
            raise InputError(f"{self.recipe.estimator} has no example data called {name!r}.")
        return getattr(module, name)()

    def load(self) -> tuple[Any, Any, Any]:
        """Return the estimator, its data, and its test data or None."""
        example = self.example()  # first, since a missing package is the quicker to report
        estimator = self.estimator()
        return (
            estimator,
            estimator.read(self.data) if self.data else example,
            self.test and estimator.read(self.test),
        )

    @property
    def checkpoints(self) -> Path:
        return beside(self.out.resolve(), "checkpoints")

    def train(self, estimator: Any, given: Any, held_out: Any) -> None:
        """Train on what `load` returned, going on from the checkpoints of this very job if there are any."""
        from lstm_toolkit.training.checkpoints import resumable

        files = (self.data, self.test, self.earlier and self.earlier / MANIFEST)
        settings = estimator.get_params() | {"verbose": 0}
        job = [self.facts(), settings, [file and file.is_file() and digest(file) for file in files]]

        def identity() -> list:
            """The fingerprint also covers data in a folder, or in the files that a table names."""
            return [job, getattr(estimator, "fingerprint_", None)]

        # The workers of a cluster share no disk, and all would have to resume from the same batch.
        with nullcontext() if in_cluster() else resumable(self.checkpoints, identity):
            estimator.train(given, held_out)

    @contextmanager
    def new_run(self) -> Iterator[Path]:
        """Yield the folder to write the run in. The checkpoints stay until that run is in its place."""
        checkpoints = self.checkpoints
        try:
            with new_run(self.out) as draft:
                yield draft
        except DivergenceError:  # Resuming would only diverge again.
            remove(checkpoints)
            raise
        except KeyboardInterrupt, OSError:
            if any(checkpoints.glob("*.npz")):
                logger.warning("The same command will resume from %s.", checkpoints)
            raise
        remove(checkpoints)

    def as_recipe(self, changes: dict[str, Any]) -> str:
        """A recipe file, to lie in the run, that trains this job again with `changes`."""
        files = {"data": self.data, "test": self.test}
        places: dict[str, Any] = {
            key: os.path.relpath(path.resolve(), self.out.resolve()) for key, path in files.items() if path
        }
        if self.data is None:
            places["example"] = {"source": self.recipe.example["source"]}
        keys = {"estimator": self.recipe.estimator} | places | self.settings | changes
        return yaml.safe_dump(keys, allow_unicode=True, sort_keys=False)

    def facts(self) -> dict[str, Any]:
        """What the run's manifest records of the command. Folders are left out, as runs get shared."""
        data = self.data.name if self.data else f"example: {self.recipe.example['source']}"
        return {"recipe": self.recipe.name, "data": data, "test": self.test and self.test.name} | (
            {"from": read_manifest(self.earlier)["fingerprint"]} if self.earlier else {}
        )


def resolve(
    name: str,
    data: Path | None,
    test: Path | None,
    out: Path | None,
    typed: list[str],
    earlier: Path | None = None,
) -> Job:
    recipe = read_recipe(name)
    # The recipe's test file belongs with the recipe's data.
    data, test = (data, test) if data else (recipe.data, test or recipe.test)
    example = {} if data else dict(recipe.example)
    source = example.pop("source", None)
    given = _settings_of_run(earlier, recipe) if earlier else recipe.settings | example
    settings = checked_settings(recipe.estimator, given, typed)
    if settings.get("warm_start") and not earlier:
        raise InputError("warm_start needs a model to start from. Name its run with --from.")
    if data is None and source is None:
        raise InputError(f"The task {recipe.name!r} needs --data (DATA= for make). {recipe.description}")
    for file in filter(None, (data, test)):
        require_file(file)
    return Job(recipe, settings, data, test, out or Path("models", recipe.name), earlier)


def _settings_of_run(run: Path, recipe: Recipe) -> dict[str, Any]:
    manifest = read_manifest(run)
    if manifest["estimator"] != recipe.estimator:
        raise InputError(
            f"--from {run} holds a {manifest['estimator']}, and the task {recipe.name!r} trains a "
            f"{recipe.estimator}. Use the task that the run was trained with."
        )
    return manifest["settings"]


def sweep_of(job: Job, typed: list[str], options: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the checked space, less what `key=value` words fix, and the sweep's own settings."""
    fixed = {word.partition("=")[0] for word in typed}
    space = job.recipe.search or default_space(job.recipe.estimator, job.settings)
    space = {name: values for name, values in space.items() if name not in fixed}
    read_space(settings_of(job.recipe.estimator), space)
    limits = parsed(SweepSettings, options)
    SweepSettings(**limits).check()
    return space, limits


def open_run(run: Path, typed: list[str]) -> Any:
    """Load a run, with the settings changed that still matter after training."""
    manifest = read_manifest(run)
    kind = settings_of(manifest["estimator"])
    changes = checked_settings(manifest["estimator"], manifest["settings"], typed)
    keys = [word.partition("=")[0] for word in typed]
    if fixed := [key for key in keys if key not in kind.adjustable]:
        raise InputError(
            f"{fixed[0]} was fixed in training. Only {', '.join(kind.adjustable)} can change now."
        )
    import_tensorflow()
    return lstm_toolkit.load(run).adjust(**{key: changes[key] for key in keys})
