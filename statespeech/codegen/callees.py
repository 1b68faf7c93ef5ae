"""What generated code calls as a whole: matrices, networks, and Python that cannot be traced."""

from collections.abc import Callable, Sequence

import numpy as np

from statespeech.codegen.perceptron import forward
from statespeech.kernels import Closure, closure, network, product
from statespeech.kernels.callback import python_closure
from statespeech.kernels.network import pack

DIFFERENCE = np.finfo(float).eps ** (1 / 3)  # the relative step that is best for a central difference


class Linear:
    """A constant matrix."""

    linear, works_in_place = True, False

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.columns = np.array(matrix, float, order="C"), product.padded_columns(matrix)
        self.outputs, self.weights, self.biases = len(matrix), [self.matrix.T], [np.zeros(len(matrix))]  # as one layer

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        return self.matrix @ inputs

    def link(self, mode: str) -> Closure:
        return closure(product.apply, product.Product(matrix=self.matrix, columns=self.columns))


class Layers:
    """Affine layers with tanh between them. Weights are (inputs, outputs)."""

    works_in_place = True

    def __init__(self, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> None:
        self.weights, self.biases, self.packed = weights, biases, pack(weights, biases)
        self.outputs, self.linear = len(biases[-1]), len(weights) == 1

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        return forward(self.weights, self.biases, inputs)

    def link(self, mode: str) -> Closure:
        mode = "exact" if mode == "float32" and self.linear else mode  # a matrix product may be moving the state
        return closure(getattr(network, mode), network.network(self.packed))


class Untraced:
    """A Python function from one vector to another, called once for each lane."""

    linear, works_in_place = False, True

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], inputs: int, outputs: int) -> None:
        self.evaluate, self.inputs, self.outputs = function, inputs, outputs

    def values(self, x: np.ndarray) -> np.ndarray:
        return np.array([self.evaluate(point) for point in x.T.copy()]).T

    def linearise(self, x: np.ndarray) -> np.ndarray:
        point, directions = x[:, 0], x[:, 1:]
        # The directions are standard deviations, so they give each input's scale in its own units.
        scales = np.abs(directions).max(axis=1, initial=0)
        jacobian = np.zeros((self.outputs, self.inputs))
        for i in np.flatnonzero(scales):
            above, below = point.copy(), point.copy()
            step = DIFFERENCE * max(scales[i], abs(point[i]) / 100)
            above[i] += step
            below[i] -= step
            jacobian[:, i] = (self.evaluate(above.copy()) - self.evaluate(below.copy())) / (above[i] - below[i])
        return np.column_stack([self.evaluate(point.copy()), jacobian @ directions])

    def link(self, mode: str) -> Closure:
        function = self.linearise if mode == "linearised" else self.values
        return python_closure(function, self.inputs, self.outputs)
