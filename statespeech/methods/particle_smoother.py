"""Backward simulation that needs no transition density, in time linear in the number of particles.

The filter's (parent, child) pairs at sample k are draws of (X[k-1], X[k]), and the smoother needs the first given the
second. So each pair is blurred by a narrow Gaussian kernel that keeps the pairs' mean and covariance. A path picks a
pair whose child is near it, by Metropolis steps from the pair it came from, and draws its earlier state from that
pair's kernel. Linear constraints, such as a singular v imposes, hold exactly; a Gaussian law has no bias at any width;
and the width shrinks as the count grows.
"""

import math
from typing import Any

import numpy as np

from statespeech.kernels.blocks import add_product, copy, leading_dot, write_columns
from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.jit import inline, inner, kernel
from statespeech.kernels.maths import log
from statespeech.kernels.memory import block, page, rows_of, view
from statespeech.kernels.random import Normals, draw, key_for, normals, seek, uniform
from statespeech.kernels.resampling import assign_offspring
from statespeech.kernels.simd import LANES, lane_numbers, load, padded, reinterpret, splat, store, where
from statespeech.kernels.structs import Integers, Matrices, Matrix, Struct, Vector, struct
from statespeech.kernels.weighted import COVARIANCES, Moments, blank_parts, moments, non_gaussianity, pool, summarise
from statespeech.methods.driver import drive
from statespeech.methods.particle_engine import RESAMPLE_BELOW, RESAMPLING_STREAM, ParticleRecord
from statespeech.model.series import Chunk, Series

ROUNDS = 10  # of Metropolis steps at each sample
LEAST_DEPARTURE = 0.1  # allows for shapes that skewness and kurtosis miss
WIDEST = 0.8
SINGULAR = 1e-6  # a component that the earlier ones fix to this share of its spread is taken to have no freedom


@struct
class Retrace(Struct):
    """A slot is a place in the cloud as the filter handed it on to the next sample, resampled or not."""

    count: int
    resampling_key: int
    here: int  # where the current sample's occupants start
    before: int
    normals: Normals
    occupants: Integers  # the particle in each slot: for an even sample, for an odd one, and without resampling
    chosen: Integers  # each path's slot
    shifts: Integers
    weights: Matrix  # of the slots, with zeros for the spare lanes
    evenly: Matrix  # of the paths, likewise
    whole: Vector  # the one block's share of the weight
    paths: Matrix
    current: Matrix  # the paths before a step back
    whitened: Matrix  # the paths, in the units of the children's spread
    pairs: Matrix  # for each slot, its particle over that one's parent
    offers: Matrix  # each slot's kernel: its whitened centre and its handicap, twice over so that any shift can be read
    thresholds: Matrix  # minus the logarithms of uniforms, in the units of the distances, likewise
    own: Matrix  # the offer in each path's slot
    pair_moments: Moments
    path_moments: Moments
    factors: Matrices  # blocks of the pairs' lower factor: children, parents on children, and the parents' rest


@inner
def _whiten(x: np.ndarray, mean: np.ndarray, factor: np.ndarray, size: float, out: np.ndarray, count: int) -> None:
    """out = size × factor⁻¹ (x - mean), with zero wherever the factor's diagonal is."""
    for i in range(len(x)):
        scale = 1 / factor[i, i] if factor[i, i] else 0.0
        for lane in range(0, count, LANES):
            rest = (load(x, i, lane) - mean[i]) * size
            for j in range(i):
                rest -= factor[i, j] * load(out, j, lane)
            store(out, i, lane, rest * scale)


@inner
def _fill_slots(retrace: Retrace, record: ParticleRecord, row: int) -> int:
    """Repeat the filter's resampling at this sample, and return where its occupants start. The last always has one."""
    count, start = retrace.count, row % 2 * retrace.count
    if not (record.ess[row] < RESAMPLE_BELOW * count or row == len(record.ess) - 1):
        return 2 * count
    offset = uniform(retrace.resampling_key, row, RESAMPLING_STREAM, 0)
    occupants = retrace.occupants[start : start + count]
    assign_offspring(rows_of(record.weights, row, 1), 0, float(count), -offset, float(count), occupants)
    return start


@inner
def _gather_pairs(retrace: Retrace, record: ParticleRecord, row: int) -> None:
    children, parents, pairs = page(record.particles, row), page(record.particles, row - 1), retrace.pairs
    size, here, before = children.shape[1], retrace.occupants[retrace.here :], retrace.occupants[retrace.before :]
    for i in range(size):
        above, below = rows_of(pairs, i, 1), rows_of(pairs, size + i, 1)
        for slot in range(retrace.count):
            child = np.uint64(here[slot])
            above[0, slot], below[0, slot] = children[child, i], parents[np.uint64(before[child]), i]
        for slot in range(retrace.count, pairs.shape[1]):
            above[0, slot], below[0, slot] = above[0, 0], below[0, 0]


@inner
def _gather_chosen(retrace: Retrace, rows: np.ndarray, out: np.ndarray) -> None:
    chosen = retrace.chosen
    for i in range(len(out)):
        source, target = rows_of(rows, i, 1), rows_of(out, i, 1)
        for path in range(retrace.count):
            target[0, path] = source[0, np.uint64(chosen[path])]
        for path in range(retrace.count, out.shape[1]):
            out[i, path] = out[i, 0]


@inner
def _factorise(retrace: Retrace) -> float:
    """Find the pairs' law, and return the kernel's width in its standard deviations."""
    summary, size, lanes = retrace.pair_moments, len(retrace.paths), retrace.evenly.shape[1]
    factor, freedom = summary.cov, 0
    summarise(summary, 0, retrace.pairs, retrace.weights, 1.0, lanes)
    pool(summary, retrace.whole)
    cholesky(factor, factor)
    for j in range(2 * size):
        is_free = factor[j, j] ** 2 > SINGULAR**2 * leading_dot(factor, j, factor, j, j + 1)
        freedom += is_free and j < size
        for i in range(0 if is_free else 2 * size):
            factor[i, j] = 0.0
    for i in range(size):
        for j in range(size):
            retrace.factors[0, i, j], retrace.factors[1, i, j] = factor[i, j], factor[size + i, j]
            retrace.factors[2, i, j] = factor[size + i, size + j]
    # A Metropolis step succeeds about once in width ** -freedom tries.
    narrowest = (0.5 * retrace.count ** (-1 / 3)) ** (1 / max(freedom, 1))
    _whiten(retrace.pairs, summary.mean, factor, 1.0, summary.scratch, lanes)
    # The bias is the width squared times the pairs' departure from a Gaussian law, and a wider kernel is less noisy.
    departure = min(max(non_gaussianity(summary.scratch, retrace.weights, lanes), LEAST_DEPARTURE), 1.0)
    return max(narrowest, min(narrowest / math.sqrt(departure), WIDEST))


@inner
def _repeat(rows: np.ndarray, count: int) -> None:
    for i in range(len(rows)):
        for lane in range(0, count + LANES, min(count, LANES)):
            store(rows, i, count + lane, load(rows, i, lane))


@inline
def _distance(whitened: np.ndarray, lane: int, offers: np.ndarray, slot: int) -> Any:
    """-2 width² times the log odds of these slots for these paths."""
    distance = load(offers, len(whitened), slot)
    for i in range(len(whitened)):
        miss = load(whitened, i, lane) - load(offers, i, slot)
        distance += miss * miss
    return distance


@inner
def _search(retrace: Retrace, row: int, width: float) -> None:
    """Metropolis steps, in which path n is offered slot n + shift, for random shifts."""
    count, whitened, offers, thresholds = retrace.count, retrace.whitened, retrace.offers, retrace.thresholds
    chosen = view(retrace.chosen, 0, 1, count)
    own, shifts, z = retrace.own, retrace.shifts, draw(retrace.normals, 2, count)
    for lane in range(0, count, LANES):
        a, b = load(z, 0, lane), load(z, 1, lane)
        store(thresholds, 0, lane, (a * a + b * b) * width**2)
    _repeat(thresholds, count)
    _repeat(offers, count)
    _gather_chosen(retrace, offers, own)
    for i in range(len(shifts)):
        shifts[i] = int(count * uniform(retrace.normals.key, row, 1, i))
    for lane in range(0, count, LANES):
        current, taken = _distance(whitened, lane, own, lane), splat(-1.0)
        for attempt in range(ROUNDS):
            distance = _distance(whitened, lane, offers, lane + shifts[attempt])
            moves = distance - load(thresholds, 0, lane + shifts[np.uint64(ROUNDS + attempt)]) < current
            current, taken = where(moves, distance, current), where(moves, splat(float(shifts[attempt])), taken)
        slots = taken + lane_numbers() + lane
        slots = reinterpret(where(slots < count, slots, slots - count) + 2.0**52, np.int64) & (2**52 - 1)
        store(chosen, 0, lane, where(taken < 0, load(chosen, 0, lane), slots))


@inner
def _step_back(retrace: Retrace, record: ParticleRecord, row: int) -> None:
    """Move the paths from this sample to the one before."""
    count, paths, size, mean = retrace.count, retrace.paths, len(retrace.paths), retrace.pair_moments.mean
    factor, slopes, rest = page(retrace.factors, 0), page(retrace.factors, 1), page(retrace.factors, 2)
    offers, parents = retrace.offers, rows_of(retrace.pairs, size, size)
    _gather_pairs(retrace, record, row)
    width = _factorise(retrace)
    shrink = math.sqrt(1 - width**2)
    _whiten(rows_of(retrace.pairs, 0, size), mean, factor, shrink, offers, count)
    _whiten(paths, mean, factor, 1.0, retrace.whitened, count)
    for lane in range(0, count, LANES):
        store(offers, size, lane, -2 * width**2 * log(load(retrace.weights, 0, lane) + 1e-300))
    seek(retrace.normals, row, 0, 0)
    _search(retrace, row, width)

    # Each kernel's mean for the parent is a line in the child: find its intercept, then follow it to the path.
    for i in range(size):
        for lane in range(0, count, LANES):
            intercept = mean[size + i] + shrink * (load(parents, i, lane) - mean[size + i])
            for j in range(size):
                intercept -= slopes[i, j] * load(offers, j, lane)
            store(parents, i, lane, intercept)
        for j in range(size):
            rest[i, j] *= width
    _gather_chosen(retrace, parents, paths)
    add_product(slopes, retrace.whitened, paths, count)
    add_product(rest, draw(retrace.normals, size, count), paths, count)


@inner
def _write_paths(retrace: Retrace, x: np.ndarray, record: ParticleRecord, row: int) -> None:
    summary, common, points = retrace.path_moments, record.common, page(record.particles, row)
    summarise(summary, 0, x, retrace.evenly, 1.0, retrace.evenly.shape[1])
    pool(summary, retrace.whole)
    for i in range(len(x)):
        common.mean[row, i], common.std[row, i] = summary.mean[i], math.sqrt(summary.cov[i, i])
        for j in range(common.cov.shape[1]):
            common.cov[row, i, j] = summary.cov[i, j]
    write_columns(x, 1.0, points)


@kernel
def _retrace(retrace: Retrace, record: ParticleRecord, first: int, end: int) -> None:
    """Replace the particles by paths, from `first` samples before the last up to `end` samples before it."""
    count, paths, last = retrace.count, retrace.paths, len(record.ess) - 1
    if first == 0:
        retrace.here = _fill_slots(retrace, record, last)
        for path in range(count):
            for i in range(len(paths)):
                paths[i, path] = record.particles[last, retrace.occupants[retrace.here + path], i]
    for row in range(last - first, last - end, -1):
        weights = view(record.weights, row * count, count, 1)
        if retrace.here < 2 * count:
            copy(retrace.evenly, retrace.weights, count)
        else:
            write_columns(rows_of(record.weights, row, 1), 1.0, view(retrace.weights, 0, count, 1))
        write_columns(retrace.evenly, 1.0, weights)
        copy(paths, retrace.current, count)
        if row:
            retrace.before = _fill_slots(retrace, record, row - 1)
            _step_back(retrace, record, row)
            here, chosen = retrace.occupants[retrace.here :], retrace.chosen
            for path in range(count if retrace.here < 2 * count else 0):  # particle n was born in slot n
                chosen[path] = here[np.uint64(chosen[path])]
            retrace.here = retrace.before
        _write_paths(retrace, retrace.current, record, row)


class BackwardRun:
    """Takes a finished filter's record backward. The driver's samples count from the end."""

    def __init__(self, run: Any, filtered: ParticleRecord) -> None:
        self.filtered = filtered
        count, size = run.count, run.problem.size
        evenly, scratch, lanes = block(1, count), block(2 * size + 1, count), padded(count)
        evenly[0, :count] = 1 / count
        self.retrace = Retrace(
            count=count,
            resampling_key=run.engines[0].normals.key,
            normals=normals(key_for(run.problem.seed, "backward paths"), max(size, 2) * count),
            here=0,
            before=0,
            occupants=np.tile(np.arange(count, dtype=np.int64), 3),
            chosen=np.arange(lanes, dtype=np.int64),
            shifts=np.zeros(2 * ROUNDS, np.int64),
            weights=block(1, count),
            evenly=evenly,
            whole=np.ones(1),
            paths=block(size, count),
            current=block(size, count),
            whitened=block(size, count),
            pairs=block(2 * size, count),
            offers=block(size + 1, 2 * (lanes + LANES)),
            thresholds=block(1, 2 * (lanes + LANES)),
            own=block(size + 1, count),
            pair_moments=moments(COVARIANCES, blank_parts(1, 2 * size), scratch),
            path_moments=moments(COVARIANCES, blank_parts(1, size), scratch),
            factors=np.zeros((3, size, size)),
        )

    def record(self, length: int) -> ParticleRecord:
        return self.filtered

    def advance(self, chunk: Chunk, record: ParticleRecord, offset: int) -> None:
        _retrace(self.retrace, record, offset, offset + len(chunk.t))


def smooth_particles(run: Any, series: Series) -> ParticleRecord:
    """Run a filter that keeps its particles, and replace them and their moments by those of whole paths."""
    return drive(BackwardRun(run, drive(run, series)), series)
