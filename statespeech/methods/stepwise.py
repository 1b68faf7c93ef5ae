"""Run a user's `Method`: predict and update in Python, a sample at a time."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.kernels.random import generator_for
from statespeech.model.distributions import require_proper
from statespeech.model.series import Chunk
from statespeech.protocols import Method
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.record import Record, record
from statespeech.runtime.step import CompiledStep

FUNCTIONS = ("initialise", "predict", "update", "moments")


@dataclass
class Memory:
    """All that the run carries from one sample to the next."""

    law: Any
    rng: np.random.Generator


class StepwiseRun:
    def __init__(self, method: Method, problem: Problem, keep: Collection[str]) -> None:
        require_proper(problem.model.start, type(method).__name__)
        rng = generator_for(problem.seed, "method")
        self.method, self.problem, self.keep = method, problem, keep
        self.memory = Memory(method.initialise(copy.deepcopy(problem.model.start), rng), rng)
        self.step = CompiledStep(problem, rng)
        self.highest = 0.0  # as in a `Controller`

    def record(self, length: int) -> Record:
        return record(self.problem, length, self.keep)

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        method, memory, step = self.method, self.memory, self.step
        step.rng = memory.rng
        for row in range(len(chunk.t)):
            step.go_to(chunk, row)
            log_likelihood = 0.0
            if step.dt > 0:
                memory.law = method.predict(memory.law, step)
            if len(step.y):
                answer = method.update(memory.law, step)
                if not (isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Real)):
                    raise ModelError(f"{type(method).__name__}.update must return (law, log-likelihood as one number)")
                memory.law, log_likelihood = answer
            self._write(record, offset + row, *method.moments(memory.law), log_likelihood)
        self.highest = step.highest

    def _write(self, record: Record, row: int, mean: np.ndarray, cov: np.ndarray, log_likelihood: float) -> None:
        name, size = type(self.method).__name__, self.problem.size
        if (shapes := (np.shape(mean), np.shape(cov))) != ((size,), (size, size)):
            raise ModelError(
                f"{name}.moments must give a mean ({size},) and a covariance ({size}, {size}), not {shapes}"
            )
        if not (np.isfinite(mean).all() and np.isfinite(cov).all() and np.isfinite(log_likelihood)):
            raise NumericalError(f"{name} gave moments or a log-likelihood that are not finite at t = {self.step.t:g}")
        variances = np.diag(cov)
        largest = np.abs(cov).max()
        if variances.min() < -1e-12 * largest or np.abs(cov - np.transpose(cov)).max() > 1e-6 * largest:
            raise NumericalError(f"{name} gave a negative variance or an asymmetric covariance at t = {self.step.t:g}")
        record.mean[row] = mean
        record.std[row] = np.sqrt(variances.clip(0))
        record.log_likelihoods[row] = log_likelihood
        if record.cov.size:
            record.cov[row] = cov


@dataclass(frozen=True)
class Stepwise(Estimator):
    method: Method

    def __post_init__(self) -> None:
        if missing := [name for name in FUNCTIONS if getattr(type(self.method), name) is getattr(Method, name)]:
            raise TypeError(f"{self.name} is a Method, so it must define {', '.join(missing)}")
        vars(self)["is_gaussian"] = self.method.is_gaussian

    @property
    def name(self) -> str:
        return type(self.method).__name__

    def start(self, problem: Problem, keep: Collection[str]) -> StepwiseRun:
        return StepwiseRun(self.method, problem, keep)

    def results(self, problem: Problem, record: Record) -> dict[str, Any]:
        return record.results() | {"innovations": None, "whitened_innovations": None}
