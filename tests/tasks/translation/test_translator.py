import numpy as np
import pandas as pd
import pytest
import sacrebleu
import tensorflow as tf

import lstm_toolkit
from lstm_toolkit import InputError, Translator
from lstm_toolkit.cli.main import main
from lstm_toolkit.data.batching import object_array
from lstm_toolkit.tasks.translation import example, metrics
from lstm_toolkit.tasks.translation.baseline import nearest_targets
from lstm_toolkit.tasks.translation.encoding import Side
from lstm_toolkit.tasks.translation.inputs import find_columns
from tests.phrases import pairs
from tests.training_command import trained_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("translation")
    (folder / "pairs.tsv").write_text(
        "".join(f"{a}\t{b}\n" for a, b in zip(*pairs(800), strict=True)), "utf-8"
    )
    return trained_run("translation", folder / "pairs.tsv", "units=32 epochs=10 learning_rate=0.03 dropout=0")


@pytest.fixture(scope="module")
def model(run):
    return lstm_toolkit.load(run)


def test_it_translates_sources_that_it_never_saw(model, run):
    assert model.metrics_["model"]["exact_match"] > 0.9 > model.metrics_["baseline"]["exact_match"]
    assert model.metrics_["details"]["seen_in_training"] == 0
    assert model.predict(["Zoë saw 4 old egg.", " ", None]).tolist() == ["Zoë a vu 4 œuf âgé !", "", ""]
    report = (run / "report.html").read_text("utf-8")
    assert 'id="alignments"' in report and "canard" not in report
    assert 'class="alignment"' in (run / "mistakes.html").read_text("utf-8")


def test_an_answer_does_not_depend_on_its_batch_and_the_export_agrees(model, run):
    texts = [
        "Bo saw 2 red fox.",
        "Bo",
        "Ida saw saw 33 blue blue duck cat. Cy saw",
        "糟糕",
        "",
        " Bo\u00a0\n",
    ]
    alone = [model.predict([text])[0] for text in texts]
    assert model.predict(texts).tolist() == alone
    served = tf.saved_model.load(run / "saved_model")
    assert [text.decode() for text in served.serve(tf.constant(texts))["translation"].numpy()] == alone
    with pytest.raises(tf.errors.InvalidArgumentError, match="too long"):
        served.serve(tf.constant(["a" * 1001]))


def test_alignment(model):
    weights = model.align("Ada saw 7 red dog.")
    assert "".join(weights.columns) == " Ada saw 7 red dog. "
    assert "".join(weights.index) == " Ada a vu 7 chien rouge !"
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-5)


def test_predict_takes_lines_or_a_table(run, tmp_path):
    (tmp_path / "new.txt").write_text('Bo saw 2 red fox.\n"Cy, he said\nBo saw 2 red fox.\n')
    (tmp_path / "new.csv").write_text("english\nBo saw 2 red fox.\n")
    for name, rows in (("new.txt", 3), ("new.csv", 1)):
        assert not main(
            ["predict", str(run), f"--data={tmp_path / name}", f"--out={tmp_path}/out.csv", "beam_size=2"]
        )
        table = pd.read_csv(tmp_path / "out.csv")
        assert len(table) == rows and table["prediction"].iloc[-1] == "Bo a vu 2 renard rouge !"


def test_single_words_are_spelt_and_their_case_is_ignored():
    words = example.pronunciations()
    assert words[words["spelling"] == "read"]["sounds"].tolist() == ["R EH1 D", "R IY1 D"]
    model = Translator(units=8, epochs=1, attention="none", cell="gru", verbose=0).fit(words[::300])
    assert [side["kind"] for side in model.sides_] == ["characters", "subwords"]
    assert model.evaluate(["CAT"], ["K AE1 T"])["loss"] == model.evaluate(["cat"], ["K AE1 T"])["loss"]
    with pytest.raises(InputError, match="no alignment"):
        model.align("cat")


def test_all_references_of_a_source_count():
    sources, targets = object_array(["a", "b", "a"]), object_array(["x y z w q", "k l m n", "x y z w v"])
    scores = metrics.measure(sources, targets, object_array(["x y z w  v", "k l m o", "x y z w  v"]))
    expected = sacrebleu.corpus_bleu(
        ["x y z w v", "k l m o"], [["x y z w q", "k l m n"], ["x y z w v", "k l m n"]]
    )
    assert scores["bleu"] == pytest.approx(expected.score)
    assert (scores["exact_match"], scores["sources"]) == (0.5, 2)


@pytest.mark.parametrize(
    ("targets", "tokenizer"),
    [
        (["我用 Python 写了一个程序。", "他 2019 年去了北京。"], "zh"),
        (["私は Python でプログラムを書きました。"], "char"),
        (["ฉันชอบกินข้าว และดื่มน้ำ"], "char"),
        (["The sign for water is 水 in Chinese.", "나는 밥을 먹었다"], "13a"),
        (["kæt", "dɔg"], "char"),
    ],
)
def test_bleu_tokenizer_follows_the_script(targets, tokenizer):
    targets = object_array(targets)
    assert f"tok:{tokenizer}|" in metrics.measure(targets, targets, targets)["bleu_signature"]


def test_scores_are_independent_of_the_unicode_form():
    composed, decomposed = object_array(["un été très âgé"]), object_array(["un e\u0301te\u0301 très âgé"])
    for targets, predictions in ((composed, decomposed), (decomposed, composed)):
        scores = metrics.measure(composed, targets, predictions)
        assert (scores["exact_match"], scores["bleu"], scores["chrf"]) == pytest.approx((1, 100, 100))


def test_the_baseline_answers_with_the_nearest_source():
    sources, targets = object_array(["good day", "bad night", "so long"]), object_array(["1", "2", "3"])
    assert nearest_targets(sources, targets, object_array(["Bad knight", "so lung", "?"])).tolist() == [
        "2",
        "3",
        "1",
    ]


@pytest.mark.parametrize(
    ("header", "named", "expected"),
    [
        (["en", "fr"], {}, ["en", "fr"]),
        (["en", "fr"], {"target": "EN"}, ["fr", "en"]),
        (["Target", "en"], {}, ["en", "Target"]),
        (["id", "en", "fr"], {}, ["en", "fr"]),
        (["note", "target", "source"], {}, ["source", "target"]),
    ],
)
def test_columns(header, named, expected):
    frame = pd.DataFrame({name: ["1", "2"] if name == "id" else ["a", "b"] for name in header})
    found = find_columns(frame, {"source": None, "target": None} | named, ["source", "target"])
    assert [found["source"], found["target"]] == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((["a", "b"], ["x"]), "2 sources and 1 targets"),
        ((["a", "b"], ["x", " "]), "no target: rows 2"),
        ((["a" * 1001], ["x"]), "limit is 1,000"),
        ((["a"],), "a target for each"),
        ((pd.DataFrame({"en": ["a"], "fr": ["b"], "de": ["c"]}),), "source=NAME"),
    ],
)
def test_bad_input(data, message):
    with pytest.raises(InputError, match=message):
        Translator(verbose=0).fit(*data)


def test_trailing_attribution_column_is_neither_source_nor_target(tmp_path):
    sources, targets = pairs(12)
    notes = [f"Free to reuse, by author #{index} ({'xyz'[index % 3]})" for index in range(12)]
    path = tmp_path / "pairs.txt"
    path.write_text(
        "".join("\t".join(row) + "\n" for row in zip(sources, targets, notes, strict=True)), "utf-8"
    )
    examples = Translator()._given(Translator().read(path))
    assert (examples.inputs.tolist(), examples.targets.tolist()) == (sources, targets)


def test_predict_file_translates_the_source_column_of_decomposed_pairs(model, tmp_path):
    (tmp_path / "pairs.txt").write_text(
        "\t".join(model.columns_.values()) + "\nZoe\u0308 saw 3 red cat.\tx\n", "utf-8"
    )
    (table,) = model.predict_file(tmp_path / "pairs.txt")
    assert table["prediction"].tolist() == model.predict(["Zoë saw 3 red cat."]).tolist()
    assert table.iloc[0, 0] == "Zoe\u0308 saw 3 red cat."


def test_paired_test_compares_corpus_bleu():
    examples = Translator()._given(*pairs(30))
    wrong = examples.targets[::-1]
    assert metrics.compare_bleu(examples, examples.targets, wrong).outcome == "win"
    assert metrics.compare_bleu(examples, wrong, examples.targets).outcome == "loss"
    assert (
        metrics.compare_bleu(examples, np.r_[examples.targets[:2], wrong[2:]], wrong).outcome
        == "inconclusive"
    )


def test_a_word_processors_marks_read_as_plain_ones_in_a_source():
    plain, typeset = 'It\'s "fine" here', "It’s “fine”\u00a0here"
    for text in (plain, typeset):
        side = Side.learnt(object_array([text]), "characters", 100, is_source=True)
        assert side.tokens(typeset) == side.tokens(plain) == list(f" {plain} ")
    assert "’" in Side("characters", ["’"], is_source=True, folds_case=False).tokens(typeset)
    assert "’" in Side.learnt(object_array([typeset]), "characters", 100, is_source=False).vocabulary
