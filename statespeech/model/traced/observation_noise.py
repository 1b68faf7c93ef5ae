"""The noise on a model's samples as traced expressions: its size or its log density, and how to draw a sample."""

import math
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import is_symbolic, symbolic
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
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
    return UserFunction("w", w, ("t",)) if callable(w) else frozen("w", 0.0 if w is None else w)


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
    """None if y is h plus noise that is the same for all states, or if it cannot be drawn."""
    if not (equations.has_density and equations.law.sample):
        return None
    part = UserFunction("the Density's sample", equations.law.sample, ("hx", "t", "rng"))
    values, route = equations.trace(part, hx=symbolic(equations.h))
    if values.size != equations.channels:
        raise ModelError(f"the Density's sample must give {equations.channels} values, not shape {values.shape}")
    return Sampler(BlockFunction(values.flat), len(equations.seeds), route.startswith("called"))
