"""Follow a functional model's graph on real tensors, with a say in how each layer is called."""

from collections.abc import Callable, Iterable
from typing import Any

import keras

Call = Callable[..., Any]  # (layer or operation, *its arguments, **its keyword arguments)
RECURRENT = (keras.layers.RNN, keras.layers.Bidirectional)


def _node_of(tensor: keras.KerasTensor) -> Any:
    """The call that made a symbolic tensor. Keras has no public way to it."""
    operation, number, _ = tensor._keras_history
    return operation._inbound_nodes[number]


def inputs_of(tensor: keras.KerasTensor) -> tuple[tuple, dict[str, Any]]:
    """The symbolic arguments and keyword arguments of the call that made `tensor`."""
    arguments = _node_of(tensor).arguments
    return arguments.args, arguments.kwargs


def follow(wanted: Any, given: Iterable[tuple[Any, Any]], call: Call) -> Any:
    """Compute the symbolic tensors `wanted` from pairs of a symbolic tensor and its value.

    Those may lie anywhere in the graph: whatever comes before them is not run.
    """
    values = {id(tensor): value for tensor, value in given}

    def value_of(item: Any) -> Any:
        if not isinstance(item, keras.KerasTensor):
            return item
        if id(item) not in values:
            node = _node_of(item)
            arguments, keywords = keras.tree.map_structure(value_of, inputs_of(item))
            results = keras.tree.flatten(call(node.operation, *arguments, **keywords))
            for tensor, result in zip(node.outputs, results, strict=True):
                values.setdefault(id(tensor), result)
        return values[id(item)]

    return keras.tree.map_structure(value_of, wanted)


def run_model(model: keras.Model, inputs: Any, call: Call) -> Any:
    """`model(inputs)`, with every layer and operation called through `call`, in nested models too."""

    def entering_models(operation: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(operation, keras.Model):
            return run_model(operation, arguments[0], call)
        return call(operation, *arguments, **keywords)

    given = zip(keras.tree.flatten(model.input), keras.tree.flatten(inputs), strict=True)
    return follow(model.output, given, entering_models)
