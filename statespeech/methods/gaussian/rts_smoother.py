"""The Rauch–Tung–Striebel smoother in square-root form, and draws of whole paths by backward sampling.

From the filter's m, P at one sample, and its prediction m⁻, P⁻ and the smoothed mˢ', Pˢ' at the next:

    G = P Fᵀ (P⁻)⁻¹        mˢ = m + G (mˢ' - m⁻)        Pˢ = P + G (Pˢ' - P⁻) Gᵀ

P⁻ may be singular, so it is not inverted. Instead the z of x = m + L z rides through the filter's next step as extra
rows, the link. That leaves z = a + B z' + C e, where x' = m' + L' z' and e is independent of all later samples. So the
link is the smoother gain in terms of z: G L' = L B, and L C is a factor of P - G P⁻ Gᵀ. Going backward, it takes the
smoothed law of z' to that of z.
"""

import numpy as np

from statespeech.kernels import Empty, Matrices, Matrix, Struct, Zeros, block, kernel, page, rows_of
from statespeech.kernels.blocks import copy, multiply
from statespeech.kernels.columns import read_column
from statespeech.kernels.gaussian import Workspace, make_standard, moments, triangularise, workspace
from statespeech.kernels.random import Normals, draw, key_for, seek
from statespeech.runtime.faults import require_memory
from statespeech.runtime.record import Record


class History(Struct):
    """What a forward pass leaves for smoothing: x[k] = laws[k] @ (1, z[k]), and z[k - 1] = links[k] @ (1, z[k], e)."""

    laws = Empty("T, d, 1 + d")  # [m | L]
    links = Empty("T, d, 1 + 2 * d")  # [a | B | C]
    diffuse = Zeros("T, 2", int)  # how many leading components of z[k], and of e, are diffuse: see `diffuse`


NO_HISTORY = History(T=0, d=0)


def rts_workspace(size: int) -> tuple[np.ndarray, np.ndarray, Workspace]:
    """The first arguments of `smooth_backward`: the law of (1, z, e), and room for one of x."""
    columns = 1 + 2 * size
    latent = block(columns, columns)
    np.fill_diagonal(latent, 1)
    return latent, block(size, columns), workspace(size, columns)


@kernel
def smooth_backward(latent: Matrix, law: Matrix, work: Workspace, past: History, first: int, record: Record) -> None:
    """Fill the record with the smoothed moments of as many samples as it holds, from number `first` of `past`."""
    size = len(law)
    z = rows_of(latent, 1, size)
    make_standard(z)  # at the last sample, smoothing is filtering
    for row in range(len(record.mean) - 1, -1, -1):
        multiply(page(past.laws, first + row), rows_of(latent, 0, 1 + size), law, 1 + size)  # x = m + L z
        moments(law, 1 + size, record.mean[row], record.std[row], page(record.cov, row), work)
        multiply(page(past.links, first + row), latent, law, len(latent))  # the z before is a + B z + C e
        triangularise(law, size, len(latent), work)
        copy(law, z, len(latent))


@kernel
def _sample_backward(past: History, source: Normals, latent: Matrix, x: Matrix, out: Matrices) -> None:
    """The same recursion, with one path's (1, z, e) in each column of `latent`."""
    count, size = len(out), len(x)
    z, e = rows_of(latent, 1, size), rows_of(latent, 1 + size, size)
    copy(draw(source, size, count), z, count)
    for row in range(len(past.laws) - 1, -1, -1):
        multiply(page(past.laws, row), rows_of(latent, 0, 1 + size), x, count)
        for path in range(count):
            read_column(x, path, out[path, row])
        seek(source, row, 1, 0)
        copy(draw(source, size, count), e, count)
        multiply(page(past.links, row), latent, x, count)
        copy(x, z, count)


def draw_paths(past: History, count: int, seed: int) -> np.ndarray:
    """(count, T, d) independent paths, given all the samples."""
    length, size, _ = past.laws.shape
    require_memory(float(count) * (length + 5) * size, f"drawing {count:,} paths", "ask for fewer")
    latent = block(1 + 2 * size, count)
    latent[0] = 1
    out = np.empty((count, length, size))
    _sample_backward(
        past, Normals(key=key_for(seed, "posterior paths"), most=size * count), latent, block(size, count), out
    )
    return out
