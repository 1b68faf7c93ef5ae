"""The Kushner–Stratonovich filter, Ramsay's eq. 11, for the normalised law π of the state:

    dπ(φ) = π(L φ) dt + [π(φ hᵀ) - π(φ) π(h)ᵀ] (w wᵀ)⁻¹ (dY - π(h) dt),

where L is the generator of the state. Moving the particles by the model solves the first term, the predictor. Weighing
them by a sample and normalising solves the second, the corrector. `step` takes one such step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.methods.particle.run import Settings


@dataclass(frozen=True)
class KushnerStratonovich(ParticleFilter):
    """The normalised law π, with the `predictor` and `corrector` terms of its mean.

    `proposal` is "guided", which steers particles toward an observation whenever the model alone would leave few
    near it, or "prior", the plain bootstrap filter. With either, the likelihood is unbiased.
    """

    def settings(self, problem: Problem) -> Settings:
        return super().settings(problem)._replace(predicts=True)

    def results(self, problem: Problem, record: ParticleRecord) -> dict[str, Any]:
        mean, predicted = record.common.mean, record.predicted
        predictor = predicted - np.concatenate([predicted[:1], mean[:-1]])
        return super().results(problem, record) | {"predictor": predictor, "corrector": mean - predicted}
