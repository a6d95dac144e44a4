"""`LanguageModel`: the next character or word of plain text."""

import logging
import math
import secrets
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.utils.validation import check_is_fitted

from lstm_toolkit.data.batching import object_array, prediction_batches
from lstm_toolkit.data.directories import list_class_directory
from lstm_toolkit.data.lines import is_table, rows_or_lines
from lstm_toolkit.data.output import beside_input
from lstm_toolkit.data.pieces import Pieces, learn_vocabulary
from lstm_toolkit.data.text.documents import read_documents, select_text_suffixes
from lstm_toolkit.data.tokens import UNKNOWN
from lstm_toolkit.errors import InputError
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.messages import progress, speaking
from lstm_toolkit.tasks.base import Estimator
from lstm_toolkit.tasks.core.comparison import Comparison, compare_statistics, compute_mean_loss
from lstm_toolkit.tasks.folds import reused
from lstm_toolkit.tasks.language.baseline import ORDERS, ngram_losses
from lstm_toolkit.tasks.language.corpus import LEAST_DOCUMENTS, Chunks, Corpus, Stretches
from lstm_toolkit.tasks.language.network import blank_state, build_network, carrying_state
from lstm_toolkit.tasks.language.overlap import MIN_COPY_LENGTHS, find_repeated_tokens
from lstm_toolkit.tasks.language.settings import LanguageModelSettings, Sampling
from lstm_toolkit.tasks.language.text_stream import TextStream, stream_inputs, text_stepper
from lstm_toolkit.tasks.language.writing import GENERATE_INPUTS, Writer
from lstm_toolkit.tasks.text.inputs import as_texts, find_columns
from lstm_toolkit.tasks.text.settings import TextClassifierSettings
from lstm_toolkit.tasks.token_losses import row_losses, token_losses
from lstm_toolkit.training import loop

logger = logging.getLogger(__name__)

_VALIDATION_SHARE, _MOST_VALIDATION_CHARACTERS = 0.03, 20_000
_SCORES_AT_ONCE, _ROWS_AT_ONCE = 1 << 24, 2000
_PASSAGE_TOKEN_COUNT = 100  # of one unit of the paired test


class LanguageModel(LanguageModelSettings, Estimator):
    """An LSTM that predicts the next token, trained by truncated back-propagation with carried state.

        model = LanguageModel().fit(text)
        model.generate("ROMEO:", length=300, temperature=0.8, seed=1)

    The data is a text, a list of texts, or a table with a column of them. `LanguageModelSettings` lists the
    arguments.

    Attributes:
        vocabulary_: The known tokens, commonest first.
        documents_: Whether it learnt from many texts, and so learnt where a text ends.
    """

    baseline_name = "a Kneser-Ney n-gram model"
    headline_metric = ("loss", -1)
    accepts_raw_text = True
    stored = (*Estimator.stored, "vocabulary_", "documents_", "columns_", "normalizes_unicode_")
    normalizes_unicode_: bool  # false in a run of format 1
    vocabulary_: list[str]
    documents_: bool
    columns_: dict[str, Any]
    tested_: Corpus  # after `train`; it is the user's data, so no run stores it

    @property
    def tokens_(self) -> np.ndarray:
        """What each of a stream's probabilities is for: the end of the text, an unknown token, the rest."""
        return self._pieces.names

    def read(self, path: Path) -> Any:
        """Read a table, a text file, or each text file in a directory and its subdirectories."""
        path, reader = Path(path), self._create_reader()
        if path.is_dir():
            listing = list_class_directory(path, select_text_suffixes(path))
            logger.info("Reading %d texts from %s.", len(listing), path)
            return read_documents(path, reader, listing)["text"].tolist()
        return reader.read_table(path) if is_table(path, reader) else reader.read_text(path)

    def _texts(self, data: Any) -> np.ndarray:
        data = self._load_input(data)
        if isinstance(data, pd.DataFrame):
            names = (
                getattr(self, "columns_", {}).get("text", self.text) if data.shape[1] > 1 else data.columns[0]
            )
            columns = find_columns(data, TextClassifierSettings(text=names), with_label=False)
            if not self._has_model() and not hasattr(self, "columns_"):
                self.columns_ = columns
            data = data[columns["text"]]
        # A text may be a whole book, longer than what `as_texts` allows.
        texts = [data] if isinstance(data, str) else data
        is_plain = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
        return object_array(texts) if is_plain else as_texts(texts)

    def fit(self, X: Any, y: None = None) -> Self:
        with self._fitting():
            self._learn(Corpus.of(self._texts(self._fit_schema(X))))
        return self

    def hold_out(self, corpus: Corpus) -> tuple[Corpus, Corpus]:
        """Split off `test_size`: of the texts if there are many, or else the end of each."""
        kept, held = corpus.split(self.test_size, self.seed)
        if not held.size:
            raise InputError("The texts are too short or too alike to hold some out for testing. Add text.")
        return kept, held

    def train(self, data: Any, test: Any = None) -> Self:
        with self._fitting():
            training = Corpus.of(self._texts(self._fit_schema(data)))
            if test is None:
                training, testing = self.hold_out(training)
            else:
                testing = Corpus.of(self._texts(test), training.documents)
            logger.info(
                "Training on %d characters; %d more are held out for the test.", training.size, testing.size
            )
            self._learn(training)
            self._score_test_text(training, testing, is_external=test is not None)
            self.tested_ = testing
        return self

    def _score_test_text(self, training: Corpus, test: Corpus, is_external: bool) -> None:
        """Set `metrics_` from the tokens of `test` that do not repeat `training`."""
        training_ids, test_ids = (corpus.sequences(self._pieces) for corpus in (training, test))
        text_indices = np.repeat(np.arange(len(test_ids)), [len(ids) - 1 for ids in test_ids])
        is_scored = ~find_repeated_tokens(training_ids, test_ids, MIN_COPY_LENGTHS[self.tokens])
        if is_external and test.documents:  # A split has already kept near-duplicate documents together.
            is_scored &= ~test.to_examples().find_copies_of(training.to_examples())[text_indices]
        losses = np.concatenate(self._losses(test_ids))[is_scored]
        logger.info("Training the baseline: %s.", self.baseline_name)
        baseline_losses = ngram_losses(training_ids, test_ids, ORDERS[self.tokens], len(self.tokens_))[
            is_scored
        ]
        scores = _summarize_losses(losses, np.concatenate([ids[1:] for ids in test_ids])[is_scored])
        if repeated_count := int((~is_scored).sum()):
            scores["summary"] += (
                f" {repeated_count:,} held-out tokens repeat the training text, and are not scored."
            )
        groups = test.to_examples().get_unit_ids()[text_indices] if len(test_ids) >= LEAST_DOCUMENTS else None
        comparison = _compare_passages(losses, baseline_losses, None if groups is None else groups[is_scored])
        self._set_metrics(
            scores,
            _metrics(baseline_losses),
            training_characters=training.size,
            test_characters=test.size,
            repeated_tokens=repeated_count,
            **comparison.to_details(),
        )

    def _compute_unseen_loss(self, held_out: np.ndarray, is_repeated: np.ndarray) -> float:
        return float(np.concatenate(self._losses(held_out))[~is_repeated].mean())

    def _learn(self, corpus: Corpus) -> None:
        share = min(_VALIDATION_SHARE, _MOST_VALIDATION_CHARACTERS / corpus.size)
        training, validation = corpus.split_within(share, self.seed + 1)
        size = self.vocabulary_size or (10_000 if self.tokens != "subwords" else 2000)
        self.vocabulary_ = reused(
            "vocabulary", None, lambda: learn_vocabulary(training.texts, self.tokens, size)
        )
        if not self.vocabulary_:
            raise InputError("No word of the text occurs twice. Add text, or use tokens=characters.")
        self.normalizes_unicode_ = True
        self.documents_, self.fingerprint_ = corpus.documents, corpus.digest()
        sequences, held = reused(
            "ids", None, lambda: [part.sequences(self._pieces) for part in (training, validation)]
        )
        chunks = Chunks(sequences, self.truncate)
        chosen = self._choose(**self._defaults(chunks), vocabulary_size=size)
        self.model_ = build_network(chosen, len(self.tokens_))

        is_repeated = reused(
            "repeated", None, lambda: find_repeated_tokens(sequences, held, MIN_COPY_LENGTHS[self.tokens])
        )
        lanes = min(chosen.batch_size, len(chunks))
        self.history_ = loop.fit(
            carrying_state(self.model_, lanes),
            partial(row_losses, usual_length=chunks.length.mean()),
            partial(chunks.batches, lanes),
            loop.Schedule(
                chosen.epochs,
                math.ceil(len(chunks) / lanes),
                chosen.learning_rate,
                chosen.seed,
                chosen.weight_decay,
            ),
            None if is_repeated.all() else partial(self._compute_unseen_loss, held, is_repeated),
        )
        self.validation_loss_ = min(epoch.get("validation", epoch["loss"]) for epoch in self.history_)

    def _defaults(self, chunks: Chunks) -> dict[str, Any]:
        """A fixed amount of work goes far on a small text, which then needs more holding back.

        On a large one it is too little for the LSTM to learn the words, so it looks n-grams up as well.
        """
        tokens, spelt = int(chunks.length.sum()), self.tokens == "characters"
        epochs = int(np.clip(round((11e6 if spelt else 3e6) / tokens), 1, 20))
        looks_up = self.ngrams > 1 if self.ngrams else spelt and epochs < 7
        epochs = min(epochs, 4) if looks_up else epochs
        units = 192 if looks_up else 384 if spelt and tokens >= 500_000 else 256
        repeats = min(1.0, ((self.epochs or epochs) - 1) / 10)
        step_tokens = np.clip(tokens / 100, 200, 3200 if spelt else 1600)
        is_tiny = spelt and tokens < 50_000
        # A multiplicative cell's gain is a product of weights, and runs away at the others' rate.
        pace = 0.375 if self.cell == "multiplicative" else 1.0
        return {
            "units": 128 if tokens < 50_000 else units,
            "embedding_size": 32 if spelt else 128,
            "ngrams": 6 if looks_up else 1,
            "layers": 1,
            "bidirectional": False,
            "dropout": round((0.25 if is_tiny else 0.15 if spelt else 0.4) * repeats, 2),
            "recurrent_dropout": round(0.1 * repeats, 2),
            "weight_decay": 0.4 if is_tiny else 0.1,
            "batch_size": max(1, round(step_tokens / chunks.length.mean())),
            "epochs": epochs,
            "learning_rate": (0.02 if is_tiny else 8e-3) * pace,
        }

    @cached_property
    def _pieces(self) -> Pieces:
        return Pieces(self.tokens, self.vocabulary_, self.normalizes_unicode_)

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self.model_, self._pieces, self.documents_)

    def _losses(self, sequences: np.ndarray) -> list[np.ndarray]:
        """The nats of each token to predict, text by text."""
        stretches = Stretches(sequences)
        found = np.empty(len(stretches.ids), object)
        with progress("Scoring", int(stretches.lengths.sum()), "tokens") as bar:
            for rows in prediction_batches(
                stretches.lengths, min(32_768, _SCORES_AT_ONCE // len(self.tokens_))
            ):
                tokens, targets = stretches.batch(rows)
                outputs = self._predict_batch(
                    {"tokens": tokens, "state": blank_state(self.model_, len(rows))}
                )
                for row, losses in zip(rows, token_losses(targets, outputs["scores"]).numpy(), strict=True):
                    found[row] = losses[stretches.lead[row] : stretches.lengths[row]]
                bar.update(stretches.lengths[rows].sum())
        by_text = np.split(found, np.searchsorted(stretches.text, np.arange(1, len(sequences))))
        return [np.concatenate([np.zeros(0), *parts]) for parts in by_text]

    def evaluate(self, X: Any) -> dict[str, Any]:
        """`loss` in nats a token, `bits` and `perplexity`, over the `tokens` of a text or several."""
        check_is_fitted(self)
        with speaking(self.verbose):
            sequences = Corpus.of(self._texts(X), self.documents_).sequences(self._pieces)
            losses = np.concatenate(self._losses(sequences))
        return _summarize_losses(losses, np.concatenate(list(sequences)))

    def score(self, X: Any, y: None = None) -> float:
        """The negative loss, since scikit-learn takes a higher score for a better one."""
        return -self.evaluate(X)["loss"]

    def predict_file(self, path: Path | None, future: Path | None = None) -> Iterator[pd.DataFrame]:
        if path is None or future is not None:
            raise InputError(
                "`predict` scores the texts of --data, and takes no --future. See also `generate`."
            )
        for chunk in rows_or_lines(path, _ROWS_AT_ONCE, "text", self._create_reader()):
            losses = self._losses(Corpus(self._texts(chunk), self.documents_).sequences(self._pieces))
            rows = [(len(each), round(each.mean(), 6) if len(each) else None) for each in losses]
            yield beside_input(chunk, pd.DataFrame(rows, chunk.index, ["tokens", "loss"]))

    def generate(self, prompt: Any = "", length: int = 200, **sampling: Any) -> Any:
        """The prompt and up to `length` more tokens; for a list of prompts, a list.

        `sampling` is `temperature`, `top_k` and `seed`. Without a seed, each call gives another text.
        """
        check_is_fitted(self)
        asked = Sampling(length=length, **sampling)
        prompts = as_texts([prompt] if isinstance(prompt, str) else prompt)
        seed = secrets.randbits(31) if asked.seed is None else asked.seed
        encoded = [text.encode(errors="replace") for text in prompts]
        values = (encoded, asked.length, asked.temperature, asked.top_k or 0, seed)
        tensors = (
            tf.constant(value, spec.dtype)
            for value, spec in zip(values, GENERATE_INPUTS.values(), strict=True)
        )
        texts = [text.decode() for text in self._generate(*tensors)["text"].numpy()]
        return texts[0] if isinstance(prompt, str) else texts

    @cached_property
    def _generate(self) -> Any:
        return tf.function(self._writer.generate, autograph=False).get_concrete_function(
            *GENERATE_INPUTS.values()
        )

    def stream(self, streams: int | None = None) -> TextStream:
        """Read text bit by bit, and answer with the next token's probabilities, in the order of `tokens_`."""
        check_is_fitted(self)
        return TextStream(self._stepper, streams)

    @cached_property
    def _stepper(self) -> Any:
        return text_stepper(self._writer)

    def _serving(self) -> Serving:
        texts = ["", "".join(self.vocabulary_[:30]), "Déjà vu cafe\u0301 糟糕"]
        sampling: dict[str, Any] = {"length": 20, "temperature": 0.8, "top_k": 5, "seed": 1}
        stream = self.stream(len(texts))
        streamed = Serving(
            function=self._writer.advance,
            inputs=stream_inputs(self._writer),
            sample={"text": texts, "state": stream.state},
            expected={"probabilities": stream.chunk(texts), "next_state": stream.state},
        )
        return Serving(
            function=self._writer.generate,
            inputs=GENERATE_INPUTS,
            sample={"prompt": texts} | sampling,
            expected={"text": np.array([text.encode() for text in self.generate(texts, **sampling)], object)},
            resources=[self._pieces.table],
            further={"stream": streamed},
        )


def _summarize_losses(losses: np.ndarray, token_ids: np.ndarray) -> dict[str, Any]:
    unknown_count = int((token_ids == UNKNOWN).sum())
    summary = f"Of the {len(losses):,} tokens scored, {unknown_count:,} are unknown to the model."
    return _metrics(losses) | {"tokens": len(losses), "unknown_tokens": unknown_count, "summary": summary}


def _compare_passages(
    losses: np.ndarray, baseline_losses: np.ndarray, groups: np.ndarray | None
) -> Comparison:
    """Adjacent tokens are dependent, so the units are the `groups` of documents, or else passages."""
    unit_ids = np.arange(len(losses)) // _PASSAGE_TOKEN_COUNT if groups is None else pd.factorize(groups)[0]
    model, baseline = (
        np.column_stack([np.bincount(unit_ids, values), np.bincount(unit_ids)])
        for values in (losses, baseline_losses)
    )
    return compare_statistics(model, baseline, compute_mean_loss)


def _metrics(losses: np.ndarray) -> dict[str, Any]:
    loss = float(losses.mean(dtype=np.float64)) if len(losses) else math.nan
    return {"loss": loss, "bits": loss / math.log(2), "perplexity": float(np.exp(loss))}
