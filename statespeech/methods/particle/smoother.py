"""What the smoothers share: a pass backward through a filter's genealogy, and the moments of its paths."""

from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Struct, Vector, block, kernel, padded, page
from statespeech.kernels.blocks import dot
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.random import generator_for
from statespeech.kernels.resampling import systematic
from statespeech.kernels.weighted import COVARIANCES, Moments, blank_parts, pool, sum_batches, summarise
from statespeech.methods.particle.errors import Batches, batch_sums, batches, find_residuals
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.particle.recording import record_moments
from statespeech.model.series import Chunk
from statespeech.posterior.diagnostics import error_shares
from statespeech.runtime.driver import drive
from statespeech.runtime.record import Record


class Marginal(Struct):
    """The law of the paths at one sample."""

    x = Block("d, count")  # with relatives side by side
    weights = Block("1, count")
    moments: Moments
    batches: Batches
    whole: Vector  # the one block's share of the weight


def marginal(count: int, size: int) -> Marginal:
    moments = Moments(detail=COVARIANCES, parts=blank_parts(1, size), scratch=block(size + 1, count))
    errors = batches(count, size, padded(count), batch_sums(count, size, padded(count)))
    return Marginal(moments=moments, batches=errors, whole=np.ones(1), d=size, count=count)


@kernel
def record_marginal(law: Marginal, record: Record, row: int) -> None:
    lanes = law.weights.shape[1]
    summarise(law.moments, 0, law.x, law.weights, 1.0, lanes)
    sum_batches(law.x, law.weights, law.batches.lanes, lanes, page(law.batches.sums, 0))
    pool(law.moments, law.whole)
    find_residuals(law.batches, law.whole, lanes, law.moments.mean)
    record_moments(law.moments, law.batches, 1 / dot(law.weights, 0, law.weights, 0, lanes), record, row)


class BackwardPass:
    """Replaces a genealogy's particles by `count` whole paths, and the `filtered` moments by theirs."""

    def __init__(
        self, problem: Problem, past: Genealogy, filtered: Record, last_weights: np.ndarray, count: int
    ) -> None:
        self.problem, self.past, self.filtered, self.count = problem, past, filtered, count
        self.length, self.samples = len(filtered.ess), problem.series.whole()
        self.law = marginal(count, problem.size)
        self.indices = np.zeros(padded(count), np.int64)[:count]  # each path's particle, with spare lanes behind
        self.indices[:] = systematic(last_weights, count, generator_for(problem.seed, "last particles"))

    def step_back(self, last: int, end: int) -> None:
        """Take the paths through the samples from `last` down to, but not including, `end`."""
        raise NotImplementedError

    def finish(self) -> None:
        """Record the moments, if `step_back` has not."""

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        """The driver's samples count from the end."""
        last = self.length - 1 - offset
        self.step_back(last, last - len(chunk.t))
        raise_pending()

    def sample_paths(self) -> dict[str, Any]:
        """The fields of a result that the record does not hold."""
        shares = error_shares(self.filtered.mc_error, self.filtered.mean, self.filtered.std)
        drive(self, self.problem.series, self.filtered)
        self.finish()
        paths = self.past.states[: self.length, :, : self.count].transpose(0, 2, 1)
        return {
            "particles": paths if len(self.past.states) == self.length else paths.copy(),  # freeing the other regimes'
            "weights": np.broadcast_to(1 / self.count, paths.shape[:2]),
            "filter_error_shares": shares,
        }
