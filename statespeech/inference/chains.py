"""Several Markov chains, taken through their warm-up and their draws in short jobs.

The warm-up is a list of windows. After each, the sampler is tuned again from all the chains, and the window's draws are
thrown away. Every iteration has random numbers of its own, so it makes no difference where a job ends or runs.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from statespeech.errors import NumericalError
from statespeech.inference.target import Target
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.random import generator_for
from statespeech.runtime.pool import Pool, finished, progress

JOB_SECONDS = 0.1
ATTEMPTS = 100  # to find a chain a start, each nearer to the model's own values


class State(NamedTuple):
    """Of one chain."""

    number: int
    iteration: int
    position: np.ndarray
    memory: Any = None  # the sampler's own


class Draws(NamedTuple):
    """Each has a first axis of iterations, before which a window has one of chains."""

    positions: np.ndarray
    statistics: np.ndarray
    gradients: np.ndarray  # only in a gradient sampler's warm-up


class Sampler(Protocol):
    """Its attributes are its tuning, and go with every job."""

    name: str
    statistics: Sequence[str]
    windows: list[int]  # the lengths of those that are still to come

    def workspace(self, target: Target) -> Any: ...

    def log_density(self, workspace: Any, position: np.ndarray) -> float: ...

    def advance(self, workspace: Any, state: State, count: int) -> tuple[State, Draws]: ...

    def stricter(self, draws: Draws) -> Sampler | None:
        """One with a window to come, if these draws show a fault that it can mend."""

    def tune(
        self, pool: Pool, target: Target, window: Draws | None, states: list[State]
    ) -> tuple[Sampler, list[State]]:
        """New ones: before the first window, and then after each. They have one window less, unless they need more."""


def _start(workspace: Any, item: tuple[Sampler, np.ndarray, np.ndarray, int, int]) -> State:
    """Chains start apart, so that their agreement means something."""
    sampler, centre, scales, seed, number = item
    rng = generator_for(seed, f"start of chain {number}")
    for attempt in range(ATTEMPTS):
        position = centre + scales * rng.uniform(-1, 1, len(centre)) * 0.9**attempt
        if np.isfinite(sampler.log_density(workspace, position)):
            return State(number, 0, position)
    cause = getattr(workspace, "failure", None) or "start from values that suit the data"
    raise NumericalError(f"the likelihood is zero at and around the model's params: {cause}")


def _advance(workspace: Any, item: tuple[Sampler, State, int]) -> tuple[State, Draws, float]:
    sampler, state, count = item
    began = time.perf_counter()
    state, draws = sampler.advance(workspace, state, count)
    raise_pending()
    return state, draws, time.perf_counter() - began


class Progress(NamedTuple):
    """One chain's, in the current window or since the warm-up. It is replaced whole, so Ctrl-C cannot tear it."""

    state: State
    pieces: tuple[Draws, ...] = ()

    @property
    def length(self) -> int:
        return sum(len(piece.positions) for piece in self.pieces)


@dataclass
class Chains:
    target: Target
    sampler: Sampler
    count: int
    each: list[Progress] = field(default_factory=list)
    warmup: int = 0  # iterations so far
    _batch: int = 1  # iterations in a job

    def pool(self, executor: Any) -> Pool:
        return Pool(executor, self.sampler.workspace, self.target)

    def draws(self) -> Draws:
        """As many as every chain has."""
        length = min(one.length for one in self.each)
        by_chain = [[np.concatenate(part)[:length] for part in zip(*one.pieces)] for one in self.each]
        return Draws(*map(np.stack, zip(*by_chain)))

    @property
    def length(self) -> int:
        """Of the draws that are kept."""
        return 0 if self.sampler.windows else min(one.length for one in self.each)

    def _run_to(self, pool: Pool, length: int, bar: Any) -> None:
        running: dict[Any, int] = {}
        while True:
            for number, one in enumerate(self.each):
                if number not in running.values() and (left := length - one.length) > 0:
                    running[pool.submit(_advance, (self.sampler, one.state, min(self._batch, left)))] = number
                    if pool.is_serial:
                        self._collect(running, bar)
            if not running and min(one.length for one in self.each) >= length:
                return
            self._collect(running, bar)

    def _collect(self, running: dict[Any, int], bar: Any) -> None:
        for future in finished(running) if running else ():
            (state, draws, seconds), number = future.result(), running.pop(future)
            self.each[number] = Progress(state, (*self.each[number].pieces, draws))
            self._batch = max(1, min(int(JOB_SECONDS / seconds * len(draws.positions)), 8 * self._batch))
            bar.update(len(draws.positions))

    def _tune(self, pool: Pool, window: Draws | None, states: list[State]) -> None:
        sampler, states = self.sampler.tune(pool, self.target, window, states)
        vars(self).update(sampler=sampler, each=list(map(Progress, states)), warmup=states[0].iteration)

    def warm_up_again(self, pool: Pool) -> bool:
        """If the draws so far show that the sampler should be stricter, throw them away and make it so."""
        stricter = self.sampler.stricter(self.draws())
        if stricter:
            states = stricter.tune(pool, self.target, None, [one.state for one in self.each])[1]
            vars(self).update(sampler=stricter, each=list(map(Progress, states)))
        return bool(stricter)

    def run(self, pool: Pool, length: int) -> None:
        """Until each has so many draws after its warm-up. If this is interrupted, another call goes on from there."""
        if not self.each:
            where = self.sampler, self.target.start, self.target.scales, self.target.options.seed
            self._tune(pool, None, pool.map(_start, [(*where, number) for number in range(self.count)]))
        with progress(0, "iterations") as bar:
            while True:
                bar.total = bar.n + sum(sum(self.sampler.windows) + length - one.length for one in self.each)
                if not self.sampler.windows:
                    return self._run_to(pool, length, bar)
                self._run_to(pool, self.sampler.windows[0], bar)
                self._tune(pool, self.draws(), [one.state for one in self.each])
