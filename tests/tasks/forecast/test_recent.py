"""Joining new rows to the stored history."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data.long_frame import ReaderSettings, fit_reader
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.forecast.recent import Recent

PLAN = SimpleNamespace(reach=20, horizon=3, season=1)
FRAME = pd.DataFrame({"shop": "007", "t": range(55), "y": np.arange(55) + 100.5})


def join_history(new_rows):
    reader, panel = fit_reader(FRAME[:50], ReaderSettings(series="shop"))
    return Recent.of(panel, PLAN).continued_by(reader.read(new_rows), PLAN, zero_gaps=False)


@pytest.mark.parametrize("overlap", [1, 7, 20])
def test_overlap_gives_the_same_history(overlap):
    assert join_history(FRAME[50 - overlap :]).digest() == join_history(FRAME[50:]).digest()


def test_new_values_replace_stored_ones():
    assert join_history(FRAME[49:51].assign(y=[3.5, 4.5])).targets[-3:, 0].tolist() == [148.5, 3.5, 4.5]


def test_empty_last_targets_stay_empty():
    panel = join_history(FRAME[45:48].assign(y=[145.5, np.nan, np.nan]))
    assert panel.last_tick == 45 and panel.starts.tolist() == [30]


def test_unrelated_values_are_not_joined():
    assert join_history(FRAME[40:].assign(y=0.5)).starts.tolist() == [40]


def test_name_that_lost_its_leading_zeros_is_rejected():
    with pytest.raises(InputError, match=r"shop=7, and training had the series with shop=007"):
        join_history(FRAME[50:].assign(shop=7))
    assert join_history(FRAME[50:].assign(shop=70)).starts.tolist() == [50]
