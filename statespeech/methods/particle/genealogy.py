"""The particles of many samples, with the parent of each: what the smoothers start from."""

import numpy as np

from statespeech.kernels import Integers, Matrices, Matrix, Struct, inline, inline_view, padded, page, struct, view
from statespeech.kernels.blocks import copy
from statespeech.methods.particle.plans import PLAN
from statespeech.runtime.faults import require_memory


@struct
class Genealogy(Struct):
    """Particle n is born in slot n, which holds one of the particles of the sample before."""

    states: Matrices  # (T, d, lanes)
    weights: Matrix  # (T, lanes)
    parents: Integers  # (T lanes,): the particle in each slot
    noise: Matrices  # (T, k, lanes): the normals that led to each particle; k is 0 if they are not kept
    plans: Integers
    is_resampled: Integers  # (T,): if so, the slots weigh the same
    is_filtered: Integers  # (T,): false where block sampling has since replaced the filter's particles


def genealogy(length: int, size: int, noises: int, count: int) -> Genealogy:
    lanes = padded(count)
    require_memory(float(length) * lanes * (size + noises + 2), f"smoothing {count:,} particles", "use fewer")
    return Genealogy(
        states=np.empty((length, size, lanes)),
        weights=np.zeros((length, lanes)),
        parents=np.empty(length * lanes, np.int64),
        noise=np.empty((length, noises, lanes)),
        plans=np.zeros(length * PLAN, np.int64),
        is_resampled=np.ones(length, np.int64),
        is_filtered=np.ones(length, np.int64),
    )


def split_genealogy(past: Genealogy, parts: int) -> list[Genealogy]:
    """Equally long stretches, which share its memory."""
    pieces = {name: np.split(getattr(past, name), parts) for name in Genealogy._arrays}
    return [Genealogy(**{name: arrays[part] for name, arrays in pieces.items()}) for part in range(parts)]


NO_GENEALOGY = genealogy(0, 0, 0, 0)


@inline
def row_for(past: Genealogy, step: int) -> int:
    """A genealogy that is shorter than the run holds the latest samples."""
    return min(step, len(past.states) - 1)


@inline_view
def parents_of(past: Genealogy, row: int) -> np.ndarray:
    lanes = past.weights.shape[1]
    return past.parents[row * lanes : (row + 1) * lanes]


@inline
def write_block(block: np.ndarray, stack: np.ndarray, row: int, first: int, count: int) -> None:
    """Copy a block to the lanes from `first` on, in one row of the states or the noise."""
    copy(block, view(page(stack, row), first, min(len(block), stack.shape[1]), stack.shape[2]), count)
