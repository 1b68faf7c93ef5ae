"""The particles of many samples, with the parent of each: what the smoothers start from."""

import numpy as np

from statespeech.kernels import Empty, Integers, Struct, Zeros, inline, inline_view, padded, page, view
from statespeech.kernels.blocks import copy
from statespeech.methods.particle.plans import PLAN
from statespeech.runtime.faults import require_memory


class Genealogy(Struct):
    """Particle n is born in slot n, which holds one of the particles of the sample before."""

    states = Empty("T, d, lanes")
    weights = Zeros("T, lanes")
    parents = Empty("T * lanes", int)  # the particle in each slot
    noise = Empty("T, r, lanes")  # the normals that led to each particle; r is 0 if they are not kept
    plans = Zeros("T * PLAN", int)
    is_resampled: Integers  # (T,): if so, the slots weigh the same
    is_filtered: Integers  # (T,): false where block sampling has since replaced the filter's particles


def genealogy(length: int, size: int, noises: int, count: int) -> Genealogy:
    lanes = padded(count)
    require_memory(float(length) * lanes * (size + noises + 2), f"smoothing {count:,} particles", "use fewer")
    is_resampled, is_filtered = np.ones((2, length), np.int64)
    return Genealogy(
        is_resampled=is_resampled, is_filtered=is_filtered, T=length, d=size, r=noises, lanes=lanes, PLAN=PLAN
    )


def split_genealogy(past: Genealogy, parts: int) -> list[Genealogy]:
    """Equally long stretches, which share its memory."""
    pieces = {name: np.split(array, parts) for name, array in past.arrays().items()}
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
