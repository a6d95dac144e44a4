"""Tokens of a single training row are not readable in what a user ships."""

import pickle
import shutil
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import lstm_toolkit
from lstm_toolkit import Tagger, TextClassifier
from lstm_toolkit.data.text.vocabulary import is_concealed
from lstm_toolkit.tasks.text.concealment import conceal_vocabulary
from lstm_toolkit.tasks.text.encoding import count_words
from lstm_toolkit.tasks.text.frontend import FrontEnd
from lstm_toolkit.tasks.text.portable import portable
from tests.phrases import tagged
from tests.reviews import QUICK, reviews
from tests.runs.test_stored_runs import STORED

SECRETS = ["quillfeather", "7731900425", "obsidiana", "marzipán"]
PRIVATE_TEXT = "quillfeather quillfeather 7731900425 obsidiana marzipán"


def find_readable_secrets(model, directory):
    model.save(directory / "run")
    model.export(directory / "saved_model")
    with zipfile.ZipFile(directory / "run" / "model.keras") as archive:
        contents = [pickle.dumps(model), *map(archive.read, archive.namelist())]
    contents += [path.read_bytes() for path in directory.rglob("*") if path.is_file()]
    return [secret for secret in SECRETS if any(secret[:6].encode() in content for content in contents)]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    vector_path = tmp_path_factory.mktemp("vectors") / "words.vec"
    vector_path.write_text("film 1 0\nobsidiana 0 1\n")
    copies = pd.DataFrame(
        {"review": [PRIVATE_TEXT, PRIVATE_TEXT.upper(), f"{PRIVATE_TEXT}!"], "verdict": "bad"}
    )
    return TextClassifier(**QUICK | {"epochs": 1}, vectors=vector_path).fit(pd.concat([copies, reviews(80)]))


def test_classifier_uses_rare_tokens_without_storing_them(classifier, tmp_path):
    assert find_readable_secrets(classifier, tmp_path) == []
    settings = portable(classifier, "float32").settings
    assert "film" in settings["vocabulary"] and not any(secret in str(settings) for secret in SECRETS)
    ids = classifier._encoder.encode([" ".join(SECRETS)]).rows["words"][0]
    assert len(set(ids)) == len(SECRETS) and all(is_concealed(classifier.vocabulary_[i - 2]) for i in ids)

    texts = [PRIVATE_TEXT, "the café was très-moyen 한국"]
    decomposed = [unicodedata.normalize("NFD", text) for text in texts]
    expected = classifier.predict_proba(texts)
    np.testing.assert_array_equal(classifier.predict_proba(decomposed), expected)
    saved_model = tf.saved_model.load(tmp_path / "saved_model")
    np.testing.assert_allclose(
        saved_model.serve(tf.constant(decomposed))["probabilities"], expected, atol=1e-5
    )
    np.testing.assert_equal(
        FrontEnd(settings)({"text": decomposed}), classifier._encoder.encode(texts).batch(np.arange(2))
    )


def test_vocabulary_order_is_independent_of_row_and_token_order():
    words = [f"word{index}" for index in range(50)]
    assert list(count_words([" ".join(words), "a a"])) == list(count_words(["a", *reversed(words), "a"]))


def test_tagger_conceals_tokens_of_one_sentence_and_returns_tokens_as_given(tmp_path):
    sentences, tags = tagged(40)
    private = [*PRIVATE_TEXT.split(), "жж"]
    model = Tagger(units=4, epochs=1, verbose=0).fit([private] * 2 + sentences, [["O"] * 6] * 2 + tags)
    assert find_readable_secrets(model, tmp_path) == []
    assert sum(map(is_concealed, model.vocabulary_)) == 5 and "ж" not in model.characters_

    expected, decomposed = model.predict_table(["Zoë saw marzipán"]), "Zoe\u0308 saw marzipa\u0301n"
    pd.testing.assert_frame_equal(
        model.predict_table([decomposed]), expected.assign(token=decomposed.split())
    )
    saved_model = tf.saved_model.load(tmp_path / "saved_model")
    outputs = saved_model.serve(tf.constant([decomposed]))
    np.testing.assert_allclose(outputs["confidence"][0], expected["confidence"], atol=1e-5)
    assert [token.decode() for token in outputs["tokens"][0].numpy()] == decomposed.split()


def test_format_1_run_keeps_its_tokenizer_and_is_concealed_by_warm_start(tmp_path):
    shutil.unpack_archive(STORED / "format_1" / "TextClassifier.zip", tmp_path)
    base, model = lstm_toolkit.load(tmp_path), lstm_toolkit.load(tmp_path)
    assert base._encoder.words("cafe\u0301") == ["cafe\u0301"]

    conceal_vocabulary(model, base, base._given(reviews(3, seed=7)))
    concealed = list(filter(is_concealed, model.vocabulary_))
    assert len(concealed) > 10 and concealed == sorted(concealed)
    texts = reviews(60)["review"]
    np.testing.assert_allclose(model.predict_proba(texts), base.predict_proba(texts), atol=1e-5)

    new_rows = reviews(40, seed=7).query("~review.str.contains('dreadful')")
    base.set_params(warm_start=True, epochs=1).fit(new_rows)
    assert "dreadful" not in base.vocabulary_ and "film" in base.vocabulary_
    assert base.predict(["the film was dreadful"]).tolist() == ["bad"]
