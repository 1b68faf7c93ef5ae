"""Backward sampling where the transition has a Gaussian density, in time linear in the number of particles.

A path at x' takes as its earlier state particle j, with odds W[j] p(x' | x[j]) (Godsill, Doucet and West 2004). It
draws that by a few Metropolis steps from its own parent (Bunch and Godsill 2013; Dau and Chopin 2023).
"""

from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import Transition, begin_interval, move
from statespeech.kernels import (
    LANES,
    Integers,
    Matrix,
    Struct,
    block,
    inline,
    inner,
    kernel,
    padded,
    page,
    rows_of,
    struct,
    view,
)
from statespeech.kernels._numba.simd import lane_numbers, load, reinterpret, splat, store, where
from statespeech.kernels.blocks import copy, fill
from statespeech.kernels.gaussian import cholesky, solve_lower_rows
from statespeech.kernels.maths import log
from statespeech.kernels.random import Normals, draw, key_for, normals, seek, uniform
from statespeech.kernels.resampling import gather
from statespeech.methods.particle.genealogy import IS_FILTERED, IS_RESAMPLED, Genealogy, fact, parents_of
from statespeech.methods.particle.path_law import PathLaw, path_law, write_law
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.model.series import Chunk, Series
from statespeech.runtime.faults import raise_failure

ROUNDS = 10  # of Metropolis steps at each sample


@struct
class Sampler(Struct):
    count: int
    transition: Transition
    normals: Normals
    law: PathLaw
    chosen: Integers  # each path's particle, and then its slot
    shifts: Integers
    shares: Matrix  # of the paths, in each particle
    paths: Matrix
    units: Matrix  # no noise in column 0, and then each noise alone
    no_noise: Matrix
    responses: Matrix  # of one particle to the units
    factor: Matrix  # of the transition's covariance
    offers: Matrix  # each slot's whitened mean, then -2 log W; twice over, so that any shift can be read
    thresholds: Matrix  # -2 times the logarithms of uniforms, likewise
    own: Matrix  # the offer in each path's slot


@inner
def _gather(source: np.ndarray, indices: np.ndarray, count: int, out: np.ndarray) -> None:
    """The spare lanes, up to a pair of vectors, repeat the first."""
    gather(source, indices, 0, out, count)
    for i in range(len(out)):
        for lane in range(count, (count + 2 * LANES - 1) & -(2 * LANES)):
            out[i, lane] = out[i, 0]


@inner
def _whiten(x: np.ndarray, origin: np.ndarray, factor: np.ndarray, count: int) -> None:
    """x = factor⁻¹ (x - the origin's column 0)."""
    for i in range(len(x)):
        for lane in range(0, count, LANES):
            store(x, i, lane, load(x, i, lane) - origin[i, 0])
    solve_lower_rows(factor, x, count)


@inner
def _factorise(sampler: Sampler, parents: np.ndarray) -> bool:
    """Returns whether the interval has a density."""
    responses, factor, noises = sampler.responses, sampler.factor, len(sampler.units)
    for i in range(len(responses)):
        fill(rows_of(responses, i, 1), parents[i, 0], 1 + noises)
    move(sampler.transition, responses, sampler.units, 1 + noises, 0, 1)
    for i in range(len(factor)):
        for j in range(i + 1):
            factor[i, j] = 0.0
            for k in range(1, 1 + noises):
                factor[i, j] += (responses[i, k] - responses[i, 0]) * (responses[j, k] - responses[j, 0])
    cholesky(factor, factor)
    has_density = sampler.transition.substeps == 1
    for i in range(len(factor)):
        has_density &= factor[i, i] > 0
    return has_density


@inner
def _repeat(rows: np.ndarray, count: int) -> None:
    for i in range(len(rows)):
        for lane in range(0, count + LANES, min(count, LANES)):
            store(rows, i, count + lane, load(rows, i, lane))


@inline
def _distance(paths: np.ndarray, lane: int, offers: np.ndarray, slot: int) -> Any:
    """-2 times the log odds of these slots for these paths."""
    distance = load(offers, len(paths), slot)
    for i in range(len(paths)):
        miss = load(paths, i, lane) - load(offers, i, slot)
        distance += miss * miss
    return distance


@inner
def _metropolis(sampler: Sampler, row: int) -> None:
    """Path n is offered slot n + shift, for random shifts."""
    count, paths, offers, thresholds = sampler.count, sampler.paths, sampler.offers, sampler.thresholds
    chosen, shifts = view(sampler.chosen, 0, 1, count), sampler.shifts
    seek(sampler.normals, row, 0, 0)
    z = draw(sampler.normals, 2, count)
    for lane in range(0, count, LANES):
        a, b = load(z, 0, lane), load(z, 1, lane)
        store(thresholds, 0, lane, a * a + b * b)
    _repeat(thresholds, count)
    _repeat(offers, count)
    _gather(offers, sampler.chosen, count, sampler.own)
    for i in range(len(shifts)):
        shifts[i] = int(count * uniform(sampler.normals.key, row, 1, i))
    for lane in range(0, count, LANES):
        current, taken = _distance(paths, lane, sampler.own, lane), splat(-1.0)
        for attempt in range(ROUNDS):
            distance = _distance(paths, lane, offers, lane + shifts[attempt])
            moves = distance - load(thresholds, 0, lane + shifts[np.uint64(ROUNDS + attempt)]) < current
            current, taken = where(moves, distance, current), where(moves, splat(float(shifts[attempt])), taken)
        slots = taken + lane_numbers() + lane
        slots = reinterpret(where(slots < count, slots, slots - count) + 2.0**52, np.int64) & (2**52 - 1)
        store(chosen, 0, lane, where(taken < 0, load(chosen, 0, lane), slots))


@inner
def _choose_slots(sampler: Sampler, past: Genealogy, chunk: Chunk, row: int) -> None:
    count, size, before = sampler.count, len(sampler.paths), page(past.states, row - 1)
    means, is_even = rows_of(sampler.offers, 0, size), fact(past, row, IS_RESAMPLED)
    begin_interval(sampler.transition, chunk, row)
    _gather(before, parents_of(past, row), count, means)
    if not _factorise(sampler, means):
        return
    move(sampler.transition, means, sampler.no_noise, count, 0, 1)
    _whiten(means, sampler.responses, sampler.factor, count)
    _whiten(sampler.paths, sampler.responses, sampler.factor, count)
    for lane in range(0, count, LANES):
        store(sampler.offers, size, lane, splat(0.0) if is_even else -2 * log(load(past.weights, row - 1, lane)))
    _metropolis(sampler, row)


@kernel
def _sample(sampler: Sampler, past: Genealogy, chunk: Chunk, record: ParticleRecord, first: int, end: int) -> None:
    """Replace the particles by paths, from `first` samples before the last up to `end` samples before it."""
    count, chosen, shares, last = sampler.count, sampler.chosen, sampler.shares, len(chunk.t) - 1
    for row in range(last - first, last - end, -1):
        states = page(past.states, row)
        fill(shares, 0.0, shares.shape[1])
        for path in range(count):
            shares[0, np.uint64(chosen[path])] += 1 / count
        for i in range(len(states)):
            for lane in range(count, states.shape[1]):
                states[i, lane] = states[i, 0]
        write_law(sampler.law, states, shares, record, row)
        _gather(states, chosen, count, sampler.paths)
        copy(sampler.paths, states, count)
        if row and fact(past, row - 1, IS_FILTERED):
            _choose_slots(sampler, past, chunk, row)
        parents = parents_of(past, row)
        for path in range(count if row else 0):  # particle n was born in slot n
            chosen[path] = parents[np.uint64(chosen[path])]


class BackwardRun:
    """Takes a finished filter's genealogy backward from these `last` particles."""

    def __init__(
        self, problem: Problem, series: Series, past: Genealogy, last: np.ndarray, filtered: ParticleRecord
    ) -> None:
        self.problem, self.past, self.filtered = problem, past, filtered
        self.whole = series.chunk(0, len(series.t))
        count, size, noises = len(last), problem.size, problem.noises
        lanes, units, chosen = padded(count), block(noises, 1 + noises), np.zeros(padded(count), np.int64)
        units[:, 1:][np.diag_indices(noises)], chosen[:count] = 1, last
        self.sampler = Sampler(
            count=count,
            transition=problem.transition("exact", max(lanes, 1 + noises), 1),
            normals=normals(key_for(problem.seed, "backward paths"), 2 * count),
            law=path_law(count, size),
            chosen=chosen,
            shifts=np.zeros(2 * ROUNDS, np.int64),
            shares=block(1, count),
            paths=block(size, count),
            units=units,
            no_noise=block(noises, count),
            responses=block(size, 1 + noises),
            factor=np.zeros((size, size)),
            offers=block(size + 1, 2 * (lanes + LANES)),
            thresholds=block(1, 2 * (lanes + LANES)),
            own=block(size + 1, count),
        )

    def record(self, length: int) -> ParticleRecord:
        return self.filtered

    def advance(self, chunk: Chunk, record: ParticleRecord, offset: int) -> None:
        """The driver's samples count from the end."""
        _sample(self.sampler, self.past, self.whole, record, offset, offset + len(chunk.t))
        raise_failure(self.problem)
