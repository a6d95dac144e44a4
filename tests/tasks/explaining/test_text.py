from itertools import islice

import numpy as np
import pytest

from lstm_toolkit import InputError, TextClassifier
from tests.reviews import FILLER, QUICK, reviews
from tests.tasks.explaining.checks import assert_adds_up


@pytest.fixture(scope="module")
def model():
    return TextClassifier(**QUICK).fit(reviews())


def test_the_planted_word_is_found_and_attributions_add_up(model):
    texts = ["the plot was superb , I thought", "really awful acting of it", "it was 糟糕 and the scene"]
    found = model.explain(texts)
    assert [each.subject["label"] for each in found] == ["good", "bad", "bad"]
    assert [each.attributions.idxmax() for each in found[:2]] == ["superb", "awful"]
    assert set(found[2].attributions.nlargest(2).index) == {"糟", "糕"}
    for each, probabilities in zip(found, model.predict_proba(texts), strict=True):
        assert each.subject["probability"] == pytest.approx(probabilities.max(), abs=1e-5)
        assert each.score - each.reference > 1
        assert_adds_up(each)


def test_a_typo_is_found_through_its_letters_and_repeats_share(model):
    typo, twice = model.explain(["the film was dreadfull really", "lovely and lovely and it"])
    assert typo.attributions.idxmax() == "dreadfull"
    assert (twice.attributions["lovely"] > twice.attributions.drop("lovely").max()).all()


def test_the_first_explanations_of_many_texts_need_no_work_on_the_rest(model, monkeypatch):
    sizes, encode = [], model._encoder.encode
    monkeypatch.setattr(model._encoder, "encode", lambda texts: sizes.append(len(texts)) or encode(texts))
    monkeypatch.setattr("lstm_toolkit.tasks.classification.explaining._INPUTS_AT_ONCE", 2)
    found = islice(model.explanations(["superb plot", "awful plot", "awful film"] * 1000), 4)
    assert [each.subject["label"] for each in found] == ["good", "bad", "bad", "good"]
    assert sum(sizes) < 10


def test_another_label_has_the_word_against_it(model):
    (against,) = model.explain(["the plot was superb"], label="bad")
    assert against.attributions.idxmin() == "superb"
    assert against.subject["probability"] == pytest.approx(
        model.predict_proba(["the plot was superb"])[0, 0], rel=1e-3
    )
    assert against.table(top=1)[["row", "label", "position", "token"]].values.tolist() == [
        [0, "bad", 3, "superb"]
    ]
    with pytest.raises(InputError, match=r"label='god' is not one of .* Did you mean 'good'"):
        model.explain(["x"], label="god")
    with pytest.raises(InputError, match="explains with label, not step"):
        model.explain(["x"], step=1)


def test_empty_and_overlong_texts(model, rng):
    texts = [
        "",
        " ".join(rng.choice(FILLER, 1200)) + " awful",
        f"the {'z' * 2000} plot was awful , I thought",
    ]
    empty, long, many_letters = model.explain(texts)
    assert (len(empty.attributions), empty.gap) == (0, pytest.approx(0, abs=1e-5))
    assert (len(long.attributions), long.attributions.index[-1]) == (800, "awful")
    assert many_letters.attributions.idxmax() == "awful"
    assert_adds_up(many_letters)
    assert model.explain([]) == []


@pytest.mark.parametrize("cell", ["gru", "peephole"])
def test_the_recurrent_path_alone_with_several_labels(cell):
    table = reviews()
    labels = [[verdict, *["place"] * ("café" in text)] for text, verdict in table.values]
    model = TextClassifier(**QUICK, cell=cell, ngrams=False).fit(table["review"], labels)
    text = "the café was superb and it"
    found = model.explain([text, text], label=["good", "place"])
    assert [each.attributions.idxmax() for each in found] == ["superb", "café"]
    expected = model.predict_proba([text])[0, np.isin(model.classes_, ["good", "place"])]
    assert [each.subject["probability"] for each in found] == pytest.approx(expected, abs=1e-5)
    for each in found:
        assert_adds_up(each)
