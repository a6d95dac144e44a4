import numpy as np
import pytest

import lstm_toolkit
from lstm_toolkit import InputError
from tests.signals import SMALL, beeps, bumps, long_table
from tests.tasks.explaining.checks import assert_adds_up


def strongest(explanation):
    return explanation.attributions.stack().idxmax()


def test_a_planted_bump_is_found_by_step_and_feature_after_loading(tmp_path):
    sequences, heights, _ = bumps(160)
    model = lstm_toolkit.SequenceClassifier(**SMALL).fit(long_table(sequences, heights > 0))
    model.save(tmp_path / "run")
    sequences, heights, places = bumps(4, seed=1)
    sequences[:, 3, 0] = np.nan
    table = long_table(sequences, heights > 0).query("step < 30")
    found = lstm_toolkit.load(tmp_path / "run").explain(table, label=True)
    assert [each.subject["probability"] for each in found] == pytest.approx(
        model.predict_proba(table)[:, 1], abs=1e-4
    )
    assert found[3].subject["id"] == "s3"
    assert found[0].attributions.shape == (30, 3)
    for each, height, place in zip(found, heights, places, strict=True):
        # The filters make the score rough, so with no signal the gap is small only beside the whole.
        assert abs(each.gap) < 0.02 * each.attributions.abs().sum(axis=None)
        if height:
            assert_adds_up(each, within=0.03)
            assert strongest(each) == (place, "pressure")


def test_a_regressor_explains_in_the_targets_units():
    sequences, heights, _ = bumps(160)
    model = lstm_toolkit.SequenceRegressor(**SMALL | {"random_filters": 0}).fit(
        sequences, 1e6 + 100 * heights
    )
    sequences, heights, places = bumps(4, seed=1)
    found = model.explain(sequences)
    assert [each.score for each in found] == pytest.approx(model.predict(sequences), abs=0.01)
    for each, height, place in zip(found, heights, places, strict=True):
        assert_adds_up(each)
        assert not height or strongest(each) == (place, 1)
    assert len(found[0].table()) == 32 * 3
    with pytest.raises(InputError, match="label= is for classifiers"):
        model.explain(sequences, label=1)


def test_a_beep_is_found_by_time_and_pitch():
    model = lstm_toolkit.AudioClassifier(**SMALL | {"random_filters": 0}).fit(*beeps(60))
    clips, pitches = beeps(2, seed=1)
    for each, pitch in zip(model.explain(clips), pitches, strict=True):
        assert_adds_up(each)
        blocks = each.attributions.rolling(10).sum()  # A tenth of a second, as long as the beep.
        seconds, band = blocks.stack().idxmax()
        assert each.subject["label"] == pitch
        assert 0.25 <= seconds <= 0.32
        assert float(band.removesuffix(" Hz")) == pytest.approx(pitch, rel=0.25)
