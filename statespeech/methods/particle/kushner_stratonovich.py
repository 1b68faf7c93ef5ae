"""The Kushner–Stratonovich filter, for the normalised law π of the state. Ramsay's eqs. 11 to 13 are

    dπ(φ) = π(L φ) dt + σ(h, φ) dν,    σ(h, φ) = π(h φ) - π(h) π(φ),    dν = dY - π(h) dt,

where L is the state's generator. They assume w = I; otherwise (w wᵀ)⁻¹ stands between σ and dν.

Particles stand for the law as π(φ) = Σ Wⁿ φ(xⁿ). From one sample to the next they solve the two terms in turn:

    predictor    xⁿ ~ p(· | xⁿ), the transition density whose generator is L
    corrector    Wⁿ ← Wⁿ p(y | xⁿ) / Σ Wᵐ p(y | xᵐ)

With y = ΔY / Δt, p(y | x) ∝ exp(hᵀ ΔY - ½ |h|² Δt), and as Δt → 0 the corrector changes π(φ) by σ(h, φ) Δν.
A proposal q may stand in for the transition density p, if the weights are also multiplied by p / q.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.observation import set_observation
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import begin_interval
from statespeech.kernels import inline, kernel
from statespeech.kernels.weighted import pool
from statespeech.methods.particle.genealogy import Genealogy
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.methods.particle.particles import normalise
from statespeech.methods.particle.proposals import choose_proposal, sample_log_likelihood
from statespeech.methods.particle.recording import record_posterior, record_prediction
from statespeech.methods.particle.run import Settings
from statespeech.methods.particle.sampling import bootstrap, importance_sample
from statespeech.methods.particle.worker import BOOTSTRAP, Worker, diagnose, resample
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, FINE, fault
from statespeech.runtime.record import Record

RESAMPLE_BELOW = 0.5  # of the particles, in effective sample size


@inline
def filter_step(worker: Worker, chunk: Chunk, row: int, record: Record, out: int, past: Genealogy) -> int:
    """Sequential importance resampling over one sample. Returns `FINE`, or a kind of fault."""
    particles = worker.particles
    if particles.ess < RESAMPLE_BELOW * particles.count:
        resample(worker)

    status = choose_proposal(worker, chunk, row, past)
    if status != FINE:
        return status
    if worker.proposal == BOOTSTRAP:
        bootstrap(worker, past)  # x ~ p(· | parent), and W ← W p(y | x)
    else:
        importance_sample(worker, past)  # x ~ q(· | parent, y), and W ← W p(y | x) p / q
    record_prediction(worker, record, out)  # under the old W, before y is taken in

    log_total = normalise(particles)  # W ← W / Σ W
    pool(worker.posterior, particles.shares)  # π(x) and the covariance, from each block's own and its share of W
    status = diagnose(worker, log_total)
    if status == FINE:
        record_posterior(worker, record, out, past, sample_log_likelihood(worker, log_total))
    return status


@kernel
def filter_chunk(worker: Worker, chunk: Chunk, record: Record, offset: int, past: Genealogy) -> int:
    """Every thread runs this on its own blocks. They see the same sums, so they take the same branches."""
    for row in range(len(chunk.t)):
        worker.step = chunk.index + row
        begin_interval(worker.transition, chunk, row)
        if not set_observation(worker.observation, chunk, row):
            return fault(BAD_NOISE, row)
        status = filter_step(worker, chunk, row, record, offset + row, past)
        if status != FINE:
            return fault(status, row)
    return FINE


@dataclass(frozen=True)
class KushnerStratonovich(ParticleFilter):
    """A particle filter for the normalised law π, with the `predictor` and `corrector` terms of its mean.

    particles  How many. The time grows in proportion, and the Monte Carlo error falls as one over the square root.
    proposal   "prior", for the bootstrap filter; "guided", which draws the noise given the sample whenever the
               bootstrap filter would degenerate; or a `Proposal` of your own. With each, the likelihood is unbiased.
    children   The most draws that "guided" may give each particle, at a sample that no Gaussian proposal can reach.
    """

    def settings(self, problem: Problem) -> Settings:
        return Settings(filter_chunk, self.particles, self.proposal, self.children, predicts=True)

    def results(self, problem: Problem, record: Record) -> dict[str, Any]:
        """The two terms of eq. 11 for φ(x) = x, integrated over each interval."""
        predictor = record.predicted - np.concatenate([record.predicted[:1], record.mean[:-1]])
        corrector = record.mean - record.predicted
        return super().results(problem, record) | {"predictor": predictor, "corrector": corrector}
