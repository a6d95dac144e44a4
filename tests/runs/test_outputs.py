"""Only unmodified outputs of this package are replaced, and their permissions are kept."""

import json
import os
import shutil
import stat

import pytest

from lstm_toolkit import InputError
from lstm_toolkit.runs.folder import FORMAT_KEY, new_run, write_manifest
from lstm_toolkit.runs.outputs import (
    DIRECTORY_RECORD,
    find_owning_run,
    write_output_directory,
    write_output_file,
)
from tests.faults import no_space


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_file(path, content):
    with write_output_file(path) as temporary_path:
        temporary_path.write_text(content)
        return get_mode(temporary_path)


def write_directory(path, content, kind="onnx"):
    with write_output_directory(path, kind) as temporary_path:
        (temporary_path / "assets").mkdir()
        (temporary_path / "example.py").write_text(content)
        return get_mode(temporary_path)


def write_run(path, stored_format=2):
    with new_run(path) as temporary_path:
        write_manifest(temporary_path, {"estimator": "Any", "settings": {}, FORMAT_KEY: stored_format}, [])
        return get_mode(temporary_path)


@pytest.fixture(params=["extended attributes", "sibling file"])
def record_storage(request, monkeypatch):
    if request.param == "sibling file":
        monkeypatch.setattr(os, "setxattr", no_space, raising=False)


def test_file_is_replaced_until_it_is_modified(tmp_path, record_storage):
    path = tmp_path / "predictions.csv"
    path.touch()  # as `mktemp` leaves it
    for content in ("first", "second", "third"):
        write_file(path, content)
        assert path.read_text() == content
    path.write_text("corrected")
    with pytest.raises(InputError, match="modified"):
        write_file(path, "fourth")
    assert path.read_text() == "corrected"


def test_user_file_is_not_replaced_even_through_a_link(tmp_path):
    (tmp_path / "book.xlsx").write_text("budget")
    (tmp_path / "link.xlsx").symlink_to("book.xlsx")
    for name in ("book.xlsx", "link.xlsx"):
        with pytest.raises(InputError, match="no record"):
            write_file(tmp_path / name, "predictions")
    assert (tmp_path / "book.xlsx").read_text() == "budget"


@pytest.mark.parametrize("write", [write_output_file, lambda path: write_output_directory(path, "onnx")])
def test_file_created_during_the_write_is_not_replaced(tmp_path, write):
    with pytest.raises(InputError, match="left alone"), write(tmp_path / "out"):
        (tmp_path / "out").write_text("notes")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


@pytest.mark.parametrize("name", ["example.py", "notes.txt", "assets/notes.txt", "__pycache__/notes.txt"])
def test_directory_with_a_modified_or_added_file_is_not_replaced(tmp_path, name):
    write_directory(tmp_path / "out", "first")
    (tmp_path / "out" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / name).write_text("edited")
    with pytest.raises(InputError, match=name):
        write_directory(tmp_path / "out", "second")
    assert (tmp_path / "out" / name).read_text() == "edited"


def test_copied_and_executed_export_is_replaced_by_the_same_kind_only(tmp_path):
    write_directory(tmp_path / "original", "first")
    path = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    (path / "__pycache__").mkdir()
    (path / "__pycache__/runtime.cpython-314.pyc").touch()
    (path / ".DS_Store").touch()
    with pytest.raises(InputError, match="onnx output, not litert"):
        write_directory(path, "second", "litert")
    write_directory(path, "second")
    assert (path / "example.py").read_text() == "second"


def test_export_without_record_is_backed_up_in_a_format_1_run_and_rejected_elsewhere(tmp_path):
    write_run(tmp_path / "run", stored_format=1)
    for path in (tmp_path / "run/onnx", tmp_path / "onnx"):
        write_directory(path, "released")
        (path / DIRECTORY_RECORD).unlink()
    with pytest.raises(InputError, match="no record"):
        write_directory(tmp_path / "onnx", "new")
    for _ in range(2):
        write_directory(tmp_path / "run/onnx", "new")
    contents = {path.parent.name: path.read_text() for path in tmp_path.glob("run/*/example.py")}
    assert contents == {"onnx": "new", "onnx.1": "released"}


def test_report_without_record_is_backed_up_in_a_run(tmp_path):
    write_run(tmp_path / "run")
    (tmp_path / "run/report.html").write_text("released")
    for _ in range(2):
        write_file(tmp_path / "run/report.html", "new")
    contents = {path.name: path.read_text() for path in tmp_path.glob("run/report*")}
    assert contents == {"report.html": "new", "report.html.1": "released"}


def test_run_reserves_its_own_names(tmp_path):
    write_run(run := tmp_path / "run")
    for name in ("model.keras", "trials.csv", "saved_model/variables/a.csv", "other/../metrics.json"):
        assert find_owning_run(run / name) == run
    assert find_owning_run(run / "predictions.csv") is find_owning_run(tmp_path / "trials.csv") is None
    with pytest.raises(InputError, match="belongs to the run"):
        write_directory(run / "saved_model", "content", "onnx")
    write_directory(run / "saved_model", "content", "saved_model")
    assert json.loads((run / "saved_model" / DIRECTORY_RECORD).read_bytes())["kind"] == "saved_model"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664])
def test_file_keeps_its_mode_and_is_private_while_written(tmp_path, mode, record_storage):
    write_file(path := tmp_path / "a.csv", "first")
    path.chmod(mode)
    assert write_file(path, "second") == 0o600
    assert get_mode(path) == mode


@pytest.mark.parametrize("mode", [0o700, 0o750])
@pytest.mark.parametrize(
    ("write", "name"), [(write_run, "run.json"), (lambda path: write_directory(path, "a"), "example.py")]
)
def test_directory_keeps_its_modes_and_is_private_while_written(tmp_path, write, name, mode):
    write(path := tmp_path / "out")
    (tmp_path / "reference").mkdir()
    assert get_mode(path) == get_mode(tmp_path / "reference")
    path.chmod(mode)
    (path / name).chmod(0o600)
    assert write(path) == 0o700
    assert (get_mode(path), get_mode(path / name)) == (mode, 0o600)


def test_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_file("~/a.csv", "content")
    write_file("~no such user.csv", "content")
    write_directory("~/export", "content")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "~no such user.csv"]
    assert (tmp_path / "home/a.csv").exists() and (tmp_path / "home/export/example.py").exists()
