"""Large workspaces of which most runs touch little."""

import math
import mmap
from itertools import accumulate
from typing import Any

import numpy as np

from statespeech.kernels import padded


def lazy_blocks(**shapes: tuple[int, ...]) -> dict[str, Any]:
    """A `block` of each shape. The system supplies their zeros a page at a time, as they are first used."""
    shapes = {name: (*shape[:-1], padded(shape[-1])) for name, shape in shapes.items()}
    starts = [0, *accumulate(8 * math.prod(shape) for shape in shapes.values())]
    memory = mmap.mmap(-1, starts[-1] + 1, access=mmap.ACCESS_COPY)
    return {name: np.ndarray(shape, float, memory, start) for (name, shape), start in zip(shapes.items(), starts)}
