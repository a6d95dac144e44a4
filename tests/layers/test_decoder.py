"""`AttentionDecoder` against its equations in NumPy, and its beam search against trying every sequence."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit import layers
from tests import oracle
from tests.layers.helpers import assert_all_close, normal, randomise

MASK = np.arange(5) < np.array([[5], [2], [4]])


def reference(decoder, weights, x, memory):
    """`weights` maps each variable's path to a float64 array."""
    every, x = [], np.float64(x)
    for row, (inputs, remembered) in enumerate(zip(x, np.float64(memory), strict=True)):
        remembered = remembered[MASK[row]]
        inputs = inputs + remembered.max(axis=0) @ weights[decoder.summary_kernel.path]
        for depth, level in enumerate(decoder.levels):
            w = {variable.name: weights[variable.path] for variable in level._trainable_variables}
            cell = {variable.name: weights[variable.path] for variable in level.recurrent.cell.weights}
            zeros = [np.zeros((1, size)) for size in level.recurrent.state_size]
            queries, outputs = oracle.run(cell, inputs[None], *zeros)[0][0], []
            for query in queries:
                context = []
                if decoder.score:
                    keys = remembered @ w["key_kernel"]
                    if decoder.score == "luong":
                        scores = np.exp(keys @ query)
                    else:
                        scores = np.exp(np.tanh(query @ w["query_kernel"] + keys) @ w["score_vector"][:, 0])
                    context = scores / scores.sum() @ remembered
                outputs.append(np.tanh(np.concatenate([query, context]) @ w["kernel"] + w["bias"]))
            inputs = inputs + outputs if depth else np.array(outputs)
        every.append(inputs)
    return np.array(every)


@pytest.mark.parametrize("score", ["luong", "bahdanau", None])
def test_outputs_and_gradients_follow_the_equations(score, rng):
    decoder = layers.AttentionDecoder(6, 2, score, recurrent=layers.LSTM(5, peephole=True, projection=4))
    x, memory, mix = normal(rng, 3, 4, 3), normal(rng, 3, 5, 7), rng.normal(size=(3, 4, 6))
    decoder(x, memory)
    randomise(decoder, rng)
    with tf.GradientTape() as tape:
        outputs = decoder(x, tf.where(MASK[:, :, None], memory, np.nan), memory_mask=MASK, training=True)
        loss = tf.reduce_sum(outputs * mix)
    weights = {variable.path: np.float64(variable.numpy()) for variable in decoder.trainable_weights}
    assert len(weights) == len(decoder.trainable_weights)
    assert_all_close(outputs, reference(decoder, weights, x, memory))
    for (path, value), gradient in zip(
        weights.items(), tape.gradient(loss, decoder.trainable_weights), strict=True
    ):
        way = rng.normal(size=value.shape)
        up, down = (
            reference(decoder, weights | {path: value + step * way}, x, memory) for step in (1e-6, -1e-6)
        )
        assert np.sum(gradient * way) == pytest.approx(np.sum((up - down) * mix) / 2e-6, rel=1e-3, abs=1e-4)


def test_weights_are_shares_of_the_unmasked_steps(rng):
    decoder = layers.AttentionDecoder(6, 2, return_weights=True)
    weights = decoder(normal(rng, 3, 4, 3), normal(rng, 3, 5, 7), memory_mask=MASK)[1].numpy()
    assert weights.shape == (3, 2, 4, 5)
    assert_all_close(weights.sum(axis=-1), np.ones((3, 2, 4)))
    assert not (weights * ~MASK[:, None, None]).any()


def test_an_embeddings_mask_reaches_the_decoder(rng):
    embedding, decoder = keras.layers.Embedding(9, 3, mask_zero=True), layers.AttentionDecoder(4)
    padded = decoder(embedding(np.array([[1, 2]])), embedding(np.array([[3, 4, 0, 0]])))
    assert_all_close(padded, decoder(embedding(np.array([[1, 2]])), embedding(np.array([[3, 4]]))))


@pytest.fixture(scope="module", params=["luong", "bahdanau"])
def speller(request):
    """A search over the end and three letters, and the log probabilities along any given sequences."""
    rng = np.random.default_rng(3)
    recurrent = layers.MultiplicativeLSTM(5) if request.param == "luong" else keras.layers.GRU(5)
    decoder = layers.AttentionDecoder(6, 2, request.param, recurrent=recurrent)
    table, head, memory = normal(rng, 4, 3), normal(rng, 6, 4), normal(rng, 3, 5, 7)
    decoder(normal(rng, 3, 1, 3), memory)
    randomise(decoder, rng, 0.8)

    def embed(tokens):
        return tf.gather(table, tokens)

    def logits(outputs):
        return outputs @ head - [2.0, 0, 0, 0]

    def steps(row, sequences):
        given = np.array([[0, *each, *[0] * (4 - len(each))] for each in sequences])
        rows = [row] * len(given)
        outputs = decoder(embed(given), tf.gather(memory, rows), memory_mask=MASK[rows])
        return tf.nn.log_softmax(logits(outputs)).numpy()

    return lambda **options: decoder.beam_search(memory, embed, logits, memory_mask=MASK, **options), steps


@pytest.mark.parametrize("penalty", [0.0, 3.0])
def test_a_wide_beam_finds_the_best_of_all_sequences(speller, penalty):
    search, steps = speller
    limits = [3, 1, 2]
    tokens, scores = tf.function(lambda: search(max_length=limits, beam_size=30, length_penalty=penalty))()
    for row, limit in enumerate(limits):
        every = [each for size in range(limit + 1) for each in itertools.product((1, 2, 3), repeat=size)]
        totals = [
            found[np.arange(len(each) + 1), [*each, 0]].sum() / ((6 + len(each)) / 6) ** penalty
            for each, found in zip(every, steps(row, every), strict=True)
        ]
        assert tuple(np.trim_zeros(tokens[row].numpy(), "b")) == every[np.argmax(totals)]
        assert scores[row].numpy() == pytest.approx(max(totals), abs=1e-4)


def test_one_beam_is_greedy(speller):
    search, steps = speller
    for row, tokens in enumerate(search(max_length=4, beam_size=1, length_penalty=0)[0].numpy()):
        greedy = []
        while len(greedy) < 4 and (token := steps(row, [greedy])[0, len(greedy)].argmax()):
            greedy.append(token)
        assert np.trim_zeros(tokens, "b").tolist() == greedy


@pytest.mark.parametrize(
    "wrong",
    [{"score": "dot"}, {"layers": 0}, {"dropout": 1}, {"recurrent": layers.LSTM(3, go_backwards=True)}],
)
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=f"`{next(iter(wrong))}` must be"):
        layers.AttentionDecoder(4, **wrong)
