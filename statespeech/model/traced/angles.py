"""Channels that are angles, whose values mean the same a whole turn apart."""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from statespeech.codegen.graph import Node, Reads, evaluate, reads_of, walk
from statespeech.codegen.namespace import traceable
from statespeech.codegen.trace import Point
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError

NUDGE = 1e-7  # of a turn


def _period(node: Node, operands: list[float], example: Point) -> float:
    """A node's period, given those of its operands. Zero means that it is no angle."""
    if node.name == "arctan2":
        across = node.operands[1]
        return 0.0 if not isinstance(across, Node) and across > 0 else 2 * math.pi  # that one never passes ±π
    operands = operands[node.name == "where" :]
    periods = [period for period in operands if period]
    if not periods or not math.isclose(min(periods), max(periods), rel_tol=1e-3):
        return 0.0
    if node.name in ("add", "subtract", "negative", "positive"):
        return periods[0]
    if node.name == "where":
        others = [branch for branch, period in zip(node.operands[1:], operands) if not period]
        return 0.0 if reads_of(others) & Reads.STATE else periods[0]
    if node.name not in ("multiply", "divide", "fmod") or all(operands) or not (operands[0] or node.name == "multiply"):
        return 0.0
    other = node.operands[1 if operands[0] else 0]
    if reads_of([other]) & (Reads.STATE | Reads.TIME):
        return 0.0
    size = abs(evaluate([other], example)[0])
    if node.name == "fmod":
        return size if math.isclose(size, periods[0], rel_tol=1e-3) else 0.0
    return periods[0] * size if node.name == "multiply" else periods[0] / size


def traced_periods(h: np.ndarray, example: Point) -> np.ndarray:
    """(m,): a whole turn in each channel that is a scaled or shifted `arctan2`, and zero in the others."""
    found: dict[int, float] = {}
    for node in walk(h):
        found[id(node)] = _period(node, [found.get(id(operand), 0.0) for operand in node.operands], example)
    return np.array([found.get(id(channel), 0.0) for channel in h])


def tried_periods(h: UserFunction, points: Sequence[Mapping[str, Any]], channels: int) -> np.ndarray:
    """The same for an h with no trace: a channel is an angle if it turns with an `arctan2`, always in one ratio."""

    def nudged(point: Mapping[str, Any], which: int) -> np.ndarray:
        def stand_in(function: Any, *arguments: Any, **options: Any) -> Any:
            turn = 360 if options.get("deg") else 2 * math.pi
            return function(*arguments, **options) + NUDGE * turn * (next(calls) == which)

        function = traceable(h.function, {one: partial(stand_in, one) for one in (np.arctan2, math.atan2, np.angle)})
        return np.ravel(h.invoke(function, {role: copy.copy(value) for role, value in point.items()}))

    periods = np.zeros(channels)
    with np.errstate(all="ignore"), suppress(Exception):  # the points may lie outside its domain
        calls = count()
        nudged(points[0], -1)
        for which in range(next(calls)):
            turns = []
            for point in points:
                calls = count()
                turns.append(np.abs(nudged(point, which) - nudged(point, -1)) / NUDGE)
            periods = np.where(np.ptp(turns, axis=0) < 1e-5 * turns[0], turns[0], periods)
    return periods


def with_declared(periods: np.ndarray, angles: Sequence[int] | Mapping[int, float]) -> np.ndarray:
    declared = np.array(list(angles)) if isinstance(angles, Mapping) else np.atleast_1d(angles)
    if declared.size and not (declared.dtype.kind in "iu" and np.isin(declared, np.arange(len(periods))).all()):
        raise ModelError(f"angles must list channels of h, from 0 to {len(periods) - 1}, not {angles!r}")
    periods = periods.copy()
    for channel in declared:
        turn = angles[channel] if isinstance(angles, Mapping) else periods[channel] or 2 * math.pi
        if not (isinstance(turn, int | float | np.number) and 0 <= turn < math.inf):
            raise ModelError(f"angles must give a whole turn for each channel, or 0 if it is no angle, not {angles!r}")
        periods[channel] = turn
    return periods


def nearest(h: np.ndarray, y: Any, periods: np.ndarray) -> np.ndarray:
    """h, with each angle turned to within half a turn of its sample, unless that is missing."""
    turned = h.copy()
    for channel in np.flatnonzero(periods):
        miss, period = np.where(np.isnan(y[channel]), 0.0, y[channel] - h[channel]), periods[channel]
        turned[channel] = h[channel] + period * np.floor(miss / period + 0.5)
    return turned


def unwrapped(values: np.ndarray, weights: np.ndarray, period: float) -> np.ndarray:
    """Angles (n, count), each turned to within half a turn of its row's mean direction."""
    direction = np.angle((weights * np.exp(2j * math.pi / period * values)).sum(axis=1, keepdims=True))
    centre = direction * period / (2 * math.pi)
    centre += period * np.rint((np.take_along_axis(values, weights.argmax(axis=1)[:, None], 1) - centre) / period)
    return values + period * np.rint((centre - values) / period)
