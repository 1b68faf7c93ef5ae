"""The tuning of `metropolis`: proposals from the warm-up's covariance (Haario, Saksman and Tamminen 2001)."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statespeech.inference.chains import Draws, State
from statespeech.inference.diagnostics import UNSETTLED, rhat
from statespeech.inference.likelihoods import MOST_PARTICLES, WORTH_GUIDING, Likelihoods, choose_particles
from statespeech.inference.metropolis import STATISTICS, Proposals, Walker
from statespeech.inference.target import Target
from statespeech.kernels.random import generator_for
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.runtime.pool import Pool

WINDOWS = (40, 40, 80, 160, 240)  # for up to three parameters, and longer in proportion for more
EARLY = 3  # windows, in which the chains find the posterior
MOST_REPEATS = 3  # of the last but one, at twice the length, if the chains still disagree
FIRST_FILTER = KushnerStratonovich(200, "prior")
WALK = 2.4  # standard deviations over the root of the dimension (Roberts, Gelman and Gilks 1997)
AIM, NOISY_AIM = 0.3, 0.15  # acceptance rates; a kept estimate's noise lowers them


class Memory(NamedTuple):
    log_likelihoods: np.ndarray  # NaN if they must be estimated afresh
    log_scales: np.ndarray  # see `Walker.iterate`
    iterations: int = 0  # in this window


def _covariance(deviations: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """That of deviations (..., k), with the guess counting as a few more, in case the chains have hardly moved."""
    rows = deviations.reshape(-1, len(guess))
    return (rows.T @ rows + len(guess) * guess) / (len(rows) + len(guess))


@dataclass(frozen=True)
class AdaptiveMetropolis:
    """See `chains.Sampler`."""

    method: Any
    chooses: bool  # the particles and their proposal
    proposals: Proposals
    windows: list[int]
    done: int = 0  # windows
    statistics = STATISTICS
    workspace = Likelihoods

    @property
    def is_noisy(self) -> bool:
        return not isinstance(self.method, GaussianFilter)

    @property
    def name(self) -> str:
        return "particle marginal Metropolis–Hastings" if hasattr(self.method, "particles") else "Metropolis–Hastings"

    @classmethod
    def of(cls, target: Target, warmup: int | None) -> AdaptiveMetropolis:
        effects, indices = target.effects, np.arange(target.count)
        is_common = (indices < effects.shared) & ~np.isin(indices, effects.columns)
        blocks = [block for block in (indices[is_common], indices[~is_common]) if len(block)]
        spreads = effects.law(target.free.start)[1] * np.ones((len(target.data), 1))
        factors = [np.diag(target.scales[block]) / 2 for block in blocks]
        proposals = Proposals(blocks, factors, target.start, factors[0], 0.0, spreads / 2)
        stretch = warmup / sum(WINDOWS) if warmup else max(target.count / 3, 1)
        windows = [max(round(length * stretch), 4) for length in WINDOWS]
        return cls(target.method or FIRST_FILTER, target.method is None, proposals, windows)

    def log_density(self, likelihoods: Likelihoods, position: np.ndarray) -> float:
        likelihoods.use(self.method)
        log_prior, values = likelihoods.prior(position)
        return log_prior + likelihoods.of_all(values, position, position.tobytes().hex()).sum()

    def advance(self, likelihoods: Likelihoods, state: State, count: int) -> tuple[State, Draws]:
        likelihoods.use(self.method)
        position, (logs, log_scales, done) = state.position, state.memory
        positions, statistics = np.empty((count, len(position))), np.empty((count, len(STATISTICS)))
        is_early = self.done < EARLY
        adapts = bool(self.windows) and (is_early or (likelihoods.target.is_panel and not self.proposals.share))
        for n in range(count):
            draw = f"chain {state.number} iteration {state.iteration + n}"
            walker = Walker(
                likelihoods, position, logs, generator_for(likelihoods.target.options.seed or 0, draw), draw
            )
            if np.isnan(logs[0]) or (is_early and self.is_noisy):
                walker.refresh()
            moved, is_independent = walker.iterate(self.proposals, np.exp(log_scales))
            if adapts:  # by Robbins and Monro's rule
                aim = NOISY_AIM if self.is_noisy and not is_early else AIM
                log_scales = log_scales + (moved - aim) * 2 / math.sqrt(done + n + 4)
            position, logs = walker.position, walker.log_likelihoods
            positions[n], statistics[n] = position, (walker.log_density, moved[0], is_independent)
        state = State(state.number, state.iteration + count, position, Memory(logs, log_scales, done + count))
        return state, Draws(positions, statistics, positions[:, :0])

    def stricter(self, draws: Draws) -> None:
        return None

    def _fitted(self, target: Target, draws: np.ndarray, scales: np.ndarray) -> Proposals:
        """A walk follows the spread within each chain, and the independent proposal that of them all."""
        old, within = self.proposals, draws - draws.mean(axis=1, keepdims=True)
        factors = []
        for block, factor, scale in zip(old.blocks, old.factors, scales):
            size = WALK / math.sqrt(len(block))
            guess = factor @ factor.T * (scale / size) ** 2
            factors.append(size * np.linalg.cholesky(_covariance(within[..., block], guess)))
        effects = old.effects * scales[len(factors) :, None] if old.effects.size else old.effects
        if effects.size or self.done < EARLY:
            return old._replace(factors=factors, effects=effects)
        centre = draws.mean(axis=(0, 1))
        factor = np.linalg.cholesky(_covariance(draws - centre, factors[0] @ factors[0].T))
        return old._replace(factors=factors, centre=centre, factor=factor, share=0.5)

    def _share(self, window: Draws) -> float:
        """The independent proposal is worth more the more often it is accepted."""
        _, accepted, is_independent = window.statistics.reshape(-1, len(STATISTICS)).T
        return float(np.clip(4 * (accepted @ is_independent) / max(is_independent.sum(), 1), 0.1, 0.9))

    def tune(
        self, pool: Pool, target: Target, window: Draws | None, states: list[State]
    ) -> tuple[AdaptiveMetropolis, list[State]]:
        moves = len(self.proposals.blocks) + len(target.data) * bool(self.proposals.effects.size)
        fresh = Memory(np.full(len(target.data) if target.is_panel else 1, np.nan), np.zeros(moves))
        if window is None:
            return self, [state._replace(memory=fresh) for state in states]
        length, *windows = self.windows
        if not windows and self.proposals.effects.size:
            return replace(self, windows=[]), states
        draws = window.positions[:, length // 2 if self.done < EARLY else 0 :]
        proposals = self._fitted(target, draws, np.exp(np.mean([state.memory.log_scales for state in states], axis=0)))
        if not windows:
            return replace(self, proposals=proposals._replace(share=self._share(window)), windows=[]), states
        may_repeat = len(windows) == 1 and self.done + 2 < len(WINDOWS) + MOST_REPEATS
        if may_repeat and not rhat(draws[..., : target.count]).max() < UNSETTLED + 0.1:
            windows.insert(0, 2 * length)
        method = self.method
        if self.chooses and self.done:
            typical = draws[window.statistics[:, -len(draws[0]) :, 0].mean(axis=1).argmax()]
            typical = typical[-1] if proposals.effects.size else typical.mean(axis=0)
            most = WORTH_GUIDING if self.done + 1 < EARLY else MOST_PARTICLES
            method = choose_particles(pool, method, typical, most, f"after window {self.done}")
        tuned = replace(self, method=method, proposals=proposals, windows=windows, done=self.done + 1)
        return tuned, [state._replace(memory=fresh) for state in states]
