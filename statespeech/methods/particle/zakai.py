"""The Zakai filter, for the unnormalised law π̄ of the state. Ramsay's eqs. 17, 18 and 15 are

    dπ̄(φ) = π̄(L φ) dt + π̄(h φ) dY,    π(φ) = π̄(φ) / π̄(1).

They assume w = I; otherwise (w wᵀ)⁻¹ stands before dY. Particles solve them as π̄(φ) = Σ W̄ⁿ φ(xⁿ), where each sample
multiplies W̄ⁿ by its likelihood ratio against pure noise,

    Λ(x) = p(y | x) / p(y | h = 0) = exp(h(x)ᵀ ΔY - ½ |h(x)|² Δt).

Such weights would soon overflow, so they are held as W̄ⁿ = π̄(1) Wⁿ. By eq. 15 the Wⁿ are the normalised weights of
`kushner_stratonovich.filter_step`, and only the total mass π̄(1) is left to follow.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.methods.particle.kushner_stratonovich import filter_chunk
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.particle.run import Settings
from statespeech.runtime.record import Record


def log_mass(problem: Problem, record: Any) -> dict[str, Any]:
    """log π̄(1), for Gaussian noise that is free of the state. It starts at zero, and each sample multiplies π̄(1) by

    Σ Wⁿ Λ(xⁿ) = p(y | earlier samples) / p(y | h = 0).
    """
    if problem.equations.has_density or problem.equations.dof < math.inf or problem.equations.is_heteroscedastic:
        return {}
    log_ratios = record.log_likelihoods - record.noise_log_likelihoods
    return {"log_mass": np.cumsum(log_ratios)}


@dataclass(frozen=True)
class Zakai(ParticleFilter):
    """The unnormalised law π̄. For Gaussian noise that is free of the state it adds `log_mass`, log π̄(1).

    `particles` is how many there are. It and `proposal` are as in `KushnerStratonovich`.
    """

    def settings(self, problem: Problem) -> Settings:
        return Settings(filter_chunk, self.particles, self.proposal, self.children)

    def results(self, problem: Problem, record: Record) -> dict[str, Any]:
        return super().results(problem, record) | log_mass(problem, record)
