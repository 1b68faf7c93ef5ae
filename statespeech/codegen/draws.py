"""What a callable gets as `rng`: NumPy's `Generator`, with each draw a function of one seed, so that it can be traced.

The seed is a uniform. Each number that is asked for takes the next `substream` of it.
"""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from statespeech.codegen.graph import Node, Untraceable
from statespeech.codegen.operations import generator_from
from statespeech.codegen.symbols import apply, is_symbolic, lift, plain


def _unless(is_wrong: Any, value: Any) -> Any:
    return apply("where", is_wrong, math.nan, value)


def _log_gamma(u: Any, shape: Any) -> Any:
    """The logarithm of a gamma draw, which for a small shape would underflow. Γ(a) is Γ(a + 1) u^(1 / a)."""
    large, shrinkage = _gamma_factors(u, shape)
    return np.log(large) + shrinkage


def _gamma_factors(u: Any, shape: Any) -> tuple[Any, Any]:
    large = apply("gamma_draw", u, apply("where", shape < 1, shape + 1, shape))
    return large, apply("where", shape < 1, np.log(u) / abs(shape), 0.0)


def _gamma(u: Any, shape: Any, scale: Any = 1.0) -> Any:
    large, shrinkage = _gamma_factors(u, shape)
    return _unless(scale < 0, large * np.exp(shrinkage) * scale)


def _normal(u: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return _unless(scale < 0, loc + scale * (np.sqrt(-2 * np.log(u)) * np.cos(math.pi * _other(u))))


def _other(u: Any) -> Any:
    return apply("substream", u, 1.0)


def _beta(u: Any, a: Any, b: Any) -> Any:
    return _unless((a <= 0) | (b <= 0), apply("expit", _log_gamma(u, a) - _log_gamma(_other(u), b)))


def _log_miss(p: Any) -> Any:
    """log(1 - p). The chance of an event at some rate is written as 1 - exp(a) or -expm1(a), and then it is a."""
    match p:
        case Node(name="subtract", operands=(float() | int() as one, Node(name="exp", operands=(a,)))) if one == 1:
            return a
        case Node(name="negative", operands=(Node(name="expm1", operands=(a,)),)):
            return a
    return np.log1p(-p)


def _negative_binomial(u: Any, n: Any, p: Any) -> Any:
    return _unless(n <= 0, apply("poisson_draw", _other(u), _gamma(u, n, (1 - p) / p)))


def _laplace(u: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return _unless(scale < 0, loc + scale * np.log(u / _other(u)))


def _geometric(u: Any, p: Any) -> Any:
    return _unless((p <= 0) | (p > 1), 1 + np.floor(np.log(u) / np.log1p(-p)))


# Each law's parameters under NumPy's names, and one draw as a function of a uniform and of those.
LAWS: dict[str, tuple[str, Callable[..., Any]]] = {
    "random": ("", lambda u: u),
    "uniform": ("low high", lambda u, low=0.0, high=1.0: _unless(high < low, low + (high - low) * u)),
    "standard_normal": ("", _normal),
    "normal": ("loc scale", _normal),
    "lognormal": ("mean sigma", lambda u, mean=0.0, sigma=1.0: np.exp(_normal(u, mean, sigma))),
    "standard_exponential": ("", lambda u: -np.log(u)),
    "exponential": ("scale", lambda u, scale=1.0: _unless(scale < 0, -scale * np.log(u))),
    "laplace": ("loc scale", _laplace),
    "standard_gamma": ("shape", _gamma),
    "gamma": ("shape scale", _gamma),
    "chisquare": ("df", lambda u, df: _unless(df <= 0, _gamma(u, df / 2, 2.0))),
    "standard_t": ("df", lambda u, df: _normal(u) / np.sqrt(_gamma(apply("substream", u, 2.0), df / 2, 2 / df))),
    "beta": ("a b", _beta),
    "poisson": ("lam", lambda u, lam=1.0: apply("poisson_draw", u, lam)),
    "binomial": ("n p", lambda u, n, p: apply("binomial_draw", u, n, p, _log_miss(p))),
    "negative_binomial": ("n p", _negative_binomial),
    "geometric": ("p", _geometric),
}


class Draws:
    """The methods of `LAWS`, and those below. The seed may be a symbol or a number."""

    def __init__(self, seed: Any) -> None:
        self._seed, self._labels = seed, count(1.0)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in LAWS:
            raise Untraceable(f"it uses rng.{name}")
        names, law = LAWS[name]

        def method(*arguments: Any, **named: Any) -> Any:
            named |= zip([*names.split(), "size"], arguments, strict=False)
            size = named.pop("size", None)
            shape = np.broadcast_shapes(*map(np.shape, named.values())) if size is None else size
            columns = {key: np.broadcast_to(lift(plain(value)), shape) for key, value in named.items()}
            draws = np.empty(shape, object)
            for index in np.ndindex(draws.shape):
                u = apply("substream", self._seed, next(self._labels))
                draws[index] = law(u, **{key: column[index] for key, column in columns.items()})
            return plain(draws)

        return method

    def multinomial(self, n: Any, pvals: Any) -> Any:
        """By conditional binomials. As in NumPy, the last outcome has whatever chance the others leave."""
        chances = plain(pvals)
        if np.ndim(n) or np.ndim(chances) != 1:
            raise Untraceable("it draws several multinomials at once")
        counts, left = [], np.float64(1)
        for chance in chances[:-1]:
            share = apply("where", chance < left, chance / left, 1.0)
            counts.append(self.binomial(n, _unless((chance < 0) | (chance > left + 1e-12), share)))
            n, left = n - counts[-1], left - chance
        return plain([*counts, n])

    def dirichlet(self, alpha: Any) -> Any:
        logs = plain([_log_gamma(self.random(), shape) for shape in plain(alpha)])
        shares = np.exp(logs - np.max(logs))
        return shares / np.sum(shares)

    def multivariate_normal(self, mean: Any, cov: Any) -> Any:
        if is_symbolic(cov):
            raise Untraceable("it draws from a multivariate normal whose covariance varies")
        return plain(mean) + np.linalg.cholesky(np.array(cov, float)) @ self.standard_normal(len(mean))


class NumPyDraws(np.random.Generator):
    """For a callable that runs in Python. States are floats, so its counts of trials may be."""

    def __init__(self, seed: float) -> None:
        super().__init__(generator_from(seed).bit_generator)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return super().binomial(_whole(n), p, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        return super().multinomial(_whole(n), pvals, size)


def _whole(n: Any) -> Any:
    if np.any(np.asarray(n) % 1):
        raise ValueError(f"n must be a whole number, not {n}")
    return np.asarray(n).astype(np.int64)
