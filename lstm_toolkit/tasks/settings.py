"""The arguments that all estimators share, and how any argument is declared, parsed and checked.

Settings modules import nothing heavy, so that the command line can refuse a mistake at once.
"""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType, NoneType, UnionType
from typing import Any, ClassVar, get_args, get_origin

from lstm_toolkit import ESTIMATORS
from lstm_toolkit.errors import InputError, suggestion

CELLS = ("lstm", "peephole", "multiplicative", "gru", "rnn")
TOKEN_KINDS = ("characters", "subwords", "words")  # of models that write text
READER_SETTINGS = ("encoding", "delimiter", "header", "sheet", "na_values")
_DELIMITER = re.compile(r'[^"\r\n]|tab|\\t|space|whitespace|none')


def setting(default: Any, about: str, **limits: Any) -> Any:
    """Declare an argument. `limits` are `choices`, or any of `least`, `most`, `above` and `below`."""
    return field(default=default, metadata={"about": about, "limits": limits})


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """None means that the value follows from the data; `chosen_` holds the outcome after `fit`."""

    adjustable: ClassVar[tuple[str, ...]] = ("verbose",)  # settings that may still change after training

    # Settings that change neither the examples nor their splits.
    tunable: ClassVar[tuple[str, ...]] = (
        "cell", "units", "layers", "projection", "bidirectional",
        "dropout", "epochs", "batch_size", "learning_rate",
    )  # fmt: skip

    cell: str = setting("lstm", "the recurrent cell", choices=CELLS)
    units: int | None = setting(None, "size of each recurrent layer", least=1, most=8192)
    layers: int | None = setting(None, "recurrent layers in the stack", least=1, most=16)
    projection: int | None = setting(None, "project each LSTM's output to this size", least=1, most=8192)
    bidirectional: bool | None = setting(None, "read sequences both ways")
    dropout: float | None = setting(None, "share of activations dropped in training", least=0, below=1)
    epochs: int | None = setting(None, "passes over the training data, at most", least=1, most=100_000)
    batch_size: int | None = setting(None, "examples in a training step", least=1)
    learning_rate: float | None = setting(None, "peak of the one-cycle schedule", above=0)
    mirror: bool = setting(False, "spread each batch over all of this machine's GPUs")
    seed: int = setting(0, "decides the splits, the first weights and the batches", least=0, below=2**31)
    warm_start: bool = setting(False, "let `fit` and `train` go on from the trained model, as --from does")
    verbose: int = setting(1, "0 hides progress and notices", least=0)

    def check(self) -> None:
        """Raise `InputError` for the first value that is not allowed. Extend it for rules across settings."""
        for declared in fields(self):
            check_value(declared, getattr(self, declared.name))
        if self.projection and self.cell in ("gru", "rnn"):
            raise InputError(f"cell={self.cell} has no projection. Leave projection out, or use cell=lstm.")


@dataclass(kw_only=True, eq=False, repr=False)
class ReaderSettings(Settings):
    """Overrides of the inferred schema, for the estimators that read tables or text files."""

    adjustable = (*Settings.adjustable, *READER_SETTINGS)

    encoding: str | None = setting(None, "the encoding of a text file, such as cp1250")
    delimiter: str | None = setting(None, "the character between cells, or tab, whitespace or none")
    header: bool | int | None = setting(None, "the row number of the column names; false for none", least=1)
    sheet: str | int | Sequence[str] | None = setting(None, "the sheets of a workbook, or files of a zip")
    na_values: str | float | Sequence[str | float] | None = setting(None, "values that mean missing")

    def check(self) -> None:
        super().check()
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(f"encoding={self.encoding!r} is not a text encoding, such as cp1252.") from None
        if self.delimiter is not None and not _DELIMITER.fullmatch(self.delimiter):
            raise InputError(
                f"delimiter={self.delimiter!r} is not allowed. Use one character, tab, whitespace or none."
            )


@dataclass(kw_only=True, eq=False, repr=False)
class SupervisedSettings(ReaderSettings):
    test_size: float = setting(0.15, "share of the rows that `train` holds out and scores", above=0, below=1)
    refit: bool = setting(False, "after scoring, train again on all rows and ship that model")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierSettings(SupervisedSettings):
    adjustable = (*SupervisedSettings.adjustable, "label", "min_confidence", "case_sensitive")

    label: str | None = setting(None, "the column of labels")
    min_confidence: float | None = setting(None, "give no answer below this probability", least=0, most=1)
    case_sensitive: bool | None = setting(
        None, "whether a file's labels that differ only in case are distinct"
    )


def task_module(estimator: str, name: str) -> ModuleType:
    """The module `name` beside an estimator."""
    if estimator not in ESTIMATORS:
        known = ", ".join(ESTIMATORS)
        raise InputError(
            f"There is no estimator {estimator!r}.{suggestion(estimator, ESTIMATORS)} There are {known}."
        )
    return import_module(f"lstm_toolkit.tasks.{ESTIMATORS[estimator].partition('.')[0]}.{name}")


def settings_of(estimator: str) -> type[Settings]:
    return getattr(task_module(estimator, "settings"), f"{estimator}Settings")


def declaration(settings: type, key: str) -> Field:
    declared = {each.name: each for each in fields(settings)}
    if key not in declared:
        raise InputError(
            f"There is no setting {key!r}.{suggestion(str(key), declared)} "
            f"The settings are {', '.join(declared)}."
        )
    return declared[key]


def _kinds(declared: Field) -> list[Any]:
    options = get_args(declared.type) if isinstance(declared.type, UnionType) else [declared.type]
    return [get_origin(option) or option for option in options]


def parse(declared: Field, text: str) -> Any:
    """Read a value as typed. A name such as `007` or `no` stays text where text is all that fits."""
    kinds, folded = _kinds(declared), text.strip().lower()
    takes_list = any(kind not in (str, int, float, bool, NoneType, os.PathLike) for kind in kinds)
    if NoneType in kinds and (not text or (str not in kinds and folded in ("", "none", "null", "auto"))):
        return None
    digits = () if int in kinds else ("1", "0")
    if bool in kinds and folded in ("true", "yes", "on", "false", "no", "off", *digits):
        return folded in ("true", "yes", "on", "1")
    for kind in (int, float):
        try:
            if kind in kinds:
                return kind(text)
        except ValueError:
            continue
    if takes_list and ("," in text or text.startswith("[") or str not in kinds):
        return [item.strip() for item in text.strip("[]").split(",") if item.strip()]
    return folded if folded in declared.metadata["limits"].get("choices", ()) else text


def parsed(kind: type, texts: dict[str, str]) -> dict[str, Any]:
    """`parse` for the command-line options that the dataclass `kind` declares."""
    return {name: parse(declaration(kind, name), text) for name, text in texts.items()}


_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_TESTS = {
    "least": ("at least", lambda value, limit: value >= limit),
    "most": ("at most", lambda value, limit: value <= limit),
    "above": ("above", lambda value, limit: value > limit),
    "below": ("below", lambda value, limit: value < limit),
}


def _is_finite(value: Real) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:  # a whole number beyond any float
        return False


def _is_kind(value: Any, kind: type) -> bool:
    if kind is bool:
        return value is True or value is False or type(value).__name__ == "bool"  # NumPy's, too
    if kind is float:
        return isinstance(value, Real) and not isinstance(value, bool) and _is_finite(value)
    return isinstance(value, Integral if kind is int else kind) and not isinstance(value, bool)


def check_value(declared: Field, value: Any) -> None:
    kinds, limits = _kinds(declared), declared.metadata["limits"]
    bounds = [(*_TESTS[name], limit) for name, limit in limits.items() if name in _TESTS]
    valid = any(_is_kind(value, kind) for kind in kinds) or (
        declared.name == "verbose" and value in (True, False)
    )
    allowed = " or ".join(
        dict.fromkeys(_WORDS.get(kind, "a list") for kind in kinds if kind not in (NoneType, os.PathLike))
    )
    allowed += "".join(f", {words} {limit}" for words, _, limit in bounds)
    if "choices" in limits:
        valid = valid and (value is None or value in limits["choices"])
        allowed = f"one of {', '.join(map(str, limits['choices']))}"
    elif valid and isinstance(value, Real) and not isinstance(value, bool):
        valid = all(test(value, limit) for _, test, limit in bounds)
    if not valid:
        hint = suggestion(str(value), map(str, limits.get("choices", ())))
        raise InputError(f"{declared.name}={value!r} is not allowed: it must be {allowed}.{hint}")
