"""The modes of the noise's law given the samples, by iterated Laplace approximation (Bornkamp 2011)."""

import math

import numpy as np

from statespeech.kernels import Block, Struct, Zeros, inner, page, rows_of, view
from statespeech.kernels.blocks import add_product, add_scaled, copy, copy_transposed, fill, leading_dot, multiply
from statespeech.kernels.columns import read_column
from statespeech.kernels.elementwise import add_squares, fill_columns, scale
from statespeech.kernels.random import Normals, draw
from statespeech.methods.particle.guided.forward_model import ForwardModel, evaluate
from statespeech.methods.particle.guided.linearisation import Linearisation, factorise_slopes, find_mode, log_evidence
from statespeech.methods.particle.window import Window

MOST_MODES = 4
CANDIDATES = 32  # random points from which Gauss–Newton may restart
FAINT = 15.0  # how far a mode's log evidence may lie below the best one's


class Modes(Struct):
    """For each mode, the matrices of a `Ridge` in the noise alone, in the forms that multiply blocks."""

    count: int = 0
    ranks = Zeros("MOST_MODES", int)
    evidences = Zeros("MOST_MODES")
    log_determinants = Zeros("MOST_MODES")  # of C
    states = Block("MOST_MODES, d")  # at the window's end
    points = Block("MOST_MODES, d + r")  # z
    coordinates = Block("MOST_MODES, rank")  # a
    bases = Block("MOST_MODES, rank, r")
    spans = Block("MOST_MODES, r, rank")  # the bases, transposed
    roots = Block("MOST_MODES, rank, rank")
    inverse_roots = Block("MOST_MODES, rank, rank")
    whiteners = Block("MOST_MODES, rank, m + rank")  # negated, and with the residuals' weights
    scales = Zeros("d")  # one over the spread of each state, in which a mode is the nearest
    # Their states, two rows of scores, their residuals, and what a linearisation misses.
    candidates = Block("d + 2 + 2 * m, CANDIDATES")


@inner
def _store_mode(modes: Modes, model: Linearisation, slot: int) -> None:
    ridge, seen = model.ridge, model.seen
    size = len(model.x)
    factorise_slopes(model, size)
    rank = modes.ranks[slot] = ridge.rank
    read_column(model.x, 0, modes.states[slot, :size])
    copy(model.z, rows_of(modes.points, slot, 1), model.latent)
    copy(ridge.root, rows_of(page(modes.roots, slot), 0, rank), rank)
    copy(ridge.basis, rows_of(page(modes.bases, slot), 0, rank), model.latent - size)
    scale(ridge.whitener, -1.0, rows_of(page(modes.whiteners, slot), 0, rank), seen + rank)
    copy_transposed(rows_of(ridge.basis, 0, rank), page(modes.spans, slot), model.latent - size)
    copy_transposed(view(ridge.whitener, seen, rank, ridge.whitener.shape[1]), page(modes.inverse_roots, slot), rank)
    modes.log_determinants[slot] = 0.0
    for k in range(rank):
        for i in range(seen):
            modes.whiteners[slot, k, i] *= model.weights[i]
        modes.log_determinants[slot] += math.log(ridge.root[k, k])
        modes.coordinates[slot, k] = leading_dot(ridge.basis, k, view(model.z, size, 1, 0), 0, model.latent - size)


@inner
def _is_at_mode(modes: Modes, model: Linearisation, mode: int) -> bool:
    """Whether the model's z is near it, as both the prior and the samples measure distance."""
    by_prior = by_samples = 0.0
    for i in range(len(modes.scales)):
        by_prior += ((model.x[i, 0] - modes.states[mode, i]) * modes.scales[i]) ** 2
    for i in range(model.seen):
        change = 0.0
        for j in range(model.latent):
            change += model.residuals[i, 1 + j] * (model.z[0, j] - modes.points[mode, j])
        by_samples += change**2
    return by_prior < 0.01 and by_samples < 9


@inner
def _add_mode(modes: Modes, model: Linearisation, window: Window) -> bool:
    """Start from the model's z. Returns whether that led to a new mode, which takes the place of a faint one."""
    if find_mode(model, window) == math.inf:
        return False
    if modes.count == 0:
        slopes = view(model.x, 1, len(model.x), model.x.shape[1])
        for i in range(len(slopes)):
            variance = leading_dot(slopes, i, slopes, i, model.latent)
            modes.scales[i] = variance**-0.5 if variance > 0 else 0.0
    evidence = 0.0 if model.is_exact else log_evidence(model, 0, model.seen, model.seen, 0, 1.0)
    slot = modes.count
    for other in range(modes.count):
        if _is_at_mode(modes, model, other) or evidence < modes.evidences[other] - FAINT:
            return False
        slot = other if modes.evidences[other] < evidence - FAINT else slot
    if slot == MOST_MODES:
        return False
    _store_mode(modes, model, slot)
    modes.evidences[slot] = evidence
    modes.count = max(modes.count, slot + 1)
    return True


@inner
def _rescore(model: Linearisation, z: np.ndarray, residuals: np.ndarray, scores: np.ndarray) -> None:
    """A candidate's misfit over the latest linearisation's miss. One that it explains is out for good."""
    misses = rows_of(residuals, model.seen, model.seen)
    multiply(view(model.residuals, 1, model.seen, model.residuals.shape[1]), z, misses, CANDIDATES)
    add_scaled(residuals, -1.0, misses, CANDIDATES)
    for n in range(CANDIDATES):
        surprise = 0.0
        for i in range(model.seen):
            surprise += (misses[i, n] + model.residuals[i, 0]) ** 2
        is_open = surprise > scores[1, n] + 9 and scores[0, n] < math.inf
        scores[0, n] = scores[1, n] / surprise if is_open else math.inf


@inner
def find_modes(
    modes: Modes, model: Linearisation, forward: ForwardModel, window: Window, source: Normals, most_failures: int
) -> bool:
    """Start from the prior's mean, and then from the best candidates that no mode explains.

    Returns whether there is any mode. The model is left linearised at one of them.
    """
    fill(model.z, 0.0, model.z.shape[1])
    modes.count = 0
    is_found = _add_mode(modes, model, window)
    if model.is_exact:
        return is_found

    size = len(model.x)
    x = rows_of(modes.candidates, 0, size)
    scores = rows_of(modes.candidates, size, 2)  # the lower the better; and then the misfits
    residuals = rows_of(modes.candidates, size + 2, model.seen)
    z = draw(source, model.latent, CANDIDATES)
    scale(z, 2.5, rows_of(z, 0, size), CANDIDATES // 2)  # a minor mode of the parents lies far out in their Gaussian
    fill_columns(model.mean, x, False, CANDIDATES)
    add_product(model.factor, rows_of(z, 0, size), x, CANDIDATES)
    evaluate(forward, window, model.first, x, rows_of(z, size, model.latent - size), residuals, CANDIDATES)
    fill(scores, 0.0, CANDIDATES)
    add_squares(residuals, 1.0, scores, CANDIDATES)
    copy(scores, rows_of(scores, 1, 1), CANDIDATES)

    failures = 0
    for _ in range(MOST_MODES + most_failures):
        if is_found:
            _rescore(model, z, residuals, scores)
        best = 0
        for n in range(CANDIDATES):
            best = n if scores[0, n] < scores[0, best] or math.isnan(scores[0, best]) else best
        if not scores[0, best] < math.inf or failures == most_failures:
            break
        scores[0, best] = math.inf
        read_column(z, best, model.z[0, : model.latent])
        is_found = _add_mode(modes, model, window)
        failures += not is_found
    return modes.count > 0
