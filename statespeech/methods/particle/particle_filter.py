"""What the particle methods share. By the Kallianpur–Striebel formula (Ramsay's eq. 15) they are one law."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.kernels.random import generator_for
from statespeech.methods.particle.fixed_lag import ParticleLag
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.methods.particle.run import ParticleRun, Settings
from statespeech.methods.particle.smoother import smooth, systematic
from statespeech.methods.points import PointMethod
from statespeech.model.series import Series
from statespeech.runtime.faults import require_count

PROPOSALS = ("guided", "prior")


@dataclass(frozen=True)
class ParticleFilter(PointMethod):
    particles: int = 1000
    proposal: str = "guided"

    def __post_init__(self) -> None:
        vars(self)["particles"] = require_count("particles", self.particles)
        if self.proposal not in PROPOSALS:
            raise ModelError(f"proposal must be one of {PROPOSALS}, not {self.proposal!r}")

    def settings(self, problem: Problem) -> Settings:
        return Settings(self.particles, self.proposal == "guided")

    def start(self, problem: Problem, keep: Collection[str]) -> ParticleRun:
        return ParticleRun(problem, keep, self.settings(problem))

    def results(self, problem: Problem, record: ParticleRecord) -> dict[str, Any]:
        own = {name: getattr(record, name) for name in ("ess", "mc_error", "log_likelihood_variances")}
        return super().results(problem, record) | own

    def require_smoother(self) -> None:
        """Refuse, if the particles' ancestry says nothing exact of the state's."""

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        """Particle n at every time is one path. The terms of the filter's equations no longer apply."""
        self.require_smoother()
        record, fields = smooth(problem, series, keep, self.settings(problem))
        return ParticleFilter.results(self, problem, record) | fields | ({} if "cov" in keep else {"cov": None})

    def fixed_lag(self, keep: Collection[str], lag: int) -> ParticleLag:
        return ParticleLag(self, keep, lag)

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        enough = replace(self, particles=max(count, self.particles))
        return some_paths(enough.smooth(problem, series, ())["particles"], count, problem.seed)


def some_paths(paths: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Some of the paths (T, all, d), as (count, T, d): a systematic sample at the first time, where most agree."""
    rng, order = generator_for(seed, "posterior paths"), np.lexsort(paths[0].T)
    chosen = order[systematic(np.ones(len(order)), count, rng)]
    return paths.transpose(1, 0, 2)[rng.permutation(chosen)]
