"""What the particle methods share: their options, their results and their smoothers."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.kernels.random import generator_for
from statespeech.kernels.resampling import systematic
from statespeech.methods.particle.backward_sampling import BackwardSampling, has_transition_density
from statespeech.methods.particle.fixed_lag import ParticleLag
from statespeech.methods.particle.genealogy import genealogy
from statespeech.methods.particle.plans import most_noises
from statespeech.methods.particle.rejuvenation import Rejuvenation
from statespeech.methods.particle.run import ParticleRun, Settings
from statespeech.methods.particle.smoother import BackwardPass
from statespeech.protocols import Proposal
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import require_count
from statespeech.runtime.points import PointMethod

PROPOSALS = ("guided", "prior")


@dataclass(frozen=True)
class ParticleFilter(PointMethod):
    particles: int = 1000
    proposal: str | Proposal = "guided"
    children: int = field(default=32, kw_only=True)

    def __post_init__(self) -> None:
        vars(self)["particles"] = require_count("particles", self.particles)
        vars(self)["children"] = require_count("children", self.children)
        if not isinstance(self.proposal, Proposal) and self.proposal not in PROPOSALS:
            raise ModelError(f"proposal must be one of {PROPOSALS} or an instance of Proposal, not {self.proposal!r}")

    def settings(self, problem: Problem) -> Settings:
        raise NotImplementedError

    def start(self, problem: Problem, keep: Collection[str]) -> ParticleRun:
        return ParticleRun(problem, keep, self.settings(problem))

    def require_smoother(self, has_density: bool) -> None:
        if isinstance(self.proposal, Proposal) and not has_density:
            raise ModelError(
                "with regimes, several sub-steps or singular noise, smoothing needs the noise behind each particle, "
                'which a Proposal does not give: use proposal="guided", or Online with a lag'
            )

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        """Forward filtering, backward sampling."""
        has_density = has_transition_density(problem)
        self.require_smoother(has_density)
        settings = self.settings(problem)._replace(predicts=False, keeps_genealogy=True)
        run = ParticleRun(problem, ("cov",) if "cov" in keep or not has_density else (), settings)
        run.past = genealogy(len(problem.series.t), problem.size, 0 if has_density else most_noises(problem), run.count)
        record = drive(run, problem.series)
        backward = BackwardSampling if has_density else Rejuvenation
        return self.smoothed(backward(problem, run.past, record, run.past.weights[-1], run.count), keep)

    def smoothed(self, backward: BackwardPass, keep: Collection[str]) -> dict[str, Any]:
        """Particle n at every time is one path. The terms of the filter's equations no longer apply."""
        paths = backward.sample_paths()
        fields = PointMethod.results(self, backward.problem, backward.filtered) | paths
        return fields if "cov" in keep else fields | {"cov": None}

    def fixed_lag(self, keep: Collection[str], lag: int) -> ParticleLag:
        return ParticleLag(self, keep, lag)

    def with_at_least(self, count: int) -> Self:
        return replace(self, particles=max(count, self.particles))

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        return some_paths(self.with_at_least(count).smooth(problem, ())["particles"], count, problem.seed)


def some_paths(paths: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Some of the paths (T, all, d), as (count, T, d): a systematic sample at the first time, where most agree."""
    rng = generator_for(seed, "posterior paths")
    chosen = np.lexsort(paths[0].T)[systematic(np.ones(paths.shape[1]), count, rng)]
    return paths.transpose(1, 0, 2)[rng.permutation(chosen)]
