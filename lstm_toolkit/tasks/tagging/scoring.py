"""How good tags are, and the baseline that they are set beside."""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.tasks.classification import metrics
from lstm_toolkit.tasks.classification.labels import encode
from lstm_toolkit.tasks.tagging.entities import TagScheme


class Tagged(NamedTuple):
    """The answers for all tokens, sentence after sentence."""

    numbers: np.ndarray  # of classes
    probabilities: np.ndarray


def flat(sentences: np.ndarray) -> np.ndarray:
    return np.array(list(chain.from_iterable(sentences)), object)


def by_sentence(values: np.ndarray, sentences: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(each) for each in sentences], dtype=int))[:-1]


def tag_numbers(tags: np.ndarray, scheme: TagScheme) -> np.ndarray:
    """-1 for a tag that the model does not know."""
    return encode(flat(np.fromiter(map(scheme.convert_to_iob2, tags), object)), scheme.classes, several=False)


def most_frequent_tags(training: np.ndarray, numbers: np.ndarray, asked: np.ndarray, classes: int) -> Tagged:
    """Each word's commonest tag: as written, or else in any case, or else that of words seen once."""
    words, probabilities = normalize_texts(chain(flat(training), flat(asked))), None
    for forms in (pd.Series(words).str.lower(), words):
        codes = pd.factorize(forms)[0]
        learnt, wanted = codes[: len(numbers)], codes[len(numbers) :]
        counts = np.zeros((codes.max() + 1, classes), np.float32)
        np.add.at(counts, (learnt, numbers), 1)
        if probabilities is None:
            rare = counts[counts.sum(axis=1) == 1].sum(axis=0) + (counts.sum(axis=0) + 1) / len(numbers)
            probabilities = rare / rare.sum()
        # Half a sighting of the vaguer guess breaks ties, and never outweighs a real one.
        probabilities = (counts[wanted] + probabilities / 2) / (
            counts[wanted].sum(axis=1, keepdims=True) + 0.5
        )
    return Tagged(np.asarray(probabilities).argmax(axis=1), np.asarray(probabilities))


def measure(tags: np.ndarray, found: Tagged, scheme: TagScheme) -> dict[str, Any]:
    scores = metrics.measure(
        tag_numbers(tags, scheme), found.probabilities, scheme.classes.tolist(), None, found.numbers
    )
    del (
        scores["roc_auc"],
        scores["accuracy_interval"],
    )  # The interval takes a sentence's tokens for independent.
    scores["tokens"] = len(found.numbers)
    if not scheme.marks_entities:
        return scores
    counts = _entity_counts(tags, found, scheme)
    overall = _rates(*(count.total() for count in counts))
    per_entity = [
        {"type": kind, "entities": counts[1][kind]} | _rates(*(count[kind] for count in counts))
        for kind in sorted(counts[1] | counts[2])
    ]
    return (
        {f"entity_{name}": overall[name] for name in ("f1", "precision", "recall")}
        | scores
        | {"per_entity": per_entity}
    )


def compute_sentence_statistics(tags: np.ndarray, tagged: Tagged, scheme: TagScheme) -> np.ndarray:
    """Return each sentence's numerator and denominator of entity F1, or of accuracy without entities."""
    if not scheme.marks_entities:
        is_correct = by_sentence(tag_numbers(tags, scheme) == tagged.numbers, tags)
        return np.array([(row.sum(), len(row)) for row in is_correct])
    predicted_tags = by_sentence(scheme.classes[tagged.numbers], tags)
    spans = zip(map(scheme.find_spans, tags), map(scheme.find_spans, predicted_tags), strict=True)
    return np.array(
        [(2 * len(actual & predicted), len(actual) + len(predicted)) for actual, predicted in spans]
    )


def compute_error(totals: np.ndarray) -> np.ndarray:
    """Return 1 minus the headline metric, for each row of summed `compute_sentence_statistics`."""
    return 1 - totals[:, 0] / np.maximum(totals[:, 1], 1)


def _entity_counts(tags: np.ndarray, found: Tagged, scheme: TagScheme) -> list[Counter[str]]:
    """By type: the entities found exactly, those that there are, and those that were claimed."""
    truth, answers = (
        {(row, *span) for row, each in enumerate(lists) for span in scheme.find_spans(each)}
        for lists in (tags, by_sentence(scheme.classes[found.numbers], tags))
    )
    return [Counter(span[-1] for span in group) for group in (truth & answers, truth, answers)]


def _rates(hits: int, actual: int, claimed: int) -> dict[str, float]:
    return {
        "precision": hits / max(claimed, 1),
        "recall": hits / max(actual, 1),
        "f1": 2 * hits / max(actual + claimed, 1),
    }
