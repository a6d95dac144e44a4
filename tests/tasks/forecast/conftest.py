"""A small shop chain whose true demand is known, and one forecaster trained on it for all tests."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import Forecaster


@pytest.fixture(scope="package")
def shops():
    """Weekly pattern x promotion x 8% noise. `train` lacks the last 140 days; `plans` is its next week."""
    random, days, frames = np.random.default_rng(0), pd.date_range("2023-01-02", periods=420), []
    for shop in range(20):
        promotion = random.random(len(days)) < 0.15
        demand = 10 * 1.4**shop * random.uniform(0.6, 1.4, 7)[days.day_of_week] * (1 + promotion)
        columns = {
            "shop": shop,
            "day": days,
            "units": demand * random.lognormal(0, 0.08, len(days)),
            "balance": 5 * np.cos(2 * np.pi * days.day_of_week / 7) + random.normal(size=len(days)),
            "offer": np.where(promotion, "leaflet", "plain"),
            "price": random.normal(5, 0.1, len(days)),
            "visitors": random.normal(100, 10, len(days)),
            "demand": demand,
        }
        frames.append(pd.DataFrame(columns)[5 * shop :])
    whole = pd.concat(frames, ignore_index=True)
    whole.loc[(random.random(len(whole)) < 0.03) & (whole["day"] < days[270]), "units"] = np.nan
    week = whole[whole["day"].between(days[280], days[286])]
    train, plans = whole[whole["day"] < days[280]], week[["shop", "day", "offer", "price"]]
    return SimpleNamespace(whole=whole, train=train, week=week, plans=plans)


@pytest.fixture(scope="package")
def model(shops):
    covariates = {"past": "visitors", "future": ["offer", "price"], "static": "shop"}
    forecaster = Forecaster(7, ["units", "balance"], "day", "shop", **covariates, epochs=1, verbose=0)
    return forecaster.fit(shops.train.sample(frac=1, random_state=0))
