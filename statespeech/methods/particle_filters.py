"""The Kushner–Stratonovich and Zakai filters: Ramsay's eqs. 11 and 17, solved with particles.

By the Kallianpur–Striebel formula (eq. 15) they are one law with two normalisations, so they share an engine, and with
one seed they give the same moments. They differ in what else they report.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.kernels.memory import block
from statespeech.kernels.random import generator_for, key_for, normals
from statespeech.kernels.team import available_threads, members, run_together
from statespeech.kernels.weighted import COVARIANCES, MEANS, VARIANCES, blank_parts, moments
from statespeech.methods import guide
from statespeech.methods.cloud import clouds, layout, scatter
from statespeech.methods.faults import raise_fault, require_count, require_memory
from statespeech.methods.particle_engine import Engine, ParticleRecord, Proposal, advance
from statespeech.methods.particle_smoother import smooth_particles
from statespeech.methods.points import PointMethod, log_mass
from statespeech.methods.record import record
from statespeech.methods.renewal import renewal
from statespeech.model.problem import Problem
from statespeech.model.series import Chunk, Series
from statespeech.model.spares import Loan

PROPOSALS = ("guided", "prior")
WORK_PER_THREAD = 15_000  # particles times components; with less, threads would spend their time waiting
WEIGHTS_PER_COMPONENT = 50  # of a network, which take about as long


def _team(problem: Problem, count: int) -> int:
    rows, equations = problem.size + problem.channels, problem.equations
    work = count * (rows + (equations.drift.weights + equations.measurement.weights) // WEIGHTS_PER_COMPONENT)
    useful = min(work // WORK_PER_THREAD, layout(count, rows)[0] // 2)
    return 1 if problem.calls_python else max(1, min(useful, available_threads()))


def _engines(problem: Problem, count: int, team: int, detail: int, guided: bool, predicts: bool) -> list[Engine]:
    equations, size, channels = problem.equations, problem.size, problem.channels
    (blocks, lanes), leg, outputs = layout(count, size + channels), problem.leg(16), len(equations.h)
    predicted, signal, posterior = (
        blank_parts(blocks, rows) for rows in (size * predicts, channels * (channels == outputs), size)
    )
    engines = []
    for member, cloud in zip(members(team), clouds(count, size, lanes, team)):
        # Moments are worked out where h has just been, which is still in the cache.
        scratch = block(max(outputs + 1, size) + 1, lanes + 1)
        steers = guided and not equations.has_density
        engine = Engine(
            member=member,
            cloud=cloud,
            transition=problem.transition("rough", lanes, leg),
            observation=problem.observation("rough", lanes),
            normals=normals(0, lanes * (max(leg, 8) * problem.noises + size + 2)),
            proposal=guide.build(problem, lanes) if steers else Proposal(prepare=0, propose=0, tools=member),
            searches=guided and problem.noises > 0,
            renewal=renewal(equations, guided),
            hx=scratch[: outputs + equations.has_density],
            gain=scratch[outputs : outputs + 1],
            scratch=block((size + 1) * guided, lanes + 1),
            predicted=moments(MEANS, predicted, scratch),
            signal=moments(MEANS if equations.has_density else COVARIANCES, signal, scratch),
            posterior=moments(detail, posterior, scratch),
        )
        engines.append(engine)
    return engines


class ParticleRun:
    def __init__(self, problem: Problem, keep: Collection[str], count: int, guided: bool, predicts: bool) -> None:
        self.problem, self.keep, self.count, self.predicts = problem, keep, count, predicts
        require_memory(count * (4.0 * problem.size + 6), f"filtering with {count:,} particles", "use fewer")
        detail = COVARIANCES if guided or "cov" in keep else VARIANCES
        kind = count, _team(problem, count), detail, guided, predicts
        self.loan = Loan(problem, (ParticleRun, *kind), lambda: _engines(problem, *kind))
        self.engines: list[Engine] = self.loan.tools
        scatter(
            self.engines[0].cloud, problem.model.start.sample(count, generator_for(problem.seed, "first particles"))
        )
        key = key_for(problem.seed, "particles")
        for engine in self.engines:
            engine.normals.key = key

    def record(self, length: int) -> ParticleRecord:
        size, kept = self.problem.size, self.count if "particles" in self.keep else 0
        return ParticleRecord(
            common=record(self.problem, length, self.keep, extra=(kept + 1) * (size + 1)),
            ess=np.empty(length),
            predicted=np.empty((length, size * self.predicts)),
            noise_log_likelihoods=np.empty(length),
            particles=np.empty((length, kept, size)),
            weights=np.empty((length, kept)),
        )

    def advance(self, chunk: Chunk, record: ParticleRecord, offset: int) -> None:
        raise_fault(run_together(advance, self.engines, chunk, record, offset)[0], self.problem, chunk)


@dataclass(frozen=True)
class ParticleFilter(PointMethod):
    particles: int = 1000
    proposal: str = "guided"

    def __post_init__(self) -> None:
        vars(self)["particles"] = require_count("particles", self.particles)
        if self.proposal not in PROPOSALS:
            raise ModelError(f"proposal must be one of {PROPOSALS}, not {self.proposal!r}")

    def start(self, problem: Problem, keep: Collection[str]) -> ParticleRun:
        return ParticleRun(
            problem, keep, self.particles, self.proposal == "guided", isinstance(self, KushnerStratonovich)
        )

    def results(self, problem: Problem, record: ParticleRecord) -> dict[str, Any]:
        return super().results(problem, record) | {"ess": record.ess}

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        """Particle n at every time is one path. The terms of the filter's equations no longer apply."""
        run = ParticleRun(problem, (*keep, "particles"), self.particles, self.proposal == "guided", False)
        return ParticleFilter.results(self, problem, smooth_particles(run, series))

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        paths = replace(self, particles=max(count, self.particles)).smooth(problem, series, ())["particles"]
        chosen = generator_for(problem.seed, "posterior paths").choice(paths.shape[1], count, replace=False)
        return paths.transpose(1, 0, 2)[chosen]


@dataclass(frozen=True)
class KushnerStratonovich(ParticleFilter):
    """The normalised law π, with the `predictor` and `corrector` terms of its mean.

    `proposal` is "guided", which steers particles toward an observation whenever the model alone would leave few
    near it, or "prior", the plain bootstrap filter. Where steering fails, and with a `Density`, it tries many
    children of each particle instead.
    """

    def results(self, problem: Problem, record: ParticleRecord) -> dict[str, Any]:
        mean, predicted = record.common.mean, record.predicted
        predictor = predicted - np.concatenate([predicted[:1], mean[:-1]])
        return super().results(problem, record) | {"predictor": predictor, "corrector": mean - predicted}


@dataclass(frozen=True)
class Zakai(ParticleFilter):
    """The unnormalised law π̄. For Gaussian noise it adds `log_mass`, log π̄(1). See `KushnerStratonovich`."""

    def results(self, problem: Problem, record: ParticleRecord) -> dict[str, Any]:
        return super().results(problem, record) | log_mass(problem, record)
