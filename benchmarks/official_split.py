"""Scores on every row of a published test set. `train` would omit those that copy a training row."""

from lstm_toolkit.tasks.supervised import Supervised


def score_all_rows(model: Supervised, training: object, test: object) -> dict[str, dict]:
    """Return the metrics of the fitted `model` and of its baseline, under the keys of `metrics_`."""
    examples = model._given(test)
    baseline_outputs = model._baseline_outputs(model._given(training), examples.inputs)
    return {"model": model._score_examples(examples), "baseline": model._measure(examples, baseline_outputs)}
