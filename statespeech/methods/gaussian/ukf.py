"""The unscented Kalman filter, in square-root form. It is `ekf` with the unscented transform in place of derivatives.

A function f is read at the sigma points m and m ± γ Lⱼ, for each column Lⱼ of the factor. With the differences

    Dⱼ = (f(m + γ Lⱼ) - f(m - γ Lⱼ)) / 2γ        bⱼ = (f(m + γ Lⱼ) + f(m - γ Lⱼ)) / 2 - f(m)        δ = Σ bⱼ / γ²

its mean is f(m) + δ, and its factor has the columns Dⱼ, which stand for the EKF's F L or H L, and p bⱼ + q δ. For the p
and q of `UKF.weights`, that is the usual weighted covariance as a sum of squares, even if a weight is negative.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.discretisation.observation import measure, unwrap_angles
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import move
from statespeech.errors import ModelError
from statespeech.kernels import Block, Matrix, Struct, block, closure, inline, inner, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.gaussian import triangularise
from statespeech.methods.gaussian.ekf import diffuse_run
from statespeech.methods.gaussian.exact_samples import allow_exact_samples
from statespeech.methods.gaussian.filter import KalmanFilter, form_residuals, kalman_filter, kalman_update
from statespeech.methods.gaussian.heteroscedastic import expected_noise
from statespeech.methods.gaussian.run import GaussianFilter, GaussianRun

NOISES_PER_CALL = 12


class Unscented(Struct):
    radius: float  # γ
    p: float
    q: float
    crossed: int  # how many noises are also read at every state's point, because v depends on the state
    points = Block("d, count")  # the mean, ± each column, ± each noise, ± each column with each crossed noise
    normals: Matrix  # the noises at those points
    hx = Block("m, count")


@inner
def _sigma_points(ukf: Unscented, state: np.ndarray, pairs: int, count: int) -> None:
    """m, then m ± γ Lⱼ for the first columns of a triangular L, then m again up to `count` points."""
    for i in range(len(state)):
        fill(rows_of(ukf.points, i, 1), state[i, 0], count)
        for j in range(min(i + 1, pairs)):
            ukf.points[i, 1 + 2 * j] += ukf.radius * state[i, 1 + j]
            ukf.points[i, 2 + 2 * j] -= ukf.radius * state[i, 1 + j]


@inner
def _unscented_transform(ukf: Unscented, f: np.ndarray, law: np.ndarray, pairs: int, noises: int, free: int) -> None:
    """Write [f(m) + δ | D] from f's values. From column `free` on come p b + q δ, and then the noises' D."""
    slope, curvature = 0.5 / ukf.radius, ukf.radius**-2
    for i in range(len(law)):
        delta = 0.0
        for j in range(pairs + noises):
            above, below = f[i, 1 + 2 * j] - f[i, 0], f[i, 2 + 2 * j] - f[i, 0]
            b = (above + below) / 2
            delta += b * curvature
            law[i, 1 + j if j < pairs else free + j] = (above - below) * slope
            if j < pairs:
                law[i, free + j] = ukf.p * b
        law[i, 0] = f[i, 0] + delta
        if ukf.q:
            for j in range(pairs):
                law[i, free + j] += ukf.q * delta


@inline
def _add_multiplicative_noise(ukf: Unscented, state: np.ndarray, first_point: int, first_noise: int) -> None:
    """Average each noise's effect over the state's spread, and add its slopes, so that Q is E[v vᵀ]."""
    f, size, radius = ukf.points, len(state), ukf.radius
    for i in range(size):
        for k in range(ukf.crossed):
            at_mean = f[i, 1 + 2 * (size + k)] - f[i, 0]
            for j in range(size):
                point = first_point + 2 * (k * size + j)
                above, below = f[i, point] - f[i, 1 + 2 * j], f[i, point + 1] - f[i, 2 + 2 * j]
                state[i, first_noise + k] += ((above + below) / 2 - at_mean) / radius**3
                state[i, first_noise + ukf.crossed + k * size + j] = (above - below) / (2 * radius**2)


def predict(ukf: Unscented, kf: KalmanFilter, first: int, steps: int) -> None:
    size = len(kf.state)
    noises = steps * kf.transition.noises
    crossings = ukf.crossed * size
    count = 1 + 2 * (size + noises)
    _sigma_points(ukf, kf.state, size, count)
    for i in range(size):
        for point in range(2 * crossings):
            ukf.points[i, count + point] = ukf.points[i, 1 + point % (2 * size)]
    move(kf.transition, ukf.points, rows_of(ukf.normals, 0, noises), count + 2 * crossings, first, steps)
    _unscented_transform(ukf, ukf.points, kf.state, size, noises, kf.columns)
    _add_multiplicative_noise(ukf, kf.state, count, kf.columns + size)
    triangularise(kf.carried, len(kf.carried), kf.columns + size + noises + crossings, kf.work)


def update(ukf: Unscented, kf: KalmanFilter) -> None:
    pairs = kf.observation.reach  # h is constant along the later columns of L
    free = 1 + len(kf.carried)
    _sigma_points(ukf, kf.state, pairs, 1 + 2 * pairs)
    measure(kf.observation, ukf.points, ukf.hx, 1 + 2 * pairs)
    unwrap_angles(kf.observation, ukf.hx, 1 + 2 * pairs, 1)
    _unscented_transform(ukf, ukf.hx, kf.residuals, pairs, 0, free)
    columns = free + pairs
    if ukf.q and pairs < len(kf.state):  # each of those adds the same column q δ, so one stands for all
        for i in range(len(ukf.hx)):
            kf.residuals[i, columns] = math.sqrt(len(kf.state) - pairs) * ukf.q * (kf.residuals[i, 0] - ukf.hx[i, 0])
        columns += 1
    form_residuals(kf, columns)
    kalman_update(kf, columns, kf.observation.dof)
    triangularise(kf.carried, len(kf.carried), columns, kf.work)


def _crossed(problem: Problem) -> int:
    return problem.noises if reads_of(problem.equations.v.flat) & Reads.STATE else 0


def steps_together(problem: Problem) -> int:
    """The most sub-steps that one set of sigma points goes through."""
    return 1 if _crossed(problem) else problem.steps_per_call(NOISES_PER_CALL)


def _unscented_filter(problem: Problem, smoothing: bool, radius: float, p: float, q: float) -> KalmanFilter:
    size = problem.size
    crossed = _crossed(problem)
    steps_per_call = steps_together(problem)
    noises = steps_per_call * problem.noises
    pairs = size + noises + crossed * size
    count = 1 + 2 * pairs
    normals = block(noises, count)
    for k in range(noises):
        normals[k, 1 + 2 * (size + k) :][:2] = radius, -radius
    for k in range(crossed):
        normals[k, 1 + 2 * (size + noises + k * size) :][: 2 * size] = radius
    ukf = Unscented(problem.sizes, radius=radius, p=p, q=q, crossed=crossed, normals=normals, count=count)
    transition = problem.transition("exact", count, steps_per_call)
    columns = 1 + size * (1 + smoothing) + pairs
    steps = closure(predict, ukf), closure(update, ukf)
    observation = problem.observation("exact", count)
    kf = kalman_filter(problem, transition, observation, columns, smoothing, *steps)
    if problem.equations.is_heteroscedastic:
        kf.set_noise = expected_noise(problem)
    allow_exact_samples(problem, kf, is_linearised=False, magnification=max(1.0, radius**-2))
    return kf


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

    def weights(self, size: int) -> tuple[float, float, float]:
        """γ, p and q."""
        if self.alpha is None:
            return math.sqrt(3), math.sqrt(2) / 3, 0.0
        square = self.alpha**2 * (size + self.kappa)
        slack = self.alpha**2 * self.kappa + size * self.beta
        if not (0 < square < math.inf and 0 <= slack < math.inf):
            raise ModelError(
                f"with d = {size} states, {self} could give a negative covariance: "
                "it needs alpha² (d + kappa) > 0 and alpha² kappa + d beta ≥ 0"
            )
        radius = math.sqrt(square)
        return radius, 1 / radius, (math.sqrt(slack) - radius) / size

    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> GaussianRun:
        self.require_additive_noise(problem)
        if problem.model.start.is_diffuse:
            return diffuse_run(problem, keep, smoothing)
        return GaussianRun(problem, keep, _unscented_filter(problem, smoothing, *self.weights(problem.size)))
