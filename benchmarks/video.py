"""A training step of `ConvLSTM2D` beside Keras's, and `FramePredictor`. Arguments name the parts."""

import sys
import time

import keras

from benchmarks.common import data_file, race, table
from benchmarks.steps import inputs, keras_step
from lstm_toolkit import FramePredictor
from lstm_toolkit.layers import ConvLSTM2D
from lstm_toolkit.tasks.video.example import moving_digits

# batch, time, height, width, channels; filters; their side
SHAPES = [((8, 10, 16, 16, 16), 32, 3), ((4, 10, 32, 32, 1), 64, 3), ((2, 8, 64, 64, 3), 16, 5)]
SETS = {"digits": moving_digits, "video_clips": lambda: data_file("video_clips")}


def step(shape: tuple, filters: int, side: int) -> list:
    shared = {"filters": filters, "kernel_size": side, "padding": "same", "return_sequences": True}
    layers = {
        "plain": ConvLSTM2D(**shared),
        "peephole": ConvLSTM2D(peephole=True, **shared),
        "keras": keras.layers.ConvLSTM2D(**shared),
    }
    taken = race({name: keras_step(layer, inputs(*shape)) for name, layer in layers.items()})
    return [shape, f"{filters} of {side} × {side}", *taken.values(), taken["keras"] / taken["peephole"]]


def accuracy(name: str) -> list:
    start = time.perf_counter()
    metrics = FramePredictor(verbose=0).train(SETS[name]()).metrics_
    errors = [metrics[whose][key] for key in ("mse", "next_frame_mse") for whose in ("model", "baseline")]
    return [name, *errors, time.perf_counter() - start]


def main() -> None:
    parts = sys.argv[1:] or ["layer", *SETS]
    if "layer" in parts:
        header = ["Frames", "Filters", "Plain, ms", "Peephole, ms", "Keras, ms", "x Keras, with peepholes"]
        table("Forward and backward", header, (step(*case) for case in SHAPES))
    header = ["Data", "Three frames", "Baseline", "Next frame", "Baseline", "Seconds"]
    table("Mean squared error on test frames", header, (accuracy(name) for name in SETS if name in parts))


if __name__ == "__main__":
    main()
