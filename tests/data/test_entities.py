import numpy as np
import pandas as pd
import pytest

from lstm_toolkit.data.entities import find_entity_column


def test_column_that_determines_the_label_is_an_entity(rng):
    authors = rng.integers(40, size=400)
    labels = rng.choice(["a", "b"], 40)[authors]
    table = pd.DataFrame({"shop": rng.integers(30, size=400), "w": [f"w{index}" for index in authors]})
    assert find_entity_column(table, labels) == "w"
    assert find_entity_column(table.assign(w=authors), rng.normal(size=40)[authors], True) == "w"


def test_measurements_ratings_and_unrelated_columns_are_not_entities(rng):
    ages = rng.integers(20, 60, 400)
    table = pd.DataFrame(
        {"age": ages, "rating": np.sort(ages) // 4, "city": rng.choice(list("abcdefghijk"), 400)}
    )
    assert find_entity_column(table, ages > 40, accepts_nested=False) is None
    assert find_entity_column(table, np.sort(ages) >= 40, accepts_nested=True) is None


def test_settings_with_a_smooth_effect_are_not_entities(rng):
    doses, ages = np.repeat(np.arange(20), 10), rng.integers(20, 70, 400)
    for targets in (doses, (doses - 10) ** 2, doses + rng.normal(0, 9, 200)):
        assert find_entity_column(pd.DataFrame({"dose": doses}), targets, True, accepts_nested=True) is None
    assert find_entity_column(pd.DataFrame({"age": ages}), abs(ages - 45) < 12) is None


def test_sorted_setting_with_few_levels_is_not_an_entity(rng):
    table = pd.DataFrame({"gear": np.repeat(np.arange(1, 7), 20)})
    assert find_entity_column(table, rng.integers(2, size=120), accepts_nested=True) is None


def test_finer_labeling_is_not_an_entity(rng):
    intents = rng.integers(40, size=400)
    table = pd.DataFrame({"fine_label": intents, "intent": [f"i{index}" for index in intents]})
    assert find_entity_column(table, rng.integers(4, size=40)[intents]) is None


@pytest.mark.parametrize("labeling", ["by class", "noisy"])
def test_serial_ids_in_shuffled_rows_are_entities(rng, labeling):
    ids = rng.integers(30, size=600)
    labels = ids < 15 if labeling == "by class" else (rng.random(30) < 0.5)[ids] ^ (rng.random(600) < 0.15)
    assert find_entity_column(pd.DataFrame({"rower": ids}), labels) == "rower"


def test_attribute_identifies_entities_unless_there_is_an_id(rng):
    ids = rng.integers(30, size=300)
    table = pd.DataFrame({"height": rng.normal(1.7, 0.1, 30)[ids], "rower": ids})
    labels = rng.integers(2, size=30)[ids]
    assert find_entity_column(table, labels) == "rower"
    assert find_entity_column(table[["height"]], labels) == "height"
