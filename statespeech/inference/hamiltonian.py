"""The gradient sampler: a posterior on a tape, `nuts` over it, and the tuning of its metric."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from statespeech.gradients.differentiable import require_agreement
from statespeech.gradients.recorder import Recorder
from statespeech.gradients.steps import NoGradient
from statespeech.inference import nuts
from statespeech.inference.chains import Draws, State
from statespeech.inference.diagnostics import UNSETTLED, rhat
from statespeech.inference.target import Target
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.random import Normals, key_for
from statespeech.kernels.tape import Tape, differentiate, evaluate
from statespeech.runtime.pool import Pool

WINDOWS = (15, 15, 30, 60, 150, 50)  # the last tunes only the step
EARLY, EARLY_DEPTH = 3, 7  # windows, whose metric is too poor to be worth longer trajectories
MOST_REPEATS = 3  # of a window, at twice the length, if the chains still disagree
AIMS = (0.8, 0.95, 0.99)  # acceptance rates; the next is taken if trajectories diverge
MOST_DENSE = 60  # coordinates whose correlations the metric follows
MARGIN = 1.5  # more sub-steps than the chains have needed, to serve the rest of the posterior


class Workspace:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._latest: tuple[Any, ...] = None, None

    def _record(self, position: np.ndarray, rate: float) -> Tape:
        """log π, for positions like this one. It must agree there with the filter itself."""
        target, recorder, filter = self.target, Recorder(), self.target.differentiable
        q = recorder.put(position)
        prior = recorder.call(target.prior, q)
        terms, likelihoods, schedules = [prior], [], []
        for number, (series, values) in enumerate(zip(target.data, target.subjects(position))):
            own = prior  # the place of a log density, which the values follow
            if target.is_panel:
                z = q + target.count + number * len(target.effects.columns)
                terms.append(own := recorder.call(target.subject, prior + 1, z, recorder.put(values)))
            schedules.append(filter.schedule(series, values, rate))
            likelihoods.append(filter.record(recorder, schedules[-1], own + 1, values))
        likelihood = recorder.total(likelihoods)
        tape = recorder.tape(recorder.total([likelihood, *terms]))
        differentiate(tape)
        raise_pending()
        require_agreement(tape.values[0, likelihood], schedules)
        if not np.isfinite(tape.adjoints[0, : len(position)]).all():
            raise NoGradient("it is not finite")
        return tape

    def tape(self, position: np.ndarray, rate: float) -> Tape:
        if (key := (position.tobytes(), rate)) != self._latest[0]:
            self._latest = key, self._record(position, rate)
        return self._latest[1]


def _needed_rate(target: Target, positions: Any) -> float:
    """Of the default solver's sub-steps, which a tape holds fixed. Zero if the model takes none."""
    if not target.differentiable.is_adaptive:
        return 0.0
    pairs = (pair for position in positions for pair in zip(target.data, target.subjects(position)))
    return MARGIN * max(target.differentiable.schedule(*pair).rate for pair in pairs)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


def fisher_metric(window: Draws, scales: np.ndarray, dense: int) -> tuple[np.ndarray, np.ndarray]:
    """Scales and a factor of the Σ with Σ Cov(∇log π) Σ = Cov(q), which is nearest in Fisher's divergence.

    For a normal law that is its covariance, from however few draws (Seyboldt, Carlson and Carpenter 2026, nutpie).
    """
    q, g = (part - part.mean(axis=1, keepdims=True) for part in (window.positions, window.gradients))
    q, g = q.reshape(-1, len(scales)), g.reshape(-1, len(scales))
    ratios = np.linalg.norm(q, axis=0) / np.linalg.norm(g, axis=0)
    scales = np.where((ratios > 0) & (ratios < np.inf), np.sqrt(ratios), scales / 10)
    q, g = q[:, :dense] / scales[:dense], g[:, :dense] * scales[:dense]
    ridge = 1e-6 * (q * q).sum(axis=0).min(initial=np.inf)
    if not ridge > 0 or len(q) < 4 * dense:
        return scales, np.zeros((0, 0))
    C, G = (part.T @ part + np.diag(np.full(dense, ridge)) for part in (q, g))
    root, inverse = _power(G, 0.5), _power(G, -0.5)
    try:
        return scales, np.linalg.cholesky(inverse @ _power(root @ C @ root, 0.5) @ inverse)
    except np.linalg.LinAlgError:
        return scales, np.zeros((0, 0))


@dataclass(frozen=True)
class Hamiltonian:
    """See `chains.Sampler`. A chain's memory is its step's adaptation."""

    reference: np.ndarray  # the position that the tape is made for
    rate: float
    scales: np.ndarray
    windows: list[int]
    factor: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    done: int = 0  # windows
    strictness: int = 0  # which of the `AIMS`
    name = "NUTS"
    statistics = nuts.STATISTICS
    workspace = Workspace

    @classmethod
    def of(cls, target: Target, warmup: int | None) -> Hamiltonian:
        """Raises `NoGradient` if there is none."""
        windows = [max(round(length * (warmup or sum(WINDOWS)) / sum(WINDOWS)), 4) for length in WINDOWS]
        return cls(target.start, _needed_rate(target, [target.start]), target.scales, windows)

    def log_density(self, workspace: Workspace, position: np.ndarray) -> float:
        tape = workspace.tape(self.reference, self.rate)
        tape.values[0, : len(position)] = position
        return evaluate(tape)

    def advance(self, workspace: Workspace, state: State, count: int) -> tuple[State, Draws]:
        size, key = len(state.position), key_for(workspace.target.options.seed or 0, f"chain {state.number}")
        sampler = nuts.Nuts(
            tape=workspace.tape(self.reference, self.rate),
            normals=Normals(key=key, most=size),
            scales=self.scales,
            factor=self.factor,
            most_depth=EARLY_DEPTH if self.done < EARLY else nuts.MOST_DEPTH,
            aim=AIMS[self.strictness] if self.windows else 0.0,
        )
        draws, statistics = np.empty((count, 2, size)), np.empty((count, len(self.statistics)))
        adaptation = state.memory.copy()
        nuts.sample(sampler, state.position.copy(), adaptation, state.iteration, draws, statistics)
        state = State(state.number, state.iteration + count, draws[-1, 0].copy(), adaptation)
        return state, Draws(draws[:, 0].copy(), statistics, draws[:, 1, : size if self.windows else 0].copy())

    def stricter(self, draws: Draws) -> Hamiltonian | None:
        if draws.statistics[..., self.statistics.index("diverging")].any() and self.strictness + 1 < len(AIMS):
            return replace(self, strictness=self.strictness + 1, windows=[WINDOWS[-1]])
        return None

    def _after_last(self, window: Draws) -> Hamiltonian:
        settled = Draws(*(part[:, self.windows[0] // 2 :] for part in window))  # at first the step is tried long
        is_troubled = settled.statistics[..., self.statistics.index("diverging")].mean() > 0.02
        return (is_troubled and self.stricter(settled)) or replace(self, windows=[])

    def _after(self, target: Target, window: Draws, positions: list[np.ndarray]) -> Hamiltonian:
        size, (length, *windows) = len(self.scales), self.windows
        dense = 0 if self.done < 2 else size if size <= MOST_DENSE else target.count * (target.count <= MOST_DENSE)
        scales, factor = fisher_metric(window, self.scales, dense)
        may_repeat = len(windows) == 1 and self.done + 2 < len(WINDOWS) + MOST_REPEATS
        if may_repeat and not rhat(window.positions[..., : target.count]).max() < UNSETTLED:
            windows.insert(0, 2 * length)
        tuned = replace(self, scales=scales, factor=factor, windows=windows, done=self.done + 1)
        if tuned.done < EARLY or (tuned.done > EARLY and len(windows) > 1 and not self.rate):
            return tuned
        best = positions[window.statistics[:, -1, 0].argmax()]
        return replace(tuned, reference=best, rate=_needed_rate(target, positions))

    def tune(
        self, pool: Pool, target: Target, window: Draws | None, states: list[State]
    ) -> tuple[Hamiltonian, list[State]]:
        tuned = self
        if window is not None:
            positions = [state.position for state in states]
            tuned = self._after(target, window, positions) if len(self.windows) > 1 else self._after_last(window)
        if not tuned.windows:
            return tuned, states
        return tuned, [state._replace(memory=np.array([-1.0, -1.0, 0.0, 0.0])) for state in states]
