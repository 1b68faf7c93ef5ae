"""The noise on a model's samples as traced expressions: its size or its log density, and how to draw a sample."""

import inspect
import math
from annotationlib import Format
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import apply, is_symbolic, leaves, symbolic
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.kernels.gaussian import ROUNDING
from statespeech.model.arrays import covariance_factor, frozen
from statespeech.model.noise import Density, PerSample, StudentT


def noise_part(w: Any) -> UserFunction | np.ndarray:
    """w without its wrapper, as a function or a constant."""
    if isinstance(w, Density):
        return UserFunction("w", w.f, ("y", "hx", "t"))
    if isinstance(w, PerSample):
        w = w.std if w.cov is None else w.cov
    elif isinstance(w, StudentT):
        w = w.scale
    if not callable(w):
        return frozen("w", 0.0 if w is None else w)
    x = inspect.signature(getattr(w, "py_func", w), annotation_format=Format.FORWARDREF).parameters.get("x")
    has_own_x = x is not None and x.default is not x.empty and x.default is not None  # as in `lambda t, x=table: ...`
    return UserFunction("w", w, ("t",), ("p", "u") if has_own_x else ("x", "p", "u"))


def noise_size(equations: Any) -> np.ndarray:
    """The standard deviations (m,) or the covariance (m, m) of the noise, in unit time for a plain w."""
    values, channels = equations.express("w", equations.parts["w"]), equations.channels
    given_cov = isinstance(equations.law, PerSample) and equations.law.cov is not None
    if values.ndim > (1 if equations.dof < math.inf else 2) or values.shape[:1] not in ((), (channels,)):
        raise ModelError(f"w has shape {values.shape}, but h gives {channels} channels")
    if given_cov and values.ndim == 2 and values.shape[1] != channels:
        raise ModelError(f"w's covariance has shape {values.shape}, but h gives {channels} channels")
    if is_symbolic(values):
        values = symbolic(values)
    else:
        values = frozen("w", values)
        if values.ndim < 2 and (values < 0).any():
            raise ModelError(f"w must not be negative, but is {values}")
        if values.ndim == 2 and given_cov:
            covariance_factor("w's covariance", values)
    if np.ndim(values) == 2:
        return np.asarray(values if given_cov else values @ values.T)
    return np.full(channels, np.asarray(np.sqrt(values) if given_cov else values))


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return apply("where", condition, if_true, if_false)


@np.errstate(all="ignore")
def _lower_factor(equations: Any, frame: float, is_missing: list[Any]) -> np.ndarray:
    """Cholesky's factor L(x) of a sample's covariance. A missing channel has a column of zeros below the diagonal."""
    w, channels = equations.w, equations.channels
    factor = np.full((channels, channels), 0.0, object)
    for j in range(channels):
        if w.ndim == 1:
            factor[j, j] = abs(w[j]) / np.sqrt(frame)
            continue
        rests = [w[i, j] / np.float64(frame) - sum(factor[i, :j] * factor[j, :j]) for i in range(j, channels)]
        is_singular = abs(rests[0]) <= ROUNDING * w[j, j] / np.float64(frame)
        factor[j, j] = _where(is_singular, 0.0, apply("sqrt", rests[0]))
        for i, rest in enumerate(rests[1:], j + 1):
            factor[i, j] = _where(is_missing[j], 0.0, _where(is_singular, 0.0, apply("divide", rest, factor[j, j])))
    return factor


@np.errstate(all="ignore")
def whitening(equations: Any, frame: float) -> BlockFunction:
    """For a w that reads the state: L(x)⁻¹ (h - y), and then -log det L(x), from x and, in place of noise, h(x).

    Missing channels count for nothing. Where there is no noise, a sample other than h has no density.
    """
    is_missing = [apply("isnan", y) for y in equations.y]
    factor, hx = _lower_factor(equations, frame, is_missing), leaves("noise", range(equations.channels))
    residuals: list[Any] = []
    log_scale: Any = 0.0
    for i, y in enumerate(equations.y):
        pivot = factor[i, i]
        rest = hx[i] - y - sum(entry * residual for entry, residual in zip(factor[i], residuals))
        residuals.append(_where(is_missing[i], 0.0, _where(pivot == 0, 0.0, apply("divide", rest, pivot))))
        is_impossible = _where(pivot == 0, rest != 0, False)
        log_scale -= _where(is_missing[i], 0.0, _where(is_impossible, np.float64(np.inf), apply("log", pivot)))
    return BlockFunction([*residuals, log_scale])


def colouring(equations: Any, frame: float) -> BlockFunction:
    """For a w that reads the state: a sample's noise L(x) z."""
    factor = _lower_factor(equations, frame, [False] * equations.channels)
    z = leaves("noise", range(equations.channels))
    return BlockFunction(sum(entry * shock for entry, shock in zip(row, z)) for row in factor)


def _require_no_state(equations: Any, part: UserFunction) -> None:
    is_identity = len(equations.h) == equations.size and all(a is b for a, b in zip(equations.h, equations.x))
    if part.guessed.get("x") == "hx" and not is_identity:
        raise ModelError("a Density gets h(x), not the state, so name its argument `hx`")


def log_density(equations: Any) -> np.ndarray:
    """(1,): that of a `Density`."""
    density = equations.parts["w"]
    _require_no_state(equations, density)
    values = equations.express("w", density, equations.channels, y=equations.y, hx=symbolic(equations.nearest_h))
    if values.size != 1:
        raise ModelError(f"a Density must give one number, not shape {values.shape}; sum it over the channels")
    return values.reshape(1)


class Sampler(NamedTuple):
    """y as a function of the state and of so many standard normals."""

    function: BlockFunction
    normals: int
    calls_python: bool


def sampler(equations: Any) -> Sampler | None:
    """None if y is h plus noise of a size that w gives, or if it cannot be drawn."""
    if not (equations.has_density and equations.law.sample):
        return None
    part = UserFunction("the Density's sample", equations.law.sample, ("hx", "t", "rng"))
    values, route = equations.trace(part, hx=symbolic(equations.h))
    if values.size != equations.channels:
        raise ModelError(f"the Density's sample must give {equations.channels} values, not shape {values.shape}")
    return Sampler(BlockFunction(values.flat), len(equations.seeds), route.startswith("called"))
