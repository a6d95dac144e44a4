import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import Forecaster, InputError
from tests.signals import SALES, sales
from tests.tasks.explaining.checks import assert_adds_up


@pytest.fixture(scope="module")
def model():
    frame = sales().assign(size=lambda rows: rows["shop"].str.len())
    covariates = {"future": ["promotion", "price"], "past": "weather", "static": "size"}
    return Forecaster(**SALES, **covariates).fit(frame)


@pytest.fixture(scope="module")
def plans():
    days = pd.date_range("2024-08-28", periods=7)
    return pd.DataFrame({"date": days, "price": 0.0, "promotion": np.where(days.day == 30, "yes", "no")})


def test_a_planned_promotion_explains_its_day(model, plans):
    found = model.explain(future=plans, step=3)
    forecasts = model.predict(future=plans).iloc[2::7]
    assert [each.subject["shop"] for each in found] == forecasts["shop"].tolist()
    assert [each.score for each in found] == pytest.approx(forecasts["forecast"].tolist(), rel=1e-5)
    for each in found:
        assert_adds_up(each)
        top = each.table(top=1).iloc[0]
        assert (top["date"], top["feature"]) == (pd.Timestamp("2024-08-30"), "promotion")
        assert 12 < top["attribution"] < 40
        assert set(each.attributions) == {"units", "promotion", "price", "weather", "size", "calendar"}
        assert each.attributions.loc["2024-08-28":, ["units", "weather"]].isna().all(axis=None)


def test_the_mean_over_the_horizon_adds_up_on_a_history_with_gaps(model, plans):
    history = sales(["new"], seed=1).assign(size=3).drop(index=[236, 230])
    (found,) = model.explain(history, future=plans)
    assert found.score == pytest.approx(model.predict(history, plans)["forecast"].mean(), rel=1e-5)
    assert found.attributions.loc["2024-08-24", "units"] == 0
    assert_adds_up(found)
    with pytest.raises(InputError, match="step=8 is not allowed"):
        model.explain(future=plans, step=8)
