"""The unscented Kalman filter and smoother, in square-root form.

A function is read at the mean and at ±γ along each column of the factor. The central differences are the new
factor's columns, as the derivatives are in the EKF. The second differences b shift the mean by δ = Σ b / γ², and add
columns of their own. That gives the covariance of the usual weights as a sum of squares, even if a weight is negative.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.discretisation.observation import Observation, measure, whiten
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.step_control import attempt
from statespeech.discretisation.transition import Transition, begin_interval, move
from statespeech.errors import ModelError
from statespeech.kernels import Matrix, Struct, Vector, block, inline, inner, kernel, rows_of, struct
from statespeech.kernels.blocks import all_finite, fill
from statespeech.kernels.gaussian import Workspace, condition, make_standard, triangularise, workspace
from statespeech.methods.gaussian.ekf import GaussianFilter, GaussianRun
from statespeech.methods.gaussian.rts_smoother import History, remember
from statespeech.model.series import Chunk
from statespeech.runtime.faults import (
    BAD_OBSERVATION,
    BAD_STATE,
    FINE,
    fault,
    fault_on_arrival,
    raise_fault,
)
from statespeech.runtime.record import Record, write_estimate

NOISES_PER_CALL = 12


@struct
class Unscented(Struct):
    transition: Transition
    observation: Observation
    work: Workspace
    size: int
    radius: float  # γ
    own: float  # a second-order column is own × b + shared × δ
    shared: float
    crossed: int  # how many noises are also read at every state's point, because v depends on the state
    law: Matrix  # rows: the whitened residuals, the state and, for smoothing, the previous z
    backup: Matrix
    points: Matrix  # the mean, ± each column, ± each noise of a leg, and then ± each column with each crossed noise
    normals: Matrix  # the noises at those points
    hx: Matrix
    innovation: Vector


@inner
def _place_points(ukf: Unscented, state: np.ndarray, columns: int, lanes: int) -> None:
    points = ukf.points
    for i in range(len(state)):
        fill(rows_of(points, i, 1), state[i, 0], lanes)
        for j in range(min(i + 1, columns)):
            points[i, 1 + 2 * j] += ukf.radius * state[i, 1 + j]
            points[i, 2 + 2 * j] -= ukf.radius * state[i, 1 + j]


@inner
def _difference(ukf: Unscented, values: np.ndarray, law: np.ndarray, columns: int, noises: int, free: int) -> None:
    """Write the law of a function from its values. The second-order columns and then the noises' start at `free`."""
    slope, curve = 0.5 / ukf.radius, ukf.radius**-2
    for i in range(len(law)):
        centre, shift = values[i, 0], 0.0
        for j in range(columns + noises):
            above, below = values[i, 1 + 2 * j] - centre, values[i, 2 + 2 * j] - centre
            law[i, 1 + j if j < columns else free + j] = (above - below) * slope
            shift += (above + below) / 2 * curve
            if j < columns:
                law[i, free + j] = (above + below) / 2 * ukf.own
        law[i, 0] = centre + shift
        for j in range(columns if ukf.shared else 0):
            law[i, free + j] += ukf.shared * shift


@inline
def _cross(ukf: Unscented, state: np.ndarray, first_lane: int, first_noise: int) -> None:
    """Average each noise's effect over the state's spread, and add its slopes, so that the noise is E[v vᵀ]."""
    points, size, noises, radius = ukf.points, len(state), ukf.crossed, ukf.radius
    for i in range(size):
        for k in range(noises):
            at_mean = points[i, 1 + 2 * (size + k)] - points[i, 0]
            for j in range(size):
                lane = first_lane + 2 * (k * size + j)
                above, below = points[i, lane] - points[i, 1 + 2 * j], points[i, lane + 1] - points[i, 2 + 2 * j]
                state[i, first_noise + k] += ((above + below) / 2 - at_mean) / radius**3
                state[i, first_noise + noises + k * size + j] = (above - below) / (2 * radius**2)


@inner
def _predict(ukf: Unscented) -> bool:
    """Take the law through the planned interval, leaving it triangular. Returns False if it is too rough to follow."""
    transition, size, width, points = ukf.transition, ukf.size, ukf.law.shape[1], ukf.points
    law = rows_of(ukf.law, len(ukf.innovation), len(ukf.backup))
    state = rows_of(law, 0, size)
    make_standard(rows_of(law, size, len(law) - size))
    while attempt(transition, law, ukf.backup, width):
        done, free = 0, 1 + size
        while done < transition.substeps and transition.survived < 0:
            steps = min(transition.steps_per_call, transition.substeps - done)
            noises, crossings = steps * transition.noises, ukf.crossed * size
            plain = 1 + 2 * (size + noises)
            _place_points(ukf, state, size, plain)
            for i in range(size):
                for lane in range(2 * crossings):
                    points[i, plain + lane] = points[i, 1 + lane % (2 * size)]
            normals = rows_of(ukf.normals, 0, noises)
            move(transition, points, normals, plain + 2 * crossings, done, steps)
            _difference(ukf, points, state, size, noises, free)
            _cross(ukf, state, plain, free + size)
            triangularise(law, len(law), free + size + noises + crossings, ukf.work)
            done, free = done + steps, 1 + len(law)
    return not transition.has_underflowed


@inner
def _observe(ukf: Unscented, free: int) -> int:
    """Fill the residuals' rows, and return how many columns the law now has."""
    observation, channels = ukf.observation, len(ukf.innovation)
    residuals, columns = rows_of(ukf.law, 0, channels), observation.reach
    _place_points(ukf, rows_of(ukf.law, channels, ukf.size), columns, 1 + 2 * columns)
    measure(observation, ukf.points, ukf.hx, 1 + 2 * columns)
    fill(residuals, 0.0, residuals.shape[1])
    _difference(ukf, ukf.hx, residuals, columns, 0, free)
    unread = ukf.size - columns if ukf.shared else 0  # their second-order columns are all alike, so one stands for all
    for i in range(channels):
        ukf.innovation[i] = observation.y[i] - residuals[i, 0]
        if unread:
            residuals[i, free + columns] = math.sqrt(unread) * ukf.shared * (residuals[i, 0] - ukf.hx[i, 0])
    columns += unread > 0
    whiten(observation, residuals, free + columns)
    return free + columns


@kernel
def _advance(ukf: Unscented, chunk: Chunk, record: Record, offset: int, past: History) -> int:
    observation, size, channels = ukf.observation, ukf.size, len(ukf.innovation)
    law, state = rows_of(ukf.law, channels, len(ukf.backup)), rows_of(ukf.law, channels, size)
    for row in range(len(chunk.t)):
        out = offset + row
        begin_interval(ukf.transition, chunk, row)
        has_moved = _predict(ukf)
        code = fault_on_arrival(has_moved, state, 1 + size, observation, chunk, row)
        if code != FINE:
            return code
        record.log_likelihoods[out] = 0.0
        if observation.seen:
            columns = _observe(ukf, 1 + len(law))
            if not all_finite(rows_of(ukf.law, 0, channels), columns):
                return fault(BAD_OBSERVATION, row)
            gain = condition(ukf.law, channels, columns, observation.dof, ukf.work)
            record.log_likelihoods[out] = observation.constant + gain
            triangularise(law, len(law), columns, ukf.work)
        if not write_estimate(record, out, observation.y, ukf.innovation, ukf.law, 1 + size, ukf.work):
            return fault(BAD_STATE, row)
        if len(past.laws):
            remember(past, out, law)
    return FINE


def _unscented(problem: Problem, weights: tuple[float, float, float], smoothing: bool) -> Unscented:
    size, channels, start = problem.size, problem.channels, problem.model.start
    (radius, own, shared), rows = weights, size * (1 + smoothing)
    crossed = problem.noises if reads_of(problem.equations.v.flat) & Reads.STATE else 0
    steps_per_call = 1 if crossed else problem.steps_per_call(NOISES_PER_CALL)
    noises = steps_per_call * problem.noises
    lanes, columns = 1 + 2 * (size + noises + crossed * size), 1 + rows + size + noises + crossed * size
    law, normals = block(channels + rows, columns), block(noises, lanes)
    law[channels : channels + size, 0], law[channels : channels + size, 1 : 1 + size] = start.mean, start.factor
    for k in range(noises):
        normals[k, 1 + 2 * (size + k)], normals[k, 2 + 2 * (size + k)] = radius, -radius
    for k in range(crossed):
        normals[k, 1 + 2 * (size + noises + k * size) :][: 2 * size] = radius
    observation = problem.observation("exact", lanes)
    observation.linearised = True  # h is read at points, but what is whitened is a law
    return Unscented(
        transition=problem.transition("exact", lanes, steps_per_call),
        observation=observation,
        work=workspace(channels + rows, columns, channels),
        size=size,
        radius=radius,
        own=own,
        shared=shared,
        crossed=crossed,
        law=law,
        backup=block(rows, columns),
        points=block(size, lanes),
        normals=normals,
        hx=block(channels, lanes),
        innovation=np.zeros(channels),
    )


class UnscentedRun(GaussianRun):
    def __init__(
        self, problem: Problem, keep: Collection[str], weights: tuple[float, float, float], smoothing: bool
    ) -> None:
        super().__init__(problem, keep, smoothing)
        self.ukf = _unscented(problem, weights, smoothing)

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(_advance(self.ukf, chunk, record, offset, self.past), self.problem, chunk)


@dataclass(frozen=True)
class UKF(GaussianFilter):
    """The unscented Kalman filter, and under `smooth` its Rauch–Tung–Striebel smoother. Exact for a linear model.

    By default the points lie √3 standard deviations out however many states there are, with the weights of divided
    differences, which get the mean and variance of a squared component right. Giving `alpha` selects van der Merwe's
    scaled points, with `beta` and `kappa`.
    """

    alpha: float | None = None
    beta: float = 2.0
    kappa: float = 0.0

    def __post_init__(self) -> None:
        if self.alpha is None and (self.beta, self.kappa) != (2, 0):
            raise ModelError("beta and kappa belong to the scaled points, which need alpha too")

    def _weights(self, size: int) -> tuple[float, float, float]:
        if self.alpha is None:
            return math.sqrt(3), math.sqrt(2) / 3, 0.0
        square, slack = self.alpha**2 * (size + self.kappa), self.alpha**2 * self.kappa + size * self.beta
        if not (0 < square < math.inf and 0 <= slack < math.inf):
            raise ModelError(
                f"with d = {size} states, {self} could give a negative covariance: "
                "it needs alpha² (d + kappa) > 0 and alpha² kappa + d beta ≥ 0"
            )
        radius = math.sqrt(square)
        return radius, 1 / radius, (math.sqrt(slack) - radius) / size

    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> UnscentedRun:
        self.require_additive_noise(problem)
        return UnscentedRun(problem, keep, self._weights(problem.size), smoothing)
