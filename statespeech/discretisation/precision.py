"""How much noise it takes to hide the rounding of a model's networks in float32.

The bounds hold for every state: `kernels.network.is_rounded` itself turns to float64 for inputs that are too large.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from statespeech.codegen.graph import Node, evaluate, reads_of, walk
from statespeech.kernels.network import INPUT_ERROR, ROUNDING, TANH_ERROR
from statespeech.model.traced.equations import Equations

MARGIN = 20  # between the rounding and the noise that hides it
GENTLE = {"add", "subtract", "negative", "positive", "absolute", "maximum", "minimum", "sin", "cos", "tanh", "arctan"}


def _through_layers(callee: Any, errors: np.ndarray) -> np.ndarray:
    """Errors in different units are taken as independent, and tanh as steep as it can be."""
    if not hasattr(callee, "weights"):
        return np.full(callee.outputs, math.inf if errors.any() else 0.0)
    for depth, (weight, bias) in enumerate(zip(callee.weights, callee.biases)):
        if np.abs(weight).max() > 1e20 or 0 < np.abs(weight).max() < 1e-20:  # float32 would overflow or underflow
            return np.full(callee.outputs, 0.0 if callee.linear and not errors.any() else math.inf)
        errors = np.sqrt(np.nan_to_num(errors**2 + (TANH_ERROR**2 if depth else 0), posinf=1e200) @ weight**2)
        if not callee.linear:
            errors = np.hypot(errors, ROUNDING * bias + (0 if depth else INPUT_ERROR))
    return errors


def _error(node: Node, errors: list[Any]) -> Any:
    if node.name == "call":
        return _through_layers(node.detail, np.array(errors))
    if node.name == "result":
        return errors[0][node.detail]
    if node.name in GENTLE or not any(errors):
        return sum(errors)
    a, b = node.operands[0], node.operands[-1]
    if node.name == "multiply" and not (isinstance(a, Node) and isinstance(b, Node)):
        return sum(errors) * abs(b if isinstance(a, Node) else a)
    return errors[0] / abs(b) if node.name == "divide" and not isinstance(b, Node) else math.inf


def rounding_errors(outputs: Sequence[Any]) -> np.ndarray:
    """Of each output. It is infinite if what follows a network could magnify its error without limit."""
    found: dict[int, Any] = {}
    with np.errstate(all="ignore"):
        for node in walk(outputs):
            found[id(node)] = _error(node, [found.get(id(operand), 0.0) for operand in node.operands])
    return np.array([found.get(id(output), 0.0) for output in outputs], float)


def least_noise(equations: Equations) -> np.ndarray:
    """The standard deviation that each channel needs."""
    errors = MARGIN * rounding_errors(list(equations.h))
    return np.where(errors > 0, math.inf, 0.0) if equations.has_density else errors


def diffusion_hides_rounding(equations: Equations) -> bool:
    """Whether it does so over the time that each component takes to drift by its own size."""
    errors, v = MARGIN * rounding_errors(list(equations.g)), equations.v
    if rounding_errors(list(v.flat)).any() or any(reads_of(row) for row in v[errors > 0]):
        return False
    if not errors.any():
        return True
    points, is_rounded = equations.points(), errors > 0
    with np.errstate(all="ignore"):
        speeds = np.fmax.reduce(np.abs([evaluate(equations.g[is_rounded], point) for point in points]))
    distances = np.abs([point["state"][is_rounded] for point in points]).max(axis=0)
    return bool(
        (np.square(v[is_rounded].astype(float)).sum(axis=1) * speeds >= errors[is_rounded] ** 2 * distances).all()
    )
