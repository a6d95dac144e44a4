"""One training job on several devices or machines, through `tf.distribute`.

Keras 3's `fit` fails under `MultiWorkerMirroredStrategy`, so this works below it. Every process builds the
same model and draws the same batches. Each replica takes its rows of a batch, the gradients are added up,
and every process applies the same update. The result is that of one process with the whole batch.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from lstm_toolkit.errors import InputError
from lstm_toolkit.training.cluster import in_cluster


@cache
def cluster_strategy() -> tf.distribute.Strategy:
    """Join the cluster of `TF_CONFIG`. TensorFlow allows that only before its first operation."""
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        raise InputError(
            f"Could not join the cluster of TF_CONFIG ({error}). Call "
            "`lstm_toolkit.training.distribution.cluster_strategy()` before any other TensorFlow work."
        ) from error


def choose_strategy(local_devices: bool) -> tf.distribute.Strategy | None:
    """The cluster's if there is one; else, if asked for, a mirror over this machine's several GPUs."""
    if in_cluster():
        return cluster_strategy()
    if not local_devices:
        return None
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return tf.distribute.MirroredStrategy([device.name for device in devices]) if len(devices) > 1 else None


def across_replicas(strategy: tf.distribute.Strategy, gradients_of: Callable) -> Callable:
    """Spread `gradients_of(inputs, targets, weight) -> (loss, gradients)`, whose results `weight` scales."""

    def on_replica(inputs: Any, targets: Any) -> tuple:
        place, replicas = (
            tf.distribute.get_replica_context().replica_id_in_sync_group,
            strategy.num_replicas_in_sync,
        )
        rows = tf.shape(tf.nest.flatten(inputs)[0])[0]
        # A replica for which a small batch has no row repeats one, with no weight.
        inputs, targets = tf.nest.map_structure(
            lambda x: x[tf.minimum(place, rows - 1) :: replicas], (inputs, targets)
        )
        own_rows = (rows - place + replicas - 1) // replicas
        return gradients_of(inputs, targets, tf.cast(own_rows / rows, tf.float32))

    def spread(inputs: Any, targets: Any, _: float) -> tuple:
        parts = strategy.run(on_replica, (inputs, targets))
        return tf.nest.map_structure(
            lambda part: None if part is None else strategy.reduce("SUM", part, None), parts
        )

    return spread


def gathered(strategy: tf.distribute.Strategy, *numbers: float) -> np.ndarray:
    """Every replica's `numbers`, a row each, the chief's first."""
    own = strategy.run(tf.identity, (tf.constant([numbers], tf.float64),))
    return strategy.gather(own, axis=0).numpy()


def check_same_job(strategy: tf.distribute.Strategy, job: Any) -> None:
    """`job` is a nest of numbers and arrays that every process must have alike."""
    sizes = gathered(strategy, *(np.nansum(np.abs(np.asarray(part, float))) for part in tf.nest.flatten(job)))
    if not np.allclose(sizes, sizes[0], rtol=1e-4):
        raise InputError("The workers have different data or settings. Run the same command on each.")
