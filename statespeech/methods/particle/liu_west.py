"""The particle filter of Liu and West (2001), for constants that are carried in the state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.methods.particle.kushner_stratonovich import filter_chunk
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.particle.run import Settings


@dataclass(frozen=True)
class LiuWest(ParticleFilter):
    """A particle filter that jitters constants after each resampling, so that they cannot collapse.

    The kernel jitter changes the model, so neither the law nor the likelihood is exact for any number of particles.

    particles  How many. This and `proposal` are as in `KushnerStratonovich`.
    discount   Between 1/3 and 1. The nearer to one, the less jitter.
    states     The components to jitter. By default, those that start uncertain and that no noise reaches.
    """

    discount: float = 0.95
    states: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 / 3 <= self.discount <= 1:
            raise ModelError(f"discount must lie between 1/3 and 1, not {self.discount}")

    def settings(self, problem: Problem) -> Settings:
        states = problem.equations.noise_structure.frozen if self.states is None else np.atleast_1d(self.states)
        if not len(states):
            raise ModelError("LiuWest finds no component that starts uncertain and gets no noise: name some in states=")
        if not np.isin(states, np.arange(problem.size)).all():
            raise ModelError(f"states must list components of the state, from 0 to {problem.size - 1}, not {states}")
        jittered = tuple(sorted(set(map(int, states))))
        return Settings(
            filter_chunk, self.particles, self.proposal, self.children, jittered=jittered, discount=self.discount
        )

    def require_smoother(self, has_density: bool) -> None:
        raise ModelError("LiuWest cannot smooth, as its constants move: fit them as params first, or use UKF")
