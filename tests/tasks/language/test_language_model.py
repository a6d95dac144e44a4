import gzip
import math
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import lstm_toolkit
from lstm_toolkit import InputError, LanguageModel
from lstm_toolkit.cli.main import main
from lstm_toolkit.data.batching import object_array
from lstm_toolkit.tasks.language import corpus
from lstm_toolkit.tasks.language.baseline import ngram_losses
from lstm_toolkit.tasks.language.corpus import Chunks, Corpus
from lstm_toolkit.tasks.language.endings import Endings
from lstm_toolkit.tasks.language.network import carrying_state
from lstm_toolkit.tasks.language.overlap import find_repeated_tokens
from tests import oracle
from tests.phrases import pairs, prose
from tests.training_command import trained_run

TEXT = prose(400)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    (folder / "book.txt").write_text(TEXT, "utf-8")
    return trained_run(
        "language", folder / "book.txt", "units=48 epochs=5 cell=peephole truncate=20 learning_rate=0.02"
    )


@pytest.fixture(scope="module")
def model(run):
    return lstm_toolkit.load(run)


def probabilities(model, text):
    """After the start and after each character, from the weights alone."""
    ids = [0, *map(model.tokens_.tolist().index, text)]
    (table,), head = (model.model_.get_layer(name).get_weights() for name in ("embedding", "scores"))
    cell = {weight.name: weight.numpy() for weight in model.model_.get_layer("recurrent_1").weights}
    scores = np.exp(oracle.run(cell, table[ids][None], *np.zeros((2, 1, 48)))[0][0] @ head[0] + head[1])
    return ids, scores / scores.sum(axis=1, keepdims=True)


def test_it_learns_and_reports(model, run):
    # A line holds 6.4 nats of chance in about 21 characters.
    assert 0.25 < model.metrics_["model"]["loss"] < 0.45
    assert model.metrics_["details"]["test_characters"] == math.ceil(len(TEXT) / 10)
    assert "duck" not in (run / "report.html").read_text("utf-8")
    assert "Written by the model" in (run / "mistakes.html").read_text("utf-8")


def test_the_loss_is_in_nats_a_token(model, monkeypatch):
    text = prose(12, seed=1)
    ids, found = probabilities(model, text)
    expected = -np.log(found[np.arange(len(text)), ids[1:]]).mean()
    assert model.evaluate(text)["loss"] == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(corpus, "_STRETCH", 70)
    assert model.evaluate(text)["tokens"] == len(text)
    assert model.evaluate(text)["loss"] == pytest.approx(expected, abs=1e-4)


def test_a_stream_goes_on_where_it_stopped(model):
    found, stream = probabilities(model, "Ada saw 3")[1], model.stream()
    np.testing.assert_allclose(stream.chunk(""), found[0], atol=1e-5)
    stream.chunk("Ada s")
    np.testing.assert_allclose([stream.step(each) for each in "aw 3"], found[6:], atol=1e-5)
    np.testing.assert_allclose(model.stream(2).chunk(["Ada saw", "A"]), found[[7, 1]], atol=1e-5)
    with pytest.raises(InputError, match="list of 2 texts"):
        model.stream(2).chunk("ab")


def test_decomposed_text_gives_the_result_of_composed_text(model):
    assert model.evaluate("Zoe\u0308 saw") == model.evaluate("Zoë saw")
    assert model.generate("Zoe\u0308", 9, seed=1) == "Zoe\u0308" + model.generate("Zoë", 9, seed=1)[3:]


def test_sampling(model):
    found = probabilities(model, "Bo saw 3 ")[1][-1, 2:]
    for temperature, top_k in ((1.0, None), (3.0, None), (3.0, 2)):
        texts = model.generate(["Bo saw 3 "] * 3000, 1, temperature=temperature, top_k=top_k, seed=1)
        drawn = Counter(text[-1] for text in texts)
        shares = found ** (1 / temperature) * (found >= np.sort(found)[-(top_k or len(found))])
        np.testing.assert_allclose(
            [drawn[each] / 3000 for each in model.vocabulary_], shares / shares.sum(), atol=0.03
        )
    greedy = model.generate("Ida", 30, temperature=0)
    ids, found = probabilities(model, greedy)
    assert len(greedy) == 33 and ids[4:] == found[3:-1].argmax(axis=1).tolist()
    assert model.generate(seed=1) == model.generate(seed=1) != model.generate(seed=2)
    assert model.generate() != model.generate()
    with pytest.raises(InputError, match="temperature=-1"):
        model.generate(temperature=-1)


def test_commands_and_export(model, run, tmp_path, capsys):
    assert not main(["generate", str(run), "--prompt=\x1bCy", "--length=9", "--top-k=3", "--seed=4"])
    expected = model.generate("\x1bCy", 9, top_k=3, seed=4)
    assert capsys.readouterr().out == expected.replace("\x1b", r"\x1b") + "\n"
    served = tf.saved_model.load(run / "saved_model")
    asked = {"prompt": ["\x1bCy"], "length": 9, "temperature": 1.0, "top_k": 3, "seed": 4}
    answer = served.signatures["serving_default"](**{key: tf.constant(value) for key, value in asked.items()})
    assert answer["text"].numpy()[0].decode() == expected

    (tmp_path / "new.txt").write_text("Bo saw 3 red cat.\n\n.tac der 3\n")
    assert not main(["predict", str(run), f"--data={tmp_path}/new.txt", f"--out={tmp_path}/out.csv"])
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["tokens"].tolist() == [17, 10]
    assert table["loss"][1] == pytest.approx(model.evaluate(".tac der 3")["loss"], abs=1e-4)


def test_documents_end_and_are_held_out_whole():
    texts = pairs(300)[0]
    kept, held = Corpus.of(texts).split(0.2, 0)
    assert len(held.texts) > 30 and not set(kept.texts) & set(held.texts)
    model = LanguageModel(tokens="words", units=24, layers=2, epochs=12, learning_rate=0.03, verbose=0)
    model.fit(pd.DataFrame({"id": range(300), "line": texts}))
    assert model.evaluate(texts[:1])["tokens"] == 7
    assert {len(text.split()) for text in model.generate([""] * 5, 50, temperature=0.3, seed=0)} == {5}


def test_repeated_tokens_are_those_of_shared_windows(monkeypatch):
    monkeypatch.setattr("lstm_toolkit.tasks.language.overlap._CHUNK_TOKEN_COUNT", 2)
    training = object_array([np.int32([0, 2, 3, 4, 5, 6, 7])])
    held_out = object_array([np.int32([0, 9, 3, 4, 5, 6, 9]), np.int32([0, 2, 3, 9, 5, 6, 7])])
    assert find_repeated_tokens(training, held_out, 3).tolist() == [0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1]
    assert not find_repeated_tokens(training, held_out, 20).any()


def create_random_sentences(rng, count, word_count):
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(count * word_count)]
    return [" ".join(row) for row in np.reshape(words, (count, word_count))]


def test_copied_passages_do_not_lower_the_held_out_loss(rng):
    body, ending = create_random_sentences(rng, 2, 400)
    model = LanguageModel(units=4, epochs=1, verbose=0).train(body + body[:1200] + ending[:100])
    details = model.metrics_["details"]
    assert (details["tokens"], details["repeated_tokens"]) == pytest.approx((100, 270), abs=3)
    assert model.metrics_["baseline"]["loss"] > 1.7  # The entropy is 5/6 ln 8, or 1.73.

    model.train(body, test=body[500:900])
    assert model.metrics_["model"]["loss"] is None and "no loss" in model.verdict()


def test_near_duplicate_test_documents_are_not_scored(rng):
    documents = create_random_sentences(rng, 70, 7)
    copies = [f"{document} 17" for document in documents[:30]]
    model = LanguageModel(units=4, epochs=1, verbose=0).train(documents[:40], test=copies + documents[40:])
    details = model.metrics_["details"]
    assert details["tokens"] == sum(len(document) + 1 for document in documents[40:])
    assert details["comparison"]["unit_count"] == 30 and "paired test" in model.verdict()


def test_directory_gives_nested_and_compressed_texts(tmp_path, caplog):
    (tmp_path / "part" / ".cache").mkdir(parents=True)
    for name in ("a.txt", "b.MD", "part/c.txt", "part/.cache/x.txt", "part/cover.png"):
        (tmp_path / name).write_text(name)
    (tmp_path / "part" / "d.txt.gz").write_bytes(gzip.compress(b"compressed"))
    with caplog.at_level("INFO", "lstm_toolkit"):
        assert LanguageModel().read(tmp_path) == ["a.txt", "b.MD", "part/c.txt", "compressed"]
    assert "cover.png" in caplog.text


def test_equal_endings_share_a_row_and_padding_repeats_the_last(rng):
    tokens, before = rng.integers(0, 3, (5, 30)), rng.integers(0, 3, (5, 4))
    tokens[np.arange(30) >= np.array([30, 17, 2, 1, 0])[:, None]] = -1
    rows, after = Endings(4, 2**30)(tokens, before.astype("float32"))
    seen = set()
    for text, step in np.ndindex(tokens.shape):
        read = [*before[text], *(token for token in tokens[text, : step + 1] if token >= 0)]
        seen |= {(tuple(read[-size:]), row) for size, row in enumerate(rows.numpy()[text, step], 2)}
        assert step < 29 or after.numpy()[text].tolist() == read[-4:]
    assert len(seen) == len({ending for ending, _ in seen}) == len({row for _, row in seen})


def test_endings_keep_the_rows_that_stored_runs_rely_on():
    step, prime = 1_000_003, 2**31 - 1
    rows, _ = Endings(2, 2**19)(np.array([[7]]), np.array([[0, 5]], "float32"))
    assert rows.numpy().item() == ((1 + 7) * step + 5) * step % prime % 2**19


def test_ngrams_reach_across_a_streams_pieces_and_into_the_export(tmp_path):
    LanguageModel(ngrams=4, units=8, epochs=1, verbose=0).fit(TEXT).save(tmp_path / "run")
    model, text = lstm_toolkit.load(tmp_path / "run"), prose(2, seed=1)
    assert model.model_.get_layer("ngrams").get_weights()[0].any()
    stream, ids = model.stream(), list(map(model.tokens_.tolist().index, text))
    found = np.array([stream.chunk(""), *map(stream.step, text[:-1])])
    expected = -np.log(found[np.arange(len(text)), ids]).mean()
    assert model.evaluate(text)["loss"] == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(model.stream(2).chunk([text[:9], text[:1]]), found[[9, 1]], atol=1e-5)
    model.export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["stream"]
    answer = served(text=tf.constant([text[:9]]), state=tf.zeros((1, 20)))
    np.testing.assert_allclose(answer["probabilities"][0], found[9], atol=1e-5)


def test_validation_leaves_the_end_of_running_text_to_learn_from():
    text = "".join(map(chr, range(1000, 2000)))
    (kept,), held = (part.texts for part in Corpus.of([text]).split_within(0.04, 0))
    assert kept.endswith(text[-100:]) and len(kept) == 960
    assert all(part in text for part in held) and "".join(sorted(kept + "".join(held))) == text


def test_the_state_is_carried_from_chunk_to_chunk(model, rng):
    sequences = Corpus.of([TEXT[:95], TEXT[95:130], TEXT[130:137]]).sequences(model._pieces)
    whole = {}
    for ids in sequences:
        scores = model.model_({"tokens": ids[None, :-1], "state": np.zeros((1, 96))})["scores"].numpy()[0]
        whole |= {(ids[1:][at : at + 10].tobytes()): scores[at : at + 10] for at in range(0, len(scores), 10)}
    trainer, seen, exact = carrying_state(model.model_, 3), [], np.zeros(3, bool)
    for inputs, targets in Chunks(sequences, 10).batches(3, rng):
        exact |= inputs["tokens"][:, 0] == 0  # A lane that starts inside a text lacks what came before.
        for lane, (scores, wanted) in enumerate(zip(trainer(inputs).numpy(), targets, strict=True)):
            seen.append(np.int32(wanted[wanted >= 0]).tobytes())
            if exact[lane]:
                np.testing.assert_allclose(scores[wanted >= 0], whole[seen[-1]], atol=1e-4)
    assert exact.any() and set(seen) == set(whole)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_the_baseline_is_kneser_ney(order, rng):
    training, test = (
        object_array([np.int32([0, *rng.integers(1, top, size)]) for size in (90, 1, 30)]) for top in (5, 6)
    )

    def grams(sequences):
        padded = [[0] * (order - 1) + ids[1:].tolist() for ids in sequences]
        return [tuple(ids[at : at + order]) for ids in padded for at in range(len(ids) - order + 1)]

    counts = {order: Counter(grams(training))}
    for size in range(order - 1, 0, -1):
        counts[size] = Counter(gram[1:] for gram in counts[size + 1])

    def probability(gram):
        if not gram:
            return 1 / 6
        after, tally = defaultdict(int), Counter(counts[len(gram)].values())
        after.update({each: count for each, count in counts[len(gram)].items() if each[:-1] == gram[:-1]})
        if not after:
            return probability(gram[1:])
        discount = max(tally[1], 1) / (max(tally[1], 1) + 2 * max(tally[2], 1))
        spare = discount * len(after) * probability(gram[1:])
        return (max(after[gram] - discount, 0) + spare) / sum(after.values())

    assert sum(probability((*grams(test)[9][:-1], last)) for last in range(6)) == pytest.approx(1)
    np.testing.assert_allclose(
        ngram_losses(training, test, order, 6), -np.log(list(map(probability, grams(test))))
    )


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, "", "no text"),
        ({}, 5, "list of texts"),
        ({"bidirectional": True}, TEXT, "cannot read ahead"),
        ({"tokens": "words"}, "all new words here", "occurs twice"),
    ],
)
def test_bad_input(settings, data, message):
    with pytest.raises(InputError, match=message):
        LanguageModel(verbose=0, **settings).fit(data)
