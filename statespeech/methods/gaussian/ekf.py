"""The extended Kalman filter, in the notation of Särkkä's Bayesian Filtering and Smoothing.

Each sub-step of the model is x' = f(x, q), with q standard normal, and a sample is y = h(x) + N(0, R). With the
Jacobians F = ∂f/∂x, B = ∂f/∂q and H = ∂h/∂x taken at the mean, and Q = B Bᵀ:

    predict    m⁻ = f(m, 0)              P⁻ = F P Fᵀ + Q
    update     S = H P⁻ Hᵀ + R           K = P⁻ Hᵀ S⁻¹
               m = m⁻ + K (y - h(m⁻))    P = P⁻ - K S Kᵀ        log p(y | earlier samples) = log N(y; h(m⁻), S)

The filter holds [m | L], where P = L Lᵀ. Forward differentiation takes that block to [f(m) | F L] or [h(m) | H L], so
no Jacobian is formed. [F L | B] is a factor of P⁻, and [H L | R^½] one of S. For the loop, see `filter`.
"""

from collections.abc import Collection
from dataclasses import dataclass

from statespeech.discretisation.observation import measure
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import move
from statespeech.kernels import closure
from statespeech.kernels.gaussian import triangularise
from statespeech.methods.gaussian.diagonal_noise import diagonal_predict, has_diagonal_noise
from statespeech.methods.gaussian.diffuse import DiffuseRun
from statespeech.methods.gaussian.exact_samples import allow_exact_samples
from statespeech.methods.gaussian.filter import KalmanFilter, form_residuals, kalman_filter, kalman_update
from statespeech.methods.gaussian.heteroscedastic import noise_at_mean
from statespeech.methods.gaussian.iterated_ekf import iterated_update
from statespeech.methods.gaussian.linearisation import UnitNoises, noise_directions, unit_noises
from statespeech.methods.gaussian.run import GaussianFilter, GaussianRun
from statespeech.methods.gaussian.steady_state import SteadyStateRun
from statespeech.runtime.faults import require_count

NOISES_PER_CALL = 16  # more would save triangularisations, but every sub-step carries them all


def predict(noises: UnitNoises, kf: KalmanFilter, first: int, steps: int) -> None:
    q = noise_directions(noises, first, steps * kf.transition.noises)
    columns = kf.columns + len(q)
    move(kf.transition, kf.state, q, columns, first, steps)  # [m | L | 0] becomes [f(m) | F L | B]
    triangularise(kf.carried, len(kf.carried), columns, kf.work)  # [m⁻ | L⁻], with L⁻ L⁻ᵀ = F P Fᵀ + Q


def update(_: UnitNoises, kf: KalmanFilter) -> None:
    columns = 1 + kf.observation.reach  # L⁻ is triangular, and h reads only so many leading states
    measure(kf.observation, kf.state, kf.residuals, columns)  # [h(m⁻) | H L⁻]
    form_residuals(kf, columns)  # R^-½ [h(m⁻) - y | H L⁻]
    kalman_update(kf, columns, kf.observation.dof)  # S and K, and from them [m | L]: see `kernels.gaussian.condition`


def extended_filter(problem: Problem, smoothing: bool = False, iterations: int = 1) -> KalmanFilter:
    rows = problem.size * (1 + smoothing)
    steps_per_call = problem.steps_per_call(NOISES_PER_CALL)
    count = steps_per_call * problem.noises
    is_diagonal = steps_per_call == 1 and has_diagonal_noise(problem, rows)
    columns = 2 + rows + max(count, problem.size * is_diagonal)  # one is spare: see `linearisation.expand_about`
    noises = unit_noises(count, problem.size, rows, columns)
    predictor = diagonal_predict(noises) if is_diagonal else closure(predict, noises)
    corrector = iterated_update(problem, columns, iterations) if iterations > 1 else closure(update, noises)
    transition = problem.transition("linearised", columns, steps_per_call, of_mean=True)
    observation = problem.observation("linearised", columns)
    kf = kalman_filter(problem, transition, observation, columns, smoothing, predictor, corrector)
    if problem.equations.is_heteroscedastic:
        kf.set_noise = noise_at_mean()
    allow_exact_samples(problem, kf, is_linearised=True)
    return kf


def diffuse_run(problem: Problem, keep: Collection[str], smoothing: bool) -> DiffuseRun:
    """A diffuse start needs a linear model, on which all the Kalman filters are this one."""
    return DiffuseRun(problem, keep, extended_filter(problem, smoothing))


@dataclass(frozen=True)
class EKF(GaussianFilter):
    """The extended Kalman filter, and under `smooth` its Rauch–Tung–Striebel smoother. Exact for a linear model.

    With more than one of `iterations`, h is linearised again, up to that many times, on the way to each sample's
    posterior mode. That helps when observations are precise and h is nonlinear over the predicted distribution.
    """

    iterations: int = 1

    def __post_init__(self) -> None:
        vars(self)["iterations"] = require_count("iterations", self.iterations)

    def start(self, problem: Problem, keep: Collection[str], smoothing: bool = False) -> GaussianRun:
        self.require_additive_noise(problem)
        if problem.model.start.is_diffuse:
            return diffuse_run(problem, keep, smoothing)
        if problem.equations.is_time_invariant and not smoothing:
            return SteadyStateRun(problem, keep, extended_filter(problem))
        return GaussianRun(problem, keep, extended_filter(problem, smoothing, self.iterations))
