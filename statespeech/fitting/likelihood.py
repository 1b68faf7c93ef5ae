"""The log-likelihood as a function of the free parameters alone: the sub-steps and random numbers are held fixed."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from statespeech.codegen.graph import is_affine
from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import NumericalError
from statespeech.fitting.family import Family
from statespeech.gradients.likelihood import Gradient
from statespeech.gradients.steps import NoGradient
from statespeech.kernels.random import key_for
from statespeech.methods.choice import estimator_for
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.methods.particle.bootstrap_likelihood import BootstrapLikelihood
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.particle.zakai import Zakai
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.model.traced.equations import Equations
from statespeech.protocols import Method
from statespeech.runtime.driver import CHUNK_SECONDS, drive
from statespeech.streaming.checkpoint import numbers_in
from statespeech.verbs import series_seeds

MARGIN = 1.25  # more sub-steps than the model needed, so that nearby parameters are served too
SURPLUS = 4  # the factor by which held sub-steps may exceed the need
MOST_DIFFERENCED = 6  # parameters, whose differences take less time than tracing a gradient does
SUBSTEP_CAP = 32  # in an interval


class Likelihood:
    def __init__(self, family: Family, method: Method, options: Options) -> None:
        self.family, self.options = family, options
        self.given_method: Any = method
        self.method: Any = estimator_for(family.model, method)
        model = family.at(family.free.start)
        self.seeds = series_seeds(options.seed, len(family.data))
        self.problems = [Problem(model, series, options) for series in family.data]
        self.rate = 0.0  # held sub-steps in unit time; at zero the step control chooses them
        # A Kalman filter starts afresh at a first sample, and building one can take far longer than running it.
        self.filters: dict[int, Any] = {}
        self.is_particle_filter = not family.model.regimes and isinstance(method, (KushnerStratonovich, Zakai))
        self.is_bootstrap = self.is_particle_filter and getattr(method, "proposal", None) == "prior"
        self._use(family.data)
        self.has_gradient = len(family.free.start) > MOST_DIFFERENCED  # as far as is known

    def _use(self, data: list[Series]) -> None:
        self.data = data
        self.wholes = [one.whole() for one in data]
        self.records: list[Any] = [None] * len(data)
        self.ends = np.cumsum([len(one.t) for one in data]).tolist()
        self.evaluations = 0
        self.is_quick = False  # enough to run in one chunk

    def forget(self) -> None:
        """What earlier searches have settled."""
        self.rate = 0.0
        self.evaluations = 0

    def model_at(self, values: np.ndarray) -> Model:
        return self.family.plain(values)

    @cached_property
    def equations(self) -> list[Equations]:
        """One for each regime."""
        problem = self.problems[0]
        return [one.equations for one in (problem.variants if problem.model.regimes else [problem])]

    @cached_property
    def is_linear(self) -> bool:
        return all(one.is_linear and is_affine(one.h) and not one.periods.any() for one in self.equations)

    def by(self, method: Method) -> Likelihood:
        """The same through another method, with the same random numbers in every fit."""
        return Likelihood(self.family, method, self.options._replace(seed=0))

    def of_first(self, share: float) -> Likelihood:
        """That of this share of each series."""
        early = copy.copy(self)
        early.has_gradient = False
        ends = [max(math.ceil(share * len(one.t)), 2) for one in self.data]
        early._use([Series(one.t[:end], one.y[:end], one.inputs[:end]) for one, end in zip(self.data, ends)])
        return early

    def _runs(
        self, values: np.ndarray, draw: int, rate: float, most_substeps: int = Problem.most_substeps
    ) -> Iterator[tuple[Any, dict[str, Any]]]:
        model = self.family.at(values)
        began = time.perf_counter()
        self.evaluations += 1
        # Sub-steps that are not held could grow without limit.
        is_quick = self.is_quick and rate == self.rate and self.records[-1] is not None
        is_reusable = rate == self.rate and model is self.family.opened and isinstance(self.method, GaussianFilter)
        for index, (problem, series, seed) in enumerate(zip(self.problems, self.data, self.seeds)):
            if model is not problem.model:
                problem = Problem(model, problem.series, problem.options)
            problem.rate = rate
            problem.seed = key_for(seed, f"draw {draw}") if draw else seed
            problem.most_substeps = most_substeps
            held, run = (self.filters if is_reusable else {}).pop(index, (None, None))  # one that fails is not put back
            if held != rate:
                run = self.method.start(problem, ())
            if is_quick:
                run.advance(self.wholes[index], self.records[index], 0)
            else:
                self.records[index] = drive(run, series, self.records[index])
            if is_reusable:
                self.filters[index] = rate, run
            yield run, self.method.results(problem, self.records[index])
        self.is_quick = time.perf_counter() - began < CHUNK_SECONDS

    def terms(self, values: np.ndarray, draw: int = 0) -> np.ndarray:
        """Each sample's log-likelihood, one series after another. Each `draw` has its own random numbers."""
        if self.is_bootstrap:
            return self._bootstrap_terms(values, draw)
        return np.concatenate([results["log_likelihoods"] for _, results in self._runs(values, draw, self.rate)])

    def _bootstrap_terms(self, values: np.ndarray, draw: int) -> np.ndarray:
        model = self.family.at(values)
        began = time.perf_counter()
        self.evaluations += 1
        terms = np.empty(self.ends[-1])
        for index, (series, seed, end) in enumerate(zip(self.data, self.seeds, self.ends)):
            held, run = self.filters.pop(index, (None, None))  # one that fails is not put back
            if held != self.rate or not self.family.opened:
                problem = Problem(model, self.problems[index].series, self.problems[index].options)
                problem.rate = self.rate
                run = BootstrapLikelihood(problem, self.method.particles)
            elif model is not self.family.opened:  # it has a start of its own
                run.problem = Problem(model, run.problem.series, run.problem.options)
            run.restart(run.problem.model.start, key_for(seed, f"draw {draw}") if draw else seed)
            if self.is_quick and held == self.rate:
                run.advance(self.wholes[index], terms, end - len(series.t))
            else:
                drive(run, series, terms[end - len(series.t) : end])
            self.filters[index] = self.rate, run
        self.is_quick = time.perf_counter() - began < CHUNK_SECONDS
        return terms

    @cached_property
    def _gradient(self) -> Gradient:
        family = self.family
        return Gradient(family.model, family.free, family.given, self.given_method, self.options, compiles=False)

    def gradient(self, values: np.ndarray) -> np.ndarray | None:
        """That of the sum of the terms, or None if there is no exact one."""
        self.evaluations += 1
        try:
            slopes = self._gradient(values, self.rate)[1]
        except NoGradient:
            self.has_gradient = False
            return None
        return slopes if np.isfinite(slopes).all() else None

    def results(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The filter's fields, one series after another."""
        parts = [results for _, results in self._runs(values, 0, self.rate)]
        names = [name for name, field in parts[0].items() if field is not None]
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def settle_substeps(self, values: np.ndarray, capped: bool = False) -> bool:
        """Let the model choose its sub-steps at these values, and hold them. Returns whether that changed them.

        A filter that has lost track asks for very many, which would slow the way back. So in a search they are
        `capped`, unless the model is too stiff for that.
        """
        if not self.family.model.regimes and not self.problems[0].is_adaptive:
            return False
        before = self.rate
        if capped:
            spacing = max((one.t[-1] - one.t[0]) / max(len(one.t) - 1, 1) for one in self.data)
            with suppress(NumericalError):
                return self._hold(self._needed(values, SUBSTEP_CAP))
            self.rate = SUBSTEP_CAP / (spacing or 1.0)
            with suppress(NumericalError):
                self.terms(values)
                return self.rate != before
        return self._hold(self._needed(values, Problem.most_substeps))

    def _needed(self, values: np.ndarray, most_substeps: int) -> float:
        runs = self._runs(values, 0, 0.0, most_substeps)
        return max((rate for run, _ in runs for path, _, rate in numbers_in(run) if path[-1] == "highest"), default=0)

    def _hold(self, needed: float) -> bool:
        if needed <= self.rate <= SURPLUS * needed:
            return False
        self.rate = MARGIN * needed
        return True
