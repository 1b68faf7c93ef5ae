"""Stand-ins for SciPy's distributions, whose log densities accept symbols."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from statespeech.codegen.symbols import is_symbolic, plain

LOG_ROOT_TURN = math.log(2 * math.pi) / 2


def _special(name: str, *operands: Any) -> Any:
    from scipy import special  # which is slow to import

    return getattr(special, name)(*operands)


def _gamma(x: Any, a: Any) -> Any:
    return _special("xlogy", a - 1, x) - x - _special("gammaln", a)


def _student(x: Any, df: Any) -> Any:
    return -_special("betaln", df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(x * x / df)


def _trials(hits: Any, misses: Any, p: Any) -> Any:
    return _special("xlogy", hits, p) + _special("xlog1py", misses, -p)


def _ways(hits: Any, misses: Any) -> Any:
    """The logarithm of a binomial coefficient."""
    return _special("gammaln", hits + misses + 1) - _special("gammaln", hits + 1) - _special("gammaln", misses + 1)


def _beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Any:
    return _ways(k, n - k) + _special("betaln", k + a, n - k + b) - _special("betaln", a, b)


# By SciPy's names: the standard form's log density, and where x lies outside its support.
LAWS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "norm": lambda x: (-x * x / 2 - LOG_ROOT_TURN, False),
    "halfnorm": lambda x: (-x * x / 2 - LOG_ROOT_TURN + math.log(2), x < 0),
    "lognorm": lambda x, s: (-(np.log(x) ** 2) / (2 * s * s) - np.log(s * x) - LOG_ROOT_TURN, x <= 0),
    "t": lambda x, df: (_student(x, df), False),
    "cauchy": lambda x: (-np.log1p(x * x) - math.log(math.pi), False),
    "halfcauchy": lambda x: (-np.log1p(x * x) - math.log(math.pi / 2), x < 0),
    "laplace": lambda x: (-abs(x) - math.log(2), False),
    "logistic": lambda x: (-abs(x) - 2 * np.log1p(np.exp(-abs(x))), False),
    "uniform": lambda x: (x - x, abs(x - 0.5) > 0.5),
    "loguniform": lambda x, a, b: (-np.log(x) - np.log(np.log(b / a)), (x < a) | (x > b)),
    "expon": lambda x: (-x, x < 0),
    "gamma": lambda x, a: (_gamma(x, a), x < 0),
    "chi2": lambda x, df: (_gamma(x / 2, df / 2) - math.log(2), x < 0),
    "invgamma": lambda x, a: (_gamma(1 / x, a) - 2 * np.log(x), x <= 0),
    "weibull_min": lambda x, c: (np.log(c) + _special("xlogy", c - 1, x) - x**c, x < 0),
    "beta": lambda x, a, b: (_trials(a - 1, b - 1, x) - _special("betaln", a, b), (x < 0) | (x > 1)),
    "poisson": lambda k, mu: (_special("xlogy", k, mu) - mu - _special("gammaln", k + 1), k < 0),
    "bernoulli": lambda k, p: (_trials(k, 1 - k, p), (k < 0) | (k > 1)),
    "binom": lambda k, n, p: (_ways(k, n - k) + _trials(k, n - k, p), (k < 0) | (k > n)),
    "nbinom": lambda k, n, p: (_ways(k, n - 1) + _trials(n, k, p), k < 0),
    "geom": lambda k, p: (_trials(1.0, k - 1, p), k < 1),
    "betabinom": lambda k, n, a, b: (_beta_binomial(k, n, a, b), (k < 0) | (k > n)),
}


def _is_out_of_range(law: str, name: str, given: dict[str, Any]) -> Any:
    """A shape must be positive, apart from these."""
    value = given[name]
    if law == "loguniform" and name == "b":
        return value <= given["a"]
    if name == "p":
        return (value > 1) | (value < 0 if law in ("bernoulli", "binom") else value <= 0)
    if name == "n" and law != "nbinom":
        return (value < 0) | (value > np.floor(value))
    return value < 0 if name == "mu" else value <= 0


def _log_density(distribution: Any, x: Any, *arguments: Any, **named: Any) -> Any:
    """As in SciPy, it is NaN for parameters that are out of range."""
    shapes, is_discrete = (distribution.shapes or "").replace(",", " ").split(), hasattr(distribution, "logpmf")
    named |= zip([*shapes, "loc", "scale"], arguments, strict=False)
    given = {name: plain(value) for name, value in {"loc": 0.0, "scale": 1.0, **named, "x": x}.items()}
    x = (given["x"] - given["loc"]) / given["scale"]
    value, is_outside = LAWS[distribution.name](x, *(given[name] for name in shapes))
    if is_discrete:
        is_outside = is_outside | (x > np.floor(x))
    value = np.where(is_outside, -math.inf, value - np.log(given["scale"]))
    for name in *shapes, "scale":
        value = np.where(_is_out_of_range(distribution.name, name, given), math.nan, value)
    return value


def _multivariate_normal(_: Any, x: Any, mean: Any = None, cov: Any = 1.0) -> Any:
    """For one x and a constant covariance."""
    miss = plain(x) - (0.0 if mean is None else plain(mean))
    cov = np.array(cov, float)
    factor = np.linalg.cholesky(cov if cov.ndim == 2 else np.eye(len(miss)) * cov)
    return (
        -np.sum((np.linalg.inv(factor) @ miss) ** 2) / 2 - np.log(factor.diagonal()).sum() - len(miss) * LOG_ROOT_TURN
    )


class _Distribution:
    """Like SciPy's own, frozen with any arguments that it is given here."""

    def __init__(self, original: Any, *arguments: Any, **named: Any) -> None:
        self._original, self._arguments, self._named = original, arguments, named

    def __call__(self, *arguments: Any, **named: Any) -> _Distribution:
        return _Distribution(self._original, *arguments, **named)

    def __getattr__(self, name: str) -> Any:
        original, is_frozen = self._original, self._arguments or self._named

        def density(x: Any, *arguments: Any, **named: Any) -> Any:
            arguments, named = self._arguments + arguments, self._named | named
            if not is_symbolic([x, *arguments, *named.values()]):
                return getattr(original, name)(x, *arguments, **named)
            logs = (_log_density if hasattr(original, "shapes") else _multivariate_normal)(
                original, x, *arguments, **named
            )
            return logs if name.startswith("log") else np.exp(logs)

        if name in ("logpdf", "logpmf", "pdf", "pmf") and hasattr(original, name):
            return density
        return getattr(original(*self._arguments, **self._named) if is_frozen else original, name)


def traceable_distribution(value: Any) -> Any:
    """The stand-in for one of `scipy.stats`' objects, or the object itself if there is none."""
    from scipy import stats

    family = getattr(value, "dist", value)  # a frozen one has a copy of its family
    name = getattr(family, "name", None)
    if name in LAWS and type(family) is type(getattr(stats, name)):
        return _Distribution(family, *getattr(value, "args", ()), **getattr(value, "kwds", {}))
    return _Distribution(value) if value is stats.multivariate_normal else value
