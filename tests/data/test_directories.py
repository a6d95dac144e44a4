import pytest

from lstm_toolkit.data.directories import SplitData, read_class_directory


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("car/1 train/2 train/old/3", ["car", "train", "train"]),
        ("train/a/1 train/b/2", ["a", "b"]),
        ("Train/a/1 Test/b/2 val/c/3 README", SplitData(["a", "c"], ["b"])),
        ("train/a/1 dev/b/2 test/3", SplitData(["a"], ["b"])),
    ],
)
def test_labels_and_splits_come_from_directory_names(tmp_path, paths, expected):
    for path in paths.split():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{path}.txt").touch()
    assert read_class_directory(tmp_path, (".txt",), lambda files: files["label"].tolist()) == expected
