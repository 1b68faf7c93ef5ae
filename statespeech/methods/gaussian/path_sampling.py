"""Draws of whole paths from a Gaussian smoother's law."""

import numpy as np

from statespeech.kernels import Matrices, Matrix, block, kernel, page, rows_of
from statespeech.kernels.blocks import copy, multiply
from statespeech.kernels.random import Normals, draw, key_for, normals, seek
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.runtime.faults import require_memory


@kernel
def _draw(past: History, source: Normals, latent: Matrix, x: Matrix, out: Matrices) -> None:
    count, size = len(out), len(x)
    copy(draw(source, size, count), rows_of(latent, 1, size), count)
    for row in range(len(past.laws) - 1, -1, -1):
        multiply(page(past.laws, row), rows_of(latent, 0, 1 + size), x, count)
        for path in range(count):
            for i in range(size):
                out[path, row, i] = x[i, path]
        seek(source, row, 1, 0)
        copy(draw(source, size, count), rows_of(latent, 1 + size, size), count)
        multiply(page(past.links, row), latent, x, count)
        copy(x, rows_of(latent, 1, size), count)


def draw_paths(past: History, count: int, seed: int) -> np.ndarray:
    """(count, T, d) independent paths, given what a forward pass left."""
    length, size, _ = past.laws.shape
    require_memory(float(count) * (length + 5) * size, f"drawing {count:,} paths", "ask for fewer")
    latent, out = block(1 + 2 * size, count), np.empty((count, length, size))  # each path's (1, z, e)
    latent[0] = 1
    _draw(past, normals(key_for(seed, "posterior paths"), size * count), latent, block(size, count), out)
    return out
