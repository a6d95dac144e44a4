"""What `warm_start` means for every task. Each task's own `continuing` module does the training."""

import copy
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.errors import InputError
from lstm_toolkit.runs.state import plain

_CHANGEABLE = ("warm_start", "epochs", "batch_size", "learning_rate", "seed", "test_size", "refit", "mirror")
# Of a fresh model's defaults. A full-sized cycle would wash out what the weights know.
_SHARE_OF_LEARNING_RATE, _SHARE_OF_EPOCHS = 0.3, 0.5


def _changeable(estimator: Any) -> list[str]:
    names = (*_CHANGEABLE, *estimator.adjustable, *estimator.task_part("continuing", "warm_start").CHANGEABLE)
    return [name for name in dict.fromkeys(names) if hasattr(estimator, name)]


def snapshot(estimator: Any) -> Any:
    """The trained estimator as it stands, once it is clear that no setting asks for another network."""
    given, allowed = plain(estimator.get_params()), _changeable(estimator)
    changed = {
        name: value
        for name, value in given.items()
        if value not in (None, estimator.chosen_.get(name, value))
    }
    if fixed := [name for name in changed if name not in allowed]:
        raise InputError(
            f"{fixed[0]}={changed[fixed[0]]!r} cannot apply to a model that was trained with "
            f"{fixed[0]}={estimator.chosen_[fixed[0]]!r}. Train a new one, without warm_start or --from. "
            f"Only {', '.join(allowed[1:])} can change."
        )
    earlier = copy.copy(estimator)
    vars(earlier).pop("tested_", None)
    if hasattr(earlier, "columns_"):
        earlier.columns_ = copy.deepcopy(earlier.columns_)
    return earlier.adjust(**changed)


def inherit(estimator: Any, earlier: Any) -> None:
    """Take over all that `earlier` has learnt. The weights are copied, so that a failure leaves it whole."""
    for name in estimator.stored:
        if name != "metrics_" and hasattr(earlier, name) and not hasattr(estimator, name):
            setattr(estimator, name, getattr(earlier, name))
    estimator.model_ = copy.deepcopy(earlier.model_)


def choose(estimator: Any, earlier: Any, **fresh: Any) -> SimpleNamespace:
    """The settings for further training. `fresh` are the defaults that a new model would get."""
    fresh["learning_rate"] *= _SHARE_OF_LEARNING_RATE
    fresh["epochs"] = math.ceil(fresh["epochs"] * _SHARE_OF_EPOCHS)
    changeable = _changeable(estimator)
    return estimator._choose(
        **fresh | {name: value for name, value in earlier.chosen_.items() if name not in changeable}
    )


def split_unseen(
    examples: Examples,
    is_seen: np.ndarray,
    tested: np.ndarray,
    share: float,
    seed: int,
    strata: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """`Examples.split`, for a model that was trained on the rows `is_seen` and scored on the keys `tested`.

    Rows keep the side that they had, with their groups and their copies. Only new rows are split.
    """
    index, rows = examples.index_duplicates(strata), np.arange(len(examples))
    was_tested = np.isin(examples.keys, tested)
    in_training = examples.extend_to_groups(is_seen)
    in_test = examples.extend_to_groups(index.find_copies(rows, rows[was_tested])) & ~in_training
    new = np.flatnonzero(~in_training & ~in_test)
    if len(new):
        kept, held = examples.take(new).split(share, seed, None if strata is None else strata[new])
        in_training[new[kept]] = in_test[new[held]] = True
    train_rows, holdout_rows = examples.separate_rows(rows[in_training], rows[in_test], strata)
    return examples.apart(train_rows, holdout_rows), holdout_rows


def comparison(metric: str, before: float | None) -> dict[str, Any]:
    """The details of `metrics_` that say how the earlier model does on this run's test."""
    score = "" if before is None or math.isnan(before) else f", whose {metric} on this test is {before:.4g}"
    return {"earlier": before, "continued": f"Training continued from an earlier model{score}."}
