"""How much noise it takes to hide the rounding of a model's networks in float32, judged at points near the start."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statespeech.codegen.graph import evaluate, walk
from statespeech.codegen.trace import Point

MARGIN = 30  # between the rounding and the noise that hides it
TANH_ERROR = 3e-6
FINEST_UNKNOWN_NOISE = 1e-3  # of a function's size


def _call_roughly(callee: Any, inputs: np.ndarray) -> np.ndarray:
    """A network in float32, with errors in tanh as large as the kernel's."""
    if callee.linear:
        return callee.evaluate(inputs)
    values: Any = inputs.astype(np.float32)
    for depth, (weight, bias) in enumerate(zip(callee.weights, callee.biases)):
        values = np.tanh(values) * (1 + TANH_ERROR * np.cos(1000 * values)) if depth else values
        values = values @ weight.astype(np.float32) + bias.astype(np.float32)
    return values.astype(float)


def _sizes_and_errors(outputs: Sequence[Any], points: list[Point]) -> tuple[np.ndarray, np.ndarray]:
    """The largest of each. Units that cancel, and a state far from zero, both make the errors large."""
    if all(node.detail.linear for node in walk(outputs) if node.name == "call"):
        return np.ones(len(outputs)), np.zeros(len(outputs))
    with np.errstate(all="ignore"):
        exact = np.array([evaluate(outputs, point) for point in points])
        errors = np.abs([evaluate(outputs, point, _call_roughly) for point in points] - exact)
    in_domain = np.isfinite(exact)
    return np.where(in_domain, np.abs(exact), 0).max(axis=0), np.where(in_domain, errors, 0).max(axis=0)


def keeps_its_digits(outputs: Sequence[Any], points: list[Point]) -> bool:
    """For a function that has no known noise to be compared with."""
    sizes, errors = _sizes_and_errors(outputs, points)
    return bool((MARGIN * errors <= FINEST_UNKNOWN_NOISE * sizes).all())


def least_noise(h: Sequence[Any], points: list[Point]) -> np.ndarray:
    """The standard deviation that each channel needs."""
    return MARGIN * _sizes_and_errors(h, points)[1]


def diffusion_hides_rounding(g: Sequence[Any], v: np.ndarray, points: list[Point]) -> bool:
    """Whether it does so over the time that each component takes to drift by its own size."""
    speeds, errors = _sizes_and_errors(g, points)
    if not errors.any():
        return True
    distances = np.abs([point["state"] for point in points]).max(axis=0)
    with np.errstate(all="ignore"):
        rates = np.fmax.reduce([np.square(evaluate(v.flat, point).reshape(v.shape)).sum(axis=1) for point in points])
        return bool((rates * speeds >= (MARGIN * errors) ** 2 * distances).all())
