"""The particles of many samples, with the parent of each: what the smoothers start from."""

import numpy as np

from statespeech.discretisation.transition import Transition
from statespeech.kernels import (
    Integers,
    Matrices,
    Matrix,
    Struct,
    inline,
    inline_view,
    inner,
    padded,
    page,
    struct,
    view,
)
from statespeech.kernels.blocks import copy
from statespeech.methods.particle.window import BASE, PIECES, SPLITS
from statespeech.runtime.faults import require_memory

IS_RESAMPLED, IS_FILTERED = PIECES + 1, PIECES + 2
FACTS = IS_FILTERED + 1


@struct
class Genealogy(Struct):
    """Particle n is born in slot n, which holds one of the particles of the sample before."""

    states: Matrices  # (T, d, lanes)
    weights: Matrix  # (T, lanes)
    parents: Integers  # (T lanes,): the particle in each slot
    controls: Matrices  # (T, k, lanes): the sums of the noise that led to each particle; k is 0 if they are not kept
    # For each sample: its plan, whether its slots were resampled and so weigh the same, and whether its particles are
    # the filter's. Those that a later block proposal replaced are only steps on the way to that.
    facts: Integers


def genealogy(length: int, size: int, controls: int, count: int) -> Genealogy:
    lanes = padded(count)
    require_memory(float(length) * lanes * (size + controls + 2), f"smoothing {count:,} particles", "use fewer")
    return Genealogy(
        states=np.empty((length, size, lanes)),
        weights=np.empty((length, lanes)),
        parents=np.empty(length * lanes, np.int64),
        controls=np.empty((length, controls, lanes)),
        facts=np.zeros(length * FACTS, np.int64),
    )


def rows_from(past: Genealogy, first: int, length: int) -> Genealogy:
    """Some of its samples, which share its memory."""
    arrays = {name: getattr(past, name) for name in Genealogy._arrays}
    each = {name: len(array) // len(past.states) for name, array in arrays.items()}
    return Genealogy(
        **{name: array[first * each[name] : (first + length) * each[name]] for name, array in arrays.items()}
    )


NO_GENEALOGY = genealogy(0, 0, 0, 0)


@inline
def row_for(past: Genealogy, step: int) -> int:
    """A genealogy that is shorter than the run holds the latest samples."""
    return min(step, len(past.states) - 1)


@inline
def fact(past: Genealogy, row: int, which: int) -> int:
    return past.facts[row * FACTS + which]


@inline_view
def parents_of(past: Genealogy, row: int) -> np.ndarray:
    lanes = past.weights.shape[1]
    return past.parents[row * lanes : (row + 1) * lanes]


@inner
def write_block(block: np.ndarray, stack: np.ndarray, row: int, first: int, count: int) -> None:
    """Copy a block to the lanes from `first` on, in one row of the states or the controls."""
    copy(block, view(page(stack, row), first, min(len(block), stack.shape[1]), stack.shape[2]), count)


@inline
def write_facts(past: Genealogy, row: int, transition: Transition, pieces: int, is_resampled: bool) -> None:
    facts, at = past.facts, row * FACTS
    facts[at + BASE], facts[at + SPLITS], facts[at + PIECES] = transition.base, transition.splits, pieces
    facts[at + IS_RESAMPLED], facts[at + IS_FILTERED] = is_resampled, True
