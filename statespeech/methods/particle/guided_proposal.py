"""The default proposal, which steers each particle's noise toward the samples (Doucet, Godsill and Andrieu 2000).

Only a few directions of the noise change the residuals. A particle draws the others from the model, finds its own best
coordinates along those few by Gauss–Newton steps with the peak's slopes, and draws them from a Gaussian law there. For
a linear model that is the optimal proposal. For any other, two things keep it safe:

- Every parent also has an unsteered child. The two are weighed as draws from the mixture of both laws (Hesterberg
  1995), and one is kept, so what the linearisation misses is not lost.
- Each peak has its own pair of children, which count only where that peak is the nearest.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import (
    LANES,
    Integers,
    Matrices,
    Matrix,
    Struct,
    Vector,
    block,
    inner,
    page,
    rows_of,
    struct,
    unset,
)
from statespeech.kernels._numba.simd import load, splat, store, total, where
from statespeech.kernels.blocks import add_product, add_scaled, copy, fill, multiply
from statespeech.kernels.maths import log1p, log_add
from statespeech.kernels.random import Normals, draw, normals
from statespeech.kernels.weighted import keep_one
from statespeech.methods.particle.linearisation import (
    Crossing,
    Linearisation,
    cross,
    crossing,
    descend,
    is_reweighted,
    linearisation,
    log_evidence,
    refit,
    take_slopes,
)
from statespeech.methods.particle.start import stand_in
from statespeech.methods.particle.window import Window

MOST_PEAKS, SCOUTS = 4, 32
FAINT = 15.0  # how far a peak's log evidence may lie below the best one's
MOST_ITERATIONS = 6
UNSETTLED = 0.1  # the square of a whitened step that is worth another


@struct
class Peaks(Struct):
    """For each peak, the matrices of a `Fit` to the controls alone, in the forms that multiply blocks."""

    ranks: Integers
    evidences: Vector
    log_roots: Vector  # log det C
    states: Matrix  # at the window's end
    points: Matrix  # z
    coordinates: Matrix  # a
    trusts: Matrix
    bases: Matrices
    spans: Matrices  # the bases, transposed
    roots: Matrices
    spreads: Matrices  # C⁻¹
    whiteners: Matrices
    scales: Vector  # one over the spread of each state, in which a peak is the nearest
    count: int = unset()


@struct
class Guide(Struct):
    model: Linearisation
    crossing: Crossing
    peaks: Peaks
    normals: Normals
    parents: Matrix
    child: Matrix  # its state, then its controls
    drawn: Matrix  # the unsteered child's controls
    residuals: Matrix  # then the coordinates
    own: Matrices  # the unsteered child's coordinates, and two blocks to work in
    logs: Matrix  # a child's log weights
    iterations: int = unset()


def guide(problem: Problem, window: Window, lanes: int, is_steerable: bool) -> Guide:
    size, seen, controls, lanes = problem.size, window.most_residuals, window.most_controls, max(lanes, SCOUTS)
    rank, start = min(seen, controls), stand_in(problem, lanes, is_steerable)
    peaks = Peaks(
        ranks=np.zeros(MOST_PEAKS, np.int64),
        evidences=np.zeros(MOST_PEAKS),
        log_roots=np.zeros(MOST_PEAKS),
        states=np.zeros((MOST_PEAKS, size)),
        points=np.zeros((MOST_PEAKS, size + controls)),
        coordinates=np.zeros((MOST_PEAKS, rank)),
        trusts=np.zeros((MOST_PEAKS, seen)),
        bases=block(MOST_PEAKS, rank, controls),
        spans=block(MOST_PEAKS, controls, rank),
        roots=block(MOST_PEAKS, rank, rank),
        spreads=block(MOST_PEAKS, rank, rank),
        whiteners=block(MOST_PEAKS, rank, seen + rank),
        scales=np.zeros(size),
    )
    return Guide(
        model=linearisation(problem, window, start),
        crossing=crossing(problem, "float32", lanes, start),
        peaks=peaks,
        normals=normals(0, (size + controls + 2) * lanes),
        parents=block(size, lanes + 1),
        child=block(size + controls, lanes + 1),
        drawn=block(controls, lanes + 1),
        residuals=block(seen + rank, lanes + 1),
        own=block(3, rank, lanes + 1),
        logs=block(1, lanes + 1),
    )


@inner
def _store_peak(guide: Guide, slot: int, evidence: float) -> None:
    model, peaks, fit, size = guide.model, guide.peaks, guide.model.fit, len(guide.parents)
    seen, controls = model.seen, model.latent - size
    take_slopes(model, size)
    refit(fit, rows_of(model.slopes, 0, seen), controls)
    peaks.ranks[slot], peaks.evidences[slot], peaks.log_roots[slot] = fit.rank, evidence, 0.0
    for i in range(size):
        peaks.states[slot, i] = model.x[i, 0]
    for j in range(model.latent):
        peaks.points[slot, j] = model.points[0, j]
    for i in range(seen):
        peaks.trusts[slot, i] = model.trust[i]
    copy(fit.root, rows_of(page(peaks.roots, slot), 0, fit.rank), fit.rank)
    copy(fit.whitener, rows_of(page(peaks.whiteners, slot), 0, fit.rank), seen + fit.rank)
    for k in range(fit.rank):
        peaks.log_roots[slot] += math.log(fit.root[k, k])
        peaks.coordinates[slot, k] = 0.0
        for j in range(controls):
            peaks.bases[slot, k, j] = peaks.spans[slot, j, k] = fit.basis[k, j]
            peaks.coordinates[slot, k] += fit.basis[k, j] * model.points[0, size + j]
        for j in range(fit.rank):
            peaks.spreads[slot, j, k] = fit.whitener[k, seen + j]


@inner
def _is_at_peak(guide: Guide, peak: int) -> bool:
    """Whether the model's z is near it, as both the prior and the samples measure distance."""
    model, peaks, by_prior, by_samples = guide.model, guide.peaks, 0.0, 0.0
    for i in range(len(peaks.scales)):
        by_prior += ((model.x[i, 0] - peaks.states[peak, i]) * peaks.scales[i]) ** 2
    for i in range(model.seen):
        change = 0.0
        for j in range(model.latent):
            change += model.residuals[i, 1 + j] * (model.points[0, j] - peaks.points[peak, j])
        by_samples += change**2
    return by_prior < 0.01 and by_samples < 9


@inner
def _add_peak(guide: Guide, window: Window) -> bool:
    """Descend from the model's z. Returns whether that led to a new peak, which takes the place of a fainter one."""
    model, peaks = guide.model, guide.peaks
    if descend(model, window) == math.inf:
        return False
    for i in range(0 if peaks.count else len(peaks.scales)):
        variance = 0.0
        for j in range(model.latent):
            variance += model.x[i, 1 + j] ** 2
        peaks.scales[i] = variance**-0.5 if variance > 0 else 0.0
    evidence, slot = 0.0 if model.is_exact else log_evidence(model, 0, model.seen, model.seen, 0, 1.0), peaks.count
    for other in range(peaks.count):
        if _is_at_peak(guide, other) or evidence < peaks.evidences[other] - FAINT:
            return False
        slot = other if peaks.evidences[other] < evidence - FAINT else slot
    if slot == MOST_PEAKS:
        return False
    _store_peak(guide, slot, evidence)
    peaks.count = max(peaks.count, slot + 1)
    return True


@inner
def _rank_scouts(guide: Guide, z: np.ndarray, ranks: np.ndarray) -> None:
    """By their misfit over the latest linearisation's miss. One whose residuals that foretells is out for good."""
    model = guide.model
    for lane in range(0, SCOUTS, LANES):
        surprise = misfit = splat(0.0)
        for i in range(model.seen):
            miss = load(guide.residuals, i, lane) - model.residuals[i, 0]
            for j in range(model.latent):
                miss -= model.residuals[i, 1 + j] * load(z, j, lane)
            surprise += miss * miss
            misfit += load(guide.residuals, i, lane) * load(guide.residuals, i, lane)
        is_open = (surprise > misfit + 9) & (load(ranks, 0, lane) < math.inf)
        store(ranks, 0, lane, where(is_open, misfit / surprise, math.inf))


@inner
def find_peaks(guide: Guide, window: Window, most_failures: int) -> bool:
    """Descend from the prior's mean, and then from the best scouts that no peak explains (Bornkamp 2011).

    Returns whether there is any peak. The model is left linearised at one of them.
    """
    model, size, ranks = guide.model, len(guide.parents), guide.logs
    fill(model.points, 0.0, model.points.shape[1])
    guide.peaks.count, guide.iterations = 0, 1
    is_found = _add_peak(guide, window)
    if model.is_exact:
        return is_found
    z, x = draw(guide.normals, model.latent, SCOUTS), rows_of(guide.child, 0, size)
    for i in range(size):
        fill(rows_of(x, i, 1), model.mean[i], SCOUTS)
        for scout in range(SCOUTS // 2):  # a minor peak of the parents lies far out in their Gaussian outline
            z[i, scout] *= 2.5
    add_product(model.factor, rows_of(z, 0, size), x, SCOUTS)
    cross(guide.crossing, window, model.first, x, rows_of(z, size, model.latent - size), guide.residuals, SCOUTS)
    for lane in range(0, SCOUTS, LANES):
        squares = splat(0.0)
        for i in range(model.seen):
            squares += load(guide.residuals, i, lane) * load(guide.residuals, i, lane)
        store(ranks, 0, lane, squares)
    failures = 0
    for _ in range(MOST_PEAKS + most_failures):
        if is_found:
            _rank_scouts(guide, z, ranks)
        best = 0
        for scout in range(SCOUTS):
            best = scout if ranks[0, scout] < ranks[0, best] or math.isnan(ranks[0, best]) else best
        if not ranks[0, best] < math.inf or failures == most_failures:
            break
        ranks[0, best] = math.inf
        for j in range(model.latent):
            model.points[0, j] = z[j, best]
        is_found = _add_peak(guide, window)
        failures += not is_found
    return guide.peaks.count > 0


@inner
def _bear(guide: Guide, window: Window, peak: int, coordinates: np.ndarray, count: int) -> float:
    """Make the child whose controls have these coordinates, and its residuals. Returns their densities' constant."""
    size, change = len(guide.parents), rows_of(page(guide.own, 1), 0, len(coordinates))
    x, controls = rows_of(guide.child, 0, size), rows_of(guide.child, size, guide.model.latent - size)
    copy(coordinates, change, count)
    add_scaled(page(guide.own, 0), -1.0, change, count)
    copy(guide.drawn, controls, count)
    add_product(page(guide.peaks.spans, peak), change, controls, count)
    copy(guide.parents, x, count)
    return cross(guide.crossing, window, guide.model.first, x, controls, guide.residuals, count)


@inner
def _step_coordinates(guide: Guide, window: Window, peak: int, count: int) -> float:
    """One Gauss–Newton step in every lane. Returns the share of the lanes that it moved far."""
    peaks, seen, rank = guide.peaks, guide.model.seen, guide.peaks.ranks[peak]
    coordinates, step = rows_of(guide.residuals, seen, rank), rows_of(page(guide.own, 1), 0, rank)
    _bear(guide, window, peak, coordinates, count)
    for i in range(seen if guide.crossing.observation.dof < math.inf else 0):
        for lane in range(0, count, LANES):
            store(guide.residuals, i, lane, load(guide.residuals, i, lane) * peaks.trusts[peak, i])
    multiply(page(peaks.whiteners, peak), rows_of(guide.residuals, 0, seen + rank), step, count)
    moved = splat(0.0)
    for lane in range(0, count, LANES):
        square = splat(0.0)
        for k in range(rank):
            square += load(step, k, lane) * load(step, k, lane)
        for k in range(rank):
            store(step, k, lane, where(square < math.inf, -load(step, k, lane), 0.0))
        moved += where(square > UNSETTLED, 1.0, 0.0)
    add_product(page(peaks.spreads, peak), step, coordinates, count)
    return total(moved) / count


@inner
def _weigh(
    guide: Guide, window: Window, peak: int, coordinates: np.ndarray, whitened: np.ndarray, constant: float, count: int
) -> None:
    """The child's likelihood, times the model's density of its coordinates over the sum of the laws it may come from.

    `whitened` are the coordinates as standard normals of the steered law.
    """
    peaks, dof, x = guide.peaks, guide.crossing.observation.dof, guide.child
    for lane in range(0, count, LANES):
        misfit, ratio = splat(0.0), splat(2 * peaks.log_roots[peak])
        for i in range(guide.model.seen):
            square = load(guide.residuals, i, lane) * load(guide.residuals, i, lane)
            misfit += square if dof == math.inf else (dof + 1) * log1p(square / dof)
        for k in range(len(coordinates)):
            a, z = load(coordinates, k, lane), load(whitened, k, lane)
            ratio += a * a - z * z
        weight = constant - 0.5 * misfit - (0.5 * ratio if guide.model.is_exact else log_add(0.5 * ratio, splat(0.0)))
        if is_reweighted(guide.model, window):
            weight += load(guide.crossing.start.log_weights, 0, lane)
        for other in range(peaks.count):
            lead = splat(0.0)  # is zero against the peak itself, and NaN for a child that is not finite
            for i in range(len(peaks.scales)):
                here, there = peaks.states[peak, i], peaks.states[other, i]
                lead += (load(x, i, lane) - (here + there) / 2) * ((here - there) * peaks.scales[i] ** 2)
            weight = where(lead >= 0, weight, -math.inf)
        store(guide.logs, 0, lane, where(weight == weight, weight, -math.inf))


@inner
def propose(guide: Guide, window: Window, kept: np.ndarray, logs: np.ndarray, count: int, is_pilot: bool) -> None:
    """Replace the parents in `kept` by children, with their controls if it has rows for them, and write their weights.

    A pilot also settles how many iterations the later blocks take.
    """
    peaks, seen, size, weights = guide.peaks, guide.model.seen, len(guide.parents), guide.logs
    drawn = rows_of(guide.drawn, 0, guide.model.latent - size)
    copy(kept, guide.parents, count)
    copy(draw(guide.normals, len(drawn), count), drawn, count)
    copy(drawn, rows_of(kept, size, len(kept) - size), count)
    fill(logs, -math.inf, count)
    for peak in range(peaks.count):
        rank = peaks.ranks[peak]
        best, own = rows_of(guide.residuals, seen, rank), rows_of(page(guide.own, 0), 0, rank)
        change, whitened = rows_of(page(guide.own, 1), 0, rank), rows_of(page(guide.own, 2), 0, rank)
        multiply(page(peaks.bases, peak), drawn, own, count)
        for k in range(rank):
            fill(rows_of(best, k, 1), peaks.coordinates[peak, k], count)
        unsettled = 1.0
        for iteration in range(MOST_ITERATIONS if is_pilot else guide.iterations):
            before, unsettled = unsettled, _step_coordinates(guide, window, peak, count)
            if is_pilot and iteration and (unsettled < 0.1 or (iteration > 3 and unsettled >= before)):
                break
            guide.iterations = max(guide.iterations, iteration + 1)

        if not guide.model.is_exact:
            constant = _bear(guide, window, peak, own, count)
            copy(own, change, count)
            add_scaled(best, -1.0, change, count)
            multiply(page(peaks.roots, peak), change, whitened, count)
            _weigh(guide, window, peak, own, whitened, constant, count)
            keep_one(kept, logs, guide.child, weights, draw(guide.normals, 2, count), count)

        # Both children may share their normals, as each is still a draw from its own law.
        add_product(page(peaks.spreads, peak), own, best, count)
        _weigh(guide, window, peak, best, own, _bear(guide, window, peak, best, count), count)
        if guide.model.is_exact:
            copy(guide.child, kept, count)
            copy(weights, logs, count)
        else:
            keep_one(kept, logs, guide.child, weights, draw(guide.normals, 2, count), count)
