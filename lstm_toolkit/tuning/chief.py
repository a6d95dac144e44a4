"""Keras Tuner's chief, serving our ledger, and the local workers that it keeps alive."""

import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from keras_tuner.src import protos
from keras_tuner.src.distribute.oracle_chief import OracleServicer

from lstm_toolkit.errors import InputError
from lstm_toolkit.layers.compiled import thread_count
from lstm_toolkit.tuning.hypermodel import HyperModel
from lstm_toolkit.tuning.ledger import Ledger
from lstm_toolkit.tuning.worker import SILENCE_SECONDS, worker_name

logger = logging.getLogger(__name__)

_TICK_SECONDS, _FAREWELL_SECONDS = 0.1, 1.5
_MOST_FALSE_STARTS = 3


class _Servicer(OracleServicer):
    def __init__(self, ledger: Ledger, sweep: str) -> None:
        super().__init__(ledger)
        self.sweep, self.workers = sweep, set[str]()

    def CreateTrial(self, request: Any, context: grpc.ServicerContext) -> Any:
        if request.tuner_id.partition("/")[0] != self.sweep:
            problem = "This worker's data or settings differ from the chief's. Run the same command on both."
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)
        self.workers.add(request.tuner_id)
        return super().CreateTrial(request, context)


class _LocalWorkers:
    def __init__(self, count: int, job: tuple, sweep: str, log: Path) -> None:
        self.job, self.sweep, self.log = job, sweep, log
        cores = thread_count()
        self.threads = [max(1, cores // count + (slot < cores % count)) for slot in range(count)]
        self.processes: dict[int, subprocess.Popen] = {}
        self.started: set[str] = set()
        self.false_starts = 0

    def tend(self, ledger: Ledger) -> None:
        """Start a process in each slot that has none alive."""
        for slot, threads in enumerate(self.threads):
            process = self.processes.get(slot)
            if process and process.poll() is None:
                continue
            if process:
                self._end(process)
                had_trial = ledger.lose(worker_name(self.sweep, process.pid))
                self.false_starts = self.false_starts + 1 if process.returncode and not had_trial else 0
                if self.false_starts >= _MOST_FALSE_STARTS * len(self.threads):
                    raise InputError(f"The workers keep failing before their trials start. See {self.log}.")
            if not ledger.is_over:
                self._start(slot, threads)

    def _start(self, slot: int, threads: int) -> None:
        limits = dict.fromkeys(
            ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)
        )
        environment = os.environ | limits | {"PYTHONPATH": os.pathsep.join(sys.path), "TF_CONFIG": ""}
        with self.log.open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches the chief alone and fails no trial.
            process = self.processes[slot] = subprocess.Popen(
                [sys.executable, "-m", "lstm_toolkit.tuning.worker"],
                stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, start_new_session=True,
            )  # fmt: skip
        self.started.add(worker_name(self.sweep, process.pid))
        with suppress(BrokenPipeError):  # Its death is noticed at the next tick.
            if process.stdin:
                pickle.dump(self.job, process.stdin)
                process.stdin.flush()

    @staticmethod
    def _end(process: subprocess.Popen) -> None:
        process.kill()
        process.communicate()

    def stop(self) -> None:
        for process in self.processes.values():
            if process.returncode is None:
                self._end(process)


def conduct(ledger: Ledger, hypermodel: HyperModel, sweep: str, show: Callable[[], None]) -> None:
    """Serve trials until the ledger is over, calling `show` at every tick."""
    servicer, listen = _Servicer(ledger, sweep), ledger.settings.listen
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.so_reuseport", 0)])
    protos.get_service_grpc().add_OracleServicer_to_server(servicer, server)
    try:
        port = server.add_insecure_port(listen)
    except RuntimeError:
        raise InputError(f"Cannot listen at {listen}. Give a free HOST:PORT of this machine.") from None
    server.start()
    host = listen.rpartition(":")[0]
    if listen != "127.0.0.1:0" or not ledger.settings.workers:
        logger.warning("Workers can join at %s:%d. The port has no authentication.", host, port)
    address = f"{'127.0.0.1' if host in ('0.0.0.0', '[::]') else host}:{port}"
    local = _LocalWorkers(
        ledger.settings.workers, (hypermodel, address, sweep), sweep, ledger.file.with_name("workers.log")
    )
    try:
        while not ledger.is_over:
            local.tend(ledger)
            time.sleep(_TICK_SECONDS)
            ledger.lose_silent_workers(_TICK_SECONDS, SILENCE_SECONDS)
            show()
        if servicer.workers - local.started:  # Others' workers learn of the end when they next ask.
            time.sleep(_FAREWELL_SECONDS)
    finally:
        local.stop()
        server.stop(1).wait()
