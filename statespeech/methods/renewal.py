"""Renew, after resampling, the components whose noise is too weak to part a particle from its copies.

Constants and slow components would otherwise be left with a few repeated values. They are drawn toward their mean
given the other components, and blurred by as much, which keeps the cloud's covariance (Liu and West 2001).
"""

import math

import numpy as np

from statespeech.kernels.blocks import add_product
from statespeech.kernels.gaussian import cholesky, solve_lower
from statespeech.kernels.jit import inline, inner
from statespeech.kernels.memory import page, rows_of
from statespeech.kernels.random import Normals, draw
from statespeech.kernels.simd import LANES, load, store
from statespeech.kernels.structs import Integers, Matrix, Struct, Vector, struct
from statespeech.kernels.weighted import Moments
from statespeech.methods.cloud import Cloud
from statespeech.model.equations import Equations

ENOUGH_NOISE = 10.0  # between resamplings, as a share of a component's variance, times the number of particles
WIDENING = 3.0  # over the effective sample size: with this much more variance, the spread covers the error
PAIRS, NEAREST = 240, 24
NEAREST_GAP = 0.178  # the gap that a tenth of pairs lie within, for a standard normal law


@struct
class Renewal(Struct):
    rates: Vector  # of each component's own noise; empty if nothing is ever renewed
    has_constants: bool
    per_sample: bool  # whether the rates are for a sample, not for unit time
    elapsed: float  # since the last resampling
    is_due: bool
    nearest: Vector
    order: Integers  # the components, with those to be renewed last
    factor: Matrix
    column: Vector
    pull: Matrix
    blur: Matrix


def renewal(equations: Equations, is_wanted: bool) -> Renewal:
    size = equations.size * is_wanted
    return Renewal(
        rates=equations.stirring.rates[:size].copy(),
        has_constants=is_wanted and equations.stirring.has_frozen_doubt,
        per_sample=equations.discrete,
        elapsed=0.0,
        is_due=False,
        nearest=np.zeros(NEAREST),
        order=np.zeros(size, np.int64),
        factor=np.zeros((size, size)),
        column=np.zeros(size),
        pull=np.zeros((size, size)),
        blur=np.zeros((size, size)),
    )


@inline
def pass_time(renewal: Renewal, span: float) -> None:
    renewal.elapsed += 1.0 if renewal.per_sample and span else span


@inline
def _particle(cloud: Cloud, component: int, share: float) -> float:
    """The particle in the slot that lies this far round the resampled cloud."""
    return page(cloud.x, cloud.old)[component, cloud.ancestors[int(share % 1 * cloud.count)]]


@inner
def _spread_within_peaks(cloud: Cloud, component: int, nearest: np.ndarray) -> float:
    """A standard deviation from the closest tenth of some pairs, which the distance between peaks does not enter."""
    for rank in range(NEAREST):
        nearest[rank] = math.inf
    for pair in range(1, PAIRS + 1):  # multiples of two irrational numbers scatter the pairs evenly
        gap = abs(_particle(cloud, component, pair * 0.754878) - _particle(cloud, component, pair * 0.569840))
        for rank in range(NEAREST if gap < nearest[-1] else 0):
            nearest[rank], gap = min(gap, nearest[rank]), max(gap, nearest[rank])
    return nearest[-1] / NEAREST_GAP


@inner
def _choose(renewal: Renewal, cloud: Cloud, cov: np.ndarray) -> int:
    """Fill `order`, and return how many components are to be left alone."""
    size, kept, is_due = len(renewal.rates), 0, renewal.has_constants
    for i in range(size):
        rate, scale = renewal.rates[i], math.sqrt(cov[i, i])
        needed = math.sqrt(rate * renewal.elapsed * cloud.count / ENOUGH_NOISE) if renewal.elapsed else math.inf
        if rate and needed < scale:
            scale = _spread_within_peaks(cloud, i, renewal.nearest)
        if rate and needed >= scale:
            renewal.order[kept], kept = i, kept + 1
        else:
            renewal.order[size - 1 - (i - kept)], is_due = i, is_due or rate > 0
    return kept if is_due else size


@inner
def _narrowing(renewal: Renewal, cloud: Cloud, cov: np.ndarray, kept: int) -> float:
    """One, or if there are several peaks, their width as a share of the whole, so that the blur stays within each."""
    share = 1.0
    for i in range(kept, len(renewal.order)):
        component, spread = renewal.order[i], renewal.factor[i, i]
        if spread > 1e-6 * math.sqrt(cov[component, component]):
            share = min(share, _spread_within_peaks(cloud, component, renewal.nearest) / spread)
    return 1.0 if share > 0.5 else share / 2  # at most half of the pairs then share a peak


@inner
def plan(renewal: Renewal, cloud: Cloud, cov: np.ndarray, ess: float) -> None:
    """Decide how to renew a cloud that had this covariance and effective size, and has just been resampled."""
    order, factor, column, size = renewal.order, renewal.factor, renewal.column, len(renewal.rates)
    kept = _choose(renewal, cloud, cov)
    renewal.elapsed, renewal.is_due = 0.0, kept < size
    if not renewal.is_due:
        return
    for i in range(size):
        for j in range(size):
            factor[i, j] = cov[order[i], order[j]]
    cholesky(factor, factor)
    narrowing = _narrowing(renewal, cloud, cov, kept)
    width = narrowing * min((4 / (cloud.count * (size + 2))) ** (1 / (size + 4)), 1.0)  # Silverman's rule
    # Each resampling loses a little variance and adds a little error, neither of which such a component forgets.
    shrink, blur = math.sqrt(1 - width**2), math.sqrt(width**2 + narrowing**2 * WIDENING / max(ess, 20))
    for j in range(size):
        for i in range(size):
            column[i] = 1.0 if i == j else 0.0
        solve_lower(factor, column)
        for i in range(size):
            residual = 0.0
            for k in range(kept, i + 1):
                residual += factor[i, k] * column[k]
            renewal.pull[order[i], order[j]] = (shrink - 1) * residual
            renewal.blur[order[i], j] = blur * factor[i, j] if j >= kept else 0.0


@inner
def renew(renewal: Renewal, law: Moments, x: np.ndarray, source: Normals, count: int) -> None:
    deviations = rows_of(law.scratch, 0, len(x))
    for i in range(len(x)):
        for lane in range(0, count, LANES):
            store(deviations, i, lane, load(x, i, lane) - law.mean[i])
    add_product(renewal.pull, deviations, x, count)
    add_product(renewal.blur, draw(source, len(x), count), x, count)
