"""The Zakai filter, Ramsay's eq. 17, for the unnormalised law π̄ of the state:

    dπ̄(φ) = π̄(L φ) dt + π̄(φ hᵀ) (w wᵀ)⁻¹ dY.

It is linear in π̄, and π(φ) = π̄(φ) / π̄(1). So it has the particles of `kushner_stratonovich`, and their total mass.
"""

from dataclasses import dataclass
from typing import Any

from statespeech.discretisation.problem import Problem
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.methods.points import log_mass


@dataclass(frozen=True)
class Zakai(ParticleFilter):
    """The unnormalised law π̄. For Gaussian noise it adds `log_mass`, log π̄(1). See `KushnerStratonovich`."""

    def results(self, problem: Problem, record: ParticleRecord) -> dict[str, Any]:
        return super().results(problem, record) | log_mass(problem, record)
