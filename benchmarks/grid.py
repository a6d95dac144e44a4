"""The layer over a wide grid of shapes, to find where it is weakest."""

from benchmarks.common import table
from benchmarks.layer import HEADER, compare

# Time is shorter at the largest sizes, where a single pass would take seconds.
GRID = [
    (batch, 100 if batch * units < 30_000 else 20, features, units)
    for batch in (1, 7, 64, 512)
    for features, units in ((8, 16), (33, 50), (64, 128), (100, 300), (256, 1024))
]


def main() -> None:
    rows = [
        compare(shape, sequences, rounds=2, seconds=0.12) for shape in GRID for sequences in (False, True)
    ]
    table("Grid", HEADER, rows)
    print(f"\nLeast against Keras: {min(row[-1] for row in rows):.2f}x")
    print(
        f"Least against PyTorch where it takes over 2 ms: {min(row[-2] for row in rows if row[4] > 2):.2f}x"
    )


if __name__ == "__main__":
    main()
