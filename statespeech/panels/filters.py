"""One thread's filters: the likelihood of any one subject's samples, at given values of that subject's parameters."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Options, Problem
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID
from statespeech.kernels.interrupts import raise_pending
from statespeech.methods.gaussian.rts_smoother import NO_HISTORY
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.model.distributions import require_gaussian
from statespeech.model.model import Model, Parameters, start_of
from statespeech.model.series import Series
from statespeech.panels.kalman_runs import run_each
from statespeech.protocols import Method
from statespeech.verbs import series_seeds

SHORT = 500  # samples; beside a longer series a call from Python costs little
RUNS_PER_CALL = 256  # between which Ctrl-C is heard
MOST_HELD_PARTICLES = 2_000_000  # beyond which each subject's filter is built for each use


class Filters:
    """The model is traced once, for all the subjects."""

    def __init__(self, model: Model, free: Free, data: list[Series], method: Method, options: Options) -> None:
        self.family = Family(model, free, data)
        self.method, self.options = method, options
        self.seeds = series_seeds(options.seed, len(data))
        self.can_hold_all = len(data) * getattr(method, "particles", 0) <= MOST_HELD_PARTICLES
        self.held: dict[int, Subject] = {}

    def of(self, number: int, rate: float) -> Subject:
        """With this many sub-steps in unit time."""
        subject = self.held.get(number)
        if subject is None or subject.likelihood.rate != rate:
            family = copy.copy(self.family)
            family.data = [family.data[number]]
            likelihood = Likelihood(family, self.method, self.options._replace(seed=self.seeds[number]))
            likelihood.rate = rate
            subject = KalmanSubject(likelihood) if KalmanSubject.serves(likelihood) else Subject(likelihood)
            if self.can_hold_all:
                self.held[number] = subject
        return subject


class Subject:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.length = len(likelihood.data[0].t)

    def terms(self, values: np.ndarray, draws: Iterable[int]) -> np.ndarray:
        """(runs, T): each sample's log-likelihood for each row of values, or minus infinity if the model cannot run."""
        terms = np.full((len(values), self.length), -np.inf)
        for run, draw in zip(range(len(values)), draws):
            with suppress(*INVALID):
                terms[run] = self.likelihood.terms(values[run], draw)
        return terms


class KalmanSubject(Subject):
    """The same, several times faster."""

    @staticmethod
    def serves(likelihood: Likelihood) -> bool:
        model = likelihood.family.opened
        if not (model and isinstance(likelihood.method, GaussianFilter)) or len(likelihood.data[0].t) > SHORT:
            return False
        return not (model.start.is_diffuse or (callable(model.x0) and model.correlation is not None))

    def __init__(self, likelihood: Likelihood) -> None:
        super().__init__(likelihood)
        self.model, self.free = likelihood.family.model, likelihood.family.free
        self.chunk = likelihood.data[0].whole()
        self.problem: Problem = likelihood.problems[0]
        self._build()
        self.starts = self.run.kf.start[None].copy()
        self.read = np.zeros(0, int)  # the numbers that x0 read when it gave `starts`
        self.started_by: list[float] | None = None  # and their values

    def _build(self) -> None:
        self.problem.rate = self.likelihood.rate
        self.run = self.likelihood.method.start(self.problem, ())
        self.record = self.run.record(self.length)

    def _start_at(self, values: np.ndarray) -> np.ndarray:
        """[m | L], or NaN if there is none. x0 is slow, so it is called only if something that it read has changed."""
        if values.take(self.read).tolist() != self.started_by:
            p = _Watched({**self.model.params, **self.free.named(values)})
            try:
                self.starts = self._law_of(self.model.x0(p))[None]
            except INVALID:
                self.starts = np.full_like(self.starts, np.nan)
            places = [place for name, (place, _) in self.free.places.items() if p.has_read(name)]
            self.read = np.array([i for place in places for i in range(place.start, place.stop)], int)
            self.started_by = values.take(self.read).tolist()
        return self.starts

    def _law_of(self, given: Any) -> np.ndarray:
        law = np.zeros(self.starts.shape[1:])
        if isinstance(given, list | float | np.ndarray):  # a point, for which a `Gaussian` would take far longer
            law[:, 0] = given
            return law
        start = start_of(given, {})
        require_gaussian(start)
        law[:, 0] = start.mean
        law[:, 1:] = start.factor
        return law

    def _starts(self, values: np.ndarray) -> np.ndarray:
        if not callable(self.model.x0):
            return self.starts
        if values.take(self.read, axis=1).tolist() == [self.started_by] * len(values):
            return self.starts
        return np.concatenate([self._start_at(row) for row in values])

    def terms(self, values: np.ndarray, draws: Iterable[int]) -> np.ndarray:
        terms = np.empty((len(values), self.length))
        done = 0
        while done < len(values):
            some = values[done : done + RUNS_PER_CALL]
            count = run_each(self.run.kf, self.chunk, self.record, NO_HISTORY, some, self._starts(some), terms[done:])
            done += count
            with suppress(*INVALID):  # which a function that is called in Python may have raised
                raise_pending()
            if count < len(some):
                terms[done] = -np.inf
                done += 1
                self._build()  # as a filter that has failed is in no known state
        return terms


class _Watched(Parameters):
    """Parameters that note which of their attributes are read."""

    __slots__ = ("_read",)
    _read: set[str]

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self._read = set()

    def __getattribute__(self, name: str) -> Any:
        object.__getattribute__(self, "_read").add(name)
        return object.__getattribute__(self, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def has_read(self, name: str) -> bool:
        return name in self._read or "__dict__" in self._read
