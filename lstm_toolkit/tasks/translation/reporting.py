"""What the report shows of a translator, as plain data."""

from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.tasks import review
from lstm_toolkit.tasks.translation.metrics import by_source, is_exact
from lstm_toolkit.tasks.translation.translator import Translator

_ALIGNMENTS, _MOST_RANKED = 6, 2000


def report_data(translator: Translator) -> dict[str, Any]:
    data = review.split_data(translator, "pairs")
    for name, side in zip(("Source", "Target"), translator.sides_, strict=True):
        data["facts"][f"{name} {side['kind']}"] = len(side["vocabulary"])
    if hasattr(translator, "metrics_"):
        details = translator.metrics_["details"]
        data["notes"].append(
            f"Pairs are split by source. The test has {details['sources']:,} sources, and each is scored "
            f"against all its targets. BLEU is sacreBLEU's {details['bleu_signature'].replace('|', ' ')}."
        )
    if hasattr(translator, "tested_") and translator.attention != "none":
        model, examples, answers = translator.tested_
        by_length = np.argsort([len(source) for source in examples.inputs], kind="stable")
        rows = by_length[np.unique((len(examples) * np.linspace(0.3, 0.95, _ALIGNMENTS)).astype(int))]
        aligned = [model.align(examples.inputs[row], answers[row]).to_numpy() for row in rows]
        data["alignments"] = {"weights": aligned}
    return data


def mistakes(translator: Translator) -> dict[str, Any] | None:
    if not hasattr(translator, "tested_"):
        return None
    model, examples, answers = translator.tested_
    answers = normalize_texts(answers)
    references = by_source(examples.inputs, examples.targets)
    wrong = [row for row, right in references.items() if not is_exact(answers[row], right)]
    chrf = CHRF()
    scores = {row: chrf.sentence_score(answers[row], references[row]).score for row in wrong[:_MOST_RANKED]}
    right = sorted(references.keys() - wrong, key=lambda row: len(examples.inputs[row]))
    rows = [*sorted(scores, key=scores.__getitem__)[: review.MOST_MISTAKES], *right[len(right) // 2 :][:2]]
    cases = [
        {
            "name": examples.inputs[row],
            "facts": {
                "Predicted": answers[row],
                "Expected" if row in scores else "Right, for comparison": " | ".join(references[row]),
                "chrF": scores.get(row),
            },
            "alignment": None
            if model.attention == "none"
            else model.align(examples.inputs[row], answers[row]),
        }
        for row in rows
    ]
    summary = f"{len(wrong):,} of {len(references):,} translations match none of their references."
    ranked = f" of the first {_MOST_RANKED:,}" * (len(wrong) > _MOST_RANKED)
    return {"summary": summary + f" These are the furthest off{ranked}." * bool(wrong), "cases": cases}
