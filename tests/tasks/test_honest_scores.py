"""On random targets, a model or baseline can only score above chance by meeting a copy of a training row."""

import pickle

import numpy as np
import pytest
import soundfile

import lstm_toolkit as toolkit
from lstm_toolkit.errors import InputError

ORIGINAL_COUNT, COPY_COUNT = 100, 4
ORIGINS = np.repeat(np.arange(ORIGINAL_COUNT), COPY_COUNT)
TINY = {"units": 4, "epochs": 1, "batch_size": 128, "test_size": 0.4, "verbose": 0}
PLAIN = TINY | {"network": "plain"}


def draw_words(rng, shape):
    return np.apply_along_axis("".join, -1, rng.choice(list("abcdefghijklmnop"), (*shape, 5)))


def plant_texts(rng):
    originals = draw_words(rng, (ORIGINAL_COUNT, 8))
    return [" ".join([*originals[origin], f"ref{row}"]) for row, origin in enumerate(ORIGINS)]


def plant_signals(rng, shape):
    originals = rng.normal(0, 0.2, (ORIGINAL_COUNT, *shape))
    return originals[ORIGINS] + rng.normal(0, 0.002, (len(ORIGINS), *shape))


def draw_labels(rng):
    return rng.choice(list("abcd"), ORIGINAL_COUNT)[ORIGINS]


def create_tagging_case(rng):
    tags = rng.choice(list("WXYZ"), (ORIGINAL_COUNT, 9))[ORIGINS].tolist()
    return toolkit.Tagger(**TINY), [text.split() for text in plant_texts(rng)], tags


def create_translation_case(rng):
    targets = draw_words(rng, (ORIGINAL_COUNT,))[ORIGINS].tolist()
    return toolkit.Translator(**TINY, beam_size=1), plant_texts(rng), targets


# For each task: the estimator with its data, a metric, and a value that chance does not reach.
CASES = {
    "text": (
        lambda rng: (toolkit.TextClassifier(**TINY), plant_texts(rng), draw_labels(rng)),
        "accuracy",
        0.5,
    ),
    "sequence": (
        lambda rng: (toolkit.SequenceClassifier(**PLAIN), plant_signals(rng, (20, 2)), draw_labels(rng)),
        "accuracy",
        0.5,
    ),
    "regression": (
        lambda rng: (
            toolkit.SequenceRegressor(**PLAIN),
            plant_signals(rng, (20, 2)),
            rng.normal(size=ORIGINAL_COUNT)[ORIGINS],
        ),
        "r2",
        0.3,
    ),
    "audio": (
        lambda rng: (
            toolkit.AudioClassifier(**PLAIN, sample_rate=4000, mels=8),
            list(plant_signals(rng, (1200,))),
            draw_labels(rng),
        ),
        "accuracy",
        0.5,
    ),
    "tagging": (create_tagging_case, "accuracy", 0.4),
    "translation": (create_translation_case, "exact_match", 0.1),
}


@pytest.mark.parametrize("task", CASES)
def test_score_stays_near_chance_with_planted_copies(rng, task):
    create_case, metric, limit = CASES[task]
    estimator, X, y = create_case(rng)
    metrics = estimator.train((X, y)).metrics_
    assert max(metrics["model"][metric], metrics["baseline"][metric]) < limit
    assert metrics["details"]["comparison"]["unit_count"] == pytest.approx(40, abs=4)
    assert " beats " not in estimator.verdict()


def test_copies_of_training_rows_are_not_scored_or_pickled(rng):
    texts, labels = plant_texts(rng)[::COPY_COUNT], draw_labels(rng)[::COPY_COUNT]
    edited = [f"{text}." for text in texts]
    classifier = toolkit.TextClassifier(**TINY).train((texts[:60], labels[:60]), (edited[40:], labels[40:]))
    details = classifier.metrics_["details"]
    assert (details["rows"], details["excluded_test_rows"]) == (40, 20)
    assert edited[-1].encode() not in pickle.dumps(classifier)

    scores = classifier.evaluate(edited[40:], labels[40:])
    assert (scores["rows"], scores["seen_in_training"]) == (60, 20)
    assert scores["unseen"] == pytest.approx(classifier.metrics_["model"])

    classifier.set_params(warm_start=True)
    with pytest.raises(InputError, match="seen by the earlier model"):
        classifier.train((edited[:60], labels[:60]))
    with pytest.raises(InputError, match="All 30 test rows copy"):
        classifier.train((edited[60:], labels[60:]), (edited[:30], labels[:30]))


def test_video_windows_seen_in_training_are_not_scored(rng):
    clips = rng.random((20, 4, 6, 6, 1), np.float32)
    predictor = toolkit.FramePredictor(units=2, layers=1, epochs=1, batch_size=64, verbose=0)
    test = [*clips[:2], *(clips[2:4] + 1e-3), *clips[10:]]
    details = predictor.train(clips[:10], test).metrics_["details"]
    assert details["windows"] == details["comparison"]["unit_count"] == 10


def test_audio_directory_with_splits_is_scored_on_its_test_split(rng, tmp_path):
    for split, count in (("train", 8), ("test", 4)):
        for label, frequency in (("hum", 0.1), ("beep", 0.7)):
            (directory := tmp_path / split / label).mkdir(parents=True)
            for number in range(count):
                tone = 0.5 * np.sin(frequency * np.arange(1200)) + rng.normal(0, 0.01, 1200)
                soundfile.write(directory / f"{number}.wav", tone, 4000)
    classifier = toolkit.AudioClassifier(**PLAIN, mels=8).train(tmp_path)
    details = classifier.metrics_["details"]
    assert classifier.classes_.tolist() == ["beep", "hum"]
    assert (details["training_rows"], details["rows"], details["comparison"]["unit_count"]) == (16, 8, 8)
    assert len(classifier.predict(tmp_path)) == 24
