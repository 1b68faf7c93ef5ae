"""One Gauss–Newton step for a whole path, in time linear in its length: a square-root information smoother.

Going backward, the equations that later samples put on the state are passed through the transition, and rotated until
the first few give the best noise for any earlier state. Going forward, that rule drives the model itself. So no
covariance is inverted, and every path that is tried is one that the model can make, however singular its noise.
"""

import math

import numpy as np

from statespeech.kernels import Integers, Matrices, Matrix, Struct, Vector, block, inline, kernel, page, rows_of, struct
from statespeech.kernels.blocks import add_product, copy, fill, multiply
from statespeech.kernels.gaussian import Workspace, triangularise, workspace
from statespeech.methods.analysis_by_synthesis.cost import Dynamics, Path, flow


@struct
class Step(Struct):
    """In `equations` and `rotated` each column is a linear equation, and each row the coefficients of one unknown.

    Two rows of constants follow: one for the way downhill, and one for mending the path's defects.
    """

    dof: float
    seen: Integers  # (T,): how many channels each sample has
    damping: Matrix  # (T, reach): h's own curvature, which Gauss–Newton leaves out, as earlier steps have shown it
    information: Vector  # (reach,): what the samples say about each state, which puts states on a common scale
    equations: Matrix  # on the change of the state
    rotated: Matrix  # on the changes of the noise and of the state before
    rules: Matrices  # (T, d, 2d + 2): the first columns of `rotated`, transposed
    changes: Vector
    work: Workspace


def step(y: np.ndarray, size: int, reach: int, dof: float) -> Step:
    length, channels = y.shape
    rows, columns = 2 * size + 2, 1 + 2 * size + channels + reach
    return Step(
        dof=dof,
        seen=np.isfinite(y).sum(axis=1),
        damping=np.zeros((length, reach)),
        information=np.zeros(reach),
        equations=block(size + 2, columns),
        rotated=block(rows, columns),
        rules=np.empty((length, size, rows)),
        changes=np.zeros(rows),
        work=workspace(rows, columns),
    )


@inline
def _weight(residual: float, dof: float) -> float:
    """Least squares with these weights descends on Student's cost."""
    return 1.0 if dof == math.inf else (dof + 1) / (dof + residual**2)


@inline
def _add_sample(step: Step, residuals: np.ndarray, damping: np.ndarray, size: int) -> int:
    """Append a sample's equations to the `size` that later ones left. Returns the next free column."""
    equations, column = step.equations, 1 + size
    for channel in range(residuals.shape[1]):
        weight = math.sqrt(_weight(residuals[0, channel], step.dof))
        equations[size, column] = weight * residuals[0, channel]
        for i in range(len(damping)):
            equations[i, column] = weight * residuals[1 + i, channel]
        column += 1
    for i in range(len(damping)):
        equations[i, column + i] = math.sqrt(damping[i])
    return column + len(damping)


@kernel
def plan(step: Step, dynamics: Dynamics, path: Path) -> float:
    """Find the rules of a step from this path. Returns by how much the whole step should lower the cost."""
    equations, rotated, size, gain = step.equations, step.rotated, path.states.shape[1], 0.0
    coefficients = rows_of(equations, 0, size)
    fill(equations, 0.0, equations.shape[1])
    for row in range(len(path.states) - 1, -1, -1):
        rank, column = dynamics.ranks[row], 1 + size
        if step.seen[row]:
            column = _add_sample(step, page(path.residuals, row), step.damping[row], size)
        unknowns, columns = rank + size, column + rank
        multiply(page(dynamics.slopes, row), coefficients, rows_of(rotated, 0, unknowns), columns)
        constants = rows_of(rotated, unknowns, 2)
        copy(rows_of(equations, size, 2), constants, columns)
        add_product(rows_of(dynamics.defects, row, 1), coefficients, rows_of(constants, 1, 1), columns)
        for j in range(rank):
            rotated[j, column + j], constants[0, column + j] = 1.0, path.noises[row, j]
        triangularise(rows_of(rotated, 0, unknowns + 2), unknowns, columns, step.work)
        for j in range(rank):
            gain += constants[0, 1 + j] ** 2
            for i in range(j, unknowns + 2):
                step.rules[row, j, i] = rotated[i, 1 + j]
        fill(equations, 0.0, equations.shape[1])
        for i in range(size + 2):
            for j in range(size):
                equations[i, 1 + j] = rotated[rank + i, 1 + rank + j]
    return gain


@kernel
def take(step: Step, dynamics: Dynamics, path: Path, share: float, trial: Path) -> None:
    """Write the states, noises and effort of the path that lies this share of the way. Any share mends the defects."""
    changes, point, size, effort = step.changes, dynamics.kalman.point, path.states.shape[1], 0.0
    for row in range(len(path.states)):
        rank = dynamics.ranks[row]
        flow(dynamics, trial.states, row, 0)
        for i in range(size):
            changes[rank + i] = trial.states[row - 1, i] - path.states[row - 1, i] if row else 0.0
            trial.states[row, i] = point[i, 0]
        changes[rank + size], changes[rank + size + 1] = share, 1.0
        for j in range(rank - 1, -1, -1):
            rest = 0.0
            for i in range(rank + size + 1, j, -1):
                rest -= step.rules[row, j, i] * changes[i]
            changes[j] = rest / step.rules[row, j, j]
            noise = trial.noises[row, j] = path.noises[row, j] + changes[j]
            effort += noise**2
            for i in range(size):
                trial.states[row, i] += noise * dynamics.slopes[row, j, i]
    trial.effort = effort


@kernel
def learn(step: Step, path: Path, trial: Path) -> None:
    """Damp each sample's states by the curvature that the step to `trial` met there (a diagonal secant estimate).

    Where h fits badly a full step overshoots. With one step length for the path, the worst sample would slow them all.
    """
    information, (length, reach), channels = step.information, step.damping.shape, path.residuals.shape[2]
    for i in range(reach):
        total = 0.0
        for row in range(length):
            for channel in range(channels):
                total += trial.residuals[row, 1 + i, channel] ** 2
        information[i] = total
    for row in range(length):
        before, after, stride = page(path.residuals, row), page(trial.residuals, row), 0.0
        for i in range(reach):
            stride += information[i] * (trial.states[row, i] - path.states[row, i]) ** 2
        for i in range(reach if stride > 0 else 0):
            change, bend = trial.states[row, i] - path.states[row, i], 0.0
            for channel in range(channels):
                pull = after[0, channel] * _weight(after[0, channel], step.dof)
                bend += (after[1 + i, channel] - before[1 + i, channel]) * pull
            # A state that hardly moved says little about its own curvature, so the others' motion tempers it.
            curvature = information[i] * bend * change / (information[i] * change**2 + 0.1 * stride)
            step.damping[row, i] = max(step.damping[row, i] / 2, curvature)


def rounding_shift(step: Step, dynamics: Dynamics, path: Path) -> float:
    """How far the rounding of the first state can move the later residuals, in standard deviations."""
    rank = dynamics.ranks[0]
    if rank == 0:
        return 0.0
    spreads = np.abs(dynamics.slopes[0, :rank]).max(axis=0)
    sizes = (np.abs(path.states[0]) + np.abs(dynamics.start[:, 0]))[spreads > 0] / spreads[spreads > 0]
    return float(np.finfo(float).eps * sizes.max() * np.abs(step.rules[0, :rank, :rank].diagonal()).max())
