"""The fit routine that every task uses: Adam on one cycle, with early stopping and checkpoints."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lstm_toolkit.context import holding
from lstm_toolkit.errors import DivergenceError
from lstm_toolkit.messages import progress
from lstm_toolkit.training.checkpoints import Checkpoint, Progress, assign, values_of
from lstm_toolkit.training.distribution import check_same_job, gathered
from lstm_toolkit.training.optimizer import Adam, one_cycle
from lstm_toolkit.training.step import traced_step

logger = logging.getLogger(__name__)

# One epoch of `(inputs, targets)`, each an array or a nest of arrays with the batch first.
# It must follow from the generator alone, since a resumed fit draws its epoch again.
Batches = Callable[[np.random.Generator], Iterable[tuple[Any, Any]]]


@dataclass(frozen=True)
class Schedule:
    epochs: int
    steps_per_epoch: int
    learning_rate: float  # at its peak
    seed: int
    weight_decay: float = 0.0
    early_stopping: bool = True  # False only records the validation scores


_share: ContextVar[float] = ContextVar("share_of_steps", default=1.0)
_strategy: ContextVar[tf.distribute.Strategy | None] = ContextVar("strategy", default=None)


def shortened(share: float) -> AbstractContextManager:
    """Fits inside this block run their whole cycle in `share` of their steps, as a cheap first look."""
    return holding(_share, share)


def distributed(strategy: tf.distribute.Strategy | None) -> AbstractContextManager:
    """Fits inside this block spread each batch over the strategy's replicas."""
    return holding(_strategy, strategy)


def fit(
    model: keras.Model,
    loss: Callable[[Any, Any], Any],
    batches: Batches,
    schedule: Schedule,
    validate: Callable[[], float] | None = None,
) -> list[dict[str, float]]:
    """Train a functional model, and return each epoch's `loss`, `validation` and `seconds`.

    `loss(targets, outputs)` gives losses to average. `validate()` scores the model as it stands, lower
    being better; the model ends with the weights of its best epoch.
    """
    epochs = math.ceil(_share.get() * schedule.epochs)
    per_epoch = math.ceil(_share.get() * schedule.epochs * schedule.steps_per_epoch / epochs)
    return _Fit(
        model, loss, batches, replace(schedule, epochs=epochs, steps_per_epoch=per_epoch), validate
    ).run()


class _Fit:
    def __init__(
        self,
        model: keras.Model,
        loss: Callable[[Any, Any], Any],
        batches: Batches,
        schedule: Schedule,
        validate: Callable[[], float] | None,
    ) -> None:
        self.model, self.loss, self.batches, self.validate = model, loss, batches, validate
        self.schedule, self.steps = schedule, schedule.epochs * schedule.steps_per_epoch
        self.strategy = _strategy.get()
        self.optimizer = Adam([each.value for each in model.trainable_variables], schedule.weight_decay)
        self.variables = [*model.variables, *self.optimizer.moments]
        self.checkpoint = Checkpoint(asdict(schedule), model.variables)
        self.train_step: Any = None
        self.batch: tuple[Any, Any]  # the latest
        self.done, self.saved_values = self.checkpoint.read()

    def run(self) -> list[dict[str, float]]:
        done, epochs = self.done, self.schedule.epochs
        if done.is_finished:
            logger.info("Resuming: this stage of training was finished, and its weights are taken over.")
            assign(self.model.variables, self.saved_values)
            return done.history
        if done.step:
            logger.info("Resuming from a checkpoint, after %d of %d batches.", done.step, self.steps)
        with progress("Training", self.steps - done.step, "batches") as bar:
            for epoch in range(len(done.history) + 1, epochs + 1):
                self._train_epoch(epoch, bar)
                self._score_epoch(epoch)
                if done.best_epoch and done.best_epoch + _patience(epochs) <= epoch < epochs:
                    logger.info("Stopping early: nothing has improved since epoch %d.", done.best_epoch)
                    break
        if done.best_weights is None:
            self._check_last_update()
        elif done.best_epoch < len(done.history):
            self.model.set_weights(done.best_weights)
        self.checkpoint.write(Progress(history=done.history, is_finished=True), self.model.variables)
        return done.history

    def _train_epoch(self, epoch: int, bar: Any) -> None:
        done, schedule, start = self.done, self.schedule, time.perf_counter() - self.done.seconds
        rng = np.random.default_rng([schedule.seed, epoch])
        stream: Iterator[tuple[Any, Any]] = islice(self.batches(rng), schedule.steps_per_epoch)
        if self.train_step is None:
            stream = self._begin(stream)
        for self.batch in stream:
            rate = schedule.learning_rate * one_cycle(min(done.step, self.steps - 1), self.steps)
            done.step += 1
            done.losses.append(self.train_step(*self.batch, rate, done.step))
            self._require_finite(done.losses[-1], "the loss or its gradient", epoch)
            done.seconds = time.perf_counter() - start
            self.checkpoint.write(done, self.variables)
            bar.update()

    def _begin(self, stream: Iterator[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        """Trace the step, and return the batches that are still to be learnt from."""
        self.batch = next(stream)
        if self.strategy:
            check_same_job(self.strategy, [self.steps, self.batch, self.model.get_weights()])
        self.train_step = traced_step(self.model, self.loss, self.optimizer, self.batch[1], self.strategy)
        stream = chain([self.batch], stream)
        if self.saved_values:
            self.batch = deque(islice(stream, len(self.done.losses)), maxlen=1).pop()
            # Only now, since drawing batches may set variables, such as a state that is carried along.
            assign(self.variables, self.saved_values)
            self.saved_values = []
        return stream

    def _score_epoch(self, epoch: int) -> None:
        done, epochs, start = self.done, self.schedule.epochs, time.perf_counter() - self.done.seconds
        record = {"loss": float(np.mean(done.losses))}
        if self.validate:
            record["validation"] = float(self.validate())
            if self.strategy:  # All must stop at the same epoch, so the chief's score counts.
                record["validation"] = float(gathered(self.strategy, record["validation"])[0, 0])
        done.history.append(record | {"seconds": time.perf_counter() - start})
        done.losses, done.seconds = [], 0.0
        if epoch % math.ceil(epochs / 10) == 0:
            figures = ", ".join(f"{name} {value:.4f}" for name, value in record.items())
            logger.info("Epoch %d of %d: %s", epoch, epochs, figures)
        if self.validate and self.schedule.early_stopping:
            self._require_finite(record["validation"], "the validation score", epoch)
            if record["validation"] <= min(each["validation"] for each in done.history):
                done.best_epoch, done.best_weights = epoch, self.model.get_weights()

    def _check_last_update(self) -> None:
        """Each step's loss checks the update before it, which leaves the last one to a step of size zero."""
        before = values_of(self.model.variables)
        loss = self.train_step(*self.batch, 0.0, self.done.step)
        assign(self.model.variables, before)
        self._require_finite(loss, "the loss or its gradient", len(self.done.history))

    def _require_finite(self, value: float, name: str, epoch: int) -> None:
        if not math.isfinite(value):
            raise DivergenceError(
                f"Training diverged in epoch {epoch}: {name} is not finite. The likely cause is too high a "
                f"learning_rate (now {self.schedule.learning_rate:g}), or extreme values in the data."
            )


def _patience(epochs: int) -> int:
    """Long, because one cycle makes much of its gain late, as the learning rate falls."""
    return max(3, math.ceil(0.6 * epochs))
