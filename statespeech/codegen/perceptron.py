"""The forward pass of a multi-layer perceptron, on arrays of NumPy or of JAX. `kernels.network` has it compiled."""

from collections.abc import Sequence
from typing import Any


def activations(weights: Sequence[Any], biases: Sequence[Any], x: Any) -> list[Any]:
    """The values tanh(x W + b) of each hidden layer in turn, and last the outputs x W + b."""
    values = []
    for weight, bias in zip(weights[:-1], biases):
        x = x @ weight + bias
        x = x.__array_namespace__().tanh(x)
        values.append(x)
    return [*values, x @ weights[-1] + biases[-1]]


def forward(weights: Sequence[Any], biases: Sequence[Any], x: Any) -> Any:
    """The outputs (..., m) for inputs (..., d). Weights are (inputs, outputs)."""
    return activations(weights, biases, x)[-1]
