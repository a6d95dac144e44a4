import numpy as np
import pandas as pd
import pytest

from lstm_toolkit import SequenceClassifier, TextClassifier
from lstm_toolkit.errors import InputError
from lstm_toolkit.tasks.classification.labels import encode, merge_spellings


def test_python_labels_are_taken_as_given(rng):
    labels = ["a", "A", "b", "B"] * 5
    examples = SequenceClassifier()._given(rng.normal(size=(20, 9)), labels)
    assert examples.targets.tolist() == labels
    classes = np.array(["A", "B", "a", "b", "Other"], object)
    assert encode(np.array(["a", "A", " B", "OTHER", "c"], object), classes, False).tolist() == [
        2,
        0,
        1,
        4,
        -1,
    ]


def test_file_with_frequent_case_variants_needs_case_sensitive(tmp_path):
    path = tmp_path / "letters.csv"
    pd.DataFrame({"text": [f"text number {n}" for n in range(20)], "label": list("qQ") * 10}).to_csv(path)
    with pytest.raises(InputError, match=r"'q' \(10 rows\) and 'Q' \(10 rows\).*case_sensitive=true"):
        TextClassifier()._given(path)
    assert set(TextClassifier(case_sensitive=True)._given(path).targets) == {"q", "Q"}
    assert set(TextClassifier(case_sensitive=False)._given(path).targets) == {"q"}


def test_stray_spellings_merge_unless_both_are_classes():
    labels = pd.Series(["Spam"] * 30 + ["spam"] * 3 + ["Spam "] * 20 + ["café", "cafe\u0301"])
    assert merge_spellings(labels, None).value_counts().to_dict() == {"Spam": 53, "café": 2}
    assert set(merge_spellings(labels, None, ["Spam", "spam"])) == {"Spam", "spam", "café"}
