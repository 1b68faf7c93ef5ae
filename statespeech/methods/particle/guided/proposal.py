"""A Gaussian approximation to the optimal proposal (Doucet, Godsill and Andrieu 2000), in terms of the noise.

Only a few directions of the noise change the residuals. A particle draws the others from the model, finds its own best
coordinates along those few by Gauss–Newton steps with the mode's slopes, and draws them from a Gaussian law there. For
a linear model that is the optimal proposal. For any other, two things keep it safe:

- A defensive mixture (Hesterberg 1995). Every parent also has a child from the transition density. The two are weighed
  as draws from the mixture of both laws, and one is kept, so what the linearisation misses is not lost.
- Each mode has its own pair of children, which count only where that mode is the nearest.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Struct, Zeros, inner, page, rows_of
from statespeech.kernels.blocks import add_product, add_scaled, copy, fill, multiply
from statespeech.kernels.elementwise import (
    add_squares,
    combine,
    fill_columns,
    replace_outside,
    softplus,
    student_log_density,
)
from statespeech.kernels.program import NO_PROGRAM
from statespeech.kernels.random import Normals, draw
from statespeech.kernels.weighted import keep_one
from statespeech.methods.particle.guided.forward_model import ForwardModel, evaluate, forward_model, stand_in_ratio
from statespeech.methods.particle.guided.linearisation import Linearisation, has_stand_in, linearisation
from statespeech.methods.particle.guided.modes import CANDIDATES, Modes
from statespeech.methods.particle.window import Window

MOST_ITERATIONS = 6
UNCONVERGED = 0.1  # the square of a whitened step that is worth another


class GuidedProposal(Struct):
    model: Linearisation
    forward: ForwardModel
    modes: Modes
    normals: Normals
    parents = Block("d, lanes")
    child = Block("d + r, lanes")  # its state, then its noise
    prior_noise = Block("r, lanes")  # as the transition density would have it
    prior_coordinates = Block("rank, lanes")  # of that
    residuals = Block("m + rank, lanes")  # then the child's coordinates
    change = Block("rank, lanes")  # in coordinates
    whitened = Block("rank, lanes")
    increments = Block("1, lanes")  # of the child's log weight
    row = Block("1, lanes")  # scratch
    normal = Zeros("1, d")  # to the plane between two modes
    iterations: int = 0  # of Gauss–Newton, for each particle


def guided_proposal(problem: Problem, window: Window, lanes: int, start_noises: int) -> GuidedProposal:
    size, noises, seen = problem.size, window.most_noises, window.most_residuals
    lanes = max(lanes, CANDIDATES)
    sizes = dict(d=size, r=noises, m=seen, rank=min(seen, noises), lanes=lanes + 1)  # r and m are the whole window's
    log_ratio = stand_in_ratio(problem, lanes) if start_noises and not problem.model.start.is_gaussian else NO_PROGRAM
    linearised = forward_model(problem, "linearised", 1 + size + noises, start_noises, log_ratio)
    return GuidedProposal(
        sizes,
        model=linearisation(sizes, linearised, problem.equations.is_linear_gaussian),
        forward=forward_model(problem, "float32", lanes, start_noises, log_ratio),
        modes=Modes(sizes),
        normals=Normals(most=(size + noises + 2) * lanes),
    )


@inner
def _make_child(guided: GuidedProposal, window: Window, mode: int, coordinates: np.ndarray, count: int) -> float:
    """That whose noise has these coordinates, with its residuals. Returns their densities' constant."""
    x = rows_of(guided.child, 0, len(guided.parents))
    noise = rows_of(guided.child, len(x), guided.model.latent - len(x))
    change = rows_of(guided.change, 0, len(coordinates))
    combine(1.0, coordinates, -1.0, guided.prior_coordinates, change, count)
    copy(guided.prior_noise, noise, count)
    add_product(page(guided.modes.spans, mode), change, noise, count)
    copy(guided.parents, x, count)
    return evaluate(guided.forward, window, guided.model.first, x, noise, guided.residuals, count)


@inner
def _gauss_newton_step(guided: GuidedProposal, window: Window, mode: int, count: int) -> None:
    """In every lane. It leaves the squares of the whitened steps in `row`."""
    modes, seen = guided.modes, guided.model.seen
    coordinates = rows_of(guided.residuals, seen, modes.ranks[mode])
    step = rows_of(guided.change, 0, len(coordinates))
    _make_child(guided, window, mode, coordinates, count)
    multiply(page(modes.whiteners, mode), rows_of(guided.residuals, 0, seen + len(step)), step, count)
    fill(guided.row, 0.0, count)
    add_squares(step, 1.0, guided.row, count)
    replace_outside(guided.row, 0.0, 1e308, 0.0, step, count)
    add_product(page(modes.inverse_roots, mode), step, coordinates, count)


@inner
def _count_iterations(guided: GuidedProposal, window: Window, mode: int, count: int) -> None:
    """Take Gauss–Newton steps for as long as they help, and have later blocks take as many."""
    before = count
    for iteration in range(MOST_ITERATIONS):
        _gauss_newton_step(guided, window, mode, count)
        moving = 0
        for n in range(count):
            moving += guided.row[0, n] > UNCONVERGED
        if iteration and (moving < 0.1 * count or (iteration > 3 and moving >= before)):
            return
        guided.iterations = max(guided.iterations, iteration + 1)
        before = moving


@inner
def _weigh_child(
    guided: GuidedProposal, window: Window, mode: int, coordinates: np.ndarray, whitened: np.ndarray, count: int
) -> None:
    """Make a child, with the increment log p(y | x) + log p - log (p + q), or - log q if it has no twin from p.

    p is the standard normal density of its coordinates, and q the proposal's, under which `whitened` is standard.
    """
    modes, increments, row = guided.modes, guided.increments, guided.row
    constant = _make_child(guided, window, mode, coordinates, count)
    residuals = rows_of(guided.residuals, 0, guided.model.seen)
    student_log_density(residuals, guided.forward.observation.dof, constant, increments, count)
    if guided.forward.observation.is_heteroscedastic:
        add_scaled(guided.forward.log_scales, 1.0, increments, count)
    fill(row, modes.log_determinants[mode], count)  # log q / p
    add_squares(coordinates, 0.5, row, count)
    add_squares(whitened, -0.5, row, count)
    if not guided.model.is_exact:
        softplus(row, count)
    add_scaled(row, -1.0, increments, count)
    if has_stand_in(guided.model, window):
        add_scaled(guided.forward.log_weights, 1.0, increments, count)

    for other in range(modes.count):
        # The child's side of the plane: zero against this mode itself, and NaN if it is not finite.
        middle = 0.0
        for i in range(len(modes.scales)):
            guided.normal[0, i] = (modes.states[mode, i] - modes.states[other, i]) * modes.scales[i] ** 2
            middle += guided.normal[0, i] * (modes.states[mode, i] + modes.states[other, i]) / 2
        multiply(guided.normal, rows_of(guided.child, 0, len(modes.scales)), row, count)
        replace_outside(row, middle, math.inf, -math.inf, increments, count)
    replace_outside(increments, -math.inf, math.inf, -math.inf, increments, count)


@inner
def sample_guided(
    guided: GuidedProposal, window: Window, kept: np.ndarray, increments: np.ndarray, count: int, is_pilot: bool
) -> None:
    """Replace the parents in `kept` by children, over their noise if it has rows for that, and write their weights."""
    modes = guided.modes
    size = len(guided.parents)
    noise = rows_of(guided.prior_noise, 0, guided.model.latent - size)
    copy(kept, guided.parents, count)
    copy(draw(guided.normals, len(noise), count), noise, count)
    copy(noise, rows_of(kept, size, len(kept) - size), count)
    fill(increments, -math.inf, count)
    for mode in range(modes.count):
        prior = rows_of(guided.prior_coordinates, 0, modes.ranks[mode])
        best = rows_of(guided.residuals, guided.model.seen, len(prior))
        multiply(page(modes.bases, mode), noise, prior, count)
        fill_columns(modes.coordinates[mode], best, False, count)
        if is_pilot:
            _count_iterations(guided, window, mode, count)
        else:
            for _ in range(guided.iterations):
                _gauss_newton_step(guided, window, mode, count)

        if not guided.model.is_exact:  # the defensive child
            change, whitened = rows_of(guided.change, 0, len(prior)), rows_of(guided.whitened, 0, len(prior))
            combine(1.0, prior, -1.0, best, change, count)
            multiply(page(modes.roots, mode), change, whitened, count)
            _weigh_child(guided, window, mode, prior, whitened, count)
            keep_one(kept, increments, guided.child, guided.increments, draw(guided.normals, 2, count), count)

        # Both children may share their normals, as each is still a draw from its own law.
        add_product(page(modes.inverse_roots, mode), prior, best, count)
        _weigh_child(guided, window, mode, best, prior, count)
        if guided.model.is_exact:
            copy(guided.child, kept, count)
            copy(guided.increments, increments, count)
        else:
            keep_one(kept, increments, guided.child, guided.increments, draw(guided.normals, 2, count), count)
