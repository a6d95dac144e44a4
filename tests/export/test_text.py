"""The text classifier's ONNX and LiteRT exports, and what all such folders guarantee."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from lstm_toolkit import InputError, TextClassifier
from lstm_toolkit.cli.main import main
from lstm_toolkit.export.portable import FORMATS, write_portable
from lstm_toolkit.tasks.text.frontend import FrontEnd
from lstm_toolkit.tasks.text.portable import portable
from tests.exports import operators, served
from tests.reviews import QUICK, reviews

TEXTS = [
    *reviews(6, seed=5)["review"],
    "",
    "?!",
    "SUPERB<br />awful<BR>it’s\u00a0très-moyen\u200b İstanbul ΟΔΟΣ 精彩ですね 👍🏽 ½",
    "lovely " + "the plot , " * 40 + "dreadful",
]


@pytest.fixture(scope="module")
def model():
    settings = QUICK | {"epochs": 3, "units": 24}
    return TextClassifier(**settings, cell="peephole", max_tokens=30, min_confidence=0.6).fit(reviews())


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_serves_raw_text_without_tensorflow(model, format, tmp_path):
    model.export(tmp_path / "out", format)
    found = served(tmp_path / "out", {"text": TEXTS})
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(TEXTS), atol=1e-5)
    labels = np.where(found["abstained"], None, found["label"])
    assert labels.tolist() == model.predict(TEXTS).tolist()
    assert 0 < found["abstained"].sum() < len(TEXTS)
    if format == "onnx":
        kinds = operators(tmp_path / "out" / "model.onnx")
        assert (kinds.count("LSTM"), kinds.count("Loop")) == (1, 0)
    model.export(tmp_path / "out", format)  # Running it has left a __pycache__, which is no obstacle.
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_several_labels_a_row(tmp_path):
    rows = reviews(90)
    labels = [[label, "café"] if "café" in text else [label] for text, label in rows.to_numpy()]
    several = TextClassifier(**QUICK | {"epochs": 1}, cell="gru").fit(rows["review"], labels)
    several.export(tmp_path / "out", "onnx")
    found = served(tmp_path / "out", {"text": TEXTS})["label"]
    assert [[label for label in row if label] for row in found] == several.predict(TEXTS).tolist()


def test_the_front_end_splits_text_of_any_script_as_the_model_does(model, rng):
    front_end = FrontEnd(portable(model, "float32").settings)
    # Scripts that Unicode settled long ago, on which the two regular expression engines must agree.
    blocks = [(0, 0x250), (0x370, 0x530), (0x900, 0x980), (0xE00, 0xE80), (0x2000, 0x2070), (0x3041, 0x3100)]
    alphabet = [chr(code) for block in blocks for code in range(*block)] + ["<br>", "中", "😀", "\ud800"] * 20
    for text in ["".join(rng.choice(np.array(alphabet, object), size)) for size in rng.integers(0, 120, 60)]:
        assert front_end.tokens(text) == model._encoder.words(text)
    assert model._encoder.words("before\0after") == ["before", "after"]


def test_quantising_from_the_command_line_reports_size_and_accuracy(model, tmp_path, capsys):
    model.save(tmp_path / "run")
    test = reviews(40, seed=2)
    test.to_csv(tmp_path / "test.csv", index=False)
    assert (
        main(
            ["export", str(tmp_path / "run"), "--format=litert", "--quantize", f"--data={tmp_path}/test.csv"]
        )
        == 0
    )
    assert "accuracy" in capsys.readouterr().out
    folder = tmp_path / "run" / "litert"
    cost = json.loads((folder / "export.json").read_bytes())["quantization"]
    assert (folder / "model.tflite").stat().st_size == cost["int8"]["bytes"] < 0.8 * cost["float32"]["bytes"]
    assert cost["float32"]["log_loss"] == pytest.approx(model.evaluate(test)["log_loss"], rel=1e-3)
    assert cost["int8"]["log_loss"] != cost["float32"]["log_loss"]
    assert (
        cost["int8"]["accuracy"]
        == (served(folder, {"text": [*test["review"]]})["label"] == test["verdict"]).mean()
    )


def test_an_export_that_disagrees_is_not_written(model, tmp_path):
    described = portable(model, "float32")
    program = described.programs["model"]
    described.programs["model"] = replace(
        program, expected={"probabilities": program.expected["probabilities"] + 0.001}
    )
    with pytest.raises(RuntimeError, match="'probabilities' differs"):
        write_portable(described, tmp_path / "out", FORMATS["litert"])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["notes.txt", "example.py", "model.onnx"])
def test_an_export_replaces_nothing_else(model, name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        model.export(tmp_path, "onnx")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("out", {"format": "tflite"}, "Did you mean 'litert'"),
        ("out", {"format": "onnx", "quantize": True}, "quantize is for format=litert"),
        ("out", {"format": "litert", "data": reviews(5)}, "what quantize costs"),
        ("out.onnx", {"format": "onnx"}, "is a folder"),
    ],
)
def test_a_wrong_request_names_its_fix(model, name, arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        model.export(tmp_path / name, **arguments)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gives_the_install_command(model, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(InputError, match=r"needs tf2onnx.*pip install 'lstm-toolkit\[onnx\]'"):
        model.export(tmp_path / "out", "onnx")


def test_a_task_without_streams_says_what_to_do(model):
    with pytest.raises(InputError, match="Call predict"):
        model.stream()
