"""The simulation kernel: draw X by the run's solver (Ramsay's eq. 3), and y = h(X) + noise at each time (eq. 4)."""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, measure, set_observation
from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import Transition, begin_interval
from statespeech.kernels import Block, Matrices, Matrix, Struct, inline, inner, kernel, page, rows_of, view
from statespeech.kernels.blocks import BLOCK, add_product, add_scaled, all_finite, copy
from statespeech.kernels.columns import read_transposed, transfer
from statespeech.kernels.program import Program, run
from statespeech.kernels.random import Normals, draw, seek
from statespeech.kernels.team import Member, share
from statespeech.model.series import Chunk, span_before
from statespeech.runtime.faults import BAD_NOISE, BAD_OBSERVATION, BAD_STATE, FINE, STEP_UNDERFLOW, fault

FEWEST_ADAPTIVE_LANES = 4  # the default solver compares lanes, so a lone path gets unseen companions


class Paths(Struct):
    """Stored with the paths side by side, as they are in a block, and shown as (paths, T, components)."""

    states: Matrices  # (d, T, paths)
    samples: Matrices  # (m, T, paths)

    @property
    def x(self) -> np.ndarray:
        return self.states.T

    @property
    def y(self) -> np.ndarray:
        return self.samples.T


class Worker(Struct):
    """One thread's workspace."""

    member: Member
    transition: Transition
    step: Program  # a copy of the transition's, if it can take several intervals at once
    observation: Observation
    sampler: Program  # y, from the state and `shocks`, unless it is h plus noise
    shocks = Block("normals, BLOCK + LANES")
    state_noise: Normals
    noise: Normals
    blocks: Matrices  # all paths' states
    progress: Matrix  # for each block: where it is in its two streams, and its controller's rate and span
    waiting = Block("d, BLOCK + LANES")  # states that are yet to be measured and written out, time after time
    is_time_invariant: bool  # whether h and w are the same at all times, so that several times can wait together
    hx = Block("m, BLOCK + LANES")
    backup = Block("d, lanes")


@inner
def _add_noise(worker: Worker, states: np.ndarray, lanes: int) -> None:
    """y = h + w z. For Student's t, the scratch block starts as what each normal is multiplied by."""
    observation, hx, shocks = worker.observation, worker.hx, rows_of(worker.observation.scratch, 0, len(worker.hx))
    z = draw(worker.noise, lanes, len(hx))  # lane by lane, so that it does not matter how times are batched
    read_transposed(z, shocks, observation.dof < math.inf, lanes)
    if observation.is_heteroscedastic:
        run(observation.by_lane, states, shocks, observation.lanewise, lanes)
        add_scaled(observation.lanewise, 1.0, hx, lanes)
    elif observation.diagonal:
        for i in range(len(hx)):
            add_scaled(rows_of(shocks, i, 1), observation.factor[i, i], rows_of(hx, i, 1), lanes)
    else:
        add_product(observation.factor, shocks, hx, lanes)


@inner
def _write(worker: Worker, states: np.ndarray, paths: Paths, place: tuple[int, int, int, int]) -> None:
    """Write out states, with their observations."""
    observation, lanes = worker.observation, place[1] * place[3]
    transfer(states, paths.states, place, True)
    if worker.sampler.is_set:
        read_transposed(draw(worker.noise, lanes, len(worker.shocks)), worker.shocks, False, lanes)
        run(worker.sampler, states, worker.shocks, worker.hx, lanes)
        transfer(worker.hx, paths.samples, place, True)
    elif len(worker.hx):
        measure(observation, states, worker.hx, lanes)
        if observation.dof < math.inf:
            transfer(observation.scratch, paths.samples, place, False)
        _add_noise(worker, states, lanes)
        transfer(worker.hx, paths.samples, place, True)


@inner
def _first_bad_lane(values: np.ndarray, lanes: int) -> int:
    """Or `lanes`, if all are finite."""
    if all_finite(values, lanes):
        return lanes
    for lane in range(lanes):
        for i in range(len(values)):
            if not math.isfinite(values[i, lane]):
                return lane
    return lanes


@inline
def _count_alike(worker: Worker, chunk: Chunk, row: int, most: int) -> int:
    """How many intervals from this one, which has been planned, `_cross_intervals` can take at once."""
    transition, intervals = worker.transition, 1
    if worker.step.is_set and transition.substeps:
        most = min(most, transition.steps_per_call // transition.substeps)
        while intervals < most and span_before(chunk, row + intervals)[0] == transition.span:
            intervals += 1
    return intervals


@inline
def _cross_intervals(worker: Worker, x: np.ndarray, ends: np.ndarray, count: int, intervals: int) -> None:
    """Take a few paths through several intervals in one call, as each call costs more than a step of theirs."""
    step, transition = worker.step, worker.transition
    step.repeats, step.intervals = transition.substeps, intervals
    run(step, x, draw(worker.state_noise, intervals * transition.substeps * transition.noises, count), ends, count)
    copy(view(ends, (intervals - 1) * count, len(x), ends.shape[1]), x, count)


@inline
def _draw_states(worker: Worker, x: np.ndarray, chunk: Chunk, first_row: int, rows: int, count: int) -> int:
    """Take `count` paths through some rows. Their states go to `waiting` if the rows are several."""
    transition = worker.transition
    lanes = max(count, FEWEST_ADAPTIVE_LANES) if transition.adaptive else count
    row = 0
    while row < rows:
        begin_interval(transition, chunk, first_row + row)
        ends = view(worker.waiting, row * count, len(x), worker.waiting.shape[1])
        intervals = _count_alike(worker, chunk, first_row + row, rows - row)
        if intervals > 1:
            _cross_intervals(worker, x, ends, count, intervals)
        elif not sample(transition, x, worker.state_noise, lanes, worker.backup):
            return fault(STEP_UNDERFLOW, first_row + row)
        elif rows > 1:
            copy(x, ends, count)
        row += intervals
    return FINE


@inline
def _simulate_block(worker: Worker, index: int, chunk: Chunk, paths: Paths, offset: int) -> int:
    x = page(worker.blocks, index)
    count = min(BLOCK, paths.states.shape[2] - index * BLOCK)
    batch = BLOCK // count if worker.is_time_invariant else 1  # a few paths are observed at several times at once
    for first_row in range(0, len(chunk.t), batch):
        rows = min(batch, len(chunk.t) - first_row)
        code = _draw_states(worker, x, chunk, first_row, rows, count)
        if code != FINE:
            return code
        states = worker.waiting if rows > 1 else x
        bad = _first_bad_lane(states, rows * count)
        if bad < rows * count:
            return fault(BAD_STATE, first_row + bad // count)
        if len(worker.hx):
            set_observation(worker.observation, chunk, first_row)
            if not worker.observation.constant > -math.inf:  # no noise at all is fine here
                return fault(BAD_NOISE, first_row)
        _write(worker, states, paths, (offset + first_row, rows, index * BLOCK, count))
        bad = _first_bad_lane(worker.hx, rows * count)
        if bad < rows * count:
            return fault(BAD_OBSERVATION, first_row + bad // count)
    return FINE


@kernel
def simulate_blocks(worker: Worker, chunk: Chunk, paths: Paths, offset: int, first_block: int, end_block: int) -> int:
    controller, progress = worker.transition.controller, worker.progress
    controller.is_pathwise = True
    # Neighbouring blocks go to one thread, or each processor would fetch ahead into what another is writing.
    start, end = share(worker.member, end_block - first_block)
    for index in range(first_block + start, first_block + end):
        seek(worker.state_noise, 0, index, int(progress[index, 0]))
        seek(worker.noise, 0, index, int(progress[index, 1]))
        controller.rate, controller.span = progress[index, 2], progress[index, 3]
        worker.transition.bridge.first_label = index * BLOCK
        code = _simulate_block(worker, index, chunk, paths, offset)
        if code != FINE:
            return code
        progress[index, 0], progress[index, 1] = worker.state_noise.position, worker.noise.position
        progress[index, 2], progress[index, 3] = controller.rate, controller.span
    return FINE
