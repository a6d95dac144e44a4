"""What the report shows of any task with one answer a row, as plain data."""

from typing import Any

import numpy as np

from lstm_toolkit.tasks.supervised import Supervised

MOST_MISTAKES = 8
# Explaining takes time in proportion to the steps, and reading the gates is slower still.
_MOST_EXPLAINED_STEPS, _MOST_GATE_STEPS = 20_000, 1000


def split_data(estimator: Supervised, noun: str) -> dict[str, Any]:
    """How many of the `noun`, such as "texts", were learnt from and tested on."""
    details = getattr(estimator, "metrics_", {}).get("details")
    if details is None:
        return {"facts": {}, "notes": []}
    notes = []
    if details["seen_in_training"]:  # Only format 1 runs scored such rows.
        seen = details["seen_in_training"]
        notes.append(f"{seen:,} of the test's {noun} are also in the training data, and flatter both scores.")
    if excluded_count := details.get("excluded_test_rows"):
        notes.append(f"{excluded_count:,} test {noun} copy or overlap training data, and were not scored.")
    if "continued" in details:
        notes.append(
            f"The baseline learnt from this run's {noun} alone, and the model from earlier ones too."
        )
    if estimator.refit:
        notes.append(f"After scoring, the model was trained again on all {noun}. The curves are of that run.")
    return {
        "facts": {f"Training {noun}": details["training_rows"], f"Test {noun}": details["rows"]},
        "split": {"training": details["training_rows"], "test": details["rows"]},
        "notes": notes,
    }


def explained(
    estimator: Supervised, rows: np.ndarray, lengths: np.ndarray, label: list | None = None, **options: Any
) -> list[dict[str, Any]]:
    """For test `rows` of these `lengths` in steps: each one's `name`, `explanation` and `gates`.

    `label` has one for each row. `options` go to `explain`. Very long inputs cut the list short.
    """
    model, examples, _ = estimator.tested_
    count = max(1, int(np.searchsorted(np.cumsum(lengths), _MOST_EXPLAINED_STEPS)))
    chosen = examples.take(rows[:count])
    if not len(chosen):
        return []
    explanations = model._explainer(chosen, label and label[:count], **options)
    found = [
        {"name": name, "explanation": explanation, "gates": {}}
        for name, explanation in zip(np.asarray(chosen.names).tolist(), explanations, strict=True)
    ]
    short = np.flatnonzero(lengths[:count] <= _MOST_GATE_STEPS * (model.chosen_.get("shorten") or 1))
    if len(short) and model.chosen_["cell"] not in ("gru", "rnn"):
        for layer, gates in model._explainer.gates(chosen.inputs[short]).items():
            for place, number in enumerate(short):
                real = ~np.isnan(gates.input[place, :, 0])
                for name in ("input", "forget", "output") if real.any() else ():
                    found[number]["gates"].setdefault(layer, {})[name] = getattr(gates, name)[place, real]
    return found
