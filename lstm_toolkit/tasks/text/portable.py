"""The text classifier in ONNX and LiteRT, which take ids. `frontend.py` makes those from texts."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.data.text.vocabulary import DIGEST_MODULUS, DIGEST_MULTIPLIERS, DIGEST_PREFIX
from lstm_toolkit.data.tokens import REWRITES
from lstm_toolkit.export.graph import Call, run_model
from lstm_toolkit.export.program import Portable, Program
from lstm_toolkit.tasks.exporting import label_settings, measured_on_rows
from lstm_toolkit.tasks.text.encoding import MAX_CHARACTERS
from lstm_toolkit.tasks.text.ngrams import _NO_KEY, NgramScores, ngram_keys


def portable(classifier: Any, real: str) -> Portable:
    model, serving, chosen = classifier.model_, classifier._serving(), classifier.chosen_

    def function(call: Call, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        def with_dense_ngrams(layer: Any, *arguments: Any, **keywords: Any) -> Any:
            if isinstance(layer, NgramScores):
                return _dense_scores(layer, *arguments)
            return call(layer, *arguments, **keywords)

        return {"probabilities": run_model(model, inputs, with_dense_ngrams)}

    inputs = {name: tf.TensorSpec([None, None], tf.int32) for name in model.input}
    tokenizer = {
        "packages": ["regex"],
        "normalize_unicode": classifier.normalizes_unicode_,
        "rewrites": REWRITES,
        "max_tokens": chosen["max_tokens"],
        "max_characters": MAX_CHARACTERS if "characters" in inputs else 0,
        "digest": {"prefix": DIGEST_PREFIX, "modulus": DIGEST_MODULUS, "multipliers": DIGEST_MULTIPLIERS},
        "vocabulary": classifier.vocabulary_,
    }
    return Portable(
        {"model": Program(function, inputs, serving.sample, serving.expected)},
        measured_on_rows(classifier, lambda texts: {"text": texts}, "probabilities"),
        Path(__file__).with_name("frontend.py"),
        label_settings(classifier) | tokenizer,
    )


def _dense_scores(layer: NgramScores, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """What the layer computes, without the sorted search and the sparse sums that both formats lack."""
    keys = ngram_keys(inputs)  # (batch, places)
    # Binary search for the last known key that is not above each, in as many rounds as the table needs.
    table, found, size = tf.convert_to_tensor(layer.keys), tf.zeros_like(keys, tf.int32), layer.ngrams
    while size > 1:
        half = size // 2
        found, size = tf.where(tf.gather(table, found + half) <= keys, found + half, found), size - half
    present = tf.cast((tf.gather(table, found) == keys) & (keys != np.int64(_NO_KEY)), tf.float32)
    total, length = (
        tf.reduce_sum(tf.gather(tf.convert_to_tensor(weights), found) * present[:, :, None], axis=1)
        for weights in (layer.kernel, layer.squares)
    )
    return total / tf.sqrt(length + 1e-12) + layer.bias
