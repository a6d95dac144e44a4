import numpy as np
import pandas as pd
import pytest
from scipy import signal

import lstm_toolkit
from lstm_toolkit import InputError
from tests.signals import SMALL, beeps, bumps


def test_a_regressor_follows_targets_that_have_moved():
    sequences, heights, _ = bumps(120)
    model = lstm_toolkit.SequenceRegressor(**SMALL | {"epochs": 6}, warm_start=True).fit(sequences, heights)
    scaling = model.model_.get_layer("preparation").get_config()
    (new, heights, _), (probe, truth, _) = bumps(120, seed=1), bumps(60, seed=2)
    before = model.score(probe, 2 * truth)
    assert before < 0.6 < 0.85 < model.fit(new, 2 * heights).score(probe, 2 * truth)
    assert model.model_.get_layer("preparation").get_config() == scaling
    with pytest.raises(InputError, match="have 2 features"):
        model.fit(new[:, :, :2], heights)


def test_no_trained_row_of_a_recording_is_tested_however_it_is_cut(rng):
    active = np.arange(6000) // 150 % 2
    table = pd.DataFrame({"force": rng.normal(active, 0.5).astype(np.float32), "label": active})
    model = lstm_toolkit.SequenceClassifier(
        **SMALL | {"epochs": 2, "random_filters": 0}, window=20, layout="recording"
    )
    model.fit(table[:4000])
    # The later file starts at another row, so none of its windows is an earlier one.
    model.set_params(warm_start=True, stride=7, test_size=0.3).train(table[1003:])
    tested = np.concatenate(model.tested_.examples.inputs)
    assert len(tested) > 1000
    assert not np.isin(tested, table["force"][:4000]).any()
    assert not model.tested_.examples.seen_in(model.seen_).any()
    assert model.metrics_["model"]["accuracy"] > 0.85


def test_speech_keeps_its_rate_and_its_classes_after_a_file_of_one_class(tmp_path):
    model = lstm_toolkit.AudioClassifier(**SMALL | {"epochs": 6}).fit(*beeps(40))
    model.save(tmp_path / "run")
    model = lstm_toolkit.load(tmp_path / "run").set_params(warm_start=True, epochs=2, learning_rate=None)
    before = model.model_.get_weights()
    clips, labels = beeps(12, seed=1, pitches=[500])
    model.fit([(signal.resample_poly(clip, 2, 1), 16_000) for clip, _ in clips], labels)
    assert not all(map(np.array_equal, before, model.model_.get_weights(), strict=True))
    assert (model.sample_rate_, model.classes_.tolist()) == (8000, [500, 2000])
    assert model.score(*beeps(20, seed=2)) == 1
