"""The steps of the EKF and the UKF in covariance form, on symbols, so that they can be differentiated as a whole.

They give the same law as the square-root filters in `methods.gaussian`, against which every tape is checked.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.adjoint import simplified
from statespeech.codegen.derivatives import tangents
from statespeech.codegen.graph import substitute
from statespeech.codegen.symbols import apply, leaves, lift
from statespeech.kernels.gaussian import ROUNDING, STUDENT_ITERATIONS

Dynamics = Callable[[np.ndarray, np.ndarray], np.ndarray]  # f(x, q), with q standard normal


class Law(NamedTuple):
    """N(mean, cov + κ diffuse) as κ → ∞, after samples that have this log-likelihood."""

    log_likelihood: Any
    mean: np.ndarray
    cov: np.ndarray
    diffuse: np.ndarray | None

    def flat(self) -> list[Any]:
        lower = np.tril_indices(len(self.mean))
        return [
            self.log_likelihood,
            *self.mean,
            *self.cov[lower],
            *(() if self.diffuse is None else self.diffuse[lower]),
        ]


def symmetric(size: int) -> np.ndarray:
    """A matrix of fresh leaves."""
    matrix, lower = np.empty((size, size), object), np.tril_indices(size)
    matrix[lower] = matrix.T[lower] = leaves("state", range(len(lower[0])))
    return matrix


def unknown_law(size: int, is_diffuse: bool) -> Law:
    total, *mean = leaves("state", range(1 + size))
    return Law(total, lift(mean), symmetric(size), symmetric(size) if is_diffuse else None)


def tidy(values: Any) -> np.ndarray:
    return lift(simplified(np.ravel(values))).reshape(np.shape(values))


def jacobian(outputs: np.ndarray, variables: np.ndarray) -> np.ndarray:
    result = np.empty((len(outputs), len(variables)), object)
    for j, variable in enumerate(variables):
        found = tangents(outputs, lambda leaf: float(leaf is variable))  # noqa: B023 (it is used at once)
        result[:, j] = [found.get(id(output), 0.0) for output in outputs]
    return tidy(result)


def congruent(F: np.ndarray, P: np.ndarray) -> np.ndarray:
    """F P Fᵀ."""
    FP, result = F @ P, np.empty((len(F), len(F)), object)
    for i in range(len(F)):
        result[i, : i + 1] = result[: i + 1, i] = F[: i + 1] @ FP[i]
    return result


def _gram(columns: np.ndarray) -> np.ndarray:
    return columns @ columns.T + 0.0


def linear_transform(law: Law, mean: np.ndarray, F: np.ndarray, Q: Any) -> Law:
    """P⁻ = F P Fᵀ + Q."""
    diffuse = None if law.diffuse is None else congruent(F, law.diffuse)
    return Law(law.log_likelihood, mean, congruent(F, law.cov) + Q, diffuse)


def extended_transform(law: Law, f: Dynamics, noises: int) -> Law:
    """m⁻ = f(m, 0), with F = ∂f/∂x, and Q = B Bᵀ for B = ∂f/∂q."""
    q = np.asarray(leaves("noise", range(noises)))
    moved = tidy(f(law.mean, q))
    table = np.column_stack([moved, jacobian(moved, np.r_[law.mean, q])])
    table = tidy(lift(substitute(table.flat, dict.fromkeys(map(id, q), 0.0))).reshape(table.shape))
    mean, F, B = np.hsplit(table, [1, 1 + len(law.mean)])
    return linear_transform(law, mean[:, 0], F, _gram(B))


def cholesky(P: np.ndarray) -> np.ndarray:
    """The lower factor of a covariance that may be singular."""
    L = np.full(P.shape, 0.0, object)
    for j in range(len(P)):
        rests = P[j:, j] - L[j:, :j] @ L[j, :j]
        L[j:, j] = rests * lift(apply("where", rests[0] > ROUNDING * P[j, j], 1 / np.sqrt(rests[0]), 0.0))
    return L


def unscented_transform(
    law: Law, f: Dynamics, noises: int, weights: tuple[float, float, float], is_multiplicative: bool = False
) -> Law:
    """In the notation of `methods.gaussian.ukf`, whose weights are γ, p and q."""
    (gamma, p, q), m, L = weights, law.mean, cholesky(law.cov)
    size, quiet, units = len(m), lift([0.0] * noises), lift((gamma * np.eye(noises)).tolist())
    centre = f(m, quiet)[:, None]
    points = [(side * gamma * column + m, quiet) for column in L.T for side in (1, -1)]
    points += [(m, side * unit) for unit in units for side in (1, -1)]
    changes = np.column_stack([f(*point) for point in points]) - centre
    above, below = changes[:, ::2], changes[:, 1::2]
    D, b = (above - below) / (2 * gamma), (above + below) / 2
    delta = b.sum(axis=1, keepdims=True) / gamma**2
    columns = [D, p * b[:, :size] + q * delta]
    for k, unit in enumerate(units if is_multiplicative else ()):  # so that Q is E[v vᵀ], over the state's spread
        effects = np.column_stack([f(x, unit) for x, _ in points[: 2 * size]]) - centre - changes[:, : 2 * size]
        up, down = effects[:, ::2], effects[:, 1::2]
        D[:, size + k] += ((up + down) / 2 - above[:, size + k, None]).sum(axis=1) / gamma**3
        columns.append((up - down) / (2 * gamma**2))
    return Law(law.log_likelihood, (centre + delta)[:, 0], _gram(tidy(np.hstack(columns))), None)


def _student_noise(square: Any, variance: Any, dof: float) -> Any:
    """The variance that unit noise is taken to have, as in `kernels.gaussian`."""
    noise = (dof + square / (1 + variance)) / (dof + 1)
    for _ in range(STUDENT_ITERATIONS):
        shrink = noise / (noise + variance)
        noise = (dof + square * shrink**2 + variance * shrink) / (dof + 1)
    return noise


def condition(joint: Law, y: np.ndarray, R: np.ndarray, dof: float, is_ordinary: Any, is_diffuse: Any) -> Law:
    """Given the law of (h, x), take in the channels of y = h + N(0, R) in turn:

        S = Var y        K = Cov(·, y) / S        m ← m + K (y - ŷ)        P ← P - K S Kᵀ

    Two flags for each channel say whether it is taken in like that, or as the diffuse one of Durbin and Koopman, whose
    K comes from the diffuse covariance. One that is missing or certain has neither.
    """
    total, mean, cov, diffuse = joint
    cov = cov.copy()
    cov[: len(y), : len(y)] += R
    for i in range(len(y)):
        S, C, miss = cov[0, 0], cov[1:, 0], y[i] - mean[0]
        if dof == math.inf:
            term = -(math.log(2 * math.pi) + miss * miss / S + np.log(S)) / 2
            scale = 1 / S
        else:
            constant = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - math.log(dof * math.pi) / 2
            term = constant - (dof + 1) / 2 * np.log1p(miss * miss / (S * dof)) - np.log(S) / 2
            scale = 1 / (S + R[i, i] * (_student_noise(miss * miss / R[i, i], S / R[i, i] - 1, dof) - 1))
        total = total + apply("where", is_ordinary[i], term, 0.0)
        K = C * lift(apply("where", is_ordinary[i], scale, 0.0))
        mean, cov = mean[1:] + K * lift(miss), cov[1:, 1:] - np.outer(K, C)
        if diffuse is not None:
            total = total - apply("where", is_diffuse[i], np.log(2 * math.pi * diffuse[0, 0]) / 2, 0.0)
            K = diffuse[1:, 0] * lift(apply("where", is_diffuse[i], 1 / diffuse[0, 0], 0.0))
            mean, cov = mean + K * lift(miss), cov + np.outer(K, K * lift(S) - C) - np.outer(C, K)
            diffuse = diffuse[1:, 1:] - np.outer(K, diffuse[1:, 0])
    return Law(total, mean, cov, diffuse)
