import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import lstm_toolkit
from lstm_toolkit import InputError, TextClassifier
from lstm_toolkit.data.tokens import UNKNOWN
from lstm_toolkit.report.gates import plot_gates
from lstm_toolkit.tasks.text.encoding import count_words
from lstm_toolkit.tasks.text.vectors import pretrained
from tests.reviews import CUES, QUICK, reviews

AWKWARD = [
    "",
    "   ",
    "superb " * 5000,
    "Déjà vu: TRÈS-MOYEN, naïve café",
    "这部电影很精彩。",
    "a\x00b\u2028c\x85",
    "🎬 awful",
]
TEST = reviews(90, seed=1)


@pytest.fixture(scope="module")
def model():
    return TextClassifier(**QUICK).train(reviews(), TEST)


def test_it_learns_and_is_scored_beside_the_baseline(model):
    assert model.classes_.tolist() == ["bad", "good", "meh"]
    assert model.columns_ == {"text": ["review"], "label": "verdict"}
    assert (
        model.metrics_["model"]["accuracy"]
        == (model.predict(TEST["review"]) == TEST["verdict"]).mean()
        > 0.95
    )
    assert (
        model.metrics_["baseline"].keys()
        == model.metrics_["model"].keys()
        >= {"accuracy", "macro_f1", "log_loss"}
    )
    assert model.metrics_["baseline"]["accuracy"] > 0.9


def test_the_lstm_alone_learns_on_the_kernel_and_repeats_with_its_seed(kernel_calls):
    one, same, other = (TextClassifier(**QUICK, ngrams=False, seed=seed).fit(reviews()) for seed in (0, 0, 1))
    assert "backward" in kernel_calls
    kernel_calls.clear()
    assert one.score(TEST["review"], TEST["verdict"]) > 0.9
    assert kernel_calls == ["forward", "forward"]
    np.testing.assert_array_equal(one.predict_proba(TEST), same.predict_proba(TEST))
    assert not np.allclose(one.predict_proba(TEST), other.predict_proba(TEST))


def test_a_prediction_does_not_depend_on_padding_or_other_rows(model):
    texts = [*AWKWARD, *TEST["review"][:5]]
    alone = np.concatenate([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-6)
    assert model.predict([]).shape == (0,)


def test_typos_and_unspaced_text(model):
    assert model.predict(["the plot was dreadfull", "it was supurb and lovly", "这个真糟糕啊"]).tolist() == [
        "bad",
        "good",
        "bad",
    ]


def test_evaluate_counts_rows_seen_in_training_and_unknown_labels(model):
    rows = pd.concat([reviews()[:7].map(str.upper), TEST[:3].assign(verdict="new")])
    scores = model.evaluate(rows)
    assert (scores["rows"], scores["seen_in_training"], scores["unknown_labels"]) == (10, 7, 3)
    assert scores["accuracy"] == 0.7


def test_the_vocabulary_comes_from_training_rows_alone():
    data = reviews(100)
    data["review"] += [f" row{number} row{number}" for number in range(100)]
    model = TextClassifier(**QUICK | {"epochs": 1}).train(data)
    kept, _ = model.hold_out(model._given(data))
    training = kept.inputs[model._validation_split(kept)[0]]
    markers = np.array([f"row{number}" for number in range(100)], object)
    is_known = np.concatenate(list(model._encoder.encode(markers).rows["words"])) != UNKNOWN
    assert set(markers[is_known]) == {text.split()[-1] for text in training}
    assert 70 < len(training) < 80


def test_save_load_pickle_and_clone(model, tmp_path):
    model.save(tmp_path / "run")
    for copy in (lstm_toolkit.load(tmp_path / "run"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(AWKWARD), model.predict_proba(AWKWARD))
        assert (copy.get_params(), copy.metrics_) == (model.get_params(), model.metrics_)
    with pytest.raises(NotFittedError):
        clone(model).predict(["superb"])


def test_the_export_serves_raw_text_without_this_package(model, tmp_path):
    model.export(tmp_path / "served")
    program = """
import json, sys
sys.modules["lstm_toolkit"] = sys.modules["numba"] = None
import tensorflow as tf
loaded, texts = tf.saved_model.load("served"), json.load(sys.stdin)
serve = loaded.signatures["serving_default"]
answers = [serve(text=tf.constant(batch)) for batch in (texts, texts[:1], [b"\\xff"])]
lists = [[answer[name].numpy().tolist() for name in ("probabilities", "label")] for answer in answers]
print(json.dumps(lists, default=bytes.decode))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=json.dumps(AWKWARD).encode(), cwd=tmp_path
    )
    (probabilities, labels), (first, _), _ = json.loads(printed)
    np.testing.assert_allclose(probabilities + first, model.predict_proba([*AWKWARD, ""]), atol=1e-4)
    assert labels == model.predict(AWKWARD).tolist()
    assert b"PyFunc" not in (tmp_path / "served" / "saved_model.pb").read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"cell": "peephole", "layers": 2, "projection": 8},
        {"cell": "multiplicative", "bidirectional": False},
        {"cell": "gru"},
        {"cell": "rnn", "layers": 2, "bidirectional": False},
    ],
)
def test_every_cell_learns_reloads_and_exports(settings, tmp_path):
    TextClassifier(**QUICK, **settings, ngrams=False).fit(reviews()).save(tmp_path / "run")
    model = lstm_toolkit.load(tmp_path / "run")
    assert model.score(TEST) > 0.75
    np.testing.assert_allclose(
        model.predict_proba(["superb"]), model.predict_proba(["superb", "was " * 50])[:1], atol=1e-5
    )
    model.export(tmp_path / "served")


def test_labels_keep_their_type_with_rare_classes_and_abstaining(tmp_path):
    data = reviews(150)
    labels = np.where(data["verdict"] == "good", 7, -1)
    labels[:3] = 30, 40, 40
    model = TextClassifier(**QUICK, min_confidence=0.8).fit(data["review"], labels)
    assert model.classes_.tolist() == [-1, 7, 30, 40]
    texts = ["the film was superb", "superb awful"]
    assert model.predict(texts).tolist() == [7, None]
    scores = model.evaluate(texts, ["7", "7"])
    assert (scores["answered_share"], scores["answered_accuracy"]) == (0.5, 1.0)
    model.export(tmp_path / "served")
    loaded = tf.saved_model.load(str(tmp_path / "served"))
    served = loaded.signatures["serving_default"](text=tf.constant(texts))
    assert (served["label"][0], served["abstained"].numpy().tolist()) == (7, [False, True])


def test_several_text_columns_and_several_labels_a_row(tmp_path):
    def tickets(seed):
        one, two = reviews(200, seed), reviews(200, seed + 1)
        return pd.DataFrame(
            {"subject": one["review"], "body": two["review"], "tags": one["verdict"] + "; " + two["verdict"]}
        )

    model = TextClassifier(**QUICK, text=["subject", "body"], separator=";").train(tickets(0), tickets(5))
    assert min(model.metrics_[name]["macro_f1"] for name in ("model", "baseline")) > 0.9
    new = pd.DataFrame(
        {"body": ["the film was awful", "it was lovely"], "subject": ["a superb plot", "really superb"]}
    )
    assert model.predict(new).tolist() == [["bad", "good"], ["good"]]
    model.export(tmp_path / "served")


def test_splits_by_group_or_time_and_refit():
    data = reviews(120).assign(
        author=np.arange(120) % 10, day=pd.date_range("2020-01-01", periods=120)[::-1].astype(str)
    )
    by_group, by_time = (
        TextClassifier(label="verdict", **key) for key in ({"group": "author"}, {"time": "day"})
    )
    kept, held = by_group.hold_out(by_group._given(data))
    assert len(held) and not set(kept.groups) & set(held.groups)
    assert set(by_time.hold_out(by_time._given(data))[1].inputs) == set(data["review"][:18])
    refitted = by_time.set_params(**QUICK | {"epochs": 1}, refit=True).train(data)
    assert refitted.metrics_["details"]["seen_in_training"] == 0
    assert refitted.evaluate(data)["seen_in_training"] == 120


def test_scikit_learns_tools():
    data, quick = reviews(), TextClassifier(**QUICK | {"epochs": 2})
    piped = make_pipeline(FunctionTransformer(lambda texts: texts.str.upper()), quick)
    assert cross_val_score(piped, data["review"], data["verdict"], cv=2).min() > 0.8
    search = GridSearchCV(quick, {"units": [4]}, cv=2, n_jobs=2, scoring="neg_log_loss", error_score="raise")
    assert search.fit(data["review"], data["verdict"]).best_score_ > -0.6


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_estimators_overwrite_params,
        estimator_checks.check_classifiers_one_label,
        estimator_checks.check_classifiers_regression_target,
        estimator_checks.check_requires_y_none,
        estimator_checks.check_supervised_y_no_nan,
        estimator_checks.check_fit_idempotent,
    ],
)
def test_scikit_learns_checks(check):
    """Called by name, since `check_estimator` skips an estimator of texts. Their numbers are read as text."""
    check("TextClassifier", TextClassifier(units=2, epochs=1, ngrams=False, bidirectional=False, verbose=0))


def test_pretrained_vectors_reach_words_that_training_never_saw(tmp_path, rng):
    centres = {label: rng.normal(size=20) for label in CUES}
    vectors = {word: centres[label] for label, words in CUES.items() for word in words}
    vectors |= {"Wonderful": centres["good"], "horrid": centres["bad"], "new_york": centres["meh"]}
    lines = [
        f"{len(vectors)} 20",
        *(f"{word} {' '.join(map(str, vector))}" for word, vector in vectors.items()),
    ]
    (tmp_path / "words.vec").write_text("\n".join(lines), "utf-8")
    model = TextClassifier(**QUICK, ngrams=False, vectors=tmp_path / "words.vec").fit(reviews())
    assert model.predict(["the film was wonderful", "the film was horrid"]).tolist() == ["good", "bad"]
    assert len(model.vocabulary_) == len(count_words(reviews()["review"]).keys() | {"wonderful", "horrid"})
    model.save(tmp_path / "run")
    (tmp_path / "words.vec").write_text("the 1 2\nfilm 1 x\n")
    with pytest.raises(InputError, match="line 2"):
        model.fit(reviews())


def test_vectors_from_a_hugging_face_model():
    vectors = pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", ["excellent", "superb", "invoice", "unwatchably"], 50
    )
    closeness = np.corrcoef([vectors[word] for word in ("excellent", "superb", "invoice")])[0]
    assert closeness[1] > closeness[2] + 0.2
    assert vectors["unwatchably"].shape == (384,)
    assert 50 <= len(vectors) <= 54


def test_vector_file_fields_are_separated_by_ascii_whitespace_only(tmp_path):
    lines = ["4 2", "\u00a0 1 2 ", "new\u00a0york 3 4 ", "\u3000 5 6 ", "Cafe\u0301\t7 8 "]
    for content in (lines, lines[1:]):
        (tmp_path / "words.vec").write_text("\n".join(content), "utf-8")
        vectors = pretrained(str(tmp_path / "words.vec"), ["café", "new"], 10)
        assert {word: vector.tolist() for word, vector in vectors.items()} == {"café": [7, 8]}


def test_byte_level_tokenizer_gives_whole_word_vectors(tmp_path):
    from safetensors.numpy import save_file

    pieces = ["Ġ", "o", "k", "Ġo", "Ġok"]
    model = {"type": "BPE", "vocab": {piece: index for index, piece in enumerate(pieces)}}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": model | {"merges": [["Ġ", "o"], ["Ġo", "k"]]},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file({"wte.weight": np.eye(5, dtype=np.float32)}, tmp_path / "model.safetensors")
    vectors = pretrained(str(tmp_path), ["ok", "k"], 0)
    assert (vectors["ok"].tolist(), vectors["k"].tolist()) == ([0, 0, 0, 0, 1], [0, 0, 1, 0, 0])


def test_look_inside_and_its_heat_map(model, tmp_path):
    words, inside = model.look_inside("It cost $5, or $6: AWFUL!")
    assert words == ["it", "cost", "$", "5", ",", "or", "$", "6", ":", "awful", "!"]
    gates = inside["backward_recurrent_1"]
    figure = plot_gates(gates, words)
    figure.savefig(tmp_path / "gates.png")
    np.testing.assert_array_equal(figure.axes[1].images[0].get_array(), gates.forget[0].T)
    assert [label.get_text() for label in figure.axes[5].get_xticklabels()] == words


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", ["a"], "list of texts"),
        ([], [], "no texts"),
        (["a", "b"], ["x"], "2 inputs and 1 labels"),
        (["a", "b"], ["x", "x"], "only one class"),
        (["a", "b", "c"], ["x", None, "y"], "no label.*rows 1"),
        (["", " ", None], ["x", "y", "x"], "texts are empty"),
        (["a" * 10_000_001, "b"], ["x", "y"], "the limit is"),
        (reviews().assign(stars=np.arange(240) % 5), None, "'verdict', 'stars'.*label="),
        (reviews().assign(review=np.arange(240)), None, "No column looks like the text"),
    ],
    ids=range(9),
)
def test_bad_input_names_its_cause(texts, labels, message):
    with pytest.raises(InputError, match=message):
        TextClassifier(**QUICK).fit(texts, labels)
