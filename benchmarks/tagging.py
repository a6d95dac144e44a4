"""`Tagger` at its defaults, trained on the official training files and scored on the official tests."""

import time

from benchmarks.common import data_file, table
from benchmarks.official_split import score_all_rows
from lstm_toolkit import Tagger

SETS = {"ud_english_lines": "en_lines-ud-{}.conllu.gz", "wnut17": "{}.conll"}


def row(name: str) -> list:
    start, model = time.perf_counter(), Tagger(verbose=0)
    training, test = (
        model.read(data_file(f"{name}/{SETS[name].format(part)}")) for part in ("train", "test")
    )
    metrics = score_all_rows(model.fit(training), training, test)
    metric = model.headline_metric[0]
    scores = (f"{100 * metrics[whose][metric]:.2f}" for whose in ("model", "baseline"))
    return [name, metric, *scores, time.perf_counter() - start]


def main() -> None:
    table("Tagging, in %", ["Data", "Metric", "Model", "Most frequent tag", "Seconds"], map(row, SETS))


if __name__ == "__main__":
    main()
