"""What a tagger's SavedModel computes: tags for raw sentences, or for tokens that the caller has found."""

from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.batching import object_array, pad
from lstm_toolkit.data.text.vocabulary import is_concealed
from lstm_toolkit.export.saved_model import Serving
from lstm_toolkit.tasks.tagging import encoding


def serving(tagger: Any) -> Serving:
    """Outputs are `(sentences, tokens)`, padded with empty texts and a confidence of 0."""
    encoder, names = tagger._encoder, [str(tag) for tag in tagger.classes_]

    def tag(sentences: tf.RaggedTensor) -> dict[str, tf.Tensor]:
        numbers, probabilities = (part[:, :-1] for part in tagger._tagged(encoder.padded(sentences)))
        real = tf.sequence_mask(sentences.row_lengths(), tf.shape(numbers)[1])
        return {
            "tokens": sentences.to_tensor(),
            "tags": tf.where(real, tf.gather(names, numbers), ""),
            "confidence": tf.where(real, tf.gather(probabilities, numbers, batch_dims=2), 0.0),
        }

    words = [word for word in tagger.vocabulary_ if not is_concealed(word)][:12]
    texts = ["", " ".join(words), "Déjà vu cafe\u0301, O'Neil said: 糟糕, incomprehensibilities!"]
    table = tagger.predict_table(texts)
    rows = [table[table["sentence"] == number + 1] for number in range(len(texts))]
    expected = {"confidence": pad([row["confidence"].to_numpy() for row in rows])}
    for name, column in (("tokens", "token"), ("tags", "prediction")):
        cells = pad([object_array([str(cell) for cell in row[column].tolist()]) for row in rows], "")
        expected[name] = np.asarray(np.frompyfunc(str.encode, 1, 1)(cells))
    tokens = pad([row["token"].to_numpy(object) for row in rows], np.str_(""))
    of_tokens = Serving(
        function=lambda tokens: tag(tf.RaggedTensor.from_tensor(tokens, padding="")),
        inputs={"tokens": tf.TensorSpec([None, None], tf.string)},
        sample={"tokens": tokens.tolist()},
        expected=expected,
    )
    return Serving(
        function=lambda text: tag(encoding.split(text)),
        inputs={"text": tf.TensorSpec([None], tf.string)},
        sample={"text": texts},
        expected=expected,
        resources=encoder.tables,
        further={"tag_tokens": of_tokens},
    )
