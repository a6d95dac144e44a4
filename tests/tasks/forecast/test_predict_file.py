"""`predict_file` works a few series at a time, and gives what `predict` gives for the whole file."""

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import Forecaster
from lstm_toolkit.tasks.forecast import pieces


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "BATCH_ROWS", 400)
    monkeypatch.setattr(pieces, "_ROWS_AT_ONCE", 1000)


def test_shuffled_rows_with_covariates(model, shops, tmp_path):
    shops.train.sample(frac=1, random_state=1).to_csv(history := tmp_path / "history.csv", index=False)
    shops.plans.to_csv(future := tmp_path / "future.csv", index=False)
    parts = list(model.predict_file(history, future))
    assert len(parts) == 5
    whole = model.predict(model.read(history), model.read(future))
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), whole, rtol=1e-4, atol=1e-4)


def test_what_only_the_whole_file_shows(tmp_path):
    """One item alone shows the last day, and that the day comes before the month."""
    days = pd.date_range("2024-01-01", "2024-12-20")
    sales = pd.DataFrame({"item": np.repeat(range(12), len(days)), "day": np.tile(days, 12), "sold": 3})
    sales = sales[(sales["item"] == 0) | (sales["day"].dt.day <= 12)]
    model = Forecaster(3, "sold", "day", "item", gaps="zero", epochs=0, verbose=0).fit(sales)
    sales.to_csv(path := tmp_path / "sales.csv", index=False, date_format="%d/%m/%Y")
    parts = list(model.predict_file(path))
    assert len(parts) == 2 and parts[1]["day"].min() == pd.Timestamp("2024-12-21")
    np.testing.assert_allclose(pd.concat(parts)["forecast"], model.predict()["forecast"], atol=1e-4)
