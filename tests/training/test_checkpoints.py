"""An interrupted job of two fits against the same job left alone."""

import logging
import math
from itertools import count

import keras
import numpy as np
import pytest

from lstm_toolkit.training import checkpoints, loop


@pytest.fixture(autouse=True)
def after_every_step(monkeypatch, caplog):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "MOST_SHARE_OF_TIME", math.inf)
    caplog.set_level(logging.INFO, "lstm_toolkit")


@pytest.fixture(autouse=True)
def steps(monkeypatch):
    """The numbers of the steps that changed the weights."""
    taken, real = [], loop.traced_step

    def counting(*arguments):
        step = real(*arguments)
        return lambda x, y, rate, number: (rate and taken.append(number), step(x, y, rate, number))[1]

    monkeypatch.setattr(loop, "traced_step", counting)
    return taken


class Carrying(keras.layers.Layer):
    """Remembers the batch before, as a stateful layer does."""

    def build(self, shape):
        self.state = self.add_weight(shape[-1:], "zeros", trainable=False)

    def call(self, x, training=False):
        if training:
            x = x + self.state
            self.state.assign(keras.ops.mean(x, axis=0) / 2)
        return x


def job(folder, stop_at=None, identity="same", seed=0, rate=0.05):
    """The first fit stops after 8 epochs of 4 batches and keeps its second. The other takes 8 steps."""
    keras.utils.set_random_seed(seed)
    ids, carrying, moments = keras.Input((), dtype="int32"), Carrying(), count(1)
    x = keras.layers.Dropout(0.3)(keras.layers.Embedding(9, 4)(ids))
    model, epoch = keras.Model(ids, keras.layers.Dense(1)(carrying(x))), []

    def moment():
        if next(moments) == stop_at:
            raise KeyboardInterrupt

    def batches(rng):
        epoch.append(rng.bit_generator.seed_seq.entropy[1])
        carrying.state.assign(np.zeros(4))
        for some in rng.integers(9, size=(4, 5)):
            moment()
            yield some, np.float32(some[:, None])

    def validate():
        moment()
        return abs(epoch[-1] - 2)

    with checkpoints.resumable(folder, lambda: identity):
        loss = keras.losses.mean_squared_error
        history = loop.fit(model, loss, batches, loop.Schedule(10, 4, rate, 0), validate)
        history += loop.fit(model, loss, batches, loop.Schedule(2, 4, rate, 1, weight_decay=0.1))
    return checkpoints.values_of(model.variables), [each | {"seconds": 0} for each in history]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return job(tmp_path_factory.mktemp("checkpoints"))


def interrupted(folder, stop_at):
    with pytest.raises(KeyboardInterrupt):
        job(folder, stop_at)


# In validation; as the next epoch begins; within the second fit; before the best epoch, after it and later.
@pytest.mark.parametrize("stops", [[10], [11], [47], [8, 14, 30]], ids=str)
def test_a_resumed_job_repeats_no_step_and_ends_with_the_same_model(
    stops, undisturbed, steps, tmp_path, caplog
):
    for stop in stops:
        interrupted(tmp_path, stop)
    np.testing.assert_equal(job(tmp_path), undisturbed)
    assert steps == [*range(1, 33), *range(1, 9)]
    assert "Resuming" in caplog.text


@pytest.mark.parametrize("change", [{"identity": "other"}, {"seed": 1}, {"rate": 0.04}], ids=str)
def test_another_identity_start_or_schedule_never_resumes(change, steps, tmp_path, caplog):
    interrupted(tmp_path, 47)
    steps.clear()
    job(tmp_path, **change)
    assert len(steps) == 40 and "Resuming" not in caplog.text


def test_a_damaged_checkpoint_is_dropped(undisturbed, tmp_path, caplog):
    interrupted(tmp_path, 47)
    first, second = sorted(tmp_path.glob("*.npz"))
    first.write_bytes(first.read_bytes()[:-30])
    second.write_bytes(second.read_bytes().replace(b"(9, 4)", b"(3, 4)", 1))
    np.testing.assert_equal(job(tmp_path), undisturbed)
    assert caplog.text.count("is damaged") == 2


@pytest.mark.parametrize(("seconds", "share", "writes"), [(3600, 1, 2), (0, 1e-9, 4)])
def test_checkpoints_are_spaced_by_time_and_by_their_cost(seconds, share, writes, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", seconds)
    monkeypatch.setattr(checkpoints, "MOST_SHARE_OF_TIME", share)
    written, real = [], checkpoints.write_archive
    monkeypatch.setattr(checkpoints, "write_archive", lambda *given: written.append(real(*given)))
    job(tmp_path)
    assert len(written) == writes
