"""Several replicas against one process with the same global batch."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import lstm_toolkit
from lstm_toolkit import InputError, TextClassifier
from lstm_toolkit.training.cluster import is_chief
from tests.reviews import reviews

# Dropout would draw other masks on each replica. The batch size leaves a last batch of one row.
SETTINGS = {"units": 8, "embedding_size": 8, "epochs": 3, "dropout": 0.0, "batch_size": 13, "ngrams": False}
COMMAND = [
    "train",
    "text",
    "--data=../reviews.csv",
    "--out=run",
    *(f"{key}={value}" for key, value in SETTINGS.items()),
]


@pytest.fixture(scope="module")
def alone():
    return TextClassifier(**SETTINGS, verbose=0).train(reviews())


def start(folder, program, **environment):
    folder.mkdir()
    reviews().to_csv(folder.parent / "reviews.csv", index=False)
    return subprocess.Popen([sys.executable, *program, *COMMAND], cwd=folder, env=os.environ | environment)


def assert_same_model(folder, alone):
    for ours, expected in zip(
        lstm_toolkit.load(folder).model_.get_weights(), alone.model_.get_weights(), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=2e-4)


def test_two_processes_train_the_same_model_and_only_the_chief_writes(tmp_path, alone):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)
    ]
    workers = [
        start(tmp_path / str(index), ["-m", "lstm_toolkit"], TF_CONFIG=configs[index]) for index in range(2)
    ]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert not list((tmp_path / "1").iterdir())
    assert_same_model(tmp_path / "0" / "run", alone)


def test_mirrored_over_local_devices(tmp_path, alone):
    program = """
import sys, tensorflow as tf
from lstm_toolkit.cli.main import main
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
from lstm_toolkit.training.distribution import choose_strategy
assert choose_strategy(True).num_replicas_in_sync == 2
sys.exit(main([*sys.argv[1:], "mirror=true"]))
"""
    assert start(tmp_path / "one", ["-c", program]).wait(300) == 0
    assert_same_model(tmp_path / "one" / "run", alone)


def test_a_broken_cluster_description_is_explained(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"index": 3}}')
    with pytest.raises(InputError, match="TF_CONFIG"):
        is_chief()
