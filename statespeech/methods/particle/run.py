"""A particle filter's run: its engines, one for each thread, and what it refuses."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import NumericalError
from statespeech.kernels import block
from statespeech.kernels.random import generator_for, key_for, normals
from statespeech.kernels.team import available_threads, members, run_together
from statespeech.kernels.weighted import COVARIANCES, MEANS, VARIANCES, blank_parts, moments
from statespeech.methods.particle.engine import Engine, Proposal
from statespeech.methods.particle.errors import batch_sums, batches
from statespeech.methods.particle.genealogy import NO_GENEALOGY
from statespeech.methods.particle.particles import gathered, layout, particle_views, scatter
from statespeech.methods.particle.proposals import proposal
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.methods.particle.regularisation import kernel
from statespeech.methods.particle.step import advance
from statespeech.methods.particle.window import most_pieces, window
from statespeech.model.series import Chunk
from statespeech.model.traced.couplings import couplings
from statespeech.runtime.faults import raise_fault, require_memory
from statespeech.runtime.record import record

WORK_PER_THREAD = 15_000  # particles times components; with less, threads would spend their time waiting
WEIGHTS_PER_COMPONENT = 50  # of a network, which take about as long
FEWEST_VALUES = 20  # of a constant, in effect; with few particles, a tenth of them
NO_START = np.zeros((0, 0))


class Settings(NamedTuple):
    particles: int
    is_guided: bool
    predicts: bool = False  # whether to record the predicted mean
    regularised: tuple[int, ...] = ()  # the components that Liu and West's kernel moves
    discount: float = 1.0
    remembers: bool = False  # whether the run will be given a `Genealogy`
    is_one_regime: bool = False  # whose particles are replaced before each sample


def _team(problem: Problem, count: int) -> int:
    rows, equations = problem.size + problem.channels, problem.equations
    work = count * (rows + (equations.drift.weights + equations.measurement.weights) // WEIGHTS_PER_COMPONENT)
    useful = min(work // WORK_PER_THREAD, layout(count, rows)[0] // 2)
    return 1 if problem.calls_python else max(1, min(useful, available_threads()))


def _is_start_reweighted(problem: Problem, settings: Settings) -> bool:
    """Whether the guide steers a Gaussian stand-in for the start, and weighs by the start's own density."""
    law, has_anchor = problem.model.start, settings.is_guided and not settings.is_one_regime
    is_regular = not law.is_gaussian and law.has_density and law.factor.diagonal().all()
    return bool(has_anchor and is_regular and not problem.equations.has_density)


def _engines(problem: Problem, settings: Settings, team: int, detail: int) -> list[Engine]:
    equations, size, channels, count = problem.equations, problem.size, problem.channels, settings.particles
    (blocks, lanes), steps_per_call, outputs = (
        layout(count, size + channels),
        problem.steps_per_call(16),
        len(equations.h),
    )
    law, steers = problem.model.start, settings.is_guided and not equations.has_density
    start = np.array(law.factor, order="C") if law.is_gaussian and law.factor.any() else NO_START
    predicted, signal, posterior = (
        blank_parts(blocks, rows) for rows in (size * settings.predicts, channels * (channels == outputs), size)
    )
    anchors, sums = blocks * (steers and not settings.is_one_regime), batch_sums(count, size, lanes)
    steers_start = len(start) > 0 or _is_start_reweighted(problem, settings)
    anchor = block(anchors, size, lanes + 1), block(anchors, lanes)
    apart = () if settings.remembers or settings.is_one_regime else equations.derived(couplings).unseen
    engines = []
    for member, particles in zip(members(team), particle_views(count, size, lanes, team, apart)):
        # Moments are worked out where h has just been, which is still in the cache.
        scratch, recent = block(max(outputs + 1, size) + 1, lanes + 1), window(problem, *anchor)
        unsteered = Proposal(choose=0, propose=0, tools=member)
        controls = recent.most_controls * settings.remembers
        engine = Engine(
            member=member,
            particles=particles,
            transition=problem.transition("float32", lanes, steps_per_call, is_random=True),
            observation=problem.observation("float32", lanes),
            normals=normals(0, lanes * (max(steps_per_call, 8) * problem.noises + size + 2)),
            proposal=proposal(problem, recent, lanes, steers_start) if steers else unsteered,
            is_guided=settings.is_guided,
            window=recent,
            kernel=kernel(equations, settings.regularised, settings.discount),
            batches=batches(count, size, lanes, sums),
            start=start,
            start_controls=size if steers_start else len(start),
            most_pieces=most_pieces(problem),
            hx=scratch[: outputs + equations.has_density],
            increments=scratch[outputs : outputs + 1],
            pilot=block(2 * size + 1, 32),
            kept=block(size + controls, lanes + 1),
            child=block((size + min(controls, most_pieces(problem) * problem.noises) + 1), lanes + 1),
            predicted=moments(MEANS, predicted, scratch),
            signal=moments(MEANS if equations.has_density else COVARIANCES, signal, scratch),
            posterior=moments(detail, posterior, scratch),
        )
        engine.posterior.mean[:], engine.posterior.cov[:, :size] = law.mean, 0.0 if steers_start else law.cov
        engines.append(engine)
    scatter(engines[0].particles.x, lanes, np.broadcast_to(law.mean, (count, size)))
    return engines


def particle_record(problem: Problem, length: int, keep: Collection[str], count: int, predicts: bool) -> ParticleRecord:
    size, kept = problem.size, count if "particles" in keep else 0
    return ParticleRecord(
        common=record(problem, length, keep, extra=(kept + 2) * (size + 1)),
        ess=np.empty(length),
        mc_error=np.empty((length, size)),
        log_likelihood_variances=np.empty(length),
        predicted=np.empty((length, size * predicts)),
        noise_log_likelihoods=np.empty(length),
        particles=np.empty((length, kept, size)),
        weights=np.empty((length, kept)),
    )


def constants_to_watch(problem: Problem, settings: Settings) -> list[int]:
    """A constant that takes only a few values by design cannot be said to collapse."""
    points, constants = getattr(problem.model.start, "points", None), problem.equations.derived(couplings).constants
    free = [i for i in constants if i not in settings.regularised]
    return free if points is None else [i for i in free if len(np.unique(points[:, i])) > 2 * FEWEST_VALUES]


def require_diversity(run: ParticleRun, x: np.ndarray, weights: np.ndarray, constants: list[int], chunk: Chunk) -> None:
    """Resampling only copies a constant's values, so they dwindle, and everything that depends on them goes wrong.

    Chunks end by the clock, so before the last sample this refuses only what could never recover.
    """
    masses = np.bincount(np.unique(x[:, constants[0]], return_inverse=True)[1], weights)
    values, is_last = masses.sum() ** 2 / (masses @ masses), chunk.index + len(chunk.t) >= len(run.problem.series.t)
    best_case = values if is_last else run.count if run.engines[0].window.is_open else len(masses)
    if best_case < min(FEWEST_VALUES, run.count / 10):
        raise NumericalError(
            f"the particles have collapsed by t = {chunk.t[-1]:g}: no noise reaches components {constants} of the "
            f"state, and only about {values:.0f} of their first values still count. Make them params and use fit; "
            "or use UKF, Grid or LiuWest, which keep a spread; or use far more particles"
        )


class ParticleRun:
    def __init__(self, problem: Problem, keep: Collection[str], settings: Settings) -> None:
        self.problem, self.keep, self.count, self.predicts = problem, keep, settings.particles, settings.predicts
        count, start = settings.particles, problem.model.start
        require_memory(count * (4.0 * problem.size + 6), f"filtering with {count:,} particles", "use fewer")
        detail = COVARIANCES if settings.is_guided or settings.regularised or "cov" in keep else VARIANCES
        is_reweighted = _is_start_reweighted(problem, settings)
        self.engines = _engines(problem, settings, _team(problem, count), detail)
        self.past, self.constants = NO_GENEALOGY, constants_to_watch(problem, settings)
        if not start.is_gaussian:
            rng, engine = generator_for(problem.seed, "first particles"), self.engines[0]
            for x in (engine.particles.x, engine.window.x)[: 1 + is_reweighted]:
                scatter(x, engine.particles.lanes, start.sample(count, rng))
        key = key_for(problem.seed, "particles")
        for engine in self.engines:
            engine.normals.key, engine.transition.bridge.key = key, ~key

    def record(self, length: int) -> ParticleRecord:
        return particle_record(self.problem, length, self.keep, self.count, self.predicts)

    def step(self, chunk: Chunk, record: ParticleRecord, offset: int) -> int:
        """Returns a fault's code."""
        return run_together(advance, self.engines, chunk, record, offset, self.past)[0]

    def advance(self, chunk: Chunk, record: ParticleRecord, offset: int) -> None:
        raise_fault(self.step(chunk, record, offset), self.problem, chunk)
        if self.constants:
            require_diversity(self, *gathered(self.engines[0].particles), self.constants, chunk)
