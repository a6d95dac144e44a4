"""This process's part in the cluster that `TF_CONFIG` describes. TensorFlow is not imported."""

import json
import os

from lstm_toolkit.errors import InputError


def _place() -> tuple[dict, str, int]:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = dict(config.get("cluster", {})), config.get("task", {})
        role, index = task.get("type", "worker"), int(task.get("index", 0))
        if cluster and not isinstance(cluster[role][index], str):
            raise TypeError
    except ValueError, TypeError, LookupError, AttributeError:
        example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        raise InputError(
            f"TF_CONFIG does not name this process in a cluster. It should look like {example}."
        ) from None
    return cluster, role, index


def in_cluster() -> bool:
    return sum(map(len, _place()[0].values())) > 1


def is_chief() -> bool:
    """Only the chief writes. It is the one named so, or else the first worker."""
    cluster, role, index = _place()
    return not cluster or (role == ("chief" if "chief" in cluster else "worker") and index == 0)
