"""The steps of a square-root Kalman filter that linearises the model as it goes.

The state is mean + factor · z with z standard normal. To prepare for smoothing, the previous sample's z rides along
as extra rows, so the filter ends each step knowing how that z depends on the current one, and nothing is inverted.
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, measure, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.step_control import attempt
from statespeech.discretisation.transition import Transition, move
from statespeech.kernels import Matrix, Struct, Vector, block, inline, inner, rows_of, struct, view
from statespeech.kernels.blocks import all_finite, copy, fill
from statespeech.kernels.gaussian import (
    MANY_ROWS,
    Workspace,
    condition,
    fold_noises,
    make_standard,
    penalty,
    triangularise,
    workspace,
)

NOISES_PER_CALL = 16  # more would save triangularisations, but every sub-step carries them all


@struct
class Kalman(Struct):
    transition: Transition
    observation: Observation
    work: Workspace
    size: int
    iterations: int
    law: Matrix  # rows: the whitened residuals, the state and, for smoothing, the previous z
    backup: Matrix
    units: Matrix  # unit directions for a leg's noises; see `unit_shift`
    packs_noises: bool  # whether each component has a noise to itself, so that one column can carry them all
    anchored: bool  # whether to linearise at `anchor` instead of at the mean
    anchor: Vector
    point: Matrix
    trial: Matrix  # rows: the whitened residuals, and z
    z: Vector
    best_z: Vector
    innovation: Vector


def place_start(problem: Problem, law: np.ndarray) -> None:
    """Make a filter's law the model's start."""
    state, start = law[problem.channels : problem.channels + problem.size], problem.model.start
    state[:, 0], state[:, 1 : 1 + problem.size], state[:, 1 + problem.size :] = start.mean, start.factor, 0


def kalman(problem: Problem, iterations: int = 1, smoothing: bool = False, noises: int | None = None) -> Kalman:
    """A filter at the model's start. `noises` asks for room to keep that many noises as columns of their own."""
    size, channels, steps_per_call = problem.size, problem.channels, problem.steps_per_call(NOISES_PER_CALL)
    rows, latent = size * (1 + smoothing), size + (noises or 0)
    is_one_step = noises is None and steps_per_call == 1 and problem.is_fixed_step and problem.is_affine_in_noise
    packs_noises = is_one_step and rows >= MANY_ROWS and problem.equations.noise_structure.has_own_noises
    noises = max(steps_per_call * problem.noises if noises is None else noises, size * packs_noises)
    columns = 2 + rows + noises
    law, units = block(channels + rows, columns), block(noises + 1, 2 * columns + 8)
    place_start(problem, law)
    units.reshape(-1)[columns :: units.shape[1] + 1] = 1
    return Kalman(
        transition=problem.transition("linearised", columns, steps_per_call),
        observation=problem.observation("linearised", columns),
        work=workspace(channels + max(rows, latent), columns, channels),
        size=size,
        iterations=iterations,
        law=law,
        backup=block(rows, columns),
        units=units,
        packs_noises=packs_noises,
        anchored=False,
        anchor=np.zeros(size),
        point=block(size, columns),
        trial=block(channels + latent, columns),
        z=np.zeros(latent),
        best_z=np.zeros(latent),
        innovation=np.zeros(channels),
    )


@inline
def unit_shift(kalman: Kalman, column: int) -> int:
    """Where a view of `units` must start for noise i to be the unit direction in `column` + i."""
    return 2 + len(kalman.backup) + len(kalman.units) - 1 - column


@inline
def _swap_in_anchor(state: np.ndarray, anchor: np.ndarray, column: int) -> None:
    """Linearise at the anchor, with the way from there to the mean as one more direction."""
    for i in range(len(state)):
        state[i, 0], state[i, column] = anchor[i], state[i, 0] - anchor[i]


@inline
def _fold_in(law: np.ndarray, column: int) -> None:
    """Follow the direction in `column`, which leads back to the mean."""
    for i in range(len(law)):
        law[i, 0], law[i, column] = law[i, 0] + law[i, column], 0.0


@inner
def predict(kalman: Kalman) -> bool:
    """Take the law through the planned interval, leaving it triangular. Returns False if it is too rough to follow.

    An anchor moves with it.
    """
    transition, size, width = kalman.transition, kalman.size, kalman.law.shape[1]
    law = rows_of(kalman.law, len(kalman.innovation), len(kalman.backup))
    state = rows_of(law, 0, size)
    make_standard(rows_of(law, size, len(law) - size))
    for i in range(size if kalman.anchored else 0):
        kalman.point[i, 0] = kalman.anchor[i]
    while attempt(transition, law, kalman.backup, width):
        for i in range(size if kalman.anchored else 0):
            kalman.anchor[i] = kalman.point[i, 0]
        done, used = 0, 1 + size
        while done < transition.substeps and transition.survived < 0:
            steps = min(transition.steps_per_call, transition.substeps - done)
            columns = used + (1 if kalman.packs_noises else steps * transition.noises)
            if kalman.anchored:
                _swap_in_anchor(state, kalman.anchor, columns)
            stride = 0 if kalman.packs_noises else kalman.units.shape[1]  # with none, every row is the first
            units = view(kalman.units, unit_shift(kalman, used), steps * transition.noises, stride)
            move(transition, state, units, columns + kalman.anchored, done, steps)
            if kalman.anchored:
                for i in range(size):
                    kalman.anchor[i] = state[i, 0]
                _fold_in(state, columns)
            if kalman.packs_noises:
                fold_noises(law, size, columns, kalman.work)
            else:
                triangularise(law, len(law), columns, kalman.work)
            done, used = done + steps, 1 + len(law)
    return not transition.has_underflowed


@inner
def _linearise(kalman: Kalman, columns: int, at_anchor: bool, is_first: bool) -> float:
    """Fill the residuals' rows, given that h's inputs depend on the first `columns`. Returns the misfit there."""
    observation, channels = kalman.observation, len(kalman.innovation)
    residuals, state = rows_of(kalman.law, 0, channels), rows_of(kalman.law, channels, kalman.size)
    fill(residuals, 0.0, residuals.shape[1])
    if at_anchor:
        copy(state, kalman.point, columns + 1)
        _swap_in_anchor(kalman.point, kalman.anchor, columns)
    measure(observation, kalman.point if at_anchor else state, residuals, columns + at_anchor)
    for i in range(channels if is_first else 0):
        kalman.innovation[i] = observation.y[i] - residuals[i, 0] - residuals[i, columns]
    whiten(observation, residuals, columns + at_anchor)
    misfit = 0.0
    for i in range(channels if at_anchor or kalman.iterations > 1 else 0):
        square = residuals[i, 0] ** 2
        misfit += penalty(square, observation.dof)
        if kalman.anchored and observation.dof < math.inf:  # reweighted least squares descends on Student's cost
            for column in range(columns + 1):
                residuals[i, column] *= math.sqrt((observation.dof + 1) / (observation.dof + square))
    if at_anchor:
        _fold_in(residuals, columns)
    return misfit


@inner
def _place_anchor(kalman: Kalman, z: np.ndarray) -> float:
    """Anchor at the state that z stands for, and return z's cost under the prior."""
    state, cost = rows_of(kalman.law, len(kalman.innovation), kalman.size), 0.0
    for i in range(len(state)):
        kalman.anchor[i] = state[i, 0]
        for j in range(len(z)):
            kalman.anchor[i] += state[i, 1 + j] * z[j]
    for j in range(len(z)):
        cost += z[j] ** 2 / 2
    return cost


@inner
def condition_z(kalman: Kalman, latent: int, dof: float) -> float:
    """Given residuals in the first rows of `trial`, leave there the law of the first `latent` components of z."""
    channels = len(kalman.innovation)
    make_standard(rows_of(kalman.trial, channels, latent))
    return condition(rows_of(kalman.trial, 0, channels + latent), channels, 1 + latent, dof, kalman.work)


@inner
def find_mode(kalman: Kalman, latent: int) -> bool:
    """Linearise h, at the posterior mode if there are iterations to find it. Returns False if h is not finite.

    Only the first `latent` components of z may affect h. Gauss–Newton steps that raise the cost are halved.
    """
    channels, z, best_z = len(kalman.innovation), kalman.z[:latent], kalman.best_z[:latent]
    residuals = rows_of(kalman.law, 0, channels)
    best, improved = _linearise(kalman, 1 + latent, kalman.anchored, True), True
    for j in range(latent):
        z[j] = 0.0
    for _ in range(kalman.iterations - 1):
        if improved:
            copy(residuals, rows_of(kalman.trial, 0, channels), residuals.shape[1])
            condition_z(kalman, latent, kalman.observation.dof)
        for j in range(latent):
            best_z[j] = z[j] if improved else best_z[j]
            z[j] = kalman.trial[channels + j, 0] if improved else (z[j] + best_z[j]) / 2
        cost = _place_anchor(kalman, z) + _linearise(kalman, 1 + latent, True, False)
        if abs(cost - best) <= 1e-12 * (1 + best):
            improved = True
            break
        improved, best = cost < best, cost if cost < best else best
    if not improved:
        for j in range(latent):
            z[j] = best_z[j]
        _place_anchor(kalman, z)
        _linearise(kalman, 1 + latent, True, False)
    return all_finite(residuals, 1 + latent)
