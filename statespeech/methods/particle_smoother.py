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

from statespeech.kernels.blocks import add_product, add_scaled, copy, fill
from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.jit import inline, inner, kernel
from statespeech.kernels.memory import block, page, rows_of
from statespeech.kernels.random import Normals, draw, key_for, normals, seek, uniform
from statespeech.kernels.simd import LANES, lane_numbers, load, padded, splat, store, where
from statespeech.kernels.structs import Integers, Matrices, Matrix, Struct, Vector, struct
from statespeech.kernels.weighted import COVARIANCES, Moments, moments, pool, summarise
from statespeech.methods.driver import drive
from statespeech.methods.particle_engine import RESAMPLE_BELOW, RESAMPLING_STREAM, ParticleRecord
from statespeech.model.series import Chunk, Series

ROUNDS = 16  # of Metropolis steps at each sample
SINGULAR = 1e-6  # a component that the earlier ones fix to this share of its spread is taken to have no freedom


@struct
class Retrace(Struct):
    count: int
    resampling_key: int
    normals: Normals
    parents: Integers  # of each particle at the current sample
    offered: Integers  # particles drawn by weight, to which paths may move
    chosen: Integers  # each path's particle
    evenly: Matrix  # equal weights, and zeros for the spare lanes
    whole: Vector  # the one block's share of the weight
    paths: Matrix
    current: Matrix  # the paths before a step back
    whitened: Matrix  # the paths, in the units of the children's spread
    pairs: Matrix  # the offered particles: children over parents
    centres: Matrix  # of the offered children's kernels, whitened, and twice over so that any shift can be loaded
    thresholds: Matrix  # minus twice the logarithms of uniforms, likewise
    search: Matrix  # each path's squared distance from its kernel, and its place among the offered or -1
    pair_moments: Moments
    path_moments: Moments
    factors: Matrices  # blocks of the pairs' lower factor: children, parents on children, and the parents' rest


@inner
def _systematic(weights: np.ndarray, offset: float, out: np.ndarray) -> None:
    """Slot n goes to the particle whose stretch of the line holds n. See `weighted.assign_offspring`."""
    count, position = len(out), -offset
    for slot in range(count):
        out[slot] = 0
    for particle in range(count):
        slot = math.ceil(position)
        if slot >= count:
            break
        out[slot] = particle
        position += weights[particle] * count
    for slot in range(1, count):
        out[slot] = max(out[slot], out[slot - 1])


@inner
def _whiten(x: np.ndarray, mean: np.ndarray, factor: np.ndarray, count: int) -> None:
    for i in range(len(x)):
        scale = 1 / factor[i, i] if factor[i, i] else 0.0
        for lane in range(0, count, LANES):
            rest = load(x, i, lane) - mean[i]
            for j in range(i):
                rest -= factor[i, j] * load(x, j, lane)
            store(x, i, lane, rest * scale)


@inline
def _gather_pairs(retrace: Retrace, record: ParticleRecord, row: int, particles: np.ndarray) -> None:
    children, parents, pairs = page(record.particles, row), page(record.particles, row - 1), retrace.pairs
    size = children.shape[1]
    for lane in range(pairs.shape[1]):  # the spare lanes repeat the last path, which keeps them finite
        child = np.uint64(particles[np.uint64(min(lane, retrace.count - 1))])
        parent = np.uint64(retrace.parents[child])
        for i in range(size):
            pairs[i, lane], pairs[size + i, lane] = children[child, i], parents[parent, i]


@inner
def _factorise(retrace: Retrace) -> float:
    """Find the pairs' law, and return the kernel's width in its standard deviations."""
    summary, size, freedom = retrace.pair_moments, len(retrace.paths), 0
    summarise(summary, 0, retrace.pairs, retrace.evenly, retrace.count, retrace.evenly.shape[1])
    pool(summary, retrace.whole)
    cholesky(summary.cov, summary.cov)
    for j in range(size):
        variance = 0.0
        for i in range(j + 1):
            variance += summary.cov[j, i] ** 2
        is_free = summary.cov[j, j] ** 2 > SINGULAR**2 * variance
        freedom += is_free
        for i in range(size):
            retrace.factors[0, i, j] = summary.cov[i, j] * is_free
            retrace.factors[1, i, j] = summary.cov[size + i, j] * is_free
            retrace.factors[2, i, j] = summary.cov[size + i, size + j]
    # A Metropolis step succeeds about once in width ** -freedom tries.
    return (0.5 * retrace.count ** (-1 / 3)) ** (1 / max(freedom, 1))


@inner
def _repeat(rows: np.ndarray, count: int) -> None:
    for i in range(len(rows)):
        for lane in range(count + LANES):
            rows[i, count + lane] = rows[i, lane]


@inner
def _search(retrace: Retrace, row: int, width: float) -> None:
    """Metropolis steps, in which path n is offered the particle in slot n + shift, for a random shift."""
    count, whitened, centres, thresholds = retrace.count, retrace.whitened, retrace.centres, retrace.thresholds
    search, z = retrace.search, draw(retrace.normals, 2, count)
    for lane in range(0, count, LANES):
        a, b = load(z, 0, lane), load(z, 1, lane)
        store(thresholds, 0, lane, (a * a + b * b) * width**2)
    _repeat(thresholds, count)
    for attempt in range(ROUNDS):
        shift = int(count * uniform(retrace.normals.key, row, 1, 2 * attempt))
        luck = int(count * uniform(retrace.normals.key, row, 1, 2 * attempt + 1))
        for lane in range(0, count, LANES):
            distance, current = splat(0.0), load(search, 0, lane)
            for i in range(len(whitened)):
                miss = load(whitened, i, lane) - load(centres, i, lane + shift)
                distance += miss * miss
            moves = distance < current + load(thresholds, 0, lane + luck)
            store(search, 0, lane, where(moves, distance, current))
            store(search, 1, lane, where(moves, lane_numbers() + (lane + shift), load(search, 1, lane)))
    for path in range(count):
        slot = int(search[1, path])
        other = retrace.offered[np.uint64(max(slot - count if slot >= count else slot, 0))]
        retrace.chosen[path] = other if slot >= 0 else retrace.chosen[path]


@inner
def _miss(retrace: Retrace, record: ParticleRecord, row: int, shrink: float) -> None:
    """Gather the chosen pairs, and replace each child by its path's whitened offset from its kernel's centre."""
    _gather_pairs(retrace, record, row, retrace.chosen)
    children = rows_of(retrace.pairs, 0, len(retrace.paths))
    _whiten(children, retrace.pair_moments.mean, page(retrace.factors, 0), retrace.count)
    for i in range(len(children)):
        for lane in range(0, retrace.count, LANES):
            store(children, i, lane, load(retrace.whitened, i, lane) - shrink * load(children, i, lane))


@inner
def _step_back(retrace: Retrace, record: ParticleRecord, row: int) -> None:
    """Move the paths from this sample to the one before."""
    count, paths, size, mean = retrace.count, retrace.paths, len(retrace.paths), retrace.pair_moments.mean
    misses, parents = rows_of(retrace.pairs, 0, size), rows_of(retrace.pairs, size, size)
    if record.ess[row - 1] < RESAMPLE_BELOW * count:
        offset = uniform(retrace.resampling_key, row - 1, RESAMPLING_STREAM, 0)
        _systematic(record.weights[row - 1], offset, retrace.parents)
    else:
        for particle in range(count):
            retrace.parents[particle] = particle
    _gather_pairs(retrace, record, row, retrace.offered)
    width = _factorise(retrace)
    shrink = math.sqrt(1 - width**2)
    _whiten(misses, mean, page(retrace.factors, 0), count)
    fill(retrace.centres, 0.0, count)
    add_scaled(misses, shrink, retrace.centres, count)
    _repeat(retrace.centres, count)
    copy(paths, retrace.whitened, count)
    _whiten(retrace.whitened, mean, page(retrace.factors, 0), count)

    _miss(retrace, record, row, shrink)
    for lane in range(0, count, LANES):
        distance = splat(0.0)
        for i in range(size):
            distance += load(misses, i, lane) * load(misses, i, lane)
        store(retrace.search, 0, lane, distance)
        store(retrace.search, 1, lane, splat(-1.0))
    seek(retrace.normals, row, 0, 0)
    _search(retrace, row, width)
    _miss(retrace, record, row, shrink)

    for i in range(size):
        for lane in range(0, count, LANES):
            store(paths, i, lane, mean[size + i] + shrink * (load(parents, i, lane) - mean[size + i]))
        for j in range(size):
            retrace.factors[2, i, j] *= width
    add_product(page(retrace.factors, 1), misses, paths, count)
    add_product(page(retrace.factors, 2), draw(retrace.normals, size, count), paths, count)
    for path in range(count):
        retrace.chosen[path] = retrace.parents[np.uint64(retrace.chosen[path])]


@kernel
def _retrace(retrace: Retrace, record: ParticleRecord, first: int, end: int) -> None:
    """Replace the particles by paths, from `first` samples before the last up to `end` samples before it."""
    count, paths, summary, common = retrace.count, retrace.paths, retrace.path_moments, record.common
    last, current = len(record.ess) - 1, retrace.current
    for row in range(last - first, last - end, -1):
        points = page(record.particles, row)
        _systematic(record.weights[row], uniform(retrace.normals.key, row, 2, 0), retrace.offered)
        for path in range(count if row == last else 0):
            retrace.chosen[path] = retrace.offered[path]
            for i in range(len(paths)):
                paths[i, path] = points[retrace.offered[path], i]
        summarise(summary, 0, paths, retrace.evenly, count, retrace.evenly.shape[1])
        pool(summary, retrace.whole)
        for i in range(len(paths)):
            common.mean[row, i], common.std[row, i] = summary.mean[i], math.sqrt(summary.cov[i, i])
            for j in range(common.cov.shape[1]):
                common.cov[row, i, j] = summary.cov[i, j]
        copy(paths, current, count)
        if row:
            _step_back(retrace, record, row)
        for path in range(count):
            record.weights[row, path] = 1 / count
            for i in range(len(paths)):
                points[path, i] = current[i, path]


class BackwardRun:
    """Takes a finished filter's record backward. The driver's samples count from the end."""

    def __init__(self, run: Any, filtered: ParticleRecord) -> None:
        self.filtered = filtered
        count, size, self.work = run.count, run.problem.size, 4 * run.work
        evenly, scratch, lanes = block(1, count), block(2 * size + 1, count), padded(count)
        evenly[0, :count] = 1
        self.retrace = Retrace(
            count=count,
            resampling_key=run.engines[0].normals.key,
            normals=normals(key_for(run.problem.seed, "backward paths"), max(size, 2) * count),
            parents=np.zeros(count, np.int64),
            offered=np.zeros(count, np.int64),
            chosen=np.zeros(count, np.int64),
            evenly=evenly,
            whole=np.ones(1),
            paths=block(size, count),
            current=block(size, count),
            whitened=block(size, count),
            pairs=block(2 * size, count),
            centres=block(size, 2 * lanes + LANES),
            thresholds=block(1, 2 * lanes + LANES),
            search=block(2, count),
            pair_moments=moments(COVARIANCES, np.zeros((1, 2 * size, 1 + 2 * size)), scratch),
            path_moments=moments(COVARIANCES, np.zeros((1, size, 1 + size)), scratch),
            factors=np.zeros((3, size, size)),
        )

    def record(self, length: int) -> ParticleRecord:
        return self.filtered

    def advance(self, chunk: Chunk, record: ParticleRecord, offset: int) -> None:
        _retrace(self.retrace, record, offset, offset + len(chunk.t))


def smooth_particles(run: Any, series: Series) -> ParticleRecord:
    """Run a filter that keeps its particles, and replace them and their moments by those of whole paths."""
    return drive(BackwardRun(run, drive(run, series)), series)
