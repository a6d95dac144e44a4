"""Results as aligned plain text."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from lstm_toolkit.data.terminal import printable

_MOST_CLASSES_SHOWN = 12


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1000 else f"{value:.6g}"
    return " ".join(printable(str(value)).split())


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(
                cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
            ).rstrip()
        )


def print_scores(columns: dict[str, dict[str, Any]], details: dict[str, Any]) -> None:
    """`columns` maps a heading, such as `model`, to its metrics."""
    if "unseen" in details:
        columns = columns | {"unseen rows": details["unseen"]}
    names = next(iter(columns.values()))
    print_table(
        [["", *columns], *([name, *(column.get(name) for column in columns.values())] for name in names)]
    )
    if "summary" in details:
        print(f"\n{details['summary']}")
    if "accuracy_interval" in details:
        print(
            "\nWith 95% confidence, the model's accuracy is from {:.4f} to {:.4f}.".format(
                *details["accuracy_interval"]
            )
        )
    if "seen_in_training" in details:
        print(f"Of the {details['rows']} rows scored, {details['seen_in_training']} were seen in training.")
    if excluded_count := details.get("excluded_test_rows"):
        print(f"Another {excluded_count} test rows copy or overlap training rows, and were not scored.")
    if details.get("unknown_labels"):
        print(f"{details['unknown_labels']} rows have a label that the model never saw, and count as wrong.")
    if classes := [row for row in details.get("per_class", []) if row["rows"]]:
        if len(classes) > _MOST_CLASSES_SHOWN:
            print(f"The weakest {_MOST_CLASSES_SHOWN} of {len(classes)} classes:")
            classes = sorted(classes, key=lambda row: row["f1"])[:_MOST_CLASSES_SHOWN]
        print()
        print_table([list(classes[0]), *(list(row.values()) for row in classes)])
