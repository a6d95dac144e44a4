"""`train` and its runs, when processes die, disks fail and files are not what they claim."""

import errno
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from itertools import count
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile

import lstm_toolkit
from lstm_toolkit import InputError
from lstm_toolkit.cli import commands
from lstm_toolkit.cli.main import main
from lstm_toolkit.runs.folder import digest, new_run
from lstm_toolkit.training import checkpoints
from tests.faults import no_space, room_for
from tests.reviews import reviews
from tests.signals import beeps, sales

TEXT = "train text --data reviews.csv units=4 embedding_size=4 epochs=2 ngrams=no"
KILLED = """
import math, os, signal, sys
from lstm_toolkit.cli.main import main
from lstm_toolkit.training import checkpoints
checkpoints.SECONDS_BETWEEN, checkpoints.MOST_SHARE_OF_TIME, real = 0, math.inf, checkpoints.write_archive

def write(path, state):
    real(path, state)
    if "2.npz" in path.name and state["progress"]["step"] == 4:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.write_archive = write
main()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog):
    """Gives the exit status and the notices. The slow export and report are left out."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        commands, "_fill_run", lambda folder, job, model: model.write_run(folder, **job.facts())
    )
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "MOST_SHARE_OF_TIME", math.inf)
    reviews(90).to_csv("reviews.csv", index=False)

    def run(line, fault=None, after=1):
        """`fault()` strikes once `after` checkpoints are written."""
        written, real = count(), checkpoints.write_archive
        caplog.clear()
        with monkeypatch.context() as patch:
            if fault:
                patch.setattr(
                    checkpoints,
                    "write_archive",
                    lambda *given: (real(*given), next(written) < after or fault()),
                )
            return main(line.split()), caplog.text + capsys.readouterr().err

    return run


def ctrl_c():
    signal.default_int_handler(signal.SIGINT, None)


def assert_same_model(*folders):
    one, other = map(lstm_toolkit.load, folders)
    np.testing.assert_equal(one.model_.get_weights(), other.model_.get_weights())
    assert one.metrics_ == other.metrics_
    assert [each["loss"] for each in one.history_] == [each["loss"] for each in other.history_]


def test_after_kill_9_in_a_refit_the_command_resumes_and_the_earlier_run_is_whole(run):
    line = f"{TEXT} refit=yes"
    assert run(line)[0] == 0
    killed = subprocess.run([sys.executable, "-c", KILLED, *line.split()], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    code, said = run(line)
    assert code == 0 and "was finished" in said and "after 3 of 6 batches" in said
    assert sorted(os.listdir("models")) == ["text", "text.1"]
    assert_same_model("models/text", "models/text.1")


def test_a_forecaster_resumes_its_second_stage_after_a_full_disk(run, monkeypatch):
    sales(days=60).to_csv("sales.csv", index=False)
    line = "train forecast --data sales.csv target=units horizon=3 units=4 epochs=1 batch_size=8"
    code, said = run(line, no_space, after=25)
    assert code == 1 and "No space left" in said and "will resume" in said
    assert "Resuming from a checkpoint" in run(line)[1]
    assert "Resuming" not in run(line)[1]
    assert_same_model("models/forecast", "models/forecast.1")


def test_only_the_same_data_and_settings_resume(run):
    assert run(TEXT, ctrl_c)[0] == 130
    assert run(f"{TEXT} label=mistyped")[0] == 2
    assert "Resuming" in run(TEXT, ctrl_c)[1]
    assert "starts afresh" in run(f"{TEXT} word_dropout=0.2", ctrl_c)[1]
    Path("reviews.csv").write_bytes(Path("reviews.csv").read_bytes().replace(b" the ", b" The ", 1))
    assert "starts afresh" in run(f"{TEXT} word_dropout=0.2", ctrl_c)[1]


def test_a_change_in_any_clip_of_a_folder_counts_even_one_for_validation(run, monkeypatch):
    for number, (clip, label) in enumerate(zip(*beeps(24), strict=True)):
        Path(f"clips/{label}").mkdir(parents=True, exist_ok=True)
        soundfile.write(f"clips/{label}/{number}.wav", *clip)
    for index, (test_clip, label) in enumerate(zip(*beeps(4, seed=1, pitches=(700, 1500)), strict=True)):
        Path(f"test_clips/{label}").mkdir(parents=True, exist_ok=True)
        soundfile.write(f"test_clips/{label}/{index}.wav", *test_clip)
    identities = []
    monkeypatch.setattr(checkpoints, "versions", ctrl_c)
    monkeypatch.setattr(checkpoints, "_Job", lambda folder, identity, real=checkpoints._Job: real(
        folder, lambda: identities.append(identity())
    ))  # fmt: skip
    line = "train speech --data clips --test test_clips mels=8"
    run(line)
    run(line)
    soundfile.write("clips/2000/23.wav", clip[0] * np.r_[np.ones(3990), np.zeros(10)], clip[1])
    run(line)
    assert identities[0] == identities[1] != identities[2]


def test_training_on_from_a_run_resumes(run, stored):
    shutil.copytree(stored, "models/text")
    reviews(120, seed=1).to_csv("more.csv", index=False)
    line = "train text --data more.csv --from models/text verbose=1"
    assert run(line, ctrl_c, after=2)[0] == 130
    assert "Resuming" in run(line)[1]
    assert run("train text --data more.csv --from models/text.1 --out again")[0] == 0
    assert_same_model("models/text", "again")


def test_divergence_leaves_no_run_and_no_checkpoint(run):
    code, said = run(f"{TEXT} learning_rate=1e38")
    assert code == 2 and "diverged" in said and "learning_rate" in said
    assert not os.listdir("models")


def test_a_read_only_folder_or_a_busy_run_is_found_before_the_data_is_read(run, monkeypatch):
    def read_only(path, flags, *rest, real=os.open, **options):
        if flags & os.O_CREAT:  # The mode of a folder would not stop root.
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(path, flags, *rest, **options)

    monkeypatch.setattr(commands.Job, "load", lambda _: pytest.fail("The work began."))
    with pytest.raises(KeyboardInterrupt), new_run(Path("models/text")):
        for line in (TEXT, TEXT.replace("train", "tune")):
            assert "Another command is writing" in run(line)[1]
        ctrl_c()
    monkeypatch.setattr(os, "open", read_only)
    code, said = run(TEXT)
    assert code == 2 and "Cannot write in" in said and "Read-only" in said


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parents[1] / "runs/stored/format_1/TextClassifier.zip", folder)
    return folder


def test_a_disk_that_fills_inside_a_library_gives_one_message_and_keeps_the_run(run, stored):
    shutil.copytree(stored, "text")
    model = lstm_toolkit.load("text")
    with room_for(2000):
        with pytest.raises(OSError, match="too large"):
            model.save("text")
        with pytest.raises(OSError, match="too large"):
            model.export("served")
    assert sorted(os.listdir()) == ["reviews.csv", "text"] and lstm_toolkit.load("text")


def test_a_model_with_nan_in_it_is_neither_saved_nor_exported(stored, tmp_path):
    model = lstm_toolkit.load(stored)
    model.model_.get_layer("ngrams").bias.assign([0, np.nan, 0])
    for write in (model.save, model.export):
        with pytest.raises(InputError, match="holds NaN"):
            write(tmp_path / "out")
    assert not list(tmp_path.iterdir())


class Marker:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def with_code(folder):
    layer = keras.layers.Lambda(lambda x: (__import__("os").makedirs("ran", exist_ok=True), x)[1])
    keras.Sequential([keras.Input((1,)), layer]).save(folder / "model.keras")
    os.rmdir("ran")


def with_pickle(folder):
    np.savez(folder / "state.npz", **dict.fromkeys(np.load(folder / "state.npz"), np.array([Marker()])))


def with_another_archive(folder):
    with zipfile.ZipFile(folder / "model.keras", "w") as archive:
        archive.writestr("notes.txt", "")


def with_half_the_state(folder):
    os.truncate(folder / "state.npz", 200)


@pytest.mark.parametrize("change", [with_code, with_pickle, with_another_archive, with_half_the_state])
def test_a_foreign_run_with_fitting_digests_is_refused_and_runs_nothing(change, run, stored):
    change(folder := shutil.copytree(stored, Path("text")))
    manifest = json.loads((folder / "run.json").read_bytes())
    manifest["files"] = {name: digest(folder / name) for name in manifest["files"]}
    (folder / "run.json").write_text(json.dumps(manifest))
    code, said = run("predict text --data reviews.csv")
    assert code == 2 and "will not load" in said and not Path("ran").exists()
