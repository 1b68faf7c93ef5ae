"""What generated code calls as a whole: matrices, networks, and Python that cannot be traced."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import types

from statespeech.kernels import Integers, Struct, block, network, product, struct
from statespeech.kernels._numba.jit import address_of, keyed_by_source
from statespeech.kernels._numba.memory import ask_c
from statespeech.kernels._numba.structs import BLOCK_TYPE
from statespeech.kernels.blocks import fill
from statespeech.kernels.network import pack

DIFFERENCE = np.finfo(float).eps ** (1 / 3)  # the relative step that is best for a central difference
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64)


class Linear:
    """A constant matrix."""

    linear, works_in_place = True, False

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.columns = np.array(matrix, float, order="C"), product.padded_columns(matrix)
        self.outputs, self.weights, self.biases = len(matrix), [self.matrix.T], [np.zeros(len(matrix))]  # as one layer

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        return self.matrix @ inputs

    def link(self, mode: str, failures: list[BaseException]) -> tuple[int, Struct]:
        tools = product.Product(matrix=self.matrix, columns=self.columns, result=block(1, self.outputs))
        return address_of(product.apply, tools._numba_type_, BLOCK_TYPE, BLOCK_TYPE, types.int64), tools


class Layers:
    """Affine layers with tanh between them. Weights are (inputs, outputs)."""

    works_in_place = True

    def __init__(self, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> None:
        self.weights, self.biases, self.packed = weights, biases, pack(weights, biases)
        self.outputs, self.linear = len(biases[-1]), len(weights) == 1

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases)):
            inputs = (np.tanh(inputs) if depth else inputs) @ weight + bias
        return inputs

    def link(self, mode: str, failures: list[BaseException]) -> tuple[int, Struct]:
        mode = "exact" if mode == "float32" and self.linear else mode  # a matrix product may be moving the state
        return network.address(getattr(network, mode)), network.network(self.packed)


@struct
class Callback(Struct):
    address: int
    request: Integers  # the address and width of x and of out, and the count
    owner: object


@keyed_by_source
def _call_back(callback: Callback, x: np.ndarray, out: np.ndarray, count: int) -> None:
    request = callback.request
    request[0], request[1], request[4] = x.ctypes.data, x.shape[1], count
    request[2], request[3] = out.ctypes.data, out.shape[1]
    if not ask_c(callback.address):  # an exception cannot pass through a kernel, but NaN stops it; the driver raises
        fill(out, np.nan, count)


def _borrow(address: int, rows: int, width: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_double * (rows * width)).from_address(address)).reshape(rows, width)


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

    def _answers(self, request: np.ndarray, mode: str, failures: list[BaseException]) -> Iterator[bool]:
        """Whether each request was met. Unlike a function, a generator is entered inside its `try`, as Ctrl-C needs."""
        while True:
            try:
                yield False
                while not failures:
                    x_address, x_width, out_address, out_width, count = request.tolist()
                    x = _borrow(x_address, self.inputs, x_width)[:, :count].copy()
                    with np.errstate(all="ignore"):
                        values = self.linearise(x) if mode == "linearised" else self.values(x)
                    _borrow(out_address, self.outputs, out_width)[:, :count] = values
                    yield True
            except GeneratorExit:
                raise
            except BaseException as failure:
                failures.append(failure)

    def link(self, mode: str, failures: list[BaseException]) -> tuple[int, Struct]:
        request = np.zeros(5, np.int64)
        answers = self._answers(request, mode, failures)
        next(answers)
        owner: Any = CALLBACK(answers.__next__)
        callback = Callback(address=ctypes.cast(owner, ctypes.c_void_p).value or 0, request=request, owner=owner)
        return address_of(_call_back, Callback._numba_type_, BLOCK_TYPE, BLOCK_TYPE, types.int64), callback
