"""Detect a process that was forked from a running TensorFlow, in which every graph would block forever."""

import os

from tensorflow.python.eager import context

_is_runtime_inherited = False


def _record_fork() -> None:
    global _is_runtime_inherited
    eager_context = context.context_safe()
    _is_runtime_inherited = eager_context is not None and eager_context._initialized


def check_runtime_not_inherited() -> None:
    """Raise `RuntimeError` if TensorFlow's thread pools were started in a parent process."""
    if _is_runtime_inherited:
        raise RuntimeError(
            "This process was forked after TensorFlow had started, and TensorFlow's threads do not survive "
            'fork. Use the start method "spawn" or "forkserver", or load the model after forking.'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)
