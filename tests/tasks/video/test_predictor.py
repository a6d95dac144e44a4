import pickle

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from sklearn.base import clone

import lstm_toolkit
from lstm_toolkit import FramePredictor, InputError
from lstm_toolkit.cli.main import main
from lstm_toolkit.tasks.video.clips import as_clips, movements_in
from lstm_toolkit.tasks.video.example import moving_digits
from lstm_toolkit.tasks.video.network import build_model
from tests.layers.helpers import randomise
from tests.signals import drifting
from tests.training_command import trained_run

NEW = drifting(6, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    np.save(folder / "clips.npy", drifting(120))
    return trained_run("video", folder / "clips.npy", "units=12 layers=1 epochs=20 learning_rate=0.02")


@pytest.fixture(scope="module")
def model(run):
    return lstm_toolkit.load(run)


def test_it_learns_motion_and_reports(model, run):
    assert model.metrics_["model"]["mse"] < 0.25 * model.metrics_["baseline"]["mse"]
    assert model.metrics_["details"]["frames_seen"] == 0
    assert "Truth above prediction" in (run / "report.html").read_text("utf-8")


def test_scores_are_those_of_predict_and_of_the_last_frame(model):
    clips, scores = np.float32(NEW), model.evaluate(np.float32(NEW))
    assert (model.chosen_["context"], model.chosen_["steps"]) == (5, 2)
    errors = model.predict(clips[:, :5]) - clips[:, 5:]
    assert scores["mse"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert scores["next_frame_mse"] == pytest.approx(np.mean(errors[:, 0] ** 2), rel=1e-4)
    assert scores["baseline"]["mae"] == pytest.approx(np.abs(clips[:, 4:5] - clips[:, 5:]).mean())


def test_answers_come_in_the_form_and_units_given(model):
    expected = model.predict(NEW, steps=3)
    assert expected.shape == (6, 3, 12, 12, 1) and expected.dtype == np.uint8
    np.testing.assert_allclose(255 * model.predict(NEW / 255, steps=3), expected, atol=0.6)
    np.testing.assert_allclose(model.predict(NEW[0, ..., 0], 3), np.int16(expected[0, ..., 0]), atol=1)
    found = model.predict({"a": NEW[0], "b": [NEW[1, :1, :7, :9], NEW[2]]}, 3)
    assert found["b"][0].shape == (3, 7, 9, 1)
    np.testing.assert_allclose(found["b"][1], np.int16(expected[2]), atol=1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW, 3), expected)
    assert clone(model).get_params() == model.get_params()


def test_training_sees_no_later_frame_and_agrees_with_prediction(rng):
    design = {"cell": "peephole", "units": 3, "layers": 2, "kernel_size": 3, "patch": 2, "dropout": 0.0}
    design |= {"steps": 3, "centre": [0.1, 0.2], "spread": [1.0, 2.0], "change": [0.5, 0.3]}
    network, frames = randomise(build_model(design), rng), np.float32(rng.normal(size=(2, 4, 5, 7, 2)))
    trained, roll = network(frames).numpy(), network.layers[-1].roll
    np.testing.assert_allclose(trained[:, 3:], roll(tf.constant(frames), 3), atol=1e-4)
    np.testing.assert_allclose(trained[:, 1:2], roll(tf.constant(frames[:, :2]), 1), atol=1e-4)


def test_the_export_and_the_command_predict_alike(model, run, tmp_path, capsys):
    expected = np.int16(model.predict(NEW[0], steps=4))
    served = tf.saved_model.load(run / "saved_model").signatures["serving_default"]
    answer = served(frames=tf.constant(NEW[:1]), steps=tf.constant(4))["frames"]
    np.testing.assert_allclose(answer[0], expected, atol=1)

    (tmp_path / "=a b").mkdir()
    for time, frame in enumerate(NEW[0], 7):
        Image.fromarray(frame[..., 0]).save(tmp_path / f"=a b/frame{time}.png")
    command = ["predict", str(run), f"--data={tmp_path}/=a b", f"--out={tmp_path}/next", "steps=4"]
    assert not main(command)
    assert "'=a b" in capsys.readouterr().out
    written = [np.asarray(Image.open(path)) for path in sorted(tmp_path.glob("next/=a b/*.png"))]
    np.testing.assert_allclose(written, expected[..., 0], atol=1)
    assert not main(command)
    (tmp_path / "next/notes.txt").write_text("mine")
    assert main(command) == 2


@pytest.mark.parametrize("form", ["one film", "its windows", "copies"])
def test_no_movement_is_on_both_sides_of_a_split(form, rng):
    film = rng.integers(0, 255, (200, 6, 6, 1), np.uint8)
    windows = [film[start : start + 10] for start in range(0, 190, 2)]
    clips = {"one film": film, "its windows": windows, "copies": windows[::5] * 2}[form]
    kept, held = (
        set(np.concatenate(list(map(movements_in, part.inputs))))
        for part in as_clips(clips).apart_for_scoring(0.2, 0, 9)
    )
    assert len(kept) > 120 and len(held) > 20 and not kept & held


def test_the_example_says_that_it_is_generated():
    clips = moving_digits(40)
    kept, held = clips.apart_for_scoring(0.2, 0, 9)
    assert "generated" in held.note and not set(kept.groups) & set(held.groups)


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        (NEW[:, :1], "No clip has two frames"),
        (NEW[..., 0], "is unclear"),
        (np.full((3, 8, 8, 1), np.nan), "missing"),
        ([NEW[0], NEW[1].repeat(3, -1)], "differ in their channels"),
        ([[NEW[0, 0], NEW[0, 1, :5]]], "differ in size"),
        (np.broadcast_to(np.uint8(0), (2, 3000, 3000, 1)), "Scale them down"),
        (np.broadcast_to(np.uint8(0), (10_000, 1000, 1000, 1)), "over the limit"),
        (["text"], "frames are numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_clips(clips, message):
    with pytest.raises(InputError, match=message):
        FramePredictor(verbose=0).fit(clips)


def test_clips_unlike_those_of_training(model):
    with pytest.raises(InputError, match="takes 1 channels"):
        model.predict(NEW.repeat(3, -1))
    with pytest.raises(InputError, match="units of training"):
        model.predict(NEW * 1e4)
    with pytest.raises(InputError, match="steps=0"):
        model.predict(NEW, steps=0)
