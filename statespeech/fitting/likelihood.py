"""The log-likelihood as a function of the free parameters alone: the sub-steps and random numbers are held fixed."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from statespeech.discretisation.solvers import runge_kutta
from statespeech.fitting.family import Family
from statespeech.kernels.random import key_for, settle_seed
from statespeech.methods.driver import CHUNK_SECONDS, drive
from statespeech.methods.method import Method
from statespeech.methods.snapshot import numbers_in
from statespeech.model.problem import Options, Problem

MARGIN = 1.25  # more sub-steps than the model needed, so that nearby parameters are served too


class Likelihood:
    def __init__(self, family: Family, method: Method, options: Options) -> None:
        seed = settle_seed(options.seed)
        self.family, self.method = family, method
        model, count = family.at(family.free.start), len(family.data)
        self.seeds = [seed, *(key_for(seed, f"series {index}") for index in range(1, count))]
        self.problems = [Problem(model, series, options) for series in family.data]
        self.records: list[Any] = [None] * count
        self.rate, self.evaluations, self.is_quick = 0.0, 0, False

    def _runs(self, values: np.ndarray, draw: int, rate: float) -> Iterator[tuple[Any, np.ndarray]]:
        model, began = self.family.at(values), time.perf_counter()
        self.evaluations += 1
        is_quick = self.is_quick and rate == self.rate  # sub-steps that are not held could grow without limit
        for index, (problem, seed) in enumerate(zip(self.problems, self.seeds)):
            if model is not problem.model:
                problem = Problem(model, problem.series, problem.options)
            problem.rate, problem.seed = rate, key_for(seed, f"draw {draw}") if draw else seed
            run = self.method.start(problem, ())
            record = self.records[index] = drive(run, problem.series, self.records[index], is_quick)
            yield run, self.method.results(problem, record)["log_likelihoods"]
        self.is_quick = time.perf_counter() - began < CHUNK_SECONDS

    def terms(self, values: np.ndarray, draw: int = 0) -> np.ndarray:
        """Each sample's log-likelihood, one series after another. Each `draw` has its own random numbers."""
        return np.concatenate([terms for _, terms in self._runs(values, draw, self.rate)])

    def settle_substeps(self, values: np.ndarray) -> bool:
        """Let the model choose its sub-steps at these values, and hold them. Returns whether it needed more."""
        if not self.family.model.regimes and self.problems[0].solver is not runge_kutta:
            return False
        runs = self._runs(values, 0, 0.0)
        needed = max((rate for run, _ in runs for path, _, rate in numbers_in(run) if path[-1] == "highest"), default=0)
        needs_more = needed > self.rate
        self.rate = MARGIN * needed if needs_more else self.rate
        return needs_more
