import keras
import numpy as np

from lstm_toolkit import SequenceClassifier, SequenceRegressor
from lstm_toolkit.tasks.sequence import learning, regressor
from tests import signals


def test_one_validation_group_cannot_hand_the_mix_to_the_lstm(monkeypatch):
    sequences, heights, _ = signals.bumps(80)

    def scales():
        model = SequenceClassifier(**signals.SMALL).fit(sequences, heights > 0, np.arange(80) // 20)
        return model.model_.get_layer("probabilities").scales

    wary = scales()
    monkeypatch.setattr(learning, "_GROUPS_TO_TRUST", 1)
    trusting = scales()
    np.testing.assert_allclose(wary[0], trusting[0] / 8)
    assert wary[1] > trusting[1] / 2


def test_nor_can_it_for_a_regressor(monkeypatch):
    sequences, heights, _ = signals.bumps(40)
    monkeypatch.setattr(regressor, "_best_share", lambda *_: 0.0)  # The one group is all for the LSTM.
    small = signals.SMALL | {"network": "plain", "epochs": 1}
    model = SequenceRegressor(**small).fit(sequences, heights, np.arange(40) // 10).model_
    paths = [model.get_layer(name).output for name in ("scores", "filter_scores")]
    mixed, lstm, filters = keras.Model(model.input, [model.output, *paths])(sequences)
    np.testing.assert_allclose(mixed, lstm / 8 + filters * 7 / 8, atol=1e-5)
