"""Correlated V and W, as a larger model in which they are independent.

Let a be V's increment over the interval that ends at a sample, scaled to be standard normal, and C the correlation. The
sample's standard noise is then Cᵀ a plus an independent part of covariance I - Cᵀ C. So a joins the state, as
components that accumulate, and

    y = h(x) + w Cᵀ a + noise of covariance w (I - Cᵀ C) wᵀ.

Results leave those components out.
"""

import math

import numpy as np

from statespeech.codegen.graph import SPAN, STEP
from statespeech.codegen.symbols import apply, is_symbolic, leaves, lift, plain
from statespeech.errors import ModelError
from statespeech.model.distributions import Gaussian, Law
from statespeech.model.traced.angles import nearest
from statespeech.model.traced.equations import Equations, sparse_product
from statespeech.model.traced.noise_structure import nonzero


class _Beside(Law):
    """A law, and some independent standard normals after it."""

    has_density = False

    def __init__(self, law: Law, matched: Gaussian) -> None:
        self.law, self.mean, self.factor = law, matched.mean, matched.factor

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        own = self.law.sample(count, rng)
        return np.hstack([own, rng.standard_normal((count, len(self.mean) - own.shape[1]))])


def with_increments(start: Law, count: int) -> Law:
    """No interval leads to the first sample, so its a is independent of the state."""
    cov = np.pad(start.cov, (0, count)) + np.diag(np.r_[np.zeros(len(start.mean)), np.ones(count)])
    matched = Gaussian(np.pad(start.mean, (0, count)), cov=cov)
    return matched if start.is_gaussian else _Beside(start, matched)


def _noise_factor(equations: Equations) -> np.ndarray:
    """w as a matrix, with a column for each component of W."""
    if equations.has_density or equations.dof < math.inf or equations.law is None:
        raise ModelError("correlation needs Gaussian noise on the samples: a plain w, or PerSample")
    if equations.w.ndim == 1:
        return np.diag(lift(equations.w))
    if getattr(equations.law, "cov", None) is not None:
        raise ModelError(
            "correlation needs to know W's components: give PerSample a matrix S with S Sᵀ = cov as its std"
        )
    return equations.trace(equations.parts["w"]).outputs


def _correlation(equations: Equations, shape: tuple[int, int]) -> np.ndarray:
    values = equations.trace(equations.parts["correlation"]).outputs
    if values.shape != shape and not (values.ndim < 2 and values.size == max(shape) and min(shape) == 1):
        raise ModelError(f"correlation must be {shape}, for each component of V and each of W, not {values.shape}")
    values = values.reshape(shape)
    if not is_symbolic(values) and not np.linalg.norm(values.astype(float), 2) <= 1 + 1e-12:
        raise ModelError(f"no V and W have the correlation {values.tolist()}: its largest singular value exceeds 1")
    return values


def _gram(a: np.ndarray) -> np.ndarray:
    """a aᵀ, with no terms for a's zeros."""
    return lift([sparse_product(a, row) for row in a])


@np.errstate(all="ignore")
def decorrelated(given: Equations, frame: float) -> Equations:
    size, count = given.size, len(given.is_moving)
    w = _noise_factor(given)
    shared = lift([sparse_product(w, row) for row in _correlation(given, (count, w.shape[1]))]).T  # w Cᵀ
    result = given.underived()
    a, known = leaves("state", range(size, size + count)), given.known
    result.size, result.noises = size + count, count
    result.x, result.start = np.concatenate([given.x, a]), with_increments(given.start, count)
    result.bounds = np.hstack([given.bounds, np.outer([-math.inf, math.inf], np.ones(count))])
    result.accumulated = np.r_[given.accumulated, np.arange(size, size + count)]

    result.g = lift([*given.g, *(a if given.discrete else [0.0] * count)])
    result.v = np.full((size + count, count), 0.0, object)
    result.v[:size, given.is_moving] = given.v
    np.fill_diagonal(result.v[size:], np.sqrt((known[STEP] if given.discrete else 1.0) / known[SPAN]))
    result.jumps = [(rate, lift([*change, *[0.0] * count])) for rate, change in given.jumps]
    result.events = [(times, lift([*effect, *a])) for times, effect in given.events]

    result.h = lift([h + part for h, part in zip(given.h, sparse_product(shared, a, 1 / np.sqrt(frame)))])
    result.nearest_h = nearest(result.h, given.y, given.periods)
    whole = _gram(w)
    explained = _gram(shared)
    rest = whole - explained
    for i in range(len(rest)):  # what only rounding leaves is none
        rest[i, i] = apply("where", abs(rest[i, i]) <= 1e-12 * whole[i, i], 0.0, rest[i, i])
    is_diagonal = not (nonzero(whole) | nonzero(explained))[~np.eye(len(rest), dtype=bool)].any()
    result.w = np.asarray(np.sqrt(plain(rest.diagonal())) if is_diagonal else plain(rest))
    return result
