"""A recipe is a YAML file that names an estimator, its arguments, its data and its search space."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from lstm_toolkit.errors import InputError, suggestion
from lstm_toolkit.paths import expand_path


@dataclass
class Recipe:
    name: str
    estimator: str
    description: str
    data: Path | None
    test: Path | None
    example: dict[str, Any]  # `source`, and the settings that only suit the example data
    search: dict[str, Any]
    settings: dict[str, Any]


def built_in() -> dict[str, Path]:
    paths = [Path(str(entry)) for entry in resources.files("lstm_toolkit.recipes").iterdir()]
    return {path.stem: path for path in sorted(paths) if path.suffix == ".yaml"}


def read_recipe(name: str) -> Recipe:
    """Read a built-in recipe by name, or any other by path. Paths inside it start from its folder."""
    recipes = built_in()
    path = recipes.get(name, expand_path(name))
    if not path.is_file():
        if path.suffix in (".yaml", ".yml"):
            raise InputError(f"There is no recipe file {name}.")
        raise InputError(
            f"There is no task {name!r}.{suggestion(name, recipes)} The tasks are {', '.join(recipes)}."
        )
    try:
        keys = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # 2024-13-45 is a ValueError.
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(keys, dict) or "estimator" not in keys:
        raise InputError(f"{path} must name an estimator, as in `estimator: TextClassifier`.")

    def place(key: str) -> Path | None:
        value = keys.pop(key, None)
        return None if value is None else path.parent / expand_path(str(value))

    def section(key: str) -> dict[str, Any]:
        value = keys.pop(key, None) or {}
        if not isinstance(value, dict):
            raise InputError(f"In {path}, `{key}:` must hold `key: value` lines.")
        return value

    estimator, description = str(keys.pop("estimator")), str(keys.pop("description", ""))
    return Recipe(
        path.stem,
        estimator,
        description,
        place("data"),
        place("test"),
        section("example"),
        section("search"),
        keys,
    )
