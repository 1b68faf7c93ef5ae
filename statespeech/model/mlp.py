"""A multi-layer perceptron that can serve as h, or be called inside any of a model's functions."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.archives import read_arrays, read_layers, require_version
from statespeech.codegen.callees import Layers
from statespeech.codegen.perceptron import activations, forward
from statespeech.codegen.symbols import call, is_symbolic, lift, symbolic
from statespeech.errors import ModelError
from statespeech.model.arrays import as_floats, frozen

FORMAT_VERSION = 1


class MLP:
    """Affine layers with tanh between them. `weights[i]` is (inputs, outputs), and `biases[i]` is (outputs,).

    It reads the components `states` of its argument, or all of them. Particle filters, the ensemble and simulations
    of more than eight paths run it in float32, unless the noise is too fine for that. Everything else is in float64.
    """

    def __init__(self, weights: Iterable[ArrayLike], biases: Iterable[ArrayLike], states: Iterable[int] | None = None):
        self.weights = tuple(frozen("an MLP's weights", weight) for weight in weights)
        self.biases = tuple(frozen("an MLP's biases", bias) for bias in biases)
        self.states = None if states is None else tuple(int(state) for state in states)
        if not self.weights or len(self.weights) != len(self.biases):
            raise ModelError(
                f"an MLP needs a bias for each weight matrix, not {len(self.biases)} for {len(self.weights)}"
            )
        inputs = None if self.states is None else len(self.states)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases)):
            is_layer = weight.ndim == 2 and weight.size and bias.shape == weight.shape[1:]
            if not (is_layer and inputs in (None, len(weight))):
                raise ModelError(
                    f"layer {layer} of the MLP has weights {weight.shape} and biases {bias.shape}, "
                    f"but needs ({inputs or 'inputs'}, outputs) and (outputs,)"
                )
            inputs = len(bias)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.weights, self.biases)

    @property
    def parameters(self) -> np.ndarray:
        """Each layer's weights and then its biases, in one vector."""
        return np.concatenate([part.ravel() for layer in zip(self.weights, self.biases) for part in layer])

    def with_parameters(self, values: np.ndarray) -> MLP:
        """A network of the same shape, with these as its `parameters`."""
        parts = [part for layer in zip(self.weights, self.biases) for part in layer]
        pieces = np.split(values.copy(), np.cumsum([part.size for part in parts])[:-1])
        parts = [piece.reshape(part.shape) for piece, part in zip(pieces, parts)]
        result = object.__new__(MLP)
        vars(result).update(weights=tuple(parts[::2]), biases=tuple(parts[1::2]), states=self.states)
        return result

    def _columns(self, shape: tuple[int, ...]) -> list[int]:
        size, inputs = shape[-1] if shape else 0, len(self.weights[0])
        if self.states is None and size != inputs:
            raise ModelError(f"the MLP takes {inputs} inputs but got {size}; `states=` picks the ones that it reads")
        if self.states is not None and not all(-size <= state < size for state in self.states):
            raise ModelError(f"the MLP reads components {self.states}, but the state has only {size}")
        return list(range(size) if self.states is None else self.states)

    def __call__(self, x: Any, t: Any = None) -> np.ndarray:
        """Outputs (..., m) for states (..., d)."""
        if is_symbolic(self.weights[0]):  # they are being learned
            return forward(self.weights, self.biases, symbolic(lift(x)[self._columns(np.shape(x))]))
        if is_symbolic(x):
            return call(self._layers, lift(x)[self._columns(np.shape(x))])
        x = as_floats("an MLP's input", x)
        return forward(self.weights, self.biases, x[..., self._columns(x.shape)])

    def jacobian(self, x: ArrayLike) -> np.ndarray:
        """Derivatives (..., m, d) at states (..., d)."""
        x = as_floats("an MLP's input", x)
        columns = self._columns(x.shape)
        slopes = np.eye(x.shape[-1])[:, columns] * np.ones((*x.shape, 1)) @ self.weights[0]
        for hidden, weight in zip(activations(self.weights, self.biases, x[..., columns]), self.weights[1:]):
            slopes = slopes * (1 - hidden**2)[..., None, :] @ weight
        return np.swapaxes(slopes, -1, -2)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy .npz archive, with no pickles, at exactly this path."""
        arrays: dict[str, Any] = {} if self.states is None else {"states": self.states}
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases)):
            arrays |= {f"weights_{layer}": weight, f"biases_{layer}": bias}
        with open(path, "wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, layers=len(self.weights), **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> MLP:
        try:
            archive = read_arrays(path)
            require_version(archive, FORMAT_VERSION)
            return cls(*read_layers(archive), archive.get("states"))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ModelError(f"{path} cannot be read as an MLP: {error}") from None

    def __repr__(self) -> str:
        return f"MLP({'-'.join(map(str, [len(self.weights[0]), *map(len, self.biases)]))})"
