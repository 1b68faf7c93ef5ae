"""Refuse a Kalman method a state that shows only in the size of the noise, as a stochastic volatility does.

A Kalman update moves a state by its covariance with h. Such a state has none, so it would keep its prior for ever.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from statespeech.codegen.graph import evaluate
from statespeech.codegen.user_function import CallFailed
from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.model.model import Model
from statespeech.model.traced.couplings import states_read
from statespeech.model.traced.equations import Equations


def _dependence(equations: Equations, name: str, values: Iterable[Any]) -> np.ndarray:
    """(outputs, d): whether each depends on each component. A function with no trace is tried at a few points."""
    outputs = list(values)
    is_read = states_read(outputs, equations.size)
    if not equations.routes[name].startswith("called"):
        return is_read
    points, changes = equations.points(), np.zeros_like(is_read)
    with np.errstate(all="ignore"), suppress(CallFailed):
        for point, other in zip(points, [*points[1:], points[0]]):
            before = evaluate(outputs, point)
            for j in range(equations.size):
                state = np.where(np.arange(equations.size) == j, other["state"], point["state"])
                changes[:, j] |= evaluate(outputs, {**point, "state": state}) != before
        return changes
    return is_read


def _shown_only_by_noise(equations: Equations) -> np.ndarray:
    """(d,): the components that bear on w, at once or through the dynamics, and do not bear on h."""
    drives = _dependence(equations, "g", equations.g)
    for i, (_, effect) in enumerate(equations.events):
        drives = drives | _dependence(equations, f"events[{i}].effect", effect)
    on_h = _dependence(equations, "h", equations.h).any(axis=0)
    on_w = _dependence(equations, "w", equations.w.flat).any(axis=0)
    for _ in range(equations.size):
        on_h = on_h | on_h @ drives
        on_w = on_w | on_w @ drives
    return on_w & ~on_h


def hidden_in_noise(model: Model, equations: Equations) -> np.ndarray:
    """A component with no uncertainty of its own follows from the others, so there is nothing to learn of it."""
    if not equations.is_heteroscedastic:
        return np.zeros(0, int)
    is_uncertain = (model.start.std > 0) | (equations.noise_structure.rates > 0)
    return np.flatnonzero(equations.derived(_shown_only_by_noise) & is_uncertain)


def require_observable_noise(problem: Problem) -> None:
    if (hidden := hidden_in_noise(problem.model, problem.equations)).size:
        raise ModelError(
            f"components {hidden.tolist()} of the state show only in the size of the noise w, from which a Kalman "
            "filter or least squares cannot learn them: use KushnerStratonovich, Zakai or Grid"
        )
