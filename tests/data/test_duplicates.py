from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from lstm_toolkit.data.batching import object_array
from lstm_toolkit.data.duplicates.hashing import mix_bits
from lstm_toolkit.data.duplicates.texts import extract_features
from lstm_toolkit.data.examples import Examples, content_keys


def create_examples(inputs, **columns):
    inputs = object_array([x if isinstance(x, str) else np.asarray(x, np.float32) for x in inputs])
    keys = content_keys(x.encode(errors="replace") if isinstance(x, str) else x.tobytes() for x in inputs)
    return Examples(inputs, keys, **columns)


def draw_texts(rng, count, word_count=12):
    vocabulary = ["".join(letters) for letters in rng.choice(list("abcdefghijklmnop"), (400, 6))]
    return [" ".join(words) for words in rng.choice(vocabulary, (count, word_count))]


def get_leaked_fraction(origins, train_rows, holdout_rows):
    assert len(holdout_rows) > len(origins) / 12
    return np.isin(origins[holdout_rows], origins[train_rows]).mean()


BOILERPLATE = "Dear customer, thank you for contacting our support team about your recent order. " * 2
TEXT_EDITS = {
    "identifier": lambda text, copy: f"Case {48213 + 977 * copy}: {text}",
    "punctuation": lambda text, copy: text.upper() + "!" * copy,
    "replaced word": lambda text, copy: text.replace(text.split()[5], "xyzw"[copy]),
    "signature": lambda text, copy: f"{text} regards {['Ann', 'Bo', 'Cy', 'Di'][copy]}",
    "boilerplate": lambda text, copy: f"{BOILERPLATE} {text} {'xyzw'[copy]}",
    "no spaces": lambda text, copy: "".join(chr(0x4E00 + ord(c) * 9) for c in text[:30]) + "一二三四"[copy],
}


@pytest.mark.parametrize("edit", TEXT_EDITS)
def test_near_duplicate_texts_stay_on_one_side_of_splits_and_folds(rng, edit):
    texts = [TEXT_EDITS[edit](text, copy) for text in draw_texts(rng, 150) for copy in range(4)]
    examples, origins = create_examples(texts), np.repeat(np.arange(150), 4)
    for split in [examples.split(0.2, 0), *examples.folds(3, 0, None)]:
        assert get_leaked_fraction(origins, *split) < 0.02
    assert len(set(examples.get_unit_ids())) >= 145


def test_templated_texts_do_not_form_one_cluster():
    days = [
        f"please move the meeting with the sales team to day {day} of month {day % 12}" for day in range(300)
    ]
    examples = create_examples(days)
    assert np.bincount(examples.get_unit_ids()).max() <= 30
    assert len(examples.split(0.2, 0)[1]) == pytest.approx(60, abs=15)


@pytest.mark.parametrize("texts", [[""], ["", "?!", "a"], ["\ud800 x", "😀", "a" * 5000]])
def test_degenerate_texts_are_distinct(texts):
    assert len(set(create_examples(texts).get_unit_ids())) >= len(texts) - 1


def test_stored_digests_match_near_copies_and_hold_no_rare_shingle(rng):
    texts = [f"{BOILERPLATE} {text}" for text in draw_texts(rng, 300)]
    traces = create_examples(texts[:200]).traces()
    is_seen = create_examples([f"{text} thanks." for text in texts[100:]]).seen_in(traces)
    assert is_seen[:100].mean() > 0.95
    assert not is_seen[100:].any()
    shingles = extract_features(texts[:200]).shingles.astype(np.uint64)
    assert not np.isin(traces, [shingles, mix_bits(shingles)]).any()


@pytest.mark.parametrize("shape", [(40, 1), (60, 3), (1500,), (5, 8, 8, 1)])
def test_noisy_copies_of_signals_stay_on_one_side(rng, shape):
    originals, origins = rng.normal(size=(120, *shape)), np.repeat(np.arange(120), 5)
    copies = [rng.uniform(0.8, 1.2) * originals[index] + rng.normal(0, 0.03, shape) for index in origins]
    examples = create_examples(copies)
    assert get_leaked_fraction(origins, *examples.split(0.2, 0)) == 0
    assert len(set(examples.get_unit_ids())) == 120
    queries = create_examples([*originals[:20], *rng.normal(size=(20, *shape))])
    expected = [True] * 20 + [False] * 20
    assert queries.find_copies_of(examples).tolist() == expected
    assert queries.seen_in(examples.traces()).tolist() == expected


@pytest.mark.parametrize(
    ("recording_count", "length", "stride"), [(25, 200, 10), (1, 3000, 1), (2, 4000, 20)]
)
def test_shuffled_overlapping_windows_do_not_cross_a_split(rng, recording_count, length, stride):
    positions = np.arange(recording_count * length).reshape(recording_count, length)
    positions = rng.permutation(sliding_window_view(positions, 40, axis=1)[:, ::stride].reshape(-1, 40))
    examples = create_examples(rng.normal(size=(recording_count * length, 2))[positions])
    for train_rows, holdout_rows in [examples.split(0.2, 0), *examples.folds(3, 0, None)]:
        assert len(holdout_rows) > len(examples) / 12
        assert len(train_rows) > len(examples) / 3
        assert np.isin(positions[holdout_rows], positions[train_rows]).mean() < 0.02


@pytest.mark.parametrize("kind", ["binary", "sparse", "class shapes", "shared prefix"])
def test_signals_that_are_only_similar_stay_distinct(rng, kind):
    noise, strata = rng.normal(size=(90, 60, 1)), np.arange(90) % 3
    inputs = {
        "binary": noise > 0,
        "sparse": noise * (noise > 1.3),
        "class shapes": np.sin(np.arange(60) * (1 + strata[:, None]) / 5)[..., None] + noise / 50,
        "shared prefix": np.where(np.arange(60)[:, None] < 25, noise[0], noise),
    }[kind]
    assert len(set(create_examples(inputs).index_duplicates(strata).unit_ids)) >= 85


def test_reworded_stock_phrases_are_not_copies(rng):
    slots = [
        ["how do i", "how can i", "where do i", "why can i not", "when can i"],
        ["cancel", "change", "verify", "find", "report", "renew"],
        ["my new", "my old", "the first", "the second"],
        ["card", "transfer", "account", "payment", "address", "order"],
        ["in the app", "on the website", "by phone", "from abroad", "right now"],
    ]
    texts = rng.permutation([" ".join(words) for words in product(*slots)])[:1200].tolist()
    training = create_examples(texts[:1000])
    queries = create_examples([*texts[1000:], *(f"{text.upper()}?" for text in texts[:20])])
    expected = [False] * 200 + [True] * 20
    assert queries.find_copies_of(training).tolist() == expected
    assert queries.seen_in(training.traces()).tolist() == expected


@pytest.mark.parametrize("edit", TEXT_EDITS)
def test_edited_distinctive_texts_are_copies(rng, edit):
    texts = draw_texts(rng, 150)
    training, queries = (create_examples([TEXT_EDITS[edit](text, copy) for text in texts]) for copy in (0, 1))
    assert queries.find_copies_of(training).mean() > 0.95


@pytest.mark.parametrize("variable", ["phase", "gain", "offset"])
def test_low_noise_signals_with_one_variable_are_not_copies(rng, variable):
    values, shape_ids = (
        rng.uniform(1, 7, (200, 1)),
        np.arange(200)[:, None] % (3 if variable == "phase" else 10),
    )
    angles = np.arange(50) * (1 + shape_ids) / 7
    clean = {
        "phase": np.sin(angles + values),
        "gain": values * np.sin(angles),
        "offset": values + np.sin(angles),
    }
    inputs = (clean[variable] + rng.normal(0, 0.02, angles.shape))[..., None]
    assert create_examples(inputs[100:]).find_copies_of(create_examples(inputs[:100])).mean() < 0.08
