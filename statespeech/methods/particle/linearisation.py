"""Gaussian approximations to the law of the noise, given the samples of a window: one for each peak.

The state at each sample is a function of standard normals z: d that place the parent in its cloud, then the controls,
which are the start's normals and the sums of the noise over each piece of each interval. Gauss–Newton steps find the z
of least ½ |z|² + ½ |r(z)|², where r are the whitened residuals.
"""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, measure, set_observation, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.propagation import follow
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import Transition, begin_interval, plan
from statespeech.kernels import LANES, Matrix, Struct, Vector, block, inline, inner, rows_of, struct, unset
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.blocks import add_scaled, all_finite, copy, dot, fill, within
from statespeech.kernels.gaussian import Workspace, cholesky, condition, penalty, workspace
from statespeech.kernels.least_squares import orthonormalise
from statespeech.methods.particle.start import Start, place
from statespeech.methods.particle.window import BASE, CONTROLS, PIECES, RESIDUALS, SPLITS, Window, plan_of

MOST_ITERATIONS = 60
SETTLED = 0.01  # a fall in the cost that is not worth another step


@struct
class Crossing(Struct):
    """What takes a block through rows of a window."""

    transition: Transition
    observation: Observation
    start: Start


def crossing(problem: Problem, mode: str, lanes: int, start: Start) -> Crossing:
    return Crossing(
        transition=problem.transition(mode, lanes, 1, is_random=mode != "linearised"),
        observation=problem.observation(mode, lanes),
        start=start,
    )


@inner
def cross_row(crossing: Crossing, window: Window, row: int, x: np.ndarray, controls: np.ndarray, count: int) -> None:
    """Take x through the interval that ends at this row, whose controls come first."""
    transition = crossing.transition
    if window.samples.index + row == 0:
        place(crossing.start, x, controls, transition.linearised, count)
        return
    begin_interval(transition, window.samples, row)
    plan(transition, plan_of(window, row, BASE), plan_of(window, row, SPLITS))
    follow(transition, x, controls, plan_of(window, row, PIECES), count)
    error_ratio(transition)  # the filter has settled the sub-steps, so this only clears the record


@inner
def cross(
    crossing: Crossing, window: Window, first: int, x: np.ndarray, controls: np.ndarray, out: np.ndarray, count: int
) -> float:
    """Take x through the rows from `first` on, and write their whitened residuals. Returns the densities' constant."""
    observation, constant = crossing.observation, 0.0
    for row in range(first, window.rows):
        skipped = plan_of(window, row, CONTROLS) - plan_of(window, first, CONTROLS)
        cross_row(crossing, window, row, x, rows_of(controls, skipped, len(controls) - skipped), count)
        top, end = plan_of(window, row, RESIDUALS), plan_of(window, row + 1, RESIDUALS)
        if end > top:
            residuals = rows_of(out, top - plan_of(window, first, RESIDUALS), end - top)
            set_observation(observation, window.samples, row)
            measure(observation, x, residuals, count)
            whiten(observation, residuals, count)
            constant += observation.constant
    return constant


@struct
class Fit(Struct):
    """For residuals that change by J z: the few directions in z that they see, and the law of the coordinates there.

    With z = basisᵀ a + the rest, the coordinates' precision is I + (J basisᵀ)ᵀ (J basisᵀ) = Cᵀ C.
    """

    basis: Matrix
    root: Matrix  # C
    whitener: Matrix  # C⁻ᵀ [(J basisᵀ)ᵀ | I], which turns [residuals | a] into minus the whitened Gauss–Newton step
    system: Matrix
    rank: int = unset()


def fit(residuals: int, columns: int) -> Fit:
    rank = min(residuals, columns)
    return Fit(
        basis=block(rank + 1, columns),
        root=block(rank, rank),
        whitener=block(rank + 1, residuals + rank),
        system=block(rank, residuals + rank),
    )


@inner
def refit(fit: Fit, slopes: np.ndarray, columns: int) -> None:
    residuals = len(slopes)
    rank = fit.rank = orthonormalise(slopes, columns, fit.basis, fit.system)
    for i in range(rank):
        for j in range(residuals, (residuals + rank + LANES - 1) & -LANES):
            fit.system[i, j] = j == residuals + i
    orthonormalise(rows_of(fit.system, 0, rank), residuals + rank, fit.whitener, fit.root)


@struct
class Linearisation(Struct):
    crossing: Crossing
    fit: Fit
    work: Workspace
    is_linear: bool  # whether the residuals are affine in z, and Gaussian
    mean: Vector  # of the parents
    factor: Matrix
    x: Matrix  # this and the next two have the point z in column 0, and then the derivatives along it
    controls: Matrix
    residuals: Matrix
    slopes: Matrix
    scratch: Matrix
    trust: Vector  # in each residual: below one for an outlier, which makes heavy-tailed noise Gaussian
    points: Matrix  # z, and the best z so far
    is_exact: bool = unset()  # whether the law of z is Gaussian too
    first: int = unset()  # the window's first row that is in use
    seen: int = unset()  # how many residuals the rows have
    latent: int = unset()  # the length of z


def linearisation(problem: Problem, window: Window, start: Start) -> Linearisation:
    size, seen, latent = problem.size, window.most_residuals, problem.size + window.most_controls
    controls = block(window.most_controls, 1 + latent)
    controls[:, 1 + size :][np.diag_indices(window.most_controls)] = 1
    return Linearisation(
        crossing=crossing(problem, "linearised", 1 + latent, start),
        fit=fit(seen, latent),
        work=workspace(seen, 1 + latent, seen),
        is_linear=problem.equations.is_linear_gaussian,
        mean=np.zeros(size),
        factor=block(size, size),
        x=block(size, 1 + latent),
        controls=controls,
        residuals=block(seen, 1 + latent),
        slopes=block(seen, latent),
        scratch=block(seen, 1 + latent),
        trust=np.ones(seen),
        points=block(2, latent),
    )


@inline
def is_reweighted(model: Linearisation, window: Window) -> bool:
    """Whether the rows in use begin at a start that is not Gaussian."""
    return window.samples.index + model.first == 0 and model.crossing.start.log_density.is_set


@inner
def set_parents(model: Linearisation, window: Window, first: int, mean: np.ndarray, cov: np.ndarray) -> None:
    """Work on the window's rows from `first` on, before which the particles had this mean and covariance."""
    model.first = first
    model.is_exact = model.is_linear and not is_reweighted(model, window)
    model.seen = plan_of(window, window.rows, RESIDUALS) - plan_of(window, first, RESIDUALS)
    model.latent = len(mean) + plan_of(window, window.rows, CONTROLS) - plan_of(window, first, CONTROLS)
    cholesky(cov, model.factor)
    for i in range(len(mean)):
        model.mean[i] = mean[i]


@inner
def _linearise(model: Linearisation, window: Window, z: np.ndarray) -> float:
    """Fill `x` and `residuals` at z, with the residuals' column 0 carried back to z = 0. Returns the cost at z."""
    x, size, latent, residuals = model.x, len(model.mean), model.latent, rows_of(model.residuals, 0, model.seen)
    fill(x, 0.0, 1 + latent)
    for i in range(size):
        x[i, 0] = model.mean[i]
        for j in range(i + 1):
            x[i, 0] += model.factor[i, j] * z[0, j]
            x[i, 1 + j] = model.factor[i, j]
    for j in range(latent - size):
        model.controls[j, 0] = z[0, size + j]
    cross(model.crossing, window, model.first, x, rows_of(model.controls, 0, latent - size), residuals, 1 + latent)
    cost = dot(z, 0, z, 0, latent) / 2
    for i in range(model.seen):
        cost += penalty(residuals[i, 0] ** 2, model.crossing.observation.dof)
        for j in range(latent):
            residuals[i, 0] -= residuals[i, 1 + j] * z[0, j]
    return cost if all_finite(residuals, 1 + latent) and all_finite(x, 1 + latent) else math.inf


@inner
def log_evidence(model: Linearisation, top: int, end: int, split: int, steerable: int, scale: float) -> float:
    """Of the linearised residuals from `top` to `end`, less the noise's constant.

    In those from `split` on, whatever comes before z's component `steerable` is first multiplied by `scale`.
    """
    rows = rows_of(model.scratch, 0, end - top)
    fill(rows, 0.0, 1 + model.latent)
    for i in range(top, end):
        for j in range(1 + model.latent):
            factor = scale if i >= split and j <= steerable else 1.0
            rows[i - top, j] = model.residuals[i, j] * model.trust[i] * factor
    return condition(rows, len(rows), 1 + model.latent, math.inf, model.work)


@inner
def log_share(model: Linearisation, split: int, steerable: int) -> float:
    """The share of Gaussian parents that would stay effective, E[w]² / E[w²], under the best proposal.

    The parents have taken in the residuals before `split`, and only z from `steerable` on is left to propose.
    """
    seen = model.seen
    whole, earlier = log_evidence(model, 0, seen, seen, 0, 1.0), log_evidence(model, 0, split, seen, 0, 1.0)
    # w² is the evidence of two copies of the sample, whose sum and difference are independent.
    summed = log_evidence(model, 0, seen, split, steerable, math.sqrt(2))
    return 2 * whole - earlier - summed - log_evidence(model, split, seen, split, steerable, 0.0)


@inner
def take_slopes(model: Linearisation, start: int) -> None:
    """Fill `slopes` with the trusted residuals' slopes along z, from its component `start` on."""
    slopes, columns = model.slopes, model.latent - start
    fill(rows_of(slopes, 0, model.seen), 0.0, columns + 1)
    for i in range(model.seen):
        for j in range(columns):
            slopes[i, j] = model.residuals[i, 1 + start + j] * model.trust[i]


@inner
def _solve(model: Linearisation, z: np.ndarray) -> None:
    """Write the z of least cost in the linearised model."""
    fit, seen, dof = model.fit, model.seen, model.crossing.observation.dof
    if dof < math.inf:
        for i in range(seen):
            for lane in range(0, 1 + model.latent, LANES):
                store(model.scratch, i, lane, within(load(model.residuals, i, lane), lane, 0, 1 + model.latent))
        condition(rows_of(model.scratch, 0, seen), seen, 1 + model.latent, dof, model.work)
        for i in range(seen):
            model.trust[i] = model.work.noises[i] ** -0.5
    take_slopes(model, 0)
    refit(fit, rows_of(model.slopes, 0, seen), model.latent)
    fill(z, 0.0, z.shape[1])
    for k in range(fit.rank):
        pull = 0.0
        for i in range(seen):
            pull -= fit.whitener[k, i] * model.residuals[i, 0] * model.trust[i]
        for j in range(k + 1):
            add_scaled(rows_of(fit.basis, j, 1), pull * fit.whitener[k, seen + j], z, model.latent)


@inner
def descend(model: Linearisation, window: Window) -> float:
    """From the z in the first of `points`, which it leaves at the peak. Returns the cost there; infinite if it fails.

    Steps that raise the cost are halved.
    """
    z, best = rows_of(model.points, 0, 1), rows_of(model.points, 1, 1)
    least = cost = _linearise(model, window, z)
    if model.is_exact or least == math.inf:
        return least
    for _ in range(MOST_ITERATIONS):
        if cost <= least:
            copy(z, best, z.shape[1])
            _solve(model, z)
        else:
            for j in range(model.latent):
                z[0, j] = (z[0, j] + best[0, j]) / 2
        cost = _linearise(model, window, z)
        if abs(cost - least) < SETTLED:
            return cost
        least = min(least, cost)
    if cost > least:
        copy(best, z, z.shape[1])
        _linearise(model, window, z)
    return least
