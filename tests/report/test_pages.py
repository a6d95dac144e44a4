import html
import io
import re

import numpy as np
import pandas as pd
import pytest

import lstm_toolkit
from lstm_toolkit.cli.main import main
from lstm_toolkit.report import pages
from tests.report import samples
from tests.reviews import QUICK, reviews
from tests.signals import SALES, SMALL, beeps, bumps, long_table, sales

WRONGLY_LABELLED = [f"the zebra{number} was superb <b>" for number in range(10)]


def text_of(path):
    """What a reader sees, with all folds open."""
    page = re.sub(r"<style>.*</style>", "", path.read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    wrong = pd.DataFrame({"review": WRONGLY_LABELLED, "verdict": "bad"})
    reviews().to_csv(folder / "train.csv", index=False)
    pd.concat([reviews(40, seed=1), wrong]).to_csv(folder / "test.csv", index=False)
    files = ["--data", folder / "train.csv", "--test", folder / "test.csv", "--out", folder / "run"]
    assert main(["train", "text", *map(str, files), *(f"{key}={value}" for key, value in QUICK.items())]) == 0
    return folder / "run"


def test_the_report_leads_with_the_verdict_and_quotes_nothing(run):
    page, shown = (run / "report.html").read_text("utf-8"), text_of(run / "report.html")
    assert 0 < shown.index(lstm_toolkit.load(run).verdict()) < shown.index("Data and split")
    assert "Training texts 240 Test texts 50" in shown
    assert all(heading in shown for heading in ("Learning curves", "Confusion", "Calibration"))
    assert not re.search(r"zebra|superb|dreadful|café", re.sub(r'"data:[^"]*"', "", page))
    assert str(run.parent) not in page
    assert not any(b"zebra" in file.read_bytes() for file in run.glob("*.json"))


def test_the_mistakes_are_the_wrong_answers_most_confident_first(run):
    page, shown = (run / "mistakes.html").read_text("utf-8"), text_of(run / "mistakes.html")
    confidence = lstm_toolkit.load(run).predict_proba(WRONGLY_LABELLED).max(axis=1)
    numbers = [int(number) - 41 for number in re.findall(r"Example (\d+)", shown)]
    assert "10 of 50 test answers are wrong" in shown
    assert confidence[numbers] == pytest.approx(np.sort(confidence)[::-1][:8], abs=1e-5)
    assert shown.count("Predicted good Labelled bad") == shown.count("backward_recurrent_1 input gate") == 8
    assert re.findall(r'class="raises" style="--share: 1.00"[^>]*>(\w+)', page) == ["superb"] * 8
    assert "<b>" in shown and "<b>" not in page


def test_the_explain_command(run, capsys):
    command = ["explain", str(run), "--data", str(run.parent / "test.csv")]
    assert main([*command, "--label", "good", "--top", "2", "--first", "42"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (len(table), table.loc[82, ["row", "label", "token"]].tolist()) == (84, [41, "good", "superb"])
    assert main([*command, "--first", "3", "--out", str(run.parent / "why.html")]) == 0
    assert text_of(run.parent / "why.html").count("The log odds of") == 3
    for wrong in (["--step", "1"], ["--top", "0"], ["--out", command[-1]]):
        assert main([*command, *wrong]) == 2
    assert main(command[:2]) == 2


def test_trials_are_sorted_and_their_error_messages_left_out(run, tmp_path):
    (tmp_path / "trials.csv").write_text(
        "trial,status,score,seconds,cell,cause\n0,complete,0.5,1,lstm,\n1,failed,,1,gru,secret\n2,complete,0.25,1,rnn,\n"
    )
    pages.write_report(lstm_toolkit.load(run), tmp_path)
    shown = text_of(tmp_path / "report.html")
    assert "2 complete 0.25 1 rnn 0 complete 0.5 1 lstm 1 failed – 1 gru Settings" in shown
    assert not (tmp_path / "mistakes.html").exists()


def test_a_failing_report_does_not_cost_the_run(run, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "report_page", lambda _: 1 / 0)
    data = str(run.parent / "train.csv")
    assert main(["train", "text", "--data", data, "--out", str(tmp_path / "run"), "epochs=1", "units=4"]) == 0
    assert len(lstm_toolkit.load(tmp_path / "run").history_) == 1


def test_no_page_holds_markup_or_a_path_of_the_users():
    for page in (samples.classifier_report([samples.MARKUP, "b"]), samples.mistakes()):
        assert "<script" not in page and "&lt;script" in page
        assert "somebody" not in page and "\u202e" not in page


def test_a_forecast_report_ranks_its_series(tmp_path):
    frame = sales(["north", "<i>南</i>", "east"])
    frame.loc[(frame["shop"] == "east") & (frame["date"] > "2024-08-20"), "units"] += 90
    model = lstm_toolkit.Forecaster(**SALES | {"epochs": 1}).fit(frame)
    pages.write_report(model, tmp_path)
    shown = text_of(tmp_path / "report.html")
    assert model.verdict() in shown and "training 80% validation 10% test 10%" in shown
    assert "east worst series" in shown and "series MASE baseline values east" in shown
    assert all(part in shown for part in ("<i>南</i>", "Error by step", "The next steps"))
    assert "band east Made at 2024-08-1" in text_of(tmp_path / "mistakes.html").replace(
        "2024-08-2", "2024-08-1"
    )


def test_a_regressors_mistakes_are_those_of_the_model_before_refit(tmp_path):
    sequences, heights, _ = bumps(60)
    table = long_table(sequences, heights).rename(columns={"label": "target"})
    model = lstm_toolkit.SequenceRegressor(**SMALL | {"epochs": 2, "random_filters": 0}, refit=True).train(
        table
    )
    pages.write_report(model, tmp_path)
    assert "trained again on all sequences" in text_of(tmp_path / "report.html")
    shown = text_of(tmp_path / "mistakes.html")
    cases = re.findall(r" s(\d+) Predicted (\S+) Actual (\S+) .*? on a blank input to (\S+)\. Left", shown)
    numbers, predicted, actual, explained = np.array(cases, float).T
    assert len(cases) == 8 and (np.diff(np.abs(predicted - actual)) < 0.01).all()
    assert actual == pytest.approx(heights[numbers.astype(int)], abs=0.01)
    assert explained == pytest.approx(predicted, abs=0.01)


def test_a_clips_mistakes_name_its_bands(tmp_path):
    model = lstm_toolkit.AudioClassifier(**SMALL | {"epochs": 6, "random_filters": 0})
    pages.write_report(model.train(beeps(40), (beeps(2, seed=1)[0], [500, 500])), tmp_path)
    assert "Test clips 2" in text_of(tmp_path / "report.html")
    assert re.search(
        r"Example 2 Predicted 2000 Labelled 500 .* Hz .* forget gate", text_of(tmp_path / "mistakes.html")
    )
