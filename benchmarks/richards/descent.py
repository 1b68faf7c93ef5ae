"""The paper's gradient descent, through a network or through the synthesiser with a perturbed Jacobian."""

from collections.abc import Callable, Iterator

import numpy as np

import statespeech as ss
from benchmarks.richards.cost import SYNTHESISER, Cost, model_of
from statespeech.discretisation.problem import Options, Problem
from statespeech.methods.analysis_by_synthesis.cost import Path
from statespeech.methods.analysis_by_synthesis.dynamics import dynamics_of
from statespeech.methods.analysis_by_synthesis.gauss_newton import minimise
from statespeech.model.series import check_series

NUDGE = 3e-4  # near the best for a forward difference in float32
Pull = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (x, y) -> Jᵀ(f(x) - y)


def perturbed(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The synthesiser's cepstra (T, 10) and their derivatives (T, 4, 10), from five calls a frame."""
    cepstra = SYNTHESISER(np.tanh(x[:, None] + NUDGE * np.eye(5, 4, -1)).reshape(-1, 4)).reshape(len(x), 5, -1)
    return cepstra[:, 0], (cepstra[:, 1:] - cepstra[:, :1]) / NUDGE


def synthesiser_pull(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    cepstra, slopes = perturbed(x)
    return np.einsum("tim,tm->ti", slopes, cepstra - y)


def back_propagation(h: ss.MLP, dtype: type = np.float32) -> Pull:
    layers = [(weights.astype(dtype), biases.astype(dtype)) for weights, biases in zip(h.weights, h.biases)]

    def pull(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        activations = [x.astype(dtype)]
        for weights, biases in layers[:-1]:
            activations.append(np.tanh(activations[-1] @ weights + biases))
        error = (activations[-1] @ layers[-1][0] + layers[-1][1] - y).astype(dtype)
        for (weights, _), activation in zip(layers[:0:-1], activations[:0:-1]):
            error = (error @ weights.T) * (1 - activation * activation)
        return (error @ layers[0][0].T).astype(float)

    return pull


def descend(pull: Pull, cost: Cost, y: np.ndarray, x: np.ndarray, rate: float, momentum: float) -> Iterator[np.ndarray]:
    """The path after each step."""
    velocity = np.zeros_like(x)
    while True:
        velocity = momentum * velocity - rate * cost.gradient(x, pull(x, y))
        yield (x := x + velocity)


class _SynthesiserMisfit:
    """Stands in for the `Misfit` of the package's optimiser, which would call an untraced h one shape at a time."""

    reach, dof = 4, np.inf

    def __init__(self, y: np.ndarray, k: float) -> None:
        self.y, self.weight = y, k**0.5

    def __call__(self, path: Path) -> None:
        cepstra, slopes = perturbed(path.states[:, :4])
        path.residuals[:, 0], path.residuals[:, 1:] = self.weight * (cepstra - self.y), self.weight * slopes
        path.misfit = float(np.sum(path.residuals[:, 0] ** 2))

    reweight = __call__  # as its noise is constant


def gauss_newton_on_synthesiser(cost: Cost, h: ss.MLP, y: np.ndarray, x: np.ndarray, iterations: int) -> np.ndarray:
    """The package's optimiser with the synthesiser in place of h. It gives no error bars."""
    series = check_series(np.arange(len(y)), y)
    problem = Problem(model_of(cost, h), series, Options(seed=0))
    misfit = _SynthesiserMisfit(y, cost.k)
    start = np.tile(x, problem.size // 4)
    tolerance = ss.AnalysisBySynthesis().tolerance
    return minimise(problem, dynamics_of(problem), misfit, start, iterations, tolerance).states[:, :4]
