"""A particle filter's run: a workspace for each thread, and the check that constants have not collapsed."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import NumericalError
from statespeech.kernels import NO_CLOSURE, block
from statespeech.kernels.random import Normals, generator_for, key_for
from statespeech.kernels.team import available_threads, members, run_together
from statespeech.kernels.weighted import COVARIANCES, MEANS, VARIANCES, Moments, blank_parts
from statespeech.methods.particle.errors import batch_sums, batches
from statespeech.methods.particle.genealogy import NO_GENEALOGY
from statespeech.methods.particle.guided.choice import guided_proposer
from statespeech.methods.particle.jitter import jitter
from statespeech.methods.particle.particles import layout, particle_views, read_blocks, write_blocks
from statespeech.methods.particle.pilot import MOST_PILOTS
from statespeech.methods.particle.plans import most_noises, most_pieces
from statespeech.methods.particle.recording import particle_record
from statespeech.methods.particle.user_proposal import user_proposer
from statespeech.methods.particle.window import window
from statespeech.methods.particle.worker import Proposer, Worker
from statespeech.model.distributions import require_proper
from statespeech.model.series import Chunk
from statespeech.model.traced.couplings import couplings
from statespeech.protocols import Proposal
from statespeech.runtime.faults import raise_fault, require_memory
from statespeech.runtime.record import Record

WORK_PER_THREAD = 15_000  # particles times components; with less, threads would spend their time waiting
WEIGHTS_PER_COMPONENT = 50  # of a network, which take about as long
FEWEST_VALUES = 20  # of a constant, in effect; with few particles, a tenth of them
NO_PROPOSER = Proposer(propose=NO_CLOSURE, choose=NO_CLOSURE)


class Settings(NamedTuple):
    filter_chunk: Callable[..., int]  # the kernel that every thread runs
    particles: int
    proposal: str | Proposal
    children: int = 1
    predicts: bool = False  # whether to record the predicted mean
    jittered: tuple[int, ...] = ()  # the components that Liu and West's kernel moves
    discount: float = 1.0
    keeps_genealogy: bool = False
    is_one_regime: bool = False  # whose particles are replaced before each sample


def _count_threads(problem: Problem, settings: Settings, blocks: int) -> int:
    if problem.calls_python or isinstance(settings.proposal, Proposal):
        return 1
    weights = problem.equations.drift.weights + problem.equations.measurement.weights
    work = settings.particles * (problem.size + problem.channels + weights // WEIGHTS_PER_COMPONENT)
    return max(1, min(work // WORK_PER_THREAD, blocks // 2, available_threads()))


def _workers(problem: Problem, settings: Settings, keep: Collection[str]) -> list[Worker]:
    equations, start = problem.equations, problem.model.start
    size, count, outputs = problem.size, settings.particles, len(equations.h)
    blocks, lanes = layout(count, size + problem.channels)
    threads = _count_threads(problem, settings, blocks)
    steps_per_call = problem.steps_per_call(16)
    key = key_for(problem.seed, "particles")

    is_guided = settings.proposal == "guided"
    has_user_proposal = isinstance(settings.proposal, Proposal)
    can_linearise = is_guided and not equations.has_density and bool(equations.noises or not equations.draws)
    has_window = can_linearise and not settings.is_one_regime
    start_factor = np.array(start.factor, order="C") if start.is_gaussian and start.factor.any() else np.zeros((0, 0))
    has_stand_in = has_window and not start.is_gaussian and start.has_density and start.factor.diagonal().all()
    start_noises = size if has_stand_in else len(start_factor)
    resamples_all = settings.keeps_genealogy or settings.is_one_regime or has_user_proposal
    detail = COVARIANCES if is_guided or settings.jittered or "cov" in keep else VARIANCES

    # What the threads share.
    views = particle_views(count, size, lanes, threads, () if resamples_all else equations.derived(couplings).unseen)
    before_window = block(blocks * has_window, size, lanes + 1), block(blocks * has_window, lanes)
    predicted = blank_parts(blocks, size * settings.predicts)
    signal = blank_parts(blocks, outputs if outputs == problem.channels else 0)
    posterior = blank_parts(blocks, size)
    sums = batch_sums(count, size, lanes)
    if start.is_gaussian:
        views[0].x[:blocks] = start.mean[:, None]
    else:
        rng = generator_for(problem.seed, "first particles")
        write_blocks(start.sample(count, rng), views[0].x, lanes)
        if has_stand_in:
            write_blocks(start.sample(count, rng), before_window[0], lanes)

    workers = []
    for member, particles in zip(members(threads), views):
        recent = window(problem, *before_window)
        proposer = guided_proposer(problem, recent, lanes, start_noises) if can_linearise else NO_PROPOSER
        if isinstance(settings.proposal, Proposal):
            proposer = user_proposer(settings.proposal, problem, recent.samples, lanes)
        scratch = block(max(outputs + 1, size) + 1, lanes + 1)  # for h and then for moments, which spares the cache
        worker = Worker(
            member=member,
            particles=particles,
            transition=problem.transition("float32", lanes, steps_per_call, is_random=True),
            observation=problem.observation("float32", lanes),
            normals=Normals(key=key, most=lanes * (max(steps_per_call, 8) * problem.noises + size + 2)),
            start_factor=start_factor,
            hx=scratch[: outputs + equations.has_density],
            increments=scratch[outputs : outputs + 1],
            predicted=Moments(detail=MEANS, parts=predicted, scratch=scratch),
            signal=Moments(detail=MEANS if equations.has_density else COVARIANCES, parts=signal, scratch=scratch),
            posterior=Moments(detail=detail, parts=posterior, scratch=scratch),
            batches=batches(count, size, lanes, sums),
            jitter=jitter(equations, settings.jittered, settings.discount, lanes),
            tools=proposer,
            is_guided=is_guided,
            has_user_proposal=has_user_proposal,
            window=recent,
            start_noises=start_noises,
            most_children=settings.children,
            most_pieces=most_pieces(problem),
            pilot=block(2 * size + 1, MOST_PILOTS),
            kept=block(size + recent.most_noises * settings.keeps_genealogy, lanes + 1),
            child=block(size + most_noises(problem) * settings.keeps_genealogy + 1, lanes + 1),
        )
        worker.transition.bridge.key = ~key
        worker.posterior.mean[:] = start.mean
        worker.posterior.cov[:, :size] = 0.0 if start_noises else start.cov
        workers.append(worker)
    return workers


def _constants_to_watch(problem: Problem, settings: Settings) -> list[int]:
    """A constant that takes only a few values by design cannot be said to collapse."""
    free = [i for i in problem.equations.derived(couplings).constants if i not in settings.jittered]
    points = getattr(problem.model.start, "points", None)
    return free if points is None else [i for i in free if len(np.unique(points[:, i])) > 2 * FEWEST_VALUES]


def require_diversity(run: ParticleRun, x: np.ndarray, weights: np.ndarray, constants: list[int], chunk: Chunk) -> None:
    """Resampling only copies a constant's values, so they dwindle, and everything that depends on them goes wrong.

    Chunks end by the clock, so before the last sample this refuses only what could never recover.
    """
    masses = np.bincount(np.unique(x[:, constants[0]], return_inverse=True)[1], weights)
    values = masses.sum() ** 2 / (masses @ masses)
    is_last = chunk.index + len(chunk.t) >= len(run.problem.series.t)
    best_case = values if is_last else run.count if run.workers[0].window.is_open else len(masses)
    if best_case < min(FEWEST_VALUES, run.count / 10):
        raise NumericalError(
            f"the particles have collapsed by t = {chunk.t[-1]:g}: no noise reaches components {constants} of the "
            f"state, and only about {values:.0f} of their first values still count. Make them params and use fit; "
            "or use UKF, Grid or LiuWest, which keep a spread; or use far more particles"
        )


class ParticleRun:
    def __init__(self, problem: Problem, keep: Collection[str], settings: Settings) -> None:
        self.problem, self.keep = problem, keep
        self.kernel, self.count, self.predicts = settings.filter_chunk, settings.particles, settings.predicts
        require_proper(problem.model.start, "a particle filter")
        require_memory(self.count * (4.0 * problem.size + 6), f"filtering with {self.count:,} particles", "use fewer")
        self.workers = _workers(problem, settings, keep)
        self.past = NO_GENEALOGY
        self.constants = _constants_to_watch(problem, settings)

    def record(self, length: int) -> Record:
        return particle_record(self.problem, length, self.keep, self.count, predicts=self.predicts)

    def filter_chunk(self, chunk: Chunk, record: Record, offset: int) -> int:
        """Returns a fault's code."""
        return run_together(self.kernel, self.workers, chunk, record, offset, self.past)[0]

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(self.filter_chunk(chunk, record, offset), self.problem, chunk)
        if self.constants:
            require_diversity(self, *read_blocks(self.workers[0].particles), self.constants, chunk)
