"""The cost of a whole path: Richards' eq. 1, generalised to any model with additive noise.

For tract shapes A, a synthesiser f and observed cepstra c, Richards et al. minimise

    C = k Σ |f(A[t]) - c[t]|² + Σ |A[t] + a₁ A[t-1] + a₂ A[t-2]|²                        (eq. 1)

We write a path as x[t] = φ(x[t-1]) + L[t] ξ[t], where φ is the transition without noise, L the factor of that noise and
ξ standard normal. At the first sample, φ and L are the start's mean and factor. Up to a constant, -2 log p(x, y) is

    C = Σ |R^-½ (h(x[t]) - y[t])|² + Σ |ξ[t]|²                                           (misfit + prior cost)

That is eq. 1 for x[t] = (A[t], A[t-1]), R = I / k, ξ[t] = A[t] + a₁ A[t-1] + a₂ A[t-2] and a flat start. Under
`StudentT` noise, Student's loss replaces the first squares. The paper descends along its eq. 2, which is the gradient
of eq. 1 only away from the first and last two frames. We take Gauss–Newton steps instead.

If R depends on the state, each step holds it at its value on the path so far. That is generalised least squares by
iterative reweighting: the noise's size weights the samples, and is not itself taken as evidence about the state.
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, measure, set_noise, set_observation, whiten
from statespeech.discretisation.problem import Problem
from statespeech.kernels import Empty, Matrix, Struct, Vector, Zeros, block, inner, kernel
from statespeech.kernels.blocks import all_finite, fill
from statespeech.kernels.columns import write_column
from statespeech.kernels.gaussian import penalty
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, BAD_OBSERVATION, FINE, fault, raise_fault


class Path(Struct):
    states = Empty("T, d")
    noises = Zeros("T, d")  # ξ, in the first columns
    residuals = Zeros("T, 1 + reach, m")  # R^-½ (h - y), then its derivative by each state that h reads
    prior_cost: float = 0.0
    misfit: float = 0.0

    @property
    def cost(self) -> float:
        return self.misfit + self.prior_cost


@inner
def load_point(point: np.ndarray, state: np.ndarray, scales: np.ndarray, directions: int) -> None:
    """point = [state | diag(scales)], to differentiate by each of the state's first components."""
    fill(point, 0.0, 1 + directions)
    write_column(state, point, 0)
    for i in range(directions):
        point[i, 1 + i] = scales[i]


@kernel
def _residuals(
    observation: Observation, chunk: Chunk, scales: Vector, noise_states: Matrix, point: Matrix, hx: Matrix, path: Path
) -> int:
    columns = 1 + observation.reach
    misfit = 0.0
    for row in range(len(path.states)):
        if not set_observation(observation, chunk, row):
            return fault(BAD_NOISE, row)
        if observation.is_heteroscedastic:
            write_column(noise_states[row], point, 0)
            if not set_noise(observation, point, 1):
                return fault(BAD_NOISE, row)
        if observation.seen:
            load_point(point, path.states[row], scales, observation.reach)
            measure(observation, point, hx, columns)
            whiten(observation, hx, columns)
            if not all_finite(hx, columns):
                return fault(BAD_OBSERVATION, row)
            for j in range(columns):
                scale = 1 / scales[j - 1] if j else 1.0
                for i in range(len(hx)):
                    path.residuals[row, j, i] = hx[i, j] * scale
            for i in range(len(hx)):
                misfit += 2 * penalty(hx[i, 0] ** 2, observation.dof)
    path.misfit = misfit if misfit < math.inf else math.inf
    return FINE


class Misfit:
    """Fills in a path's residuals and misfit under one h."""

    def __init__(self, problem: Problem, chunk: Chunk, scales: np.ndarray) -> None:
        self.problem, self.chunk, self.scales = problem, chunk, scales
        self.reach, self.dof = problem.equations.reach, problem.equations.dof
        self.observation = problem.observation("linearised", 1 + self.reach)
        self.noise_states = np.empty((0, problem.size))
        self.blocks = block(problem.size, 1 + self.reach), block(problem.channels, 1 + self.reach)

    def reweight(self, path: Path) -> None:
        """Take the noise's size along this path from now on, and fill the path in."""
        if self.observation.is_heteroscedastic:
            self.noise_states = path.states.copy()
        self(path)

    def __call__(self, path: Path) -> None:
        code = _residuals(self.observation, self.chunk, self.scales, self.noise_states, *self.blocks, path)
        raise_fault(code, self.problem, self.chunk)
