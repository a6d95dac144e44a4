import numpy as np
import tensorflow as tf

from lstm_toolkit.data import tokens
from lstm_toolkit.tasks.text.encoding import Encoder, count_words
from lstm_toolkit.tasks.text.ngrams import ngram_trainer, presence_matrix
from tests.reviews import reviews


def test_tokens():
    cases = {
        "Don’t STOP!!<br />Now": ["don't", "stop", "!", "!", "now"],
        "ÉTÉ\u00a0Привет,\tmundo\u2028£5": ["été", "привет", ",", "mundo", "£", "5"],
        "好吃ok了": ["好", "吃", "ok", "了"],
        "नमस्ते दुनिया": ["नमस्ते", "दुनिया"],
        " \n": [],
    }
    assert [
        [word.decode() for word in row] for row in tokens.split(tf.constant(list(cases))).to_list()
    ] == list(cases.values())


def test_a_long_row_keeps_its_start_and_end():
    rows = tf.ragged.constant([list(range(20)), [], [1, 2, 3]])
    assert tokens.trimmed(rows, 8).to_list() == [[0, 1, 14, 15, 16, 17, 18, 19], [], [1, 2, 3]]


def test_rows_share_exactly_the_ngrams_that_their_texts_share(monkeypatch):
    monkeypatch.setattr("lstm_toolkit.tasks.text.ngrams._KEYS_AT_ONCE", 60)
    texts = np.array(["the cat the cat sat", "the cat sat down", "cat the", "", "bat"], object)
    encoded = Encoder(list(count_words(texts)), 100, characters=True).encode(texts)
    _, presence = presence_matrix(encoded, np.arange(5), classes=2)

    def ngrams(text):
        kinds = ((tuple(text.split()), (1, 2)), (f" {text} ", (2, 3, 4, 5)))
        return {row[i : i + n] for row, orders in kinds for n in orders for i in range(len(row) - n + 1)}

    assert (presence @ presence.T).toarray().tolist() == [
        [len(ngrams(a) & ngrams(b)) for b in texts] for a in texts
    ]


def test_the_layer_gives_the_scores_of_the_trained_svm():
    data = reviews(60)
    texts, training = data["review"].to_numpy(object), np.arange(40)
    encoded = Encoder(list(count_words(texts[training])), 100, characters=True).encode(texts)
    for classes, targets in ((2, np.int32(data["verdict"] == "good")), (3, data["verdict"].factorize()[0])):
        layer, train_on = ngram_trainer(encoded, targets, training, classes)
        scores = train_on(training)
        np.testing.assert_allclose(layer(encoded.batch(np.arange(60))), scores, atol=1e-5)
        assert (scores.argmax(axis=1) == targets)[40:].mean() > 0.7
