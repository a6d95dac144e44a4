"""The text classifier's file layouts."""

import gzip

import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import InputError, TextClassifier
from tests.reviews import QUICK, reviews


def read_examples(path):
    classifier = TextClassifier()
    examples = classifier._given(classifier.read(path))
    return examples.inputs.tolist(), examples.targets.tolist()


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ('__label__pos fine, "really"\n\n__label__nég dull; slow\n', ["pos", "nég"]),
        ('fine, "really" __label__1\ndull; slow __label__2\n', ["1", "2"]),
        ('__label__a __label__b fine, "really"\n__label__a\tdull; slow\n', [["a", "b"], ["a"]]),
    ],
)
def test_fasttext_lines(content, labels, tmp_path):
    (tmp_path / "data.train.gz").write_bytes(gzip.compress(content.encode()))
    assert read_examples(tmp_path / "data.train.gz") == (['fine, "really"', "dull; slow"], labels)


def test_fasttext_line_without_label_is_reported(tmp_path):
    (tmp_path / "data.txt").write_text("__label__a fine\n__label__b dull\nunlabeled\n")
    with pytest.raises(InputError, match="rows 3"):
        read_examples(tmp_path / "data.txt")


def test_parquet_file_with_another_suffix_is_still_a_table(tmp_path):
    reviews(20).to_parquet(tmp_path / "data.pq")
    assert read_examples(tmp_path / "data.pq")[0] == reviews(20)["review"].tolist()


def test_class_directories_of_files_without_suffix(tmp_path):
    for name, text in {"cars/101": "a fast car", "space/102": "a far star"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert read_examples(tmp_path) == (["a fast car", "a far star"], ["cars", "space"])


def test_split_class_directories_train_and_predict(tmp_path):
    table = reviews(45).assign(split=["train"] * 36 + ["test"] * 9)
    for index, (text, label, split) in enumerate(table.to_numpy()):
        (tmp_path / "data" / split / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / split / label / f"{index}.txt").write_text(text, "utf-8")
    model = TextClassifier(**QUICK | {"epochs": 1}).train(tmp_path / "data")
    assert model.classes_.tolist() == ["bad", "good", "meh"]
    assert (model.metrics_["details"]["training_rows"], model.metrics_["details"]["rows"]) == (36, 9)
    predictions = pd.concat(model.predict_file(tmp_path / "data" / "test"))
    assert sorted(predictions["text"]) == sorted(table["review"][36:])

    lines = ["Superb", "the plot, I thought, was awful.", "the film, really, was lovely."]
    (tmp_path / "new.txt").write_text("\n".join(lines))
    assert pd.concat(model.predict_file(tmp_path / "new.txt")).iloc[:, 0].tolist() == lines


def test_entity_column_keeps_an_authors_rows_together(rng):
    authors = np.arange(200) % 20
    table = reviews(200).assign(label=rng.choice(["x", "y"], 20)[authors], writer=[f"w{i}" for i in authors])
    table = table.drop(columns="verdict")
    assert pd.factorize(TextClassifier()._given(table).groups)[0].tolist() == authors.tolist()
    assert TextClassifier(group=False)._given(table).groups is None
    assert TextClassifier(time="day")._given(table.assign(day=range(len(table)))).groups is None
