"""The chief's record of a sweep: which trials exist, who runs them, and how they ended."""

import json
import math
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from keras_tuner.engine.trial import Trial

from lstm_toolkit.runs.atomic import replacing
from lstm_toolkit.tuning.hypermodel import OBJECTIVE, HyperModel
from lstm_toolkit.tuning.oracles import make_oracle, oracle_state
from lstm_toolkit.tuning.space import SweepSettings

CAUSE = "tuner/cause"  # Keras Tuner's protocol drops a trial's message, so a worker sends it as a value.
_MOST_LOST_WORKERS = 2


@dataclass
class Record:
    number: int
    values: dict[str, Any]
    oracle_id: str | None  # None for the first trial, the defaults, which may lie outside the space
    status: str = "waiting"  # then running, and completed or failed
    score: float | None = None
    seconds: float = 0.0
    cause: str = ""
    lost_workers: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "failed")


@dataclass
class Lease:
    worker: str
    start: float = field(default_factory=time.monotonic)
    silence: float = 0.0  # seconds since the worker was last heard


class Ledger:
    """Stands in for the oracle behind Keras Tuner's chief, and is saved as each trial starts or ends."""

    def __init__(self, file: Path, hypermodel: HyperModel, settings: SweepSettings) -> None:
        state = json.loads(file.read_bytes()) if file.exists() else {}
        self.file, self.settings, self.lock = file, settings, threading.RLock()
        self.oracle = make_oracle(settings.oracle, hypermodel, state.get("search"))
        self.records = [Record(**record) for record in state.get("records", [])] or [Record(0, {}, None)]
        for record in self.records:
            record.status = record.status if record.is_over else "waiting"
        self.leases: dict[int, Lease] = {}
        self._began, self._exhausted = time.monotonic() - state.get("seconds", 0), False

    @property
    def seconds(self) -> float:
        """Time spent, earlier attempts included."""
        return time.monotonic() - self._began

    @property
    def is_over(self) -> bool:
        with self.lock:
            return all(record.is_over for record in self.records) and not self._wants_more()

    def _wants_more(self) -> bool:
        in_time = self.seconds < 60 * (self.settings.minutes or math.inf)
        return in_time and len(self.records) < self.settings.trials and not self._exhausted

    def _save(self) -> None:
        state = {
            "seconds": self.seconds,
            "records": list(map(asdict, self.records)),
            "search": oracle_state(self.oracle),
        }
        with replacing(self.file) as draft:
            draft.write_text(json.dumps(state, default=lambda number: number.item()), "ascii")

    def _trial(self, record: Record | None, status: str = "RUNNING") -> Trial:
        space = self.oracle.get_space()
        space.values = dict(record.values) if record else {}
        return Trial(space, str(record.number if record else ""), status)

    def create_trial(self, worker: str) -> Trial:
        with self.lock:
            record = next((record for record in self.records if record.status == "waiting"), None)
            if record is None and self._wants_more():
                proposal = self.oracle.create_trial(f"trial {len(self.records)}")
                self._exhausted = proposal.status == "STOPPED"
                if proposal.status == "RUNNING":
                    record = Record(
                        len(self.records), dict(proposal.hyperparameters.values), proposal.trial_id
                    )
                    self.records.append(record)
            if record is None:
                return self._trial(None, "STOPPED" if self.is_over else "IDLE")
            record.status, record.curve, self.leases[record.number] = "running", [], Lease(worker)
            self._save()
            return self._trial(record)

    def get_trial(self, trial_id: str) -> Trial:
        """Workers call this as their heartbeat."""
        with self.lock:
            if lease := self.leases.get(int(trial_id)):
                lease.silence = 0
            return self._trial(self.records[int(trial_id)])

    def update_trial(self, trial_id: str, metrics: Any, step: int = 0) -> Trial:
        """Take the score, or else epoch `step` of the learning curve."""
        with self.lock:
            record = self.records[int(trial_id)]
            if not record.is_over and OBJECTIVE in metrics:
                record.score = metrics[OBJECTIVE]
            elif not record.is_over:
                record.curve[step:] = [dict(metrics)]
            return self.get_trial(trial_id)

    def end_trial(self, trial: Trial) -> None:
        with self.lock:
            self._end(self.records[int(trial.trial_id)], trial.hyperparameters.values.get(CAUSE, ""))

    def _end(self, record: Record, cause: str) -> None:
        if record.is_over:  # A worker that was given up for dead has answered after all.
            return
        if not cause and (record.score is None or not math.isfinite(record.score)):
            cause = "The validation loss is not a number. There may be too few rows to validate on."
        record.status, record.score, record.cause = (
            ("failed", None, cause) if cause else ("completed", record.score, "")
        )
        if lease := self.leases.pop(record.number, None):
            record.seconds = time.monotonic() - lease.start
        if record.oracle_id is not None:
            trial = self.oracle.trials[record.oracle_id]
            trial.status = record.status.upper()
            if not cause:
                self.oracle.update_trial(record.oracle_id, {OBJECTIVE: record.score})
            self.oracle.end_trial(trial)
        self._save()

    def lose(self, worker: str) -> bool:
        """Hand a dead worker's trial to another, unless it seems to kill them. False if it had none."""
        with self.lock:
            lost = [self.records[number] for number, lease in self.leases.items() if lease.worker == worker]
            for record in lost:
                record.lost_workers += 1
                if record.lost_workers >= _MOST_LOST_WORKERS:
                    self._end(record, "Its worker died twice, perhaps for lack of memory.")
                else:
                    record.status = "waiting"
                    del self.leases[record.number]
            return bool(lost)

    def lose_silent_workers(self, passed: float, patience: float) -> None:
        """Silence is counted in the chief's own ticks, so that a machine's sleep condemns nobody."""
        with self.lock:
            for lease in list(self.leases.values()):
                lease.silence += passed
                if lease.silence > patience:
                    self.lose(lease.worker)
