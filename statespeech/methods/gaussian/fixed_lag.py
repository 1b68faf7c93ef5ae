"""Fixed-lag smoothing for the Gaussian filters."""

from typing import Any

from statespeech.discretisation.problem import Problem
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.runtime.fixed_lag import FixedLag, Rows, join, part, revise
from statespeech.runtime.record import record


class GaussianLag(FixedLag):
    """The Rauch–Tung–Striebel pass over each window."""

    most_samples = 1000
    past: Rows = {}  # noqa: RUF012 (it is replaced, never changed)

    def start(self, problem: Problem) -> Any:
        return self.method.start(problem, self.keep, smoothing=True)

    def _smooth(self, run: Any, rows: Rows, finished: Rows) -> None:
        past = join(self.past, run.past.arrays())
        ready = len(finished["t"])
        window = record(run.problem, self.lag + 1 if ready else 0, self.keep)
        whole = History(**past)
        for row in range(ready):
            run.smooth_backward(whole, row, window)
            revise(finished, row, {"mean": window.mean[0], "std": window.std[0], "cov": window.cov[0]})
        self.past = part(past, ready)

    def pending(self, run: Any) -> Rows:
        rows = part(self.held, 0)
        window = record(run.problem, len(rows["t"]), self.keep)
        run.smooth_backward(History(**self.past), 0, window)
        revise(rows, slice(None), {"mean": window.mean, "std": window.std, "cov": window.cov})
        return rows
