import unicodedata

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.pieces import Pieces, learn_vocabulary
from lstm_toolkit.data.text.normalization import normalize_tensor, normalize_texts


def test_graph_normalization_equals_unicodedata(rng):
    characters = [chr(code_point) for code_point in range(0x110000)]
    decomposable = [character for character in characters if not unicodedata.is_normalized("NFD", character)]
    decomposed = [unicodedata.normalize("NFD", character) for character in decomposable]
    marks = list(filter(unicodedata.combining, characters))
    alphabet = np.array(
        [*"aeoOαω가ᄀ\u1161\u11a8か\u3099\u0323\u0302\u0301\u031b\u0345\u0cc6\u0cc2\u0cd5 \0"], object
    )
    alphabet = np.concatenate([np.repeat(alphabet, 100), marks, decomposable[:1000]], dtype=object)
    random_texts = ["".join(rng.choice(alphabet, size)) for size in rng.integers(0, 8, 5000)]
    texts = ["\u0301a", "e", "\u0301", *decomposable, *decomposed, *random_texts]
    normalize = tf.function(normalize_tensor, [tf.TensorSpec([None], tf.string)], autograph=False)
    for batch in (texts, [], ["", "ascii"], ["中"]):
        actual = [text.decode() for text in normalize(tf.constant(batch, tf.string)).numpy()]
        assert actual == normalize_texts(batch).tolist()


def test_pieces_match_either_form_and_write_the_training_form():
    composed = "việt 한국 がっこう việt"
    decomposed = unicodedata.normalize("NFD", composed)
    ids = []
    for training_text in (composed, decomposed):
        pieces = Pieces("subwords", learn_vocabulary([training_text] * 20, "subwords", 100))
        rows = pieces.ids(tf.constant([composed, decomposed]))
        assert [text.decode() for text in pieces.joined(rows).numpy()] == [training_text] * 2
        ids += [*rows.to_list(), *(row.tolist() for row in pieces.encode([composed, decomposed]))]
    assert ids == [ids[0]] * 8
