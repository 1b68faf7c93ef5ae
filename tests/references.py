"""Slow, plain answers that share no code with statespeech."""

from typing import NamedTuple

import numpy as np
from scipy import integrate, linalg, stats


def discretise(A, V, span, b=None):
    """F, c and Q of dX = (A X + b) dt + V dV over one interval, by quadrature."""
    b = np.zeros(len(A)) if b is None else b

    def integrand(s):
        flow = linalg.expm(A * s)
        return np.column_stack([flow @ b, flow @ V @ V.T @ flow.T])

    integral = integrate.quad_vec(integrand, 0, span, epsabs=0, epsrel=1e-12)[0]
    return linalg.expm(A * span), integral[:, 0], integral[:, 1:]


class Exact(NamedTuple):
    filtered_mean: np.ndarray
    filtered_cov: np.ndarray
    smoothed_mean: np.ndarray
    smoothed_cov: np.ndarray
    log_likelihood: float


def dense_posterior(steps, H, R, mean, cov, y):
    """Condition the joint Gaussian of all states on y (T, m), which may hold NaN. `steps` has T - 1 of (F, c, Q)."""
    length, size = len(y), len(mean)
    means, joint = [np.asarray(mean, float)], np.asarray(cov, float)
    for F, c, Q in steps:
        means.append(F @ means[-1] + c)
        cross = F @ joint[-size:]
        joint = np.block([[joint, cross.T], [cross, cross[:, -size:] @ F.T + Q]])
    prior, values = np.concatenate(means), np.ravel(y)
    observe, noise = np.kron(np.eye(length), H), np.kron(np.eye(length), R)
    predicted = observe @ joint @ observe.T + noise

    def given(samples):
        seen = np.flatnonzero(np.isfinite(values[: samples * len(H)]))
        gain = np.linalg.solve(predicted[np.ix_(seen, seen)], observe[seen] @ joint).T
        posterior = (joint - gain @ observe[seen] @ joint).reshape(length, size, length, size)
        return (prior + gain @ (values - observe @ prior)[seen]).reshape(length, size), np.einsum(
            "titj->tij", posterior
        )

    filtered = [[moment[k] for moment in given(k + 1)] for k in range(length)]
    seen = np.isfinite(values)
    log_likelihood = stats.multivariate_normal((observe @ prior)[seen], predicted[np.ix_(seen, seen)]).logpdf(
        values[seen]
    )
    return Exact(*map(np.array, zip(*filtered)), *given(length), log_likelihood)
