"""Import TensorFlow without its start-up messages."""

import gc
import os
import sys

from lstm_toolkit.training.cluster import in_cluster


def import_tensorflow() -> None:
    """Its C++ side writes to the file descriptor before any log level applies, so that is what is muted."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    terminal, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    gc.disable()  # Searching its modules for garbage takes a third of the import, and slows the exit.
    try:
        import tensorflow as tf

        if in_cluster():
            from lstm_toolkit.training.distribution import cluster_strategy

            cluster_strategy()
        tf.config.list_logical_devices()  # Looking for a GPU is the noisiest part.
        tf.get_logger().setLevel("ERROR")
    finally:
        gc.freeze()
        gc.enable()
        os.dup2(terminal, 2)
        os.close(terminal)
        os.close(nowhere)
