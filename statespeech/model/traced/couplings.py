"""Which components of the state bear on which, as the trace and the zeros in its matrices show."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.graph import Node, evaluate, walk
from statespeech.codegen.user_function import CallFailed
from statespeech.model.distributions import Independent, Uniform
from statespeech.model.traced.equations import Equations
from statespeech.model.traced.noise_structure import nonzero


class Couplings(NamedTuple):
    unseen: tuple[int, ...]  # components that are independent of the samples, and of all that bears on those
    constants: tuple[int, ...]  # of the others, those that start uncertain, get no noise and never forget their start


def states_read(outputs: Sequence[Any], size: int) -> np.ndarray:
    """(outputs, d): whether each may change with each component."""
    nothing, found = np.zeros(size, bool), dict[int, Any]()
    for node in walk(outputs):
        operands = [found.get(id(operand), nothing) for operand in node.operands]
        if node.name == "state":
            found[id(node)] = np.arange(size) == node.detail
        elif node.name == "call":
            is_read = node.detail.weights[0].T != 0 if node.detail.linear else np.ones((node.detail.outputs, 1), bool)
            found[id(node)] = np.broadcast_to(is_read, (node.detail.outputs, len(operands))) @ np.array(operands)
        elif node.name == "result":
            found[id(node)] = operands[0][node.detail]
        elif operands and not (
            node.name == "multiply" and any(not isinstance(a, Node) and a == 0 for a in node.operands)
        ):
            found[id(node)] = np.logical_or.reduce(operands)
    return np.array([found.get(id(output), nothing) for output in outputs]).reshape(-1, size)


def _unseen(equations: Equations) -> np.ndarray:
    size, start, noises = equations.size, equations.start, nonzero(equations.v)
    is_seen: Any = states_read([*equations.h, *equations.w.flat], size).any(axis=0)
    if (
        is_seen.all()
        or equations.draws
        or equations.events
        or not (start.is_gaussian or isinstance(start, Independent | Uniform))
    ):
        return np.zeros(size, bool)
    links = states_read(list(equations.g), size) | (noises @ noises.T) | (start.cov != 0)
    links |= states_read(list(equations.v.flat), size).reshape(size, -1, size).any(axis=1)
    for _ in range(size):
        is_seen |= (links | links.T) @ is_seen
    return ~is_seen


def unchanging(equations: Equations) -> np.ndarray:
    """(d,): whether each component has neither noise nor drift, as far as three points show."""
    is_quiet = equations.noise_structure.rates == 0
    with np.errstate(all="ignore"), suppress(CallFailed):
        changes = [evaluate(equations.g, at) - at["state"] * equations.discrete for at in equations.points()]
        return is_quiet & (np.abs(np.nan_to_num(changes)).max(axis=0) == 0)
    return is_quiet


def _constants(equations: Equations) -> np.ndarray:
    frozen = equations.noise_structure.frozen
    return frozen[equations.derived(unchanging)[frozen]] if len(frozen) and equations.noises else frozen


def couplings(equations: Equations) -> Couplings:
    is_unseen = _unseen(equations)
    constants = [int(i) for i in _constants(equations) if not is_unseen[i]]
    return Couplings(tuple(np.flatnonzero(is_unseen).tolist()), tuple(constants))
