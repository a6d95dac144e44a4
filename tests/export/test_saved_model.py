import keras
import numpy as np
import pytest
import tensorflow as tf

from lstm_toolkit import InputError
from lstm_toolkit.export.saved_model import Serving, write_saved_model


def export(path, factor, claimed=None):
    serving = Serving(
        lambda x: {"y": factor * x},
        {"x": tf.TensorSpec([None])},
        {"x": [1.0]},
        {"y": np.float32([claimed or factor])},
    )
    write_saved_model(keras.Sequential(), serving, path)


def test_an_export_replaces_an_earlier_one_only_if_it_agrees_with_the_estimator(tmp_path):
    export(tmp_path / "served", 2)
    export(tmp_path / "served", 3)
    with pytest.raises(RuntimeError, match="'y' differs"):
        export(tmp_path / "served", 4, claimed=4.01)
    assert tf.saved_model.load(str(tmp_path / "served")).serve(tf.constant([1.0]))["y"] == 3
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["served"]


@pytest.mark.parametrize("name", ["notes.txt", "assets"])
def test_an_export_replaces_nothing_else(name, tmp_path):
    (tmp_path / name).write_text("mine")
    for place in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="left alone"):
            export(place, 2)
    assert (tmp_path / name).read_text() == "mine"
