"""Backward sampling where the transition has a Gaussian density, in time linear in the number of particles.

A path at x' takes as its earlier state particle j, with odds W[j] p(x' | x[j]) (Godsill, Doucet and West 2004). It
draws that by a few Metropolis steps from its own parent (Bunch and Godsill 2013; Dau and Chopin 2023).
"""

from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import Transition, begin_interval, move
from statespeech.kernels import Block, Integers, Struct, Zeros, inner, kernel, padded, page, rows_of
from statespeech.kernels.blocks import copy, fill
from statespeech.kernels.elementwise import add_squares, scaled_log, standardise
from statespeech.kernels.gaussian import cholesky, solve_lower_rows
from statespeech.kernels.metropolis import shifted_metropolis
from statespeech.kernels.random import Normals, draw, key_for, seek, uniform
from statespeech.kernels.resampling import gather
from statespeech.methods.particle.genealogy import Genealogy, parents_of
from statespeech.methods.particle.smoother import BackwardPass, Marginal, record_marginal
from statespeech.model.series import Chunk
from statespeech.runtime.record import Record

ROUNDS = 10  # of Metropolis steps at each sample


def has_transition_density(problem: Problem) -> bool:
    """Whether each interval is one Gaussian step with a covariance that is regular and the same for all states."""
    equations = problem.equations
    is_one_step = problem.steps_per_call(2**30) == 1 or (
        problem.step and np.diff(problem.series.t).max(initial=0) < 1.001 * problem.step
    )
    if not (is_one_step and problem.is_affine_in_noise) or reads_of(equations.v.flat) & Reads.STATE:
        return False
    return not equations.noise_structure.is_singular


class Sampler(Struct):
    transition: Transition
    normals: Normals
    law: Marginal
    chosen: Integers  # each path's particle, and then its slot
    shifts = Zeros("2 * ROUNDS", int)
    paths = Block("d, lanes")
    units = Block("r, 1 + r")  # no noise in column 0, and then each noise alone
    no_noise = Block("r, lanes")
    responses = Block("d, 1 + r")  # of one particle to the units
    factor = Zeros("d, d")  # of the transition's covariance
    offers = Block("d + 1, 2 * (lanes + LANES)")  # each slot's whitened mean, then -2 log W
    own = Block("d + 1, lanes")  # the offer in each path's slot
    slacks = Block("1, 2 * (lanes + LANES)")  # -2 times the logarithms of uniforms


@inner
def _factorise(sampler: Sampler, parents: np.ndarray) -> bool:
    """Returns whether the interval has a density."""
    responses, factor = sampler.responses, sampler.factor
    columns = 1 + len(sampler.units)
    for i in range(len(responses)):
        fill(rows_of(responses, i, 1), parents[i, 0], columns)
    move(sampler.transition, responses, sampler.units, columns, 0, 1)
    for i in range(len(factor)):
        for j in range(i + 1):
            factor[i, j] = 0.0
            for k in range(1, columns):
                factor[i, j] += (responses[i, k] - responses[i, 0]) * (responses[j, k] - responses[j, 0])
    cholesky(factor, factor)
    has_density = sampler.transition.substeps == 1
    for i in range(len(factor)):
        has_density &= factor[i, i] > 0
    return has_density


@inner
def _whiten(sampler: Sampler, x: np.ndarray, count: int) -> None:
    for i in range(len(x)):
        standardise(rows_of(x, i, 1), sampler.responses[i, 0], 1.0, False, count)
    solve_lower_rows(sampler.factor, x, count)


@inner
def _choose_slots(sampler: Sampler, past: Genealogy, chunk: Chunk, row: int) -> None:
    """A slot's cost to a path is -2 log W p(x' | x)."""
    count = len(sampler.chosen)
    means = rows_of(sampler.offers, 0, len(sampler.paths))
    costs = rows_of(sampler.offers, len(means), 1)
    begin_interval(sampler.transition, chunk, row)
    gather(page(past.states, row - 1), parents_of(past, row)[:count], 0, means, sampler.paths.shape[1])
    if not _factorise(sampler, means):
        return
    move(sampler.transition, means, sampler.no_noise, count, 0, 1)
    _whiten(sampler, means, count)
    _whiten(sampler, sampler.paths, count)
    if past.is_resampled[row]:
        fill(costs, 0.0, count)
    else:
        scaled_log(rows_of(past.weights, row - 1, 1), -2.0, costs, count)

    seek(sampler.normals, row, 0, 0)
    fill(sampler.slacks, 0.0, count)
    add_squares(draw(sampler.normals, 2, count), 1.0, sampler.slacks, count)
    for i in range(len(sampler.shifts)):
        sampler.shifts[i] = int(count * uniform(sampler.normals.key, row, 1, i))
    gather(sampler.offers, sampler.chosen, 0, sampler.own, count)
    shifted_metropolis(sampler.paths, sampler.own, sampler.offers, sampler.slacks, sampler.shifts, sampler.chosen)


@kernel
def _step_back(sampler: Sampler, past: Genealogy, chunk: Chunk, record: Record, last: int, end: int) -> None:
    chosen, law = sampler.chosen, sampler.law
    count = len(chosen)
    for row in range(last, end, -1):
        states = page(past.states, row)
        copy(states, law.x, count)
        fill(law.weights, 0.0, count)
        for path in range(count):
            law.weights[0, np.uint64(chosen[path])] += 1 / count
        record_marginal(law, record, row)
        gather(law.x, chosen, 0, sampler.paths, count)
        copy(sampler.paths, states, count)
        if row == 0:
            return
        if past.is_filtered[row - 1]:
            _choose_slots(sampler, past, chunk, row)
        parents = parents_of(past, row)
        for path in range(count):
            chosen[path] = parents[np.uint64(chosen[path])]


class BackwardSampling(BackwardPass):
    def __init__(self, *filter_run: Any) -> None:
        super().__init__(*filter_run)
        problem, lanes = self.problem, padded(self.count)
        transition = problem.transition("exact", max(lanes, 1 + problem.noises), 1)
        source = Normals(key=key_for(problem.seed, "backward paths"), most=2 * self.count)
        self.sampler = Sampler(
            problem.sizes, transition=transition, normals=source, law=self.law, chosen=self.indices, lanes=lanes
        )
        np.fill_diagonal(self.sampler.units[:, 1:], 1)

    def step_back(self, last: int, end: int) -> None:
        _step_back(self.sampler, self.past, self.samples, self.filtered, last, end)
