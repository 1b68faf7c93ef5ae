"""The kernel of a simulation, which takes blocks of paths through a chunk of times and writes them out."""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, measure, set_observation
from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import Transition, begin_interval
from statespeech.kernels import LANES, Matrices, Matrix, Struct, inline, inner, kernel, page, struct, view
from statespeech.kernels._numba.simd import load, load_at, prefetch, store
from statespeech.kernels.blocks import BLOCK, add_product, all_finite, copy
from statespeech.kernels.program import Program, run
from statespeech.kernels.random import Normals, draw, seek
from statespeech.kernels.team import Member, share
from statespeech.kernels.tiles import each
from statespeech.model.series import Chunk, span_before
from statespeech.runtime.faults import BAD_NOISE, BAD_OBSERVATION, BAD_STATE, FINE, STEP_UNDERFLOW, fault

FEWEST_ADAPTIVE_LANES = 4  # the default solver compares lanes, so a lone path gets unseen companions


@struct
class Paths(Struct):
    """Stored with the paths side by side, as they are in a block, and shown as (paths, T, components)."""

    states: Matrices  # (d, T, paths)
    samples: Matrices  # (m, T, paths); with a density, h

    @property
    def x(self) -> np.ndarray:
        return self.states.T

    @property
    def y(self) -> np.ndarray:
        return self.samples.T


@struct
class Walker(Struct):
    """One thread's tools."""

    member: Member
    transition: Transition
    step: Program  # a copy of the transition's, if it can take several intervals at once
    observation: Observation
    motion: Normals
    noise: Normals
    blocks: Matrices  # all paths' states
    progress: Matrix  # for each block: where it is in its two streams, and its controller's rate and span
    waiting: Matrix  # states that are yet to be measured and written out, time after time
    timeless: bool  # whether h and w are the same at all times, so that several times can wait together
    hx: Matrix
    backup: Matrix


@inner
def _transfer(x: np.ndarray, stored: np.ndarray, place: tuple[int, int, int, int], is_outward: bool) -> None:
    """Copy a block to or from storage. It holds `count` paths from `first_path`, at `rows` times from `first_row`."""
    first_row, rows, first_path, count = place
    parts, length = (1, rows * count) if count == stored.shape[2] else (rows, count)
    for i in range(len(x)):
        for part in range(parts):
            here = view(x, i * x.shape[1] + part * count, 1, length)
            there = view(page(stored, i), (first_row + part) * stored.shape[2] + first_path, 1, length)
            source, target = (here, there) if is_outward else (there, here)
            for lane in range(0, length & -LANES, LANES):
                store(target, 0, lane, load(source, 0, lane))
                prefetch(there, 0, lane + rows * stored.shape[2])  # where the next call will be
            for lane in range(length & -LANES, length):
                target[0, lane] = source[0, lane]


@inline
def _start_of(offset: int, lane: int, channels: int) -> int:
    return (lane + offset) * channels


@inner
def _add_noise(walker: Walker, lanes: int) -> None:
    """Turn h into samples. For Student's t, the scratch block starts as what each normal is multiplied by."""
    observation, hx, shocks = walker.observation, walker.hx, walker.observation.scratch
    z, is_heavy = draw(walker.noise, lanes, len(hx)), observation.dof < math.inf  # lane by lane, whatever the batches
    for lane in range(0, lanes, LANES):
        starts = each(_start_of, ((0, 1, 2, 3, 4, 5, 6, 7),), (lane, len(hx)))
        for i in range(len(hx)):
            shock = load(z, lane, 0) if len(hx) == 1 else load_at(view(z, i, 1, 0), 0, starts)
            shock = shock * load(shocks, i, lane) if is_heavy else shock
            if observation.diagonal:
                store(hx, i, lane, load(hx, i, lane) + observation.factor[i, i] * shock)
            else:
                store(shocks, i, lane, shock)
    if not observation.diagonal:
        add_product(observation.factor, shocks, hx, lanes)


@inner
def _write(walker: Walker, states: np.ndarray, paths: Paths, place: tuple[int, int, int, int]) -> None:
    """Write out states, with their observations."""
    observation, lanes = walker.observation, place[1] * place[3]
    _transfer(states, paths.states, place, True)
    if len(walker.hx):
        measure(observation, states, walker.hx, lanes)
        if observation.dof < math.inf:
            _transfer(observation.scratch, paths.samples, place, False)
        if not observation.has_density:
            _add_noise(walker, lanes)
        _transfer(walker.hx, paths.samples, place, True)


@inner
def _first_bad_lane(values: np.ndarray, lanes: int) -> int:
    """Or `lanes`, if all are finite."""
    for lane in range(0 if all_finite(values, lanes) else lanes):
        for i in range(len(values)):
            if not math.isfinite(values[i, lane]):
                return lane
    return lanes


@inline
def _count_alike(walker: Walker, chunk: Chunk, row: int, most: int) -> int:
    """How many intervals from this one, which has been planned, `_stride` can take at once."""
    transition, intervals = walker.transition, 1
    if walker.step.is_set and transition.substeps:
        most = min(most, transition.steps_per_call // transition.substeps)
        while intervals < most and span_before(chunk, row + intervals)[0] == transition.span:
            intervals += 1
    return intervals


@inline
def _stride(walker: Walker, x: np.ndarray, ends: np.ndarray, count: int, intervals: int) -> None:
    """Take a few paths through several intervals in one call, as each call costs more than a step of theirs."""
    step, transition = walker.step, walker.transition
    step.repeats, step.intervals = transition.substeps, intervals
    run(step, x, draw(walker.motion, intervals * transition.substeps * transition.noises, count), ends, count)
    copy(view(ends, (intervals - 1) * count, len(x), ends.shape[1]), x, count)


@kernel
def walk(walker: Walker, chunk: Chunk, paths: Paths, offset: int, first_block: int, end_block: int) -> int:
    transition, observation, progress = walker.transition, walker.observation, walker.progress
    controller = transition.controller
    controller.is_pathwise = True
    # Neighbouring blocks go to one thread, or each processor would fetch ahead into what another is writing.
    start, end = share(walker.member, end_block - first_block)
    for index in range(first_block + start, first_block + end):
        x, count = page(walker.blocks, index), min(BLOCK, paths.states.shape[2] - index * BLOCK)
        lanes = max(count, FEWEST_ADAPTIVE_LANES) if transition.adaptive else count
        seek(walker.motion, 0, index, int(progress[index, 0]))
        seek(walker.noise, 0, index, int(progress[index, 1]))
        controller.rate, controller.span = progress[index, 2], progress[index, 3]
        transition.bridge.first_label = index * BLOCK
        batch = BLOCK // count if walker.timeless else 1
        waiting = walker.waiting if batch > 1 else x
        for first_row in range(0, len(chunk.t), batch):
            row, rows = 0, min(batch, len(chunk.t) - first_row)
            while row < rows:
                begin_interval(transition, chunk, first_row + row)
                ends = view(waiting, row * count, len(x), waiting.shape[1])
                intervals = _count_alike(walker, chunk, first_row + row, rows - row)
                if intervals > 1:
                    _stride(walker, x, ends, count, intervals)
                elif not sample(transition, x, walker.motion, lanes, walker.backup):
                    return fault(STEP_UNDERFLOW, first_row + row)
                elif batch > 1:
                    copy(x, ends, count)
                row += intervals
            bad = _first_bad_lane(waiting, rows * count)
            if bad < rows * count:
                return fault(BAD_STATE, first_row + bad // count)
            if len(walker.hx):
                set_observation(observation, chunk, first_row)
                if not observation.constant > -math.inf:  # no noise at all is fine here
                    return fault(BAD_NOISE, first_row)
            _write(walker, waiting, paths, (offset + first_row, rows, index * BLOCK, count))
            bad = _first_bad_lane(walker.hx, rows * count)
            if bad < rows * count:
                return fault(BAD_OBSERVATION, first_row + bad // count)
        progress[index, 0], progress[index, 1] = walker.motion.position, walker.noise.position
        progress[index, 2], progress[index, 3] = controller.rate, controller.span
    return FINE
