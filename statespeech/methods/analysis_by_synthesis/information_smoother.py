"""Solve the linearised problem in time linear in the path's length, by a square-root information smoother.

With whitened residuals r, their Jacobians J and a diagonal damping D, a Gauss–Newton step minimises

    Σ |r[t] + J[t] δx[t]|² + δx[t]ᵀ D[t] δx[t] + |ξ[t] + δξ[t]|²    where δx[t] = F[t] δx[t-1] + L[t] δξ[t] + defect[t].

The backward pass puts the equations of later samples through the transition, and triangularises them. The first few are
then a feedback law: the best δξ[t] for any δx[t-1]. The forward pass drives the model itself by that law, as in
iterative LQR. So no covariance is inverted, and the model can make every path that is tried, however singular L is.
"""

import math

import numpy as np

from statespeech.kernels import Block, Empty, Integers, Struct, Zeros, inline, kernel, page, rows_of
from statespeech.kernels.blocks import add_product, copy, fill, multiply
from statespeech.kernels.gaussian import Workspace, student_weight, triangularise, workspace
from statespeech.methods.analysis_by_synthesis.cost import Path
from statespeech.methods.analysis_by_synthesis.dynamics import Dynamics, flow


class Smoother(Struct):
    """In `equations` and `rotated` each column is a linear equation, and each row the coefficients of one unknown.

    Two rows of constants follow: one that the step length scales, and one that closes the defects.
    """

    dof: float
    seen: Integers  # (T,): how many channels each sample has
    damping = Zeros("T, reach")  # D
    equations = Block("d + 2, columns")  # on δx[t]
    rotated = Block("2 * d + 2, columns")  # on δξ[t] and δx[t-1]
    feedback = Empty("T, d, 2 * d + 2")  # the first columns of `rotated`, transposed
    unknowns = Zeros("2 * d + 2")  # δξ[t], δx[t-1], the step length and 1
    work: Workspace


def smoother_for(y: np.ndarray, sizes: dict[str, int], dof: float) -> Smoother:
    columns = 1 + 2 * sizes["d"] + sizes["m"] + sizes["reach"]
    work = workspace(2 * sizes["d"] + 2, columns)
    return Smoother(sizes, dof=dof, seen=np.isfinite(y).sum(axis=1), work=work, columns=columns)


@inline
def _add_sample(smoother: Smoother, residuals: np.ndarray, damping: np.ndarray, size: int) -> int:
    """Append r + J δx and √D δx to the `size` equations that later samples left. Returns the next free column."""
    equations = smoother.equations
    column = 1 + size
    for channel in range(residuals.shape[1]):
        weight = math.sqrt(student_weight(residuals[0, channel] ** 2, smoother.dof))
        equations[size, column] = weight * residuals[0, channel]
        for i in range(len(damping)):
            equations[i, column] = weight * residuals[1 + i, channel]
        column += 1
    for i in range(len(damping)):
        equations[i, column + i] = math.sqrt(damping[i])
    return column + len(damping)


@kernel
def backward_pass(smoother: Smoother, dynamics: Dynamics, path: Path) -> float:
    """Find the feedback laws of a step from this path. Returns by how much the full step should lower the cost."""
    equations, rotated, size = smoother.equations, smoother.rotated, path.states.shape[1]
    coefficients = rows_of(equations, 0, size)
    fill(equations, 0.0, equations.shape[1])
    decrease = 0.0
    for row in range(len(path.states) - 1, -1, -1):
        rank = dynamics.ranks[row]
        free = 1 + size
        if smoother.seen[row]:
            free = _add_sample(smoother, page(path.residuals, row), smoother.damping[row], size)
        unknowns, columns = rank + size, free + rank

        # Substitute δx[t] = L δξ + F δx[t-1] + defect, and append the prior's ξ + δξ.
        multiply(page(dynamics.jacobians, row), coefficients, rows_of(rotated, 0, unknowns), columns)
        constants = rows_of(rotated, unknowns, 2)
        copy(rows_of(equations, size, 2), constants, columns)
        add_product(rows_of(dynamics.defects, row, 1), coefficients, rows_of(constants, 1, 1), columns)
        for j in range(rank):
            rotated[j, free + j] = 1.0
            constants[0, free + j] = path.noises[row, j]

        # Eliminate δξ, which leaves equations on δx[t-1] alone.
        triangularise(rows_of(rotated, 0, unknowns + 2), unknowns, columns, smoother.work)
        for j in range(rank):
            decrease += constants[0, 1 + j] ** 2
            for i in range(j, unknowns + 2):
                smoother.feedback[row, j, i] = rotated[i, 1 + j]
        fill(equations, 0.0, equations.shape[1])
        for i in range(size + 2):
            for j in range(size):
                equations[i, 1 + j] = rotated[rank + i, 1 + rank + j]
    return decrease


@kernel
def forward_pass(smoother: Smoother, dynamics: Dynamics, path: Path, step_length: float, trial: Path) -> None:
    """Write the states, noises and prior cost at the end of a step. One of any length closes the defects."""
    unknowns, size = smoother.unknowns, path.states.shape[1]
    prior_cost = 0.0
    for row in range(len(path.states)):
        rank = dynamics.ranks[row]
        flow(dynamics, trial.states, row, 0)
        for i in range(size):
            unknowns[rank + i] = trial.states[row - 1, i] - path.states[row - 1, i] if row else 0.0
            trial.states[row, i] = dynamics.point[i, 0]
        unknowns[rank + size] = step_length
        unknowns[rank + size + 1] = 1.0
        for j in range(rank - 1, -1, -1):  # back substitution for δξ
            rest = 0.0
            for i in range(rank + size + 1, j, -1):
                rest -= smoother.feedback[row, j, i] * unknowns[i]
            unknowns[j] = rest / smoother.feedback[row, j, j]
            noise = trial.noises[row, j] = path.noises[row, j] + unknowns[j]
            prior_cost += noise**2
            for i in range(size):
                trial.states[row, i] += noise * dynamics.jacobians[row, j, i]  # x = φ + L ξ
    trial.prior_cost = prior_cost
