import keras
import numpy as np

from lstm_toolkit.data.window_dataset import WindowDataset
from lstm_toolkit.data.windows import Windows


def test_a_stock_keras_model_learns_from_the_windows():
    keras.utils.set_random_seed(0)
    values = np.sin(np.arange(400, dtype="float32"))
    train, test = Windows([250, 150], lookback=4, horizon=2).split(0.2)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    model.fit(WindowDataset(train, values, batch_size=16, shuffle=True), epochs=5, verbose=0)
    assert model.evaluate(WindowDataset(test, values), verbose=0) < 1e-3


def test_an_epoch_holds_every_window_once_with_the_label_of_its_last_row():
    steps = np.arange(11)
    dataset = WindowDataset(Windows(11, lookback=3), steps, steps * 10, batch_size=4, shuffle=True)
    pairs = [(x[0], y) for batch in range(len(dataset)) for x, y in zip(*dataset[batch], strict=True)]
    assert pairs != sorted(pairs)
    assert sorted(pairs) == [(start, (start + 2) * 10) for start in range(9)]
