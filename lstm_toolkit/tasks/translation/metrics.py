"""How good translations are. Each distinct source counts once, and all its targets are its references."""

import unicodedata
from collections import Counter
from itertools import zip_longest
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from lstm_toolkit.data.examples import Examples
from lstm_toolkit.data.text.normalization import normalize_texts
from lstm_toolkit.tasks.core.comparison import Comparison, compare_statistics
from lstm_toolkit.tasks.translation.inputs import kind_of_tokens

# Scripts without spaces between words, by the first word of their characters' Unicode names.
_HAN_SCRIPT = "CJK"
_OTHER_UNSPACED_SCRIPTS = ("HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_MIN_CHINESE_HAN_FRACTION = 0.9  # of the characters of those scripts; Japanese has less than half


def by_source(sources: np.ndarray, targets: np.ndarray) -> dict[int, list[str]]:
    """The references of each source, by the first row that has it."""
    first: dict[str, int] = {}
    references: dict[int, list[str]] = {}
    for row, (source, target) in enumerate(
        zip(normalize_texts(sources), normalize_texts(targets), strict=True)
    ):
        references.setdefault(first.setdefault(source, row), []).append(target)
    return {row: list(dict.fromkeys(each)) for row, each in references.items()}


def is_exact(answer: str, references: list[str]) -> bool:
    """Whatever the Unicode form, and the kind or number of spaces between the words."""
    words, *reference_words = (text.split() for text in normalize_texts([answer, *references]))
    return words in reference_words


def select_bleu_tokenizer(targets: np.ndarray) -> str:
    """Return the name of sacreBLEU's tokenizer for the dominant script of `targets`."""
    script_counts: Counter[str] = Counter()
    for character, count in Counter("".join(targets)).items():
        script_counts[unicodedata.name(character, "").partition(" ")[0]] += count
    han_count = script_counts[_HAN_SCRIPT]
    unspaced_count = han_count + sum(script_counts[script] for script in _OTHER_UNSPACED_SCRIPTS)
    if unspaced_count >= sum(len(target.split()) for target in targets):
        return "zh" if han_count >= _MIN_CHINESE_HAN_FRACTION * unspaced_count else "char"
    return "char" if kind_of_tokens(targets) == "characters" else "13a"


def _create_bleu(targets: np.ndarray) -> BLEU:
    # Effective order keeps a set of very short targets, which has no 4-gram, from scoring 0.
    return BLEU(tokenize=select_bleu_tokenizer(targets), effective_order=True, force=True)


def compare_bleu(examples: Examples, predictions: np.ndarray, baseline_predictions: np.ndarray) -> Comparison:
    """Run the paired test on corpus BLEU, with a row for each distinct source."""
    references, bleu = by_source(examples.inputs, examples.targets), _create_bleu(examples.targets)

    def compute_statistics(texts: np.ndarray) -> np.ndarray:
        hypotheses = normalize_texts(texts[list(references)])
        scores = map(bleu.sentence_score, hypotheses, references.values(), strict=True)
        return np.array([[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores])

    def compute_loss(totals: np.ndarray) -> np.ndarray:
        scores = (
            BLEU.compute_bleu(row[2:6], row[6:], row[0], row[1], bleu.smooth_method, effective_order=True)
            for row in totals.astype(int).tolist()
        )
        return -np.array([score.score for score in scores])

    model, baseline = map(compute_statistics, (predictions, baseline_predictions))
    return compare_statistics(model, baseline, compute_loss, examples.get_unit_ids()[list(references)])


def measure(sources: np.ndarray, targets: np.ndarray, answers: np.ndarray) -> dict[str, Any]:
    references = by_source(sources, targets)
    given = normalize_texts(answers[list(references)]).tolist()
    columns = list(zip_longest(*references.values()))
    bleu = _create_bleu(targets)
    return {
        "bleu": float(bleu.corpus_score(given, columns).score),
        "chrf": float(CHRF().corpus_score(given, columns).score),
        "exact_match": float(np.mean(list(map(is_exact, given, references.values(), strict=True)))),
        "sources": len(references),
        "bleu_signature": str(bleu.get_signature()),
    }
