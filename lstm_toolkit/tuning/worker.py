"""A worker: asks Keras Tuner's chief for trials, and runs them."""

import gc
import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

from lstm_toolkit.errors import InputError

HEARTBEAT_SECONDS, SILENCE_SECONDS = 5, 60
_GROWTH_ALLOWED, _TRIALS_TO_SETTLE = 1.1, 3


def worker_name(sweep: str, process: int) -> str:
    """It begins with the sweep's digest, by which the chief refuses a worker that has other data."""
    return f"{sweep}/{socket.gethostname()}/{process}"


def work(hypermodel: Any, address: str, sweep: str, supervised: bool = False) -> None:
    """Run trials until the sweep ends. A `supervised` worker also retires once its memory has grown."""
    import grpc
    import keras
    import psutil
    from keras_tuner.src.distribute import oracle_client

    host, _, port = address.rpartition(":")
    name = worker_name(sweep, os.getpid())
    place = {"KERASTUNER_ORACLE_IP": host, "KERASTUNER_ORACLE_PORT": port, "KERASTUNER_TUNER_ID": name}
    # Keras Tuner reads only the environment, where these would also turn any later tuner into a worker.
    with mock.patch.dict(os.environ, place, no_grpc_proxy=host):
        chief = oracle_client.OracleClient(None)
    oracle_client.TIMEOUT = SILENCE_SECONDS  # in place of an hour
    memory: list[int] = []
    try:
        while (trial := chief.create_trial(name)).status != "STOPPED":
            if trial.status == "IDLE":
                time.sleep(0.5)
                continue
            with _heartbeat(chief, trial.trial_id):
                _run(hypermodel, chief, trial)
            keras.backend.clear_session()
            gc.collect()
            # TensorFlow never frees all that it traced, so only a new process starts afresh.
            memory.append(psutil.Process().memory_info().rss)
            if supervised and memory[-1] > _GROWTH_ALLOWED * max(memory[:_TRIALS_TO_SETTLE]):
                return
    except grpc.RpcError as error:
        refused = error.code() == grpc.StatusCode.FAILED_PRECONDITION
        raise InputError(
            error.details() if refused else f"No chief answers at {address}. Has its sweep ended?"
        ) from None


def _run(hypermodel: Any, chief: Any, trial: Any) -> None:
    from lstm_toolkit.tuning.hypermodel import OBJECTIVE
    from lstm_toolkit.tuning.ledger import CAUSE

    try:
        loss, curve = hypermodel.run(trial.hyperparameters)
    except Exception as error:  # Whatever went wrong, it is this trial's result, and the sweep goes on.
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        trial.hyperparameters.values[CAUSE] = cause[:2000]
    else:
        for epoch, figures in enumerate(curve):
            chief.update_trial(trial.trial_id, figures, epoch)
        chief.update_trial(trial.trial_id, {OBJECTIVE: loss})
    chief.end_trial(trial)


@contextmanager
def _heartbeat(chief: Any, trial_id: str) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # The trial's own report will meet the same fault, and say so.
                chief.get_trial(trial_id)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _main() -> None:
    """A local worker. Its parent pipes in the job, and holds the pipe open for as long as it lives."""
    hypermodel, address, sweep = pickle.load(sys.stdin.buffer)

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    work(hypermodel, address, sweep, supervised=True)


if __name__ == "__main__":
    _main()
