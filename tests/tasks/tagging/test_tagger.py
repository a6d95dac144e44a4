import gzip
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import lstm_toolkit
from lstm_toolkit import InputError, Tagger
from lstm_toolkit.data.batching import object_array
from lstm_toolkit.tasks.tagging import entities, scoring
from lstm_toolkit.tasks.tagging import tagger as tagger_module
from tests.phrases import tagged
from tests.training_command import trained_run

SENTENCES = [["#", '"', "NA", "007", "Zoë"], ["#tag", "=", "word", ","], ["1"]]
TAGS = [["O", "O", "B-X", "I-X", "B-Y"], ["O", "O", "B-X", "O"], ["O"]]
ROWS = [
    (number, *pair)
    for number, each in enumerate(zip(SENTENCES, TAGS, strict=True))
    for pair in zip(*each, strict=True)
]


def lines(form, sentences=SENTENCES, tags=TAGS, before="", gap="\n"):
    blocks = (
        before + "".join(form.format(*pair, n=n) + "\n" for n, pair in enumerate(zip(*each, strict=True), 1))
        for each in zip(sentences, tags, strict=True)
    )
    return gap.join(blocks)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagging")
    (folder / "pets.conll").write_text(lines("{} {}", *tagged(200)), "utf-8")
    return trained_run("tagging", folder / "pets.conll", "units=16 epochs=20 learning_rate=0.03")


@pytest.fixture(scope="module")
def model(run):
    return lstm_toolkit.load(run)


def test_it_uses_context_where_the_baseline_cannot(model, run):
    assert model.metrics_["model"]["entity_f1"] > 0.97 > 0.9 > model.metrics_["baseline"]["entity_f1"]
    assert "entity_f1" in model.verdict() and "beats" in model.verdict()
    expected = ["B-PER", "I-PER", "O", "O", "B-PET", "I-PET", "O"]
    assert model.predict(
        ["Bo Ida duck the red duck.", [], ["Bo", "Ida", "saw", "the", "old", "cat", "."]]
    ) == [expected, [], expected]
    assert model.predict([]) == []
    report = (run / "report.html").read_text("utf-8")
    assert 'id="entities"' in report and "duck" not in report


def test_the_export_takes_texts_or_tokens(model, run):
    texts = ["Zoë's fox-cub saw https://a.example/x, 1,200.5 @bo...", "", "Cy"]
    table, served = model.predict_table(texts), tf.saved_model.load(run / "saved_model")
    assert table["token"].tolist() == [
        "Zoë's",
        "fox-cub",
        "saw",
        "https://a.example/x",
        ",",
        "1,200.5",
        "@bo",
        "...",
        "Cy",
    ]
    of_texts = served.serve(tf.constant(texts))
    for answer in (of_texts, served.signatures["tag_tokens"](tokens=of_texts["tokens"])):
        assert [[tag.decode() for tag in row if tag] for row in answer["tags"].numpy()] == model.predict(
            texts
        )
    assert served.serve(tf.constant([""]))["tags"].shape == (1, 0)


NAMES = ["sentence_id", "token", "label"]
FILES = {
    "tabs.tsv": lines("{}\t{}", gap="\t\n\n"),
    "header.tsv": "Word\tTag\n" + lines("{}\t{}"),
    "2003.txt": "-DOCSTART- -X- O\n\n" + lines("{} NN {}", before="# id = 7\n"),
    "numbered.iob": lines("{n}\t{}\t{}", before="# c\n"),
    "ud.conllu.gz": lines("{n}\t{}\t_\t{}" + "\t_" * 6, before="# text = a b\n1-2\tab" + "\t_" * 8 + "\n"),
    "long.csv": pd.DataFrame(ROWS, columns=NAMES).to_csv(index=False),
    "quoted.tsv": "Our corpus\n\n" + pd.DataFrame(ROWS).to_csv(None, sep="\t", header=NAMES, index=False),
    "typed.tsv": "sentence;word;tag\n"
    + "".join(
        f'{n}{" " * len(word)};" {word.replace(chr(34), 2 * chr(34))}";{tag}\n' for n, word, tag in ROWS
    ),
    "sparse.csv": pd.DataFrame(ROWS, columns=["Sentence #", "Word", "Tag"])
    .assign(POS="NN", **{"Sentence #": lambda rows: rows["Sentence #"].drop_duplicates()})
    .to_csv(index=False, sep=";"),
    "gaps.csv": "word,tag\n"
    + lines('"{}",{}', [[each.replace('"', '""') for each in row] for row in SENTENCES]),
    "lists.jsonl": "\n".join(
        json.dumps({"id": 1, "tokens": a, "ner_tags": b}) for a, b in zip(SENTENCES, TAGS, strict=True)
    ),
    "spaced.csv": pd.DataFrame({"tokens": map(" ".join, SENTENCES), "tags": map(" ".join, TAGS)}).to_csv(
        index=False
    ),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_files(name, encoding, end, tmp_path, monkeypatch):
    monkeypatch.setattr(tagger_module, "_TOKENS_A_CHUNK", 3)
    content = FILES[name].replace("\n", end).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    examples = Tagger()._given(Tagger().read(tmp_path / name))
    assert (examples.inputs.tolist(), examples.targets.tolist()) == (SENTENCES, TAGS)


@pytest.mark.parametrize(
    ("tokens", "message"), [({}, "No column looks like the token"), ({"word": None}, "no tokens")]
)
def test_a_table_without_tokens_is_refused(tokens, message):
    with pytest.raises(InputError, match=message):
        Tagger().fit(pd.DataFrame({"sentence": [1, 1, 2], "tag": list("ABA")} | tokens))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokens.txt", "Bo\nsaw\n.\n\n=Cy\nduck\n"),
        ("tagged.txt", "Bo O\nsaw O\n. O\n\n=Cy O\nduck O\n"),
        ("sentences.txt", "Bo saw.\nCy duck\n"),
        ("sentences.csv", "sentence\nBo saw.\nCy duck\n"),
        ("texts.csv", "id,text\n1,Bo saw.\n2,Cy duck\n"),
        ("long.csv", "sentence,word\n7,Bo\n7,saw\n7,.\n3,Cy\n3,duck\n"),
    ],
)
def test_predict_files(name, content, model, tmp_path, monkeypatch):
    monkeypatch.setattr(tagger_module, "_TOKENS_A_CHUNK", 2 if name != "sentences.txt" else 20)
    (tmp_path / name).write_text(content)
    table = pd.concat(model.predict_file(tmp_path / name))
    assert table["sentence"].tolist() == [1, 1, 1, 2, 2]
    assert table["token"].str.lstrip("=").tolist() == ["Bo", "saw", ".", "Cy", "duck"]


@pytest.mark.parametrize(
    ("classes", "valid"),
    [
        (["B-a", "B-b", "I-a", "I-b", "O"], r"(O |B-(.) (I-\2 )*)*"),
        (["B-a", "E-a", "I-a", "O", "S-a"], r"(O |S-a |B-a (I-a )*E-a )*"),
        (["B", "I", "L", "U"], r"(U |B (I )*L )*"),
    ],
)
def test_the_best_valid_sequence_is_found(classes, valid, rng):
    found, lengths = np.float32(rng.normal(size=(30, 4, len(classes)))), np.arange(30) % 5
    best = entities.best_tags(
        tf.constant(found), tf.sequence_mask(lengths, 4), entities.TagScheme(np.array(classes))
    ).numpy()
    for row, length in enumerate(lengths):
        every = itertools.product(range(len(classes)), repeat=length)
        allowed = [each for each in every if re.fullmatch(valid, "".join(f"{classes[k]} " for k in each))]
        assert tuple(best[row, :length]) == max(
            allowed, key=lambda each: found[row, range(length), list(each)].sum()
        )


def test_entity_scores():
    classes = np.array(["B-a", "B-b", "I-a", "I-b", "O"], object)
    truth = object_array([["B-a", "I-a", "O", "B-b"], ["I-a", "B-a", "I-b"]])  # five entities
    numbers = np.array([0, 4, 4, 1, 0, 0, 4])  # four claimed, three of them right
    scores = scoring.measure(
        truth, scoring.Tagged(numbers, np.full((7, 5), 0.2)), entities.TagScheme(classes)
    )
    assert [scores[f"entity_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
        [3 / 4, 3 / 5, 2 / 3]
    )
    assert scores["accuracy"] == pytest.approx(5 / 7)
    for other_tags in (["NOUN", "VERB"], ["S", "B", "X"], [0, 1], ["VERB-I", "NOUN-S"]):
        assert not entities.TagScheme.infer(np.array(other_tags)).marks_entities


def test_suffix_tags_are_scored_by_entity_and_keep_their_spelling():
    sentences, prefix_tags = tagged(60)
    tags = [
        ["_".join(reversed(tag.replace("PET", "Animé").split("-"))) for tag in row] for row in prefix_tags
    ]
    model = Tagger(units=16, epochs=25, learning_rate=0.03, verbose=0).train((sentences, tags))
    assert model.headline_metric[0] == "entity_f1"
    assert [row["type"] for row in model.metrics_["details"]["per_entity"]] == ["Animé", "PER"]
    assert model.predict(sentences[:3]) == tags[:3]
    assert model._tag_scheme.convert_to_iob2(["PER_I", "PER_I", "O"]) == ["PER_B", "PER_I", "O"]


def test_the_baseline_takes_each_words_commonest_tag():
    training, numbers = object_array([["a", "a", "a", "A", "b", "b", "z"]]), np.array([0, 0, 1, 1, 0, 0, 2])
    found = scoring.most_frequent_tags(training, numbers, object_array([["a", "A"], ["B", "new"]]), 3)
    assert found.numbers.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize("marker", ["-DOCSTART- O\n\n", "# newdoc id = x\n"])
def test_documents_are_held_out_whole(marker, tmp_path):
    documents = [marker + lines("{} {}", *tagged(3, seed)) for seed in range(20)]
    (tmp_path / "news.conll").write_text("\n".join(documents), "utf-8")
    examples = Tagger()._given(Tagger().read(tmp_path / "news.conll"))
    assert examples.groups.tolist() == np.repeat(range(20), 3).tolist()
    assert examples.inputs[:3].tolist() == tagged(3)[0]


def test_tags_that_differ_in_case_are_merged_only_as_stray_spellings_in_a_file(tmp_path):
    sentences, stray_tags, frequent_tags = [["w"] * 10], [["Nc"] * 9 + ["NC"]], [["Nc", "NC"] * 5]
    assert Tagger()._given(sentences, stray_tags).targets.tolist() == stray_tags
    path = tmp_path / "tags.conll"
    path.write_text(lines("{} {}", sentences, stray_tags))
    assert Tagger()._given(path).targets.tolist() == [["Nc"] * 10]
    path.write_text(lines("{} {}", sentences, frequent_tags))
    with pytest.raises(InputError, match="case_sensitive"):
        Tagger()._given(path)
    assert Tagger(case_sensitive=True)._given(path).targets.tolist() == frequent_tags


def test_tags_keep_their_type():
    model = Tagger(units=4, epochs=1, verbose=0).fit([["a", "b"], [], ["c"]], [[0, 1], [], [1]])
    assert model.headline_metric[0] == "accuracy" and type(model.predict([["a"]])[0][0]) is int


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (([["a", "b"]], [["X"]]), "Sentence 1 has 2 tokens"),
        (([["a"], ["b"]], [["X"], [None]]), "rows 2"),
        (([["a"] * 10_001], [["X"] * 10_001]), "limit is 10,000"),
        (("a b", ["X", "Y"]), "list of sentences"),
        (([["a"]],), "list of tags"),
        ((pd.DataFrame({"word": ["a", "b"], "tag": ["X", "Y"]}),), "sentence=NAME"),
    ],
)
def test_bad_input(data, message):
    with pytest.raises(InputError, match=message):
        Tagger(verbose=0).fit(*data)


def test_a_line_without_its_tag_is_named(tmp_path):
    (tmp_path / "a.conll").write_text("a O\nb O\nc\nd O\n")
    with pytest.raises(InputError, match="line 3 has 1 columns"):
        Tagger().read(tmp_path / "a.conll")
