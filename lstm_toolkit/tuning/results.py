"""A sweep's trials as a live table, a CSV file and TensorBoard logs."""

import logging
import math
from pathlib import Path
from typing import Any

import pandas as pd
import tensorflow as tf
from tensorboard.plugins.hparams import api as hparams

from lstm_toolkit.data.output import write_csv
from lstm_toolkit.runs.atomic import remove, replacing
from lstm_toolkit.tuning.hypermodel import HyperModel
from lstm_toolkit.tuning.ledger import Ledger, Record

logger = logging.getLogger(__name__)


class Results:
    def __init__(self, ledger: Ledger, hypermodel: HyperModel, folder: Path) -> None:
        self.ledger, self.hypermodel, self.folder = ledger, hypermodel, folder
        self._shown: set[int] = set()

    def _row(self, record: Record) -> dict[str, Any]:
        """The defaults' trial shows a setting as the estimator was given it, which may be `auto`."""
        given = {name: getattr(self.hypermodel.estimator, name) for name in self.hypermodel.space}
        settings = {
            name: "auto" if value is None else value
            for name, value in (given | self.hypermodel.settings_for(record.values)).items()
        }
        row = {
            "trial": record.number,
            "status": record.status,
            "score": record.score,
            "seconds": round(record.seconds, 1),
        }
        if self.ledger.settings.oracle == "hyperband":
            settings["training_share"] = round(self.hypermodel.share_of_training(record.values), 3)
        return row | settings | {"cause": record.cause}

    def table(self) -> pd.DataFrame:
        rows = [self._row(record) for record in self.ledger.records if record.is_over]
        return pd.DataFrame(rows).astype({"score": float})

    def best(self) -> Record | None:
        """Of the trials that trained in full, so that the winner's settings reproduce its score."""
        full = [
            record for record in self.ledger.records if self.hypermodel.share_of_training(record.values) == 1
        ]
        return min(
            (record for record in full if record.status == "completed"),
            key=lambda record: record.score or 0,
            default=None,
        )

    def show_new(self) -> None:
        with self.ledger.lock:
            new = [
                record
                for record in self.ledger.records
                if record.is_over and record.number not in self._shown
            ]
            for record in new:
                self._log_row(record)
                self._write_events(record)
                self._shown.add(record.number)
            if new:
                with (
                    replacing(self.folder / "trials.csv") as draft,
                    draft.open("w", encoding="utf-8", newline="") as stream,
                ):
                    write_csv(self.table(), stream)

    def _log_row(self, record: Record) -> None:
        row = self._row(record) | {"score": f"{math.nan if record.score is None else record.score:.4f}"}
        note = row.pop("cause") or ("best so far" if record is self.best() else "")
        widths = [max(len(name), 14 if name == "cell" else 9 if name == "status" else 6) for name in row]
        if not self._shown:
            logger.info("  ".join(map(str.ljust, row, widths, strict=True)))
        logger.info("  ".join([*map(str.ljust, map(str, row.values()), widths, strict=True), note]).rstrip())

    def _write_events(self, record: Record) -> None:
        folder = self.folder / "tensorboard" / f"trial_{record.number}"
        remove(folder)
        if record.score is None:
            return
        writer, row = tf.summary.create_file_writer(str(folder)), self._row(record)
        with writer.as_default():
            hparams.hparams({name: row[name] for name in self.hypermodel.space}, str(record.number))
            tf.summary.scalar("score", record.score, 0)
            for epoch, figures in enumerate(record.curve, 1):
                for name, value in figures.items():
                    tf.summary.scalar(name, value, epoch)
        writer.close()
