"""`Translator` at its defaults, English to French. Arguments name the kinds of attention."""

import sys
import time

from benchmarks.common import data_file, table
from lstm_toolkit import Translator


def row(attention: str) -> list:
    start, model = time.perf_counter(), Translator(attention=attention, verbose=0)
    model.train(model.read(data_file("tatoeba_en_fr/all.csv.gz")))
    scores, baseline = model.metrics_["model"], model.metrics_["baseline"]
    figures = (scores["bleu"], scores["chrf"], 100 * scores["exact_match"], baseline["bleu"])
    return [attention, *figures, model.metrics_["details"]["sources"], time.perf_counter() - start]


def main() -> None:
    header = ["Attention", "BLEU", "chrF", "Exact, %", "Baseline's BLEU", "Test sources", "Seconds"]
    table("Tatoeba, a tenth held out by source", header, map(row, sys.argv[1:] or ["luong", "none"]))


if __name__ == "__main__":
    main()
