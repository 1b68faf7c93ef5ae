"""Particle marginal Metropolis–Hastings (Andrieu, Doucet and Holenstein 2010).

A proposal q' is accepted with the chance min(1, p(q') L̂(q') k(q | q') / p(q) L̂(q) k(q' | q)), where L̂ is a filter's
estimate of the likelihood. While the chain stays at q it keeps the old L̂(q), and so its law is the exact posterior for
any unbiased filter. With a Kalman filter this is plain Metropolis–Hastings.

The kernel k is either a random walk or Student's t about the posterior's centre. In a panel each subject's effects also
move by themselves, and the population's law also moves with the subjects' values held (Yu and Meng 2011).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statespeech.inference.likelihoods import Likelihoods

DOF = 5.0  # of the independent proposal
STATISTICS = "lp", "accepted", "independent"


class Proposals(NamedTuple):
    blocks: list[np.ndarray]  # of the population's coordinates, which move together
    factors: list[np.ndarray]  # of each block's random walk
    centre: np.ndarray  # and the independent proposal's, which is for a lone block
    factor: np.ndarray
    share: float  # of the iterations that use it
    effects: np.ndarray  # (subjects, effects): a step in each subject's own coordinates


@dataclass
class Walker:
    """A chain during one iteration, which has the random numbers `rng` and `draw`."""

    likelihoods: Likelihoods
    position: np.ndarray
    log_likelihoods: np.ndarray  # of each unit
    rng: np.random.Generator
    draw: str

    def __post_init__(self) -> None:
        self.target = self.likelihoods.target
        self.log_prior, self.values = self.likelihoods.prior(self.position)

    @property
    def log_density(self) -> float:
        z = self.position[self.target.count :]
        return self.log_prior - z @ z / 2 + self.log_likelihoods.sum()

    def _accepts(self, log_ratio: float) -> bool:
        return -self.rng.standard_exponential() < log_ratio

    def refresh(self) -> None:
        """Estimate the likelihood again. That spoils the chain's law, but frees it from a lucky estimate."""
        fresh = self.likelihoods.of_all(self.values, self.position, f"{self.draw} again")
        self.log_likelihoods = np.where(
            np.isfinite(fresh) | np.isnan(self.log_likelihoods), fresh, self.log_likelihoods
        )

    def offer(self, block: np.ndarray, coordinates: np.ndarray, log_ratio: float = 0.0) -> bool:
        position = self.position.copy()
        position[block] = coordinates
        log_prior, values = self.likelihoods.prior(position)
        if not math.isfinite(log_prior):
            return False
        logs = self.likelihoods.of_all(values, position, f"{self.draw} block {block[0]}")
        is_accepted = self._accepts(log_ratio + log_prior - self.log_prior + logs.sum() - self.log_likelihoods.sum())
        if is_accepted:
            vars(self).update(position=position, log_prior=log_prior, values=values, log_likelihoods=logs)
        return is_accepted

    def random_walk(self, block: np.ndarray, factor: np.ndarray) -> bool:
        return self.offer(block, self.position[block] + factor @ self.rng.standard_normal(len(block)))

    def independent(self, block: np.ndarray, centre: np.ndarray, factor: np.ndarray) -> bool:
        old = np.linalg.solve(factor, self.position[block] - centre)
        new = self.rng.standard_normal(len(block)) * math.sqrt(DOF / self.rng.chisquare(DOF))
        log_ratio = (DOF + len(block)) / 2 * math.log((DOF + new @ new) / (DOF + old @ old))
        return self.offer(block, centre + factor @ new, log_ratio)

    def move_subjects(self, steps: np.ndarray) -> np.ndarray:
        """Returns whether each has moved."""
        offered, spreads = self.position.copy(), self.target.effects.law(self.values)[1]
        old, new = self.target.z(self.position), self.target.z(offered)
        new += steps / spreads * self.rng.standard_normal(steps.shape)
        logs = self.likelihoods.of_all(self.values, offered, f"{self.draw} subjects")
        log_ratios = logs - self.log_likelihoods + (old * old - new * new).sum(axis=1) / 2
        moved = -self.rng.standard_exponential(len(logs)) < log_ratios
        new[~moved] = old[~moved]
        self.position, self.log_likelihoods = offered, np.where(moved, logs, self.log_likelihoods)
        return moved

    def move_population(self, index: int, step: float) -> None:
        """One μ or σ, with the subjects' values held, so that no filter need run."""
        target, position = self.target, self.position.copy()
        position[index] += step * self.rng.standard_normal()
        log_prior, values = self.likelihoods.prior(position)
        (centres, spreads), (new_centres, new_spreads) = map(target.effects.law, (self.values, values))
        old, new = target.z(self.position), target.z(position)
        new[:] = (centres - new_centres + spreads * old) / new_spreads
        change = (old * old - new * new).sum() / 2 + len(old) * np.log(spreads / new_spreads).sum()
        if self._accepts(log_prior - self.log_prior + change):
            vars(self).update(position=position, log_prior=log_prior, values=values)

    def iterate(self, proposals: Proposals, scales: np.ndarray) -> tuple[np.ndarray, bool]:
        """`scales` stretch each block's steps and then each subject's. Returns which moved, and if independently."""
        blocks = proposals.blocks
        if self.rng.random() < proposals.share:
            return np.array([self.independent(blocks[0], proposals.centre, proposals.factor)]), True
        moved = [
            self.random_walk(block, scale * factor) for block, factor, scale in zip(blocks, proposals.factors, scales)
        ]
        effects, root = self.target.effects, math.sqrt(len(self.target.data))
        if len(effects.columns):
            moved += list(self.move_subjects(scales[len(blocks) :, None] * proposals.effects))
        for effect, column in enumerate(effects.columns):
            if column < effects.shared:
                self.move_population(column, 2.4 * self.values[effects.shared + effect] / root)
            self.move_population(effects.shared + effect, 1.7 / root)
        return np.array(moved), False
