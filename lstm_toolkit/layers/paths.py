"""When a layer may leave the portable path for the CPU kernel or cuDNN, neither of which can be exported."""

import sys
import traceback
from contextlib import AbstractContextManager
from contextvars import ContextVar

import keras

from lstm_toolkit.context import holding

_choice: ContextVar[bool | None] = ContextVar("fast_paths", default=None)

_EXPORTERS = ("keras.src.export", "tensorflow.python.saved_model")
_TRAINER = "keras.src.backend.tensorflow.trainer"
_TRACER = "tensorflow.python.framework.func_graph"


def fast_paths(enabled: bool) -> AbstractContextManager[None]:
    """Allow or forbid the kernel and cuDNN in whatever is run or traced inside this block.

    Allow them to speed up inference in a `tf.function` of your own that you will not save. Forbid them
    for gradients of gradients. Exports and XLA take the portable path either way.
    """
    return holding(_choice, enabled)


def may_leave_portable_path(training: bool | None) -> bool:
    if keras.backend.backend() != "tensorflow" or _choice.get() is False:
        return False
    import tensorflow as tf

    if tf.executing_eagerly():
        return True
    graph = tf.compat.v1.get_default_graph()
    if graph.name.startswith("scratch_graph") or tf.__internal__.get_enclosing_xla_context() is not None:
        return False
    # `model.export()` traces before TensorFlow's flag for saving is set, so only the callers can tell.
    callers = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())]
    if any(caller.startswith(_EXPORTERS) for caller in callers):
        return False
    # Keras never saves its own predict and test functions. Any other inference graph may be saved later.
    owner = next((caller for caller in callers if caller in (_TRAINER, _TRACER)), None)
    return training is True or bool(_choice.get()) or owner == _TRAINER


def has_gpu() -> bool:
    """Whether Keras runs on TensorFlow and that sees a GPU."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))
