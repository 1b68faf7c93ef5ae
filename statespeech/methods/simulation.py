"""Sample paths of the state and of its observations: Ramsay's eqs. 3 and 4."""

import math
import time
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.codegen.program import NO_PROGRAM, Program, run
from statespeech.codegen.trace import UserFunction
from statespeech.errors import ModelError
from statespeech.kernels.blocks import BLOCK, add_product, all_finite, copy
from statespeech.kernels.jit import inline, inner, kernel
from statespeech.kernels.memory import block, page, view
from statespeech.kernels.random import Normals, draw, generator_for, key_for, normals, seek
from statespeech.kernels.simd import LANES, load, load_at, splat, store
from statespeech.kernels.structs import Matrices, Matrix, Struct, struct
from statespeech.kernels.team import Member, available_threads, members, run_together, share
from statespeech.kernels.tiles import each
from statespeech.methods.faults import (
    BAD_NOISE,
    BAD_OBSERVATION,
    BAD_STATE,
    FINE,
    TOO_ROUGH,
    fault,
    raise_fault,
    require_memory,
)
from statespeech.model.observation import Observation, arrive, measure
from statespeech.model.problem import Problem
from statespeech.model.schemes import adaptive, euler
from statespeech.model.series import Chunk
from statespeech.model.spares import Loan
from statespeech.model.transition import Transition, depart, sample, span_before

FEWEST_ADAPTIVE_LANES = 4  # the adaptive scheme compares lanes, so a lone path gets unseen companions
SECONDS_PER_CALL = 0.1  # blocks are taken a few at a time, so that Ctrl-C also works on very many paths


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
    progress: Matrix  # for each block: where it is in its two streams, and its pace
    waiting: Matrix  # states that are yet to be measured and written out, time after time
    timeless: bool  # whether h and w are the same at all times, so that several times can wait together
    hx: Matrix
    shocks: Matrix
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
            for lane in range(length & -LANES, length):
                target[0, lane] = source[0, lane]


@inline
def _start_of(offset: int, lane: int, channels: int) -> int:
    return (lane + offset) * channels


@inner
def _add_noise(walker: Walker, lanes: int) -> None:
    """Turn h into samples. For Student's t, `shocks` starts as what each normal is to be multiplied by."""
    observation, hx, shocks = walker.observation, walker.hx, walker.shocks
    z, is_heavy = draw(walker.noise, lanes, len(hx)), observation.dof < math.inf  # lane by lane, whatever the batches
    for lane in range(0, lanes, LANES):
        starts = each(_start_of, ((0, 1, 2, 3, 4, 5, 6, 7),), (lane, len(hx)))
        for i in range(len(hx)):
            shock = load_at(view(z, i, 1, 0), 0, starts) * (load(shocks, i, lane) if is_heavy else splat(1.0))
            if observation.diagonal:
                store(hx, i, lane, load(hx, i, lane) + observation.factor[i, i] * shock)
            else:
                store(shocks, i, lane, shock)
    if not observation.diagonal:
        add_product(observation.factor, shocks, hx, lanes)


@inner
def _write(walker: Walker, paths: Paths, place: tuple[int, int, int, int]) -> None:
    """Write out the waiting states, with their observations."""
    observation, lanes = walker.observation, place[1] * place[3]
    _transfer(walker.waiting, paths.states, place, True)
    if len(walker.hx):
        measure(observation, walker.waiting, walker.hx, lanes)
        if observation.dof < math.inf:
            _transfer(walker.shocks, paths.samples, place, False)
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
    if walker.step.address and transition.substeps:
        most = min(most, transition.leg // transition.substeps)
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
def _walk(walker: Walker, chunk: Chunk, paths: Paths, offset: int, first_block: int, end_block: int) -> int:
    transition, observation, pace, waiting = (
        walker.transition,
        walker.observation,
        walker.transition.pace,
        walker.waiting,
    )
    # Neighbouring blocks go to one thread, or each processor would fetch ahead into what another is writing.
    start, end = share(walker.member, end_block - first_block)
    for index in range(first_block + start, first_block + end):
        x, progress, count = (
            page(walker.blocks, index),
            walker.progress,
            min(BLOCK, paths.states.shape[2] - index * BLOCK),
        )
        lanes = max(count, FEWEST_ADAPTIVE_LANES) if transition.adaptive else count
        seek(walker.motion, 0, index, int(progress[index, 0]))
        seek(walker.noise, 0, index, int(progress[index, 1]))
        pace.rate, pace.span = progress[index, 2], progress[index, 3]
        batch = BLOCK // count if walker.timeless else 1
        for first_row in range(0, len(chunk.t), batch):
            rows = min(batch, len(chunk.t) - first_row)
            row = 0
            while row < rows:
                depart(transition, chunk, first_row + row)
                ends = view(waiting, row * count, len(x), waiting.shape[1])
                intervals = _count_alike(walker, chunk, first_row + row, rows - row)
                if intervals > 1:
                    _stride(walker, x, ends, count, intervals)
                elif sample(transition, x, walker.motion, lanes, walker.backup):
                    copy(x, ends, count)
                else:
                    return fault(TOO_ROUGH, first_row + row)
                row += intervals
            bad = _first_bad_lane(waiting, rows * count)
            if bad < rows * count:
                return fault(BAD_STATE, first_row + bad // count)
            arrive(observation, chunk, first_row)
            if not observation.constant > -math.inf:  # no noise at all is fine here
                return fault(BAD_NOISE, first_row)
            _write(walker, paths, (offset + first_row, rows, index * BLOCK, count))
            bad = _first_bad_lane(walker.hx, rows * count)
            if bad < rows * count:
                return fault(BAD_OBSERVATION, first_row + bad // count)
        progress[index, 0], progress[index, 1] = walker.motion.position, walker.noise.position
        progress[index, 2], progress[index, 3] = pace.rate, pace.span
    return FINE


class Simulation:
    """A run that draws `count` independent paths."""

    def __init__(self, problem: Problem, count: int) -> None:
        self.problem, self.count, equations = problem, count, problem.equations
        self.sampler = None
        if equations.has_density and equations.law.sample:
            self.sampler = UserFunction("the Density's sample", equations.law.sample, ("hx", "t", "rng"))
        self.measured = len(equations.h) if self.sampler or not equations.has_density else 0
        self.rng = generator_for(problem.seed, "simulation")

        require_memory(2.0 * count * problem.size, f"simulating {count:,} paths", "ask for fewer")
        fewest = FEWEST_ADAPTIVE_LANES if problem.scheme is adaptive else 1
        blocks, lanes = -(-count // BLOCK), max(min(count, BLOCK), fewest)
        team = 1 if blocks < 8 or problem.calls_python else min(available_threads(), blocks // 4)
        self.loan = Loan(problem, (Simulation, blocks, lanes, team), lambda: self._equip(blocks, lanes, team))
        self.walkers: list[Walker] = self.loan.tools
        starts = problem.model.start.sample(blocks * lanes, self.rng)
        self.walkers[0].blocks[:, :, :lanes] = starts.reshape(blocks, lanes, -1).transpose(0, 2, 1)
        keys = key_for(problem.seed, "simulated state"), key_for(problem.seed, "simulated observation")
        for walker in self.walkers:
            walker.motion.key, walker.noise.key = keys

    def _equip(self, blocks: int, lanes: int, team: int) -> list[Walker]:
        problem, equations = self.problem, self.problem.equations
        leg = max(max(2048 // lanes, 16) // max(problem.noises, 1), 1)
        states, progress = block(blocks, problem.size, lanes + 1), np.zeros((blocks, 4))
        transitions: list[Any] = [problem.transition("exact", lanes, leg) for _ in range(team)]
        strides = problem.scheme is euler and transitions[0].scheme.repeats and lanes <= LANES and not equations.inputs
        return [
            Walker(
                member=member,
                transition=transition,
                step=transition.scheme.step if strides else NO_PROGRAM,
                observation=problem.observation("exact", BLOCK, with_density=False),
                motion=normals(0, leg * problem.noises * lanes, ahead=512),
                noise=normals(0, self.measured * BLOCK),
                blocks=states,
                progress=progress,
                waiting=block(problem.size, BLOCK + LANES),
                timeless=not reads_of([*equations.h, *equations.w.flat]) & (Reads.TIME | Reads.KNOWN),
                hx=block(self.measured, BLOCK + LANES),
                shocks=block(self.measured, BLOCK),
                backup=block(problem.size, lanes),
            )
            for member, transition in zip(members(team), transitions)
        ]

    def record(self, length: int) -> Paths:
        size, request = self.problem.size, f"keeping {self.count:,} paths at {length:,} times"
        require_memory(float(self.count) * length * (size + self.measured), request, "ask for fewer, and set step=")
        self.samples = np.empty((self.count, length, self.problem.channels if self.sampler else 0))
        return Paths(states=np.empty((size, length, self.count)), samples=np.empty((self.measured, length, self.count)))

    def advance(self, chunk: Chunk, record: Paths, offset: int) -> None:
        rows, dof = slice(offset, offset + len(chunk.t)), self.problem.equations.dof
        if dof < math.inf:  # Student's t is a normal draw times this, which the kernel finds in y
            spreads = self.rng.chisquare(dof, (len(chunk.t), self.count, self.measured))
            record.y[:, rows] = np.sqrt(dof / spreads).transpose(1, 0, 2)
        blocks, first, group = -(-self.count // BLOCK), 0, len(self.walkers)
        if chunk.index and len(chunk.t) > 1:  # the driver has already fitted this chunk to the clock
            group = blocks
        while first < blocks:
            end, began = min(first + group, blocks), time.perf_counter()
            codes = run_together(_walk, self.walkers, chunk, record, offset, first, end)
            raise_fault(min(filter(None, codes), default=FINE), self.problem, chunk)
            first, group = end, group * (8 if time.perf_counter() - began < SECONDS_PER_CALL / 4 else 1)
        if self.sampler:
            self._draw_samples(self.sampler, chunk, record.y[:, rows], self.samples[:, rows])

    def _draw_samples(self, sampler: UserFunction, chunk: Chunk, hx: np.ndarray, out: np.ndarray) -> None:
        for row, (t, u) in enumerate(zip(chunk.t, chunk.inputs)):
            for path in range(self.count):
                y = sampler({"hx": hx[path, row], "t": t, "rng": self.rng, "u": u, "p": self.problem.equations.p})
                if y.size != out.shape[2] or not np.isfinite(y).all():
                    raise ModelError(
                        f"the Density's sample must give {out.shape[2]} finite values, not {y} at t = {t:g}"
                    )
                out[path, row] = y.ravel()

    def observations(self, record: Paths) -> np.ndarray | None:
        return self.samples if self.sampler else record.y if self.measured else None
