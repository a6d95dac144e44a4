import json

import numpy as np
import pytest

from lstm_toolkit import InputError
from lstm_toolkit.runs import state
from lstm_toolkit.runs.folder import new_run, read_manifest, write_manifest


def write(folder, content):
    with new_run(folder) as draft:
        (draft / "weights").write_text(content)
        write_manifest(draft, {"estimator": "Any", "settings": {}}, ["weights"])


def contents(parent):
    return {path.parent.name: path.read_text() for path in parent.glob("*/weights")}


def test_every_earlier_run_is_kept(tmp_path):
    (tmp_path / "run").mkdir()
    for content in "abc":
        write(tmp_path / "run", content)
    assert contents(tmp_path) == {"run.1": "a", "run.2": "b", "run": "c"}


def test_a_failed_or_second_writer_changes_nothing(tmp_path):
    write(tmp_path / "run", "a")
    with pytest.raises(KeyboardInterrupt), new_run(tmp_path / "run") as draft:
        (draft / "weights").write_text("half")
        with pytest.raises(InputError, match="Another command"):
            write(tmp_path / "run", "rival")
        assert (draft / "weights").read_text() == "half"
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"run": "a"}


@pytest.mark.parametrize("name", ["notes.txt", "run.json"])
def test_what_is_not_a_run_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text('{"format": 1}')
    for place in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="not a run"):
            write(place, "a")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("weights", "", "missing or damaged"),
        ("run.json", '{"lstm_toolkit_f', "not a run"),
        ("run.json", "[]", "not a run"),
        ("run.json", json.dumps({"lstm_toolkit_format": 99}), "Upgrade"),
    ],
)
def test_a_damaged_foreign_or_newer_run_is_refused(name, content, message, tmp_path):
    write(tmp_path / "run", "a")
    assert read_manifest(tmp_path / "run")["estimator"] == "Any"
    (tmp_path / "run" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path / "run")


def test_state_comes_back_whole(tmp_path):
    given = {
        "words": ["é", "\u2028", "\x85"],
        "deep": [{"scale": np.float32([[1.5]])}],
        "labels": np.array(["a", 1], object),
    }
    state.write_state(tmp_path, given)
    np.testing.assert_equal(state.read_state(tmp_path), given)
