"""Paths of a switching model: the chain is drawn first, and then each stretch in its own regime."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import kernel
from statespeech.kernels.blocks import BLOCK
from statespeech.kernels.random import generator_for
from statespeech.model.series import Chunk
from statespeech.runtime.faults import require_memory
from statespeech.simulation.run import Simulation


@dataclass(frozen=True)
class SwitchingPaths:
    x: np.ndarray  # (paths, T, d)
    y: np.ndarray  # (paths, T, m)
    regimes: np.ndarray  # (paths, T)


@kernel
def _draw_chain(
    matrices: np.ndarray, which: np.ndarray, uniforms: np.ndarray, now: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for path in range(len(now)):
            chances, left = matrices[which[row], now[path]], uniforms[row, path]
            for regime in range(len(chances)):
                if chances[regime] > 0 and left >= 0:
                    now[path] = regime
                left -= chances[regime]
            out[row, path] = now[path]


class SwitchingSimulation:
    """A regime moves all paths at once, and those that are in it keep the result."""

    def __init__(self, problem: Problem, count: int, observes: bool) -> None:
        self.problem, self.count = problem, count
        self.runs = [Simulation(variant, count, observes) for variant in problem.variants]
        self.rng = generator_for(problem.seed, "simulated regimes")
        self.regimes, self.x = np.zeros(count, np.int64), np.zeros((count, problem.size))

    def record(self, length: int) -> SwitchingPaths:
        size, channels = self.problem.size, self.problem.channels if self.runs[0].measured else 0
        request = f"keeping {self.count:,} paths at {length:,} times"
        require_memory(float(self.count) * length * (size + channels + 1), request, "ask for fewer")
        shape = (self.count, length)
        return SwitchingPaths(np.empty((*shape, size)), np.empty((*shape, channels)), np.empty(shape, np.int64))

    def advance(self, chunk: Chunk, record: SwitchingPaths, offset: int) -> None:
        regimes = np.empty((len(chunk.t), self.count), np.int64)
        _draw_chain(*self.problem.model.chain.transitions(chunk), self.rng.random(regimes.shape), self.regimes, regimes)
        record.regimes[:, offset : offset + len(regimes)] = regimes.T
        switches = 1 + np.flatnonzero((regimes[1:] != regimes[:-1]).any(axis=1))
        block, lane = np.divmod(np.arange(self.count), BLOCK)
        for start, end in pairwise([0, *switches, len(regimes)]):
            part, rows = chunk.part(start, end), slice(offset + start, offset + end)
            for regime in np.unique(regimes[start]):
                run, within = self.runs[regime], regimes[start] == regime
                if part.index:
                    run.workers[0].blocks[block, :, lane] = self.x
                paths = run.record(end - start)
                run.advance(part, paths, 0)
                record.x[within, rows] = paths.x[within]
                if (y := run.observations(paths)) is not None:
                    record.y[within, rows] = y[within]
            self.x[:] = record.x[:, offset + end - 1]

    def observations(self, record: SwitchingPaths) -> np.ndarray | None:
        return record.y if record.y.size else None


def simulation(problem: Problem, count: int, observes: bool) -> Any:
    """The run that draws paths of this problem, with regimes or without."""
    return (SwitchingSimulation if problem.model.regimes else Simulation)(problem, count, observes)
