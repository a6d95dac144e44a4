"""A search space, as YAML or Python gives it, and its checks. Nothing heavy is imported."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from lstm_toolkit.errors import InputError, suggestion
from lstm_toolkit.runs.recipes import built_in, read_recipe
from lstm_toolkit.tasks.settings import Settings, check_value, declaration, parse, setting
from lstm_toolkit.training.cluster import in_cluster

ORACLES = ("bayesian", "random", "grid", "hyperband")
_FORMS = "a list of values, {min: .., max: .., log: true}, or {times: [..]} for multiples of the default"


@dataclass(kw_only=True, eq=False)
class SweepSettings:
    oracle: str = setting("bayesian", "Keras Tuner's search method", choices=ORACLES)
    trials: int = setting(24, "most trials, the defaults' included", least=1, most=100_000)
    minutes: float | None = setting(None, "start no trial after this long", above=0)
    folds: int | None = setting(
        None, "validation folds or rolling origins; by default more for less data", least=1, most=100
    )
    workers: int = setting(1, "local processes, which share out the cores", least=0, most=1024)
    listen: str = setting("127.0.0.1:0", "HOST:PORT where workers reach the chief; port 0 is any free one")

    def check(self) -> None:
        for declared in fields(SweepSettings):
            check_value(declared, getattr(self, declared.name))
        if in_cluster():
            raise InputError(
                "A sweep spreads over machines with --join. Unset TF_CONFIG, which is for `train`."
            )


@dataclass(frozen=True)
class Dimension:
    """One setting's range: `choices`, or `times` the default, or from `low` to `high`."""

    choices: list = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    low: float = 0
    high: float = 0
    log: bool = False


def default_space(estimator: str, fixed: Any = ()) -> dict[str, Any]:
    """The space of the estimator's built-in recipe, less the settings that the user has `fixed`."""
    search = next(
        recipe.search
        for recipe in map(read_recipe, built_in())
        if recipe.estimator == estimator and recipe.search
    )
    return {name: values for name, values in search.items() if name not in fixed}


def read_space(kind: type[Settings], space: dict[str, Any]) -> dict[str, Dimension]:
    if not space:
        raise InputError(f"There is nothing to search. Give each setting to vary {_FORMS}.")
    for name in space:
        if name not in kind.tunable:
            raise InputError(
                f"{name!r} cannot be searched.{suggestion(str(name), kind.tunable)} "
                f"Trials must share their data, so only these can: {', '.join(kind.tunable)}."
            )
    return {name: _dimension(kind, name, given) for name, given in space.items()}


def _dimension(kind: type[Settings], name: str, given: Any) -> Dimension:
    declared = declaration(kind, name)

    def checked(value: Any) -> Any:
        value = parse(declared, value) if isinstance(value, str) else value
        check_value(declared, value)
        return value

    if isinstance(given, list | tuple | range) and len(given):
        return Dimension(choices=list(dict.fromkeys(map(checked, given))))
    if (
        isinstance(given, dict)
        and given.keys() == {"times"}
        and isinstance(given["times"], list)
        and given["times"]
    ):
        if all(isinstance(factor, int | float) and 0 < factor < math.inf for factor in given["times"]):
            return Dimension(times=list(dict.fromkeys(map(float, given["times"]))))
    elif isinstance(given, dict) and given.keys() - {"log"} == {"min", "max"}:
        low, high, log = checked(given["min"]), checked(given["max"]), bool(given.get("log"))
        if {type(low), type(high)} <= {int, float} and low < high and (low > 0 or not log):
            kind_of_number = float if "float" in str(declared.type) else int
            return Dimension(low=kind_of_number(low), high=kind_of_number(high), log=log)
    raise InputError(f"The search range of {name}, {given!r}, is not allowed. Give {_FORMS}.")
