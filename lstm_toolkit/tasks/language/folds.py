"""How a sweep of `LanguageModel` validates."""

from typing import Any

from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.folds import Folds
from lstm_toolkit.tasks.language.corpus import Corpus
from lstm_toolkit.tasks.language.overlap import MIN_COPY_LENGTHS, find_repeated_tokens


class TextFolds(Folds):
    """One fold is the model's own validation text. Several each hold out the end of what is left."""

    def __init__(self, estimator: Any, data: Any, count: int | None, test_apart: bool) -> None:
        corpus = Corpus.of(estimator._texts(estimator._fit_schema(data)))
        self.corpus = left = corpus if test_apart else estimator.hold_out(corpus)[0]
        self.count, self.digest, self.splits = count or 1, self.corpus.digest(), []
        self.description = f"the loss over {count} folds" if self.count > 1 else "the loss on validation text"
        for _ in range(self.count if self.count > 1 else 0):
            left, held = left.split(1 / (2 * self.count), estimator.seed)
            if not held.size:
                raise InputError(f"The text is too short for {count} folds. Ask for fewer folds.")
            self.splits.append((left, held))

    def loss(self, estimator: Any, fold: int) -> float:
        kept, held = self.splits[fold] if self.splits else (self.corpus, None)
        with estimator._fitting():
            estimator._learn(kept)
        if held is None:
            return estimator.validation_loss_
        training_ids, held_out_ids = (corpus.sequences(estimator._pieces) for corpus in (kept, held))
        is_repeated = find_repeated_tokens(training_ids, held_out_ids, MIN_COPY_LENGTHS[estimator.tokens])
        if is_repeated.all():
            raise InputError(
                f"All the text of fold {fold + 1} repeats its training text. Ask for fewer folds."
            )
        return estimator._compute_unseen_loss(held_out_ids, is_repeated)


make_folds = TextFolds
