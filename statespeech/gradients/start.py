"""The law at the first time, as an expression in the parameters."""

import math
import sys
import warnings
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.graph import Node, evaluate
from statespeech.codegen.namespace import ALLOCATORS, traceable
from statespeech.codegen.symbols import call, lift, symbolic
from statespeech.codegen.trace import explore_branches
from statespeech.fitting.free import Free
from statespeech.gradients.kalman import Law
from statespeech.model.distributions import Gaussian
from statespeech.model.model import Model, Parameters, parameters


class _Gaussian:
    """What x0 makes in place of a `Gaussian` while it is traced."""

    def __init__(self, mean: Any, std: Any = None, cov: Any = None) -> None:
        mean, spread = lift(mean).reshape(-1), lift(next(one for one in (cov, std, 0.0) if one is not None))
        is_diffuse = np.vectorize(lambda one: not isinstance(one, Node) and one == math.inf, [bool])(spread)
        spread = np.where(is_diffuse, 0.0, spread)
        if spread.ndim < 2:
            spread = np.diag(np.broadcast_to(spread if cov is not None else spread * spread, len(mean)))
        self.moments = np.vstack([mean, spread])


def _moments(model: Model, free: Free, theta: np.ndarray) -> np.ndarray:
    """(1 + d, d): the mean, and the finite part of the covariance."""

    def at(values: np.ndarray) -> np.ndarray:
        start = model.start_at(parameters({**model.params, **free.named(values)}))
        return np.vstack([start.mean, start.factor @ start.factor.T])

    def traced() -> np.ndarray:
        stand_ins = {Gaussian: _Gaussian, sys.modules["statespeech"]: SimpleNamespace(Gaussian=_Gaussian)}
        start = traceable(model.x0, ALLOCATORS | stand_ins)(
            Parameters(**{**model.params, **free.named(symbolic(theta))})
        )
        return (start if isinstance(start, _Gaussian) else _Gaussian(start)).moments

    def or_nan(values: np.ndarray) -> np.ndarray:
        with suppress(ValueError, ArithmeticError):
            return at(values).ravel()
        return np.full(expected.size, math.nan)

    expected = at(free.start)
    if not callable(model.x0):
        return lift(expected)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # as SciPy warns of symbols
        moments = explore_branches(traced)
        if np.allclose(evaluate(moments.flat, {"state": free.start}), expected.ravel(), rtol=1e-9, atol=0):
            return moments
    return lift(call(Untraced(or_nan, len(theta), expected.size), theta)).reshape(expected.shape)


def first_law(model: Model, free: Free, theta: np.ndarray, size: int) -> Law:
    """Any components beyond the model's own are the standard normals of `model.traced.correlation`."""
    moments, own = _moments(model, free, theta), len(model.start.mean)
    mean, cov = lift([*moments[0], *[0.0] * (size - own)]), lift(np.eye(size))
    cov[:own, :own] = moments[1:]
    diffuse = np.diag(np.pad(model.start.diffuse, (0, size - own))) * 1.0 if model.start.is_diffuse else None
    return Law(0.0, mean, cov, diffuse)
