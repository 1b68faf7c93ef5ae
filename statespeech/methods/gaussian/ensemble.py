"""The weightless, feedback form of the Kushner–Stratonovich filter: an ensemble square-root Kalman filter.

Every member moves by the model, and is then steered by the innovation through the gain σ(h, x) of Ramsay's eq. 12,
which the members themselves estimate. No weights are kept, so none can collapse however many channels are seen. The
gain is the same for all members, which is exact for a linear model and cannot split the law into peaks.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.observation import Observation, measure, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import Transition, begin_interval
from statespeech.errors import ModelError
from statespeech.kernels import LANES, Matrix, Struct, Vector, block, inner, kernel, rows_of, struct
from statespeech.kernels._numba.simd import load, splat, store, total
from statespeech.kernels.blocks import all_finite, within
from statespeech.kernels.gaussian import Workspace, condition, workspace
from statespeech.kernels.random import Normals, generator_for, key_for, normals, seek
from statespeech.methods.points import PointMethod, PointRecord, point_record
from statespeech.model.distributions import Samples, require_gaussian
from statespeech.model.series import Chunk
from statespeech.runtime.faults import (
    BAD_OBSERVATION,
    BAD_STATE,
    FINE,
    fault,
    fault_on_arrival,
    raise_fault,
    require_count,
    require_memory,
)
from statespeech.runtime.record import write_estimate


@struct
class Members(Struct):
    transition: Transition
    observation: Observation
    normals: Normals
    work: Workspace
    count: int
    inflation: float
    x: Matrix
    backup: Matrix
    hx: Matrix
    law: Matrix  # rows: the whitened residuals and the state; each member's deviation is a column
    innovation: Vector


@inner
def _centre(x: np.ndarray, scale: float, law: np.ndarray, count: int) -> None:
    for i in range(len(x)):
        origin, sums = x[i, 0], splat(0.0)  # summing differences keeps the digits of a narrow ensemble
        for lane in range(0, count, LANES):
            sums += within(load(x, i, lane) - origin, lane, 0, count)
        offset = total(sums) / count
        law[i, 0] = origin + offset
        for lane in range(0, count, LANES):
            store(law, i, 1 + lane, within((load(x, i, lane) - origin - offset) * scale, lane, 0, count))


@kernel
def _advance(members: Members, chunk: Chunk, record: PointRecord, offset: int) -> int:
    observation, x, count, common = members.observation, members.x, members.count, record.common
    channels, root = len(members.hx), math.sqrt(count - 1)
    residuals, state = rows_of(members.law, 0, channels), rows_of(members.law, channels, len(x))
    for row in range(len(chunk.t)):
        out = offset + row
        begin_interval(members.transition, chunk, row)
        seek(members.normals, chunk.index + row, 0, 0)
        has_moved = sample(members.transition, x, members.normals, count, members.backup)
        code = fault_on_arrival(has_moved, x, count, observation, chunk, row)
        if code != FINE:
            return code
        scale = (members.inflation if observation.seen else 1.0) / root
        _centre(x, scale, state, count)
        common.log_likelihoods[out] = 0.0
        if observation.seen:
            measure(observation, x, members.hx, count)
            _centre(members.hx, scale, residuals, count)
            for i in range(channels):
                members.innovation[i] = observation.y[i] - residuals[i, 0]
            whiten(observation, residuals, 1 + count)
            if not all_finite(residuals, 1 + count):
                return fault(BAD_OBSERVATION, row)
            gain = condition(members.law, channels, 1 + count, observation.dof, members.work)
            common.log_likelihoods[out] = observation.constant + gain
            for i in range(len(x)):
                for lane in range(0, count, LANES):
                    store(x, i, lane, state[i, 0] + root * load(state, i, 1 + lane))
        if not write_estimate(common, out, observation.y, members.innovation, members.law, 1 + count, members.work):
            return fault(BAD_STATE, row)
        for member in range(record.weights.shape[1]):
            record.weights[out, member] = 1 / count
            for i in range(len(x)):
                record.particles[out, member, i] = x[i, member]
    return FINE


class EnsembleRun:
    def __init__(self, problem: Problem, keep: Collection[str], count: int, inflation: float) -> None:
        self.problem, self.keep, self.count = problem, keep, count
        size, channels = problem.size, problem.channels
        require_memory(count * (10.0 * size + 2 * channels), f"filtering with {count:,} members", "use fewer")
        x = block(size, count)
        x[:, :count] = problem.model.start.sample(count, generator_for(problem.seed, "first members")).T
        observation = problem.observation("float32", count)
        observation.linearised = True  # h is read at points, but what is whitened is a law
        self.members = Members(
            transition=problem.transition("float32", count, 1, is_random=True),
            observation=observation,
            normals=normals(key_for(problem.seed, "members"), count * problem.noises),
            work=workspace(channels + size, 1 + count, channels),
            count=count,
            inflation=inflation,
            x=x,
            backup=block(size, count),
            hx=block(channels, count),
            law=block(channels + size, 1 + count + LANES),
            innovation=np.zeros(channels),
        )
        self.members.transition.bridge.key = ~self.members.normals.key

    def record(self, length: int) -> PointRecord:
        return point_record(self.problem, length, self.keep, self.count)

    def advance(self, chunk: Chunk, record: PointRecord, offset: int) -> None:
        # The update is a Gaussian one, but an ensemble that the user hands over is theirs to vouch for.
        if not isinstance(self.problem.model.start, Samples) and not np.isnan(chunk.y).all():
            require_gaussian(self.problem.model.start)
        raise_fault(_advance(self.members, chunk, record, offset), self.problem, chunk)


@dataclass(frozen=True)
class Ensemble(PointMethod):
    """An ensemble Kalman filter, for tens of states whose law has one peak.

    members     By default 400, or ten for each state if that is more.
    inflation   Widens the ensemble by this factor before each sample. A few per cent make up for having few members.
    """

    members: int | None = None
    inflation: float = 1.0

    def __post_init__(self) -> None:
        if self.members is not None:
            vars(self)["members"] = require_count("members", self.members)
        if self.members == 1 or not 1 <= self.inflation < math.inf:
            raise ModelError(f"an Ensemble needs two or more members and an inflation of at least 1, not {self}")

    def start(self, problem: Problem, keep: Collection[str]) -> EnsembleRun:
        self.require_additive_noise(problem)
        return EnsembleRun(problem, keep, self.members or max(400, 10 * problem.size), self.inflation)
