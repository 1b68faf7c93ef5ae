"""The paper's first earlier method: a codebook of shapes, searched by dynamic programming.

The codebook is a grid and the continuity cost is a sum over its axes, so the best predecessor of every entry takes
four passes of `levels` comparisons rather than levels⁴. That was faster at equal fit than keeping each frame's nearest
entries, which a k-d tree finds slowly because real speech lies far from them all.
"""

from functools import cache

import numba
import numpy as np

from benchmarks.richards.cost import SYNTHESISER, Cost
from benchmarks.richards.synthesiser import compiled
from statespeech.kernels import LANES, page, rows_of, view
from statespeech.kernels._numba.simd import load, splat, store, where
from statespeech.speech.acoustics import regions

FAR = np.float32(1e30)
WIDTH = 2 * LANES  # of a float32 vector
inner = numba.njit(cache=True, _nrt=False, fastmath=True, forceinline=True)


class Codebook:
    """levels⁴ shapes, each at the centre of its cell of the parameters' range."""

    def __init__(self, levels: int) -> None:
        self.levels, self.parameters = levels, regions.codebook(levels, extent=1 - 1 / levels)
        self.states, self.cepstra = np.arctanh(self.parameters), SYNTHESISER(self.parameters)
        self._terms = np.c_[-2 * self.cepstra, np.sum(self.cepstra**2, axis=1)].T.astype("f", "C")

    def distances(self, y: np.ndarray, k: float = 1.0) -> np.ndarray:
        """k |entry - y|² - k |y|², as (T, entries)."""
        return (k * np.c_[y, np.ones(len(y))]).astype("f") @ self._terms

    def path(self, y: np.ndarray, cost: Cost, reach: int | None = None) -> np.ndarray:
        """The states with the least first-order cost, moving each by at most `reach` levels a frame."""
        values, reach = self.states[: self.levels, -1], reach or self.levels - 1
        steps = ((values + cost.a1 * values[:, None]) ** 2).astype("f")  # [from, to]
        totals = self.distances(np.r_[y, y[:1]], cost.k)[:-1]  # vectors may run past the end, into the spare row
        _accumulate(totals, steps, reach)
        return self.states[_trace_back(totals, steps, reach)]


codebook = cache(Codebook)


@inner
def _across_rows(before, first, after, steps, to, reach, count):
    """The least cost of arriving in level `to` from the rows of `before` that follow `first`, one for each level."""
    for n in range(0, count, WIDTH):
        best = splat(FAR)
        for source in range(max(to - reach, 0), min(to + reach + 1, len(steps))):
            arrival = load(before, first + source, n) + steps[source, to]
            best = where(arrival < best, arrival, best)
        store(after, 0, n, best)


@inner
def _within_row(before, after, tiled, stride, count):
    """The same along an axis too short for vectors. The costs are in row 1, and spill into its neighbours."""
    for n in range(0, count, WIDTH):
        best = splat(FAR)
        for move in range(len(tiled)):
            arrival = load(before, 1, n + (move - len(tiled) // 2) * stride) + load(tiled, move, n)
            best = where(arrival < best, arrival, best)
        store(after, 1, n, best)


@inner
def _advance(totals, steps, reach, tiled, slab, a, b):
    """One slab of levels³ entries at a time, so that the work stays in the cache."""
    levels = len(steps)
    square, cube = levels**2, levels**3
    slabs, slab_rows = view(totals, 0, len(totals) * levels, cube), view(slab, 0, levels, square)
    for t in range(1, len(totals)):
        for i in range(levels):
            _across_rows(slabs, (t - 1) * levels, slab, steps, i, reach, cube)
            for j in range(levels):
                _across_rows(slab_rows, 0, rows_of(a, 1, 1), steps, j, reach, square)
                _within_row(a, b, page(tiled, 0), levels, square)
                _within_row(b, a, page(tiled, 1), 1, square)
                total = view(totals, (t * levels + i) * cube + j * square, 1, square)
                for n in range(0, square, WIDTH):
                    store(total, 0, n, load(total, 0, n) + load(a, 1, n) * load(page(tiled, 2), 0, n))


@compiled
def _accumulate(totals, steps, reach):
    """Add to each entry's misfit the least cost of a path that leads to it."""
    levels, width = len(steps), len(steps) ** 2 + WIDTH
    tiled = np.zeros((3, 2 * reach + 1, width), np.float32)  # the last two axes' steps, then 1 within a row
    for move in range(2 * reach + 1):
        for n in range(levels**2):
            for axis, to in enumerate(divmod(n, levels)):
                source = to + move - reach
                tiled[axis, move, n] = steps[source, to] if 0 <= source < levels else FAR
            tiled[2, move, n] = 1
    rows, slab = np.zeros((2, 3, width), np.float32), np.zeros((1, levels * width), np.float32)
    _advance(totals, steps, reach, tiled, slab, rows[0], rows[1])


@compiled
def _trace_back(totals, steps, reach):
    """Finding the one predecessor that is needed again is quicker than recording them all."""
    levels, path = len(steps), np.empty(len(totals), np.int64)
    path[-1] = totals[-1].argmin()
    for t in range(len(totals) - 2, -1, -1):
        after, least = path[t + 1], FAR
        p, q, r, s = after // levels**3, after // levels**2 % levels, after // levels % levels, after % levels
        for i in range(max(p - reach, 0), min(p + reach + 1, levels)):
            for j in range(max(q - reach, 0), min(q + reach + 1, levels)):
                for m in range(max(r - reach, 0), min(r + reach + 1, levels)):
                    row, partial = ((i * levels + j) * levels + m) * levels, steps[i, p] + steps[j, q] + steps[m, r]
                    for n in range(max(s - reach, 0), min(s + reach + 1, levels)):
                        total = totals[t, row + n] + partial + steps[n, s]
                        if total < least:
                            least, path[t] = total, row + n
    return path
