"""How short the sub-steps must be in which jumps alternate with g and v.

Strang's splitting moves each jump to the nearer end of its sub-step. That does no harm if the two commute, as where a
jump adds a constant to a state that g and v do not read. Otherwise the relative error of a variance is about
(ρ h)² / 12, where the pace ρ is that of the fastest thing that can tell when a jump came: the next jump, the drift that
undoes it, the return to a bound, or the next sample.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from statespeech.codegen.graph import SPAN, substitute, walk
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import lift
from statespeech.discretisation.switches import count_edges
from statespeech.errors import ModelError
from statespeech.model.traced.couplings import states_read
from statespeech.model.traced.equations import Equations
from statespeech.model.traced.noise_structure import nonzero

# What each rate counts for in ρ. They come from the variances of a process that is reset, of shot noise, and of the
# integral of a Poisson process.
OF_JUMPS, OF_RELAXATION, OF_SAMPLES = 1.5, 2.0, 2.5
SEEDS = (0.2, 0.5, 0.8)  # which give typical sizes of a random jump


def _moved(equations: Equations) -> np.ndarray:
    return nonzero(equations.g) | nonzero(equations.v).any(axis=1)


def _commute(equations: Equations) -> bool:
    sizes, size = [value for _, change in equations.jumps for value in change], equations.size
    is_jumped, is_moved = nonzero(lift(sizes)).reshape(-1, size).any(axis=0), _moved(equations)
    is_felt = states_read([*equations.g, *equations.v.flat], size).any(axis=0)
    is_felt |= is_moved & np.isfinite(equations.bounds).any(axis=0)
    return not ((is_jumped & is_felt).any() or (is_moved & states_read(sizes, size)).any())


def _relaxation_rates(equations: Equations, change: np.ndarray) -> Iterator[Any]:
    """Those at which the components forget one kind of jump."""
    tried = [substitute(change, {id(equations.seed): seed}) for seed in SEEDS]
    for i in np.flatnonzero(nonzero(change) & _moved(equations)):
        x, g, sizes = equations.x[i], equations.g[i], [one[i] for one in tried]
        for size in sizes:
            yield abs((substitute([g], {id(x): x + size})[0] - g) / size)
        low, high = equations.bounds[:, i]
        may_vanish = states_read([change[i]], equations.size)[0, i]
        if max(low, -high) > -math.inf and not may_vanish:
            reach = sum(map(abs, sizes)) / len(sizes) + np.minimum(x - low, high - x)
            yield abs(g) / reach + sum(v * v for v in equations.v[i]) / (reach * reach)


@np.errstate(all="ignore")
def pace(equations: Equations) -> BlockFunction | None:
    """ρ⁴ at each state, or None if the splitting is exact."""
    if _commute(equations):
        return None
    fastest: Any = 0.0
    for _, change in equations.jumps:
        for rate in _relaxation_rates(equations, change):
            fastest = np.where((rate > fastest) & (rate < math.inf), rate, fastest)
    total = sum(rate for rate, _ in equations.jumps)
    square = (OF_JUMPS * total) ** 2 + (OF_RELAXATION * fastest) ** 2 + (OF_SAMPLES / equations.known[SPAN]) ** 2
    return BlockFunction([square * square])


def refuse_windows(equations: Equations) -> None:
    """A path could pass through a window in the state within one sub-step, and leave no trace of it."""
    for number, (rate, _) in enumerate(equations.jumps):
        edges = sum(count_edges(node) * states_read([node], equations.size)[0] for node in walk([rate]))
        if (edges * _moved(equations) > 1).any():
            raise ModelError(
                f"jumps[{number}].rate switches at several values of a state that g or v moves, and the default "
                "sub-steps could miss a band between them: pass a step= well under the time that it takes to cross one"
            )
