"""The ensemble square-root Kalman filter: the weightless, feedback form of the Kushner–Stratonovich filter.

Each of N members xᵢ moves by the model, with noise. Their anomalies (xᵢ - m) / √(N - 1) are the columns of a factor L
of P⁻, and those of h(xᵢ) stand for H L. The update of `ekf` on these gives the new m and L, and so the new members.

Its gain is the σ(h, x) of Ramsay's eq. 12. No weights are kept, so none can collapse however many channels are seen.
The gain is the same for all members, which is exact for a linear model and cannot split the law into modes.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.observation import measure, unwrap_angles
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.propagation import sample
from statespeech.discretisation.transition import begin_interval
from statespeech.errors import ModelError
from statespeech.kernels import NO_CLOSURE, Block, Struct, inline, kernel, padded
from statespeech.kernels.columns import centre, read_column, uncentre
from statespeech.kernels.random import Normals, generator_for, key_for, seek
from statespeech.methods.gaussian.filter import KalmanFilter, form_residuals, kalman_filter, kalman_update, record_step
from statespeech.model.distributions import Samples, require_gaussian
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE, fault_on_arrival, raise_fault, require_count, require_memory
from statespeech.runtime.points import PointMethod
from statespeech.runtime.record import Record, record


class Members(Struct):
    normals: Normals
    count: int
    inflation: float
    x = Block("d, count")
    hx = Block("m, count")


@inline
def update(members: Members, kf: KalmanFilter) -> None:
    count = members.count
    root = math.sqrt(count - 1)
    measure(kf.observation, members.x, members.hx, count)
    unwrap_angles(kf.observation, members.hx, count, count)
    centre(members.x, members.inflation / root, kf.state, count)  # [m⁻ | L⁻]
    centre(members.hx, members.inflation / root, kf.residuals, count)  # [ŷ | H L⁻]
    form_residuals(kf, 1 + count)
    kalman_update(kf, 1 + count, kf.observation.dof)
    uncentre(kf.state, root, members.x, count)


@kernel
def _advance(members: Members, kf: KalmanFilter, chunk: Chunk, record: Record, offset: int) -> int:
    """As `filter.filter_step`, but what is predicted and recorded is members."""
    x, count = members.x, members.count
    for row in range(len(chunk.t)):
        out = offset + row
        begin_interval(kf.transition, chunk, row)
        seek(members.normals, chunk.index + row, 0, 0)
        has_moved = sample(kf.transition, x, members.normals, count, kf.backup)
        code = fault_on_arrival(has_moved, x, count, kf.observation, chunk, row)
        if code != FINE:
            return code
        if kf.observation.seen:
            update(members, kf)
        else:
            centre(x, 1 / math.sqrt(count - 1), kf.state, count)
        code = record_step(kf, 1 + count, row, record, out)
        if code != FINE:
            return code
        for member in range(record.weights.shape[1]):
            record.weights[out, member] = 1 / count
            read_column(x, member, record.particles[out, member])
    return FINE


class EnsembleRun:
    def __init__(self, problem: Problem, keep: Collection[str], count: int, inflation: float) -> None:
        self.problem, self.keep, self.count = problem, keep, count
        require_memory(
            count * (10.0 * problem.size + 2 * problem.channels), f"filtering with {count:,} members", "use fewer"
        )
        source = Normals(key=key_for(problem.seed, "members"), most=count * problem.noises)
        self.members = Members(problem.sizes, normals=source, count=count, inflation=inflation)
        self.members.x[:, :count] = problem.model.start.sample(count, generator_for(problem.seed, "first members")).T
        transition = problem.transition("float32", count, 1, is_random=True)
        transition.bridge.key = ~source.key
        observation = problem.observation("float32", count)
        self.kf = kalman_filter(problem, transition, observation, 1 + padded(count), False, NO_CLOSURE, NO_CLOSURE)

    def record(self, length: int) -> Record:
        return record(self.problem, length, self.keep, self.count)

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        # The update is a Gaussian one, but an ensemble that the user hands over is theirs to vouch for.
        if not isinstance(self.problem.model.start, Samples) and not np.isnan(chunk.y).all():
            require_gaussian(self.problem.model.start)
        raise_fault(_advance(self.members, self.kf, chunk, record, offset), self.problem, chunk)


@dataclass(frozen=True)
class Ensemble(PointMethod):
    """An ensemble Kalman filter, for tens of states whose distribution has one mode.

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
