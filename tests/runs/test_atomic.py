"""Whatever happens while a run or an export is written, the old one or the new one is there, whole."""

import os
from itertools import count

import pytest

from lstm_toolkit import InputError
from lstm_toolkit.runs.atomic import finish_replacing, replacing
from lstm_toolkit.runs.folder import new_run, read_manifest, reading, write_manifest
from lstm_toolkit.runs.outputs import write_output_directory
from tests.faults import before_each_change, left_by_kills, no_space


def fill(draft, content):
    for name in ("weights", "words"):
        (draft / name).write_text(content)


def write_run(folder, content):
    with new_run(folder) as draft:
        fill(draft, content)
        write_manifest(draft, {"estimator": "Any", "settings": {}}, ["weights", "words"])


def write_export(folder, content):
    with write_output_directory(folder, "onnx") as draft:
        fill(draft, content)


def visible(parent):
    """The content of each folder that a user sees, which must not be a mixture."""
    found = {}
    for folder in parent.glob("[!.]*"):
        (found[folder.name],) = {(folder / name).read_text() for name in ("weights", "words")}
    return found


KINDS = pytest.mark.parametrize(
    ("write", "find", "replaced"),
    [
        (write_run, read_manifest, {"out": "new", "out.1": "old"}),
        (write_export, finish_replacing, {"out": "new"}),
    ],
    ids=["run", "export"],
)


@KINDS
def test_a_kill_at_any_moment_loses_nothing(write, find, replaced, tmp_path):
    write(tmp_path / "models/out", "old")
    copies = left_by_kills(
        tmp_path / "models", lambda: write(tmp_path / "models/out", "new"), tmp_path / "left"
    )
    assert any(not (copy / "out").exists() for copy in copies)
    for copy in copies:
        find(copy / "out")
        assert visible(copy) in ({"out": "old"}, replaced)
        write(copy / "out", "again")
        assert visible(copy)["out"] == "again" and not list(copy.glob(".*"))


def interrupt():
    raise KeyboardInterrupt


@KINDS
@pytest.mark.parametrize("fault", [no_space, interrupt])
def test_a_full_disk_or_ctrl_c_at_any_moment_loses_nothing(write, find, replaced, fault, tmp_path):
    for moment in count():
        write(out := tmp_path / str(moment) / "out", "old")
        countdown = count(moment, -1)
        try:
            with before_each_change(lambda left=countdown: next(left) or fault()):
                write(out, "new")
        except OSError, InputError, KeyboardInterrupt:
            assert visible(out.parent) in ({"out": "old"}, replaced)
        else:
            assert visible(out.parent) == replaced
        if next(countdown) >= 0:
            break
    assert moment > 5


def test_a_reader_is_told_when_the_run_changes_under_it(tmp_path):
    write_run(tmp_path / "out", "old")
    with pytest.raises(InputError, match="replaced"), reading(tmp_path / "out"):
        write_run(tmp_path / "out", "new")


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="left alone"), replacing(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


def test_a_mount_point_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "ismount", tmp_path.__eq__)
    with pytest.raises(InputError, match="folder inside"), new_run(tmp_path):
        pytest.fail("The work began.")
