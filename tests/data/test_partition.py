import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data import partition


@pytest.mark.parametrize("seed", range(5))
def test_pieces_hold_whole_series_in_the_order_of_the_file(seed, monkeypatch):
    monkeypatch.setattr(partition, "_BYTES_IN_MEMORY", 1000)
    rng = np.random.default_rng(seed)
    ids = [f"{'S' if rng.random() < 0.01 else 's'}{number}" for number in rng.integers(60, size=300)]
    table = pd.DataFrame({"id": ids, "value": range(300)})
    chunks = (table[start : start + 25] for start in range(0, 300, 25))
    with partition.partitioned(chunks, lambda _: ["id"], None, 30) as found:
        pieces = list(found)
    assert len(pieces) > 1 and all(piece.index.is_monotonic_increasing for piece in pieces)
    pd.testing.assert_frame_equal(pd.concat(pieces).sort_index(), table)
    assert sum(piece["id"].str.lower().nunique() for piece in pieces) == table["id"].str.lower().nunique()
    assert [name for piece in pieces for name in piece["id"].unique()] == list(table["id"].unique())
