"""What the report shows of a tagger, as plain data."""

from typing import Any

import numpy as np

from lstm_toolkit.tasks import review
from lstm_toolkit.tasks.tagging import scoring
from lstm_toolkit.tasks.tagging.tagger import Tagger

_MOST_TOKENS_SHOWN = 300


def report_data(tagger: Tagger) -> dict[str, Any]:
    data = review.split_data(tagger, "sentences")
    data["facts"] |= {"Tags": len(tagger.classes_), "Known words": len(tagger.vocabulary_)}
    if not hasattr(tagger, "metrics_"):
        return data
    details = tagger.metrics_["details"]
    data["facts"]["Test tokens"] = details["tokens"]
    data["classes"] = {key: details[key] for key in ("per_class", "confusion", "calibration")}
    return data | {"entities": [list(row.values()) for row in details.get("per_entity", [])]}


def mistakes(tagger: Tagger) -> dict[str, Any] | None:
    if not hasattr(tagger, "tested_"):
        return None
    model, examples, (numbers, probabilities) = tagger.tested_
    is_wrong = numbers != scoring.tag_numbers(examples.targets, model._tag_scheme)
    sureness = scoring.by_sentence(
        is_wrong * probabilities[np.arange(len(numbers)), numbers], examples.inputs
    )
    answers = scoring.by_sentence(model.classes_[numbers], examples.inputs)
    worst = np.array([each.max(initial=0) for each in sureness])
    cases = []
    for row in np.argsort(-worst, kind="stable")[: min(review.MOST_MISTAKES, np.count_nonzero(worst))]:
        tokens = zip(examples.inputs[row], answers[row], examples.targets[row], sureness[row], strict=True)
        marked = [
            (token, f"{tag}, not {truth}" if sure else str(tag), sure) for token, tag, truth, sure in tokens
        ]
        start = max(0, int(sureness[row].argmax()) - _MOST_TOKENS_SHOWN // 2)
        cases.append(
            {
                "name": int(np.asarray(examples.names)[row]),
                "facts": {"Confidence": f"{worst[row]:.1%}"},
                "marked": marked[start : start + _MOST_TOKENS_SHOWN],
            }
        )
    summary = f"{is_wrong.sum():,} of {len(is_wrong):,} test tokens have the wrong tag."
    surest = " The sentences with the surest mistakes come first. Some may be wrongly labelled."
    return {"summary": summary + surest * bool(cases), "cases": cases}
