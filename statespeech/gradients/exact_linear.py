"""The exact transition of dX = (A X + b) dt + V dV on a tape. See `discretisation.solvers.exact_linear`.

With E = F - I, Horner's rule sums the series over a short step h, from n = TERMS down to 1:

    Γ ← (h / n) (I + E)        E ← A Γ        Q ← (h / n) (V Vᵀ + A Q + Q Aᵀ)

and then each doubling of the step is   Γ ← Γ + F Γ,   E ← E + F E,   Q ← Q + F Q Fᵀ.
"""

import math
from typing import NamedTuple

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, STEP, evaluate, substitute, walk
from statespeech.codegen.routines import Function
from statespeech.codegen.symbols import apply, lift
from statespeech.discretisation.problem import Problem
from statespeech.gradients.dynamics import SubStep
from statespeech.gradients.kalman import Law, congruent, jacobian, linear_transform, symmetric, tidy
from statespeech.gradients.recorder import Recorder, Step, distinct_rows, symbols
from statespeech.model.traced.noise_structure import is_zero

TERMS = 8
AIMED, MOST = 2.0**-6, 2.0**-2  # ‖A‖ h: at the parameters that the tape is made for, and before it gives NaN
SPARE, FEW = 10, 16  # more doublings, for a larger A still, if the different steps are no more than a few


class Matrices(NamedTuple):
    E: np.ndarray
    Gamma: np.ndarray
    Q: np.ndarray

    @classmethod
    def unknown(cls, size: int) -> Matrices:
        E, Gamma = symbols(2 * size**2).reshape(2, size, size)
        return cls(E, Gamma, symmetric(size))

    @property
    def F(self) -> np.ndarray:
        return self.E + lift(np.eye(len(self.E)).tolist())

    def flat(self) -> list:
        return [*self.E.flat, *self.Gamma.flat, *self.Q[np.tril_indices(len(self.Q))]]


def predict(law: Law, matrices: Matrices, substep: SubStep) -> Law:
    b = substep.at(substep.equations.g, [0.0] * len(law.mean))
    return linear_transform(law, matrices.F @ law.mean + matrices.Gamma @ b, matrices.F, matrices.Q)


class Integrator:
    def __init__(self, problem: Problem, theta: np.ndarray) -> None:
        equations, old = problem.equations, Matrices.unknown(problem.size)
        substep, x = SubStep(problem, theta), symbols(problem.size)
        A, V = jacobian(substep.at(equations.g, x), x), substep.at(equations.v.flat, x).reshape(equations.v.shape)
        self.square = tidy((A * A).sum() + 0.0).item()  # ‖A‖²
        self.known = substep.known
        read = set(map(id, walk([*A.flat, *V.flat])))
        self.is_read = np.array([id(leaf) in read or i == STEP for i, leaf in enumerate(substep.data)])

        h = substep.data[STEP]  # which stands for h / n
        h = lift(apply("where", self.square * h * h > MOST**2, math.nan, h))
        AQ = A @ old.Q
        term = Matrices(A @ (old.F * h), old.F * h, (V @ V.T + AQ + AQ.T) * h)
        self.horner = Step(term.flat(), old.flat(), theta, substep.data)
        F = old.F
        doubled = Matrices(old.E + F @ old.E, old.Gamma + F @ old.Gamma, old.Q + congruent(F, old.Q))
        self.double = Function(doubled.flat(), old.flat(), ())

    def _norm(self, data: np.ndarray, values: np.ndarray) -> float:
        """The largest ‖A‖ at the extremes of the inputs."""
        own = len(self.known) - len(values)
        rows = {0, *data[:, FIRST_INPUT:own].argmin(axis=0), *data[:, FIRST_INPUT:own].argmax(axis=0)}
        squares = (
            substitute([self.square], dict(zip(map(id, self.known), [*data[row, :own], *values]))) for row in rows
        )
        return math.sqrt(max(evaluate(square, {})[0] for square in squares))

    def record(self, recorder: Recorder, data: np.ndarray, theta: int, values: np.ndarray) -> np.ndarray:
        """The place of the matrices for each row of sub-steps' data. θ is to stay near these values."""
        if not len(data):
            return np.zeros(0, int)
        data, which = distinct_rows(data * self.is_read)
        doublings = np.zeros(len(data), int)
        if not is_zero(self.square):
            reach = np.maximum(self._norm(data, values) * data[:, STEP] / AIMED, 1)
            doublings += np.ceil(np.log2(reach)).astype(int) + SPARE * (len(data) <= FEW)
        places, prepared = recorder.put(np.zeros(len(self.double.outputs))), recorder.prepared(self.horner, theta)
        for n in range(1 if is_zero(self.square) else TERMS, 0, -1):
            scaled = data.copy()
            scaled[:, STEP] *= 0.5**doublings / n
            places = recorder.call(self.horner.function, places, prepared, recorder.put_rows(scaled))
        results = np.array(places)
        for done in range(doublings.max()):
            results[doublings > done] = recorder.call(self.double, results[doublings > done])
        return results[which]
