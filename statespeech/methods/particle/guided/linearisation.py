"""Laplace's approximation to the law of the noise, given the samples of a window.

The state at each sample is a function of standard normals z: d that place the parent within a Gaussian fit to the
particles, and then the noise of each interval. Gauss–Newton steps find a mode, the z of least ½ |z|² + ½ |r(z)|²,
where r are the whitened residuals. Student's t noise is met by iteratively reweighted least squares.
"""

import math

import numpy as np

from statespeech.kernels import Block, Struct, Vector, Zeros, inline, inner, rows_of
from statespeech.kernels.blocks import add_scaled, all_finite, copy, dot, fill
from statespeech.kernels.elementwise import combine
from statespeech.kernels.gaussian import Workspace, cholesky, condition, penalty, workspace
from statespeech.kernels.least_squares import Ridge, factorise
from statespeech.methods.particle.guided.forward_model import ForwardModel, evaluate
from statespeech.methods.particle.window import Window

MOST_ITERATIONS = 60
CONVERGED = 0.01  # a fall in the cost that is not worth another step


class Linearisation(Struct):
    forward: ForwardModel
    ridge: Ridge
    work: Workspace
    is_linear: bool  # whether the residuals are affine in z, and Gaussian
    mean = Zeros("d")  # of the parents
    factor = Block("d, d")
    z = Block("1, d + r")
    best = Block("1, d + r")  # the best z so far
    x = Block("d, 1 + d + r")  # this and the next two have their value at z, and then its derivatives along z
    noise = Block("r, 1 + d + r")
    residuals = Block("m, 1 + d + r")
    scratch = Block("m, 1 + d + r")
    weights: Vector  # that multiply the residuals: below one for an outlier
    is_exact: bool = False  # whether the law of z is Gaussian too
    first: int = 0  # the window's first row that is in use
    seen: int = 0  # how many residuals the rows have
    latent: int = 0  # the length of z


def linearisation(sizes: dict[str, int], forward: ForwardModel, is_linear: bool) -> Linearisation:
    seen, latent = sizes["m"], sizes["d"] + sizes["r"]
    ridge, work = Ridge(seen=seen, latent=latent, most=min(seen, latent)), workspace(seen, 1 + latent, seen)
    return Linearisation(sizes, forward=forward, ridge=ridge, work=work, is_linear=is_linear, weights=np.ones(seen))


@inline
def has_stand_in(model: Linearisation, window: Window) -> bool:
    """Whether the rows in use begin at an x0 that is not Gaussian."""
    return window.samples.index + model.first == 0 and model.forward.log_ratio.is_set


@inner
def set_parents(model: Linearisation, window: Window, first: int, mean: np.ndarray, cov: np.ndarray) -> None:
    """Work on the window's rows from `first` on, before which the particles had this mean and covariance."""
    model.first = first
    model.is_exact = model.is_linear and not has_stand_in(model, window)
    model.seen = window.residuals_before[window.rows] - window.residuals_before[first]
    model.latent = len(mean) + window.noises_before[window.rows] - window.noises_before[first]
    cholesky(cov, model.factor)
    for i in range(len(mean)):
        model.mean[i] = mean[i]


@inner
def _linearise(model: Linearisation, window: Window) -> float:
    """Fill `x` and `residuals` at z, with the residuals' column 0 carried back to z = 0. Returns the cost at z."""
    x, z, latent = model.x, model.z, model.latent
    noise = rows_of(model.noise, 0, latent - len(x))
    residuals = rows_of(model.residuals, 0, model.seen)
    fill(x, 0.0, 1 + latent)
    for i in range(len(x)):
        x[i, 0] = model.mean[i]
        for j in range(i + 1):
            x[i, 0] += model.factor[i, j] * z[0, j]
            x[i, 1 + j] = model.factor[i, j]
    for j in range(len(noise)):
        noise[j, 0] = z[0, len(x) + j]
        noise[j, 1 + len(x) + j] = 1.0
    constant = evaluate(model.forward, window, model.first, x, noise, residuals, 1 + latent)
    cost = dot(z, 0, z, 0, latent) / 2
    if model.forward.observation.is_heteroscedastic:  # or else it is the same for every z
        cost -= constant
    for i in range(model.seen):
        cost += penalty(residuals[i, 0] ** 2, model.forward.observation.dof)
        for j in range(latent):
            residuals[i, 0] -= residuals[i, 1 + j] * z[0, j]
    return cost if all_finite(residuals, 1 + latent) and all_finite(x, 1 + latent) else math.inf


@inner
def _weighted_rows(model: Linearisation, top: int, end: int, left: int) -> None:
    """Fill `scratch` with the weighted residuals from `top` to `end`, less their first `left` columns."""
    fill(rows_of(model.scratch, 0, end - top), 0.0, 2 + model.latent - max(left, 1))
    for i in range(top, end):
        for j in range(left, 1 + model.latent):
            model.scratch[i - top, j - left] = model.residuals[i, j] * model.weights[i]


@inner
def log_evidence(model: Linearisation, top: int, end: int, split: int, fixed: int, scale: float) -> float:
    """Of the linearised residuals from `top` to `end`, less the noise's constant.

    In those from `split` on, the constant and the slopes along z's first `fixed` components are multiplied by `scale`.
    """
    _weighted_rows(model, top, end, 0)
    for i in range(split, end):
        for j in range(1 + fixed):
            model.scratch[i - top, j] *= scale
    return condition(rows_of(model.scratch, 0, end - top), end - top, 1 + model.latent, math.inf, model.work)


@inner
def log_relative_ess(model: Linearisation, split: int, fixed: int) -> float:
    """log E[w]² / E[w²] for Gaussian parents, under the optimal proposal.

    The parents have taken in the residuals before `split`, and have fixed z's first `fixed` components.
    """
    whole = log_evidence(model, 0, model.seen, model.seen, 0, 1.0)
    earlier = log_evidence(model, 0, split, split, 0, 1.0)
    # w² is the evidence of two copies of the sample, whose sum and difference are independent.
    summed = log_evidence(model, 0, model.seen, split, fixed, math.sqrt(2))
    return 2 * whole - earlier - summed - log_evidence(model, split, model.seen, split, fixed, 0.0)


@inner
def factorise_slopes(model: Linearisation, fixed: int) -> None:
    """Fill `ridge` from the weighted residuals' slopes along z, less its first `fixed` components."""
    _weighted_rows(model, 0, model.seen, 1 + fixed)
    factorise(model.ridge, rows_of(model.scratch, 0, model.seen), model.latent - fixed)


@inner
def _gauss_newton_step(model: Linearisation) -> None:
    """Move z to the least cost of the linearised model."""
    ridge, seen = model.ridge, model.seen
    if model.forward.observation.dof < math.inf:
        for i in range(seen):
            model.weights[i] = 1.0
        _weighted_rows(model, 0, seen, 0)
        condition(rows_of(model.scratch, 0, seen), seen, 1 + model.latent, model.forward.observation.dof, model.work)
        for i in range(seen):
            model.weights[i] = model.work.noises[i] ** -0.5
    factorise_slopes(model, 0)
    fill(model.z, 0.0, model.z.shape[1])
    for k in range(ridge.rank):
        step = 0.0
        for i in range(seen):
            step -= ridge.whitener[k, i] * model.residuals[i, 0] * model.weights[i]
        for j in range(k + 1):
            add_scaled(rows_of(ridge.basis, j, 1), step * ridge.whitener[k, seen + j], model.z, model.latent)


@inner
def find_mode(model: Linearisation, window: Window) -> float:
    """Take z to a mode, halving steps that raise the cost. Returns the cost there, or infinity if it fails."""
    least = cost = _linearise(model, window)
    if model.is_exact or least == math.inf:
        return least
    for _ in range(MOST_ITERATIONS):
        if cost <= least:
            copy(model.z, model.best, model.z.shape[1])
            _gauss_newton_step(model)
        else:
            combine(0.5, model.z, 0.5, model.best, model.z, model.latent)
        cost = _linearise(model, window)
        if abs(cost - least) < CONVERGED:
            return cost
        least = min(least, cost)
    if cost > least:
        copy(model.best, model.z, model.z.shape[1])
        _linearise(model, window)
    return least
