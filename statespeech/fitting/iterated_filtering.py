"""Iterated filtering: IF2 (Ionides, Nguyen, Atchadé, Stoev and King 2015).

Each particle carries its own parameters θ, which take a random walk while a bootstrap filter goes through the data:

    θₜⁿ = θₜ₋₁ⁿ + σₜ zⁿ,    xₜⁿ ~ p(· | xₜ₋₁ⁿ, θₜⁿ),    resample (xₜⁿ, θₜⁿ) by p(yₜ | xₜⁿ, θₜⁿ)

The swarm of θ that ends one pass begins the next, with a smaller σ, and so contracts toward the likelihood's maximum.
With several series it is handed from each to the next (Bretó, Ionides and King 2020). θ is in `Free`'s coordinates.
A parameter that only x0 reads is an initial-value parameter, and takes all of its walk before the first sample.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import leaves, lift
from statespeech.discretisation.problem import Problem
from statespeech.errors import NumericalError
from statespeech.fitting.free import Free, coordinate_of, within
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID
from statespeech.kernels.random import generator_for, key_for
from statespeech.kernels.resampling import systematic
from statespeech.methods.particle.bootstrap_likelihood import BootstrapLikelihood
from statespeech.methods.particle.particles import read_blocks, write_blocks
from statespeech.model.distributions import Law
from statespeech.model.series import Series
from statespeech.model.traced.augmentation import inputs_as_states
from statespeech.model.traced.correlation import with_increments
from statespeech.model.traced.equations import Equations
from statespeech.runtime.driver import drive

FIRST_WALK = 1.0  # the standard deviation of the first pass's whole walk, in a logarithm or as a share of the start
FASTEST_COOLING, SLOWEST_COOLING = 0.6, 0.85  # of that, from one pass to the next
CLIMBING = 10.0  # a gain in log-likelihood over the last pass, after which there is no cooling
MOST_PASSES = 40
AVERAGED = 3  # of the last passes
PARTICLES_PER_PARAMETER = 32
LAWS = 32  # x0(p) is called in Python, so for only this many of the swarm
SUBSTEPS = 4  # in an interval of a linear model, whose exact transition cannot differ between particles


def can_iterate(likelihood: Likelihood) -> bool:
    """Whether its particles can each have their own parameters."""
    return likelihood.is_particle_filter and likelihood.family.opened is not None


def _shifted(value: Any, shift: Any, low: float, high: float) -> Any:
    """The value whose coordinate is so much greater. It takes symbols or arrays."""
    return within(coordinate_of(value, low, high) + shift, low, high)


def _random_walk(equations: Equations, lows: tuple[float, ...], highs: tuple[float, ...]) -> BlockFunction:
    """One step. The last inputs, which once held the parameters, now hold their σₜ."""
    values, z = leaves("state", range(len(lows))), leaves("noise", range(len(lows)))
    return BlockFunction(lift(list(map(_shifted, values, equations.known[-len(lows) :] * z, lows, highs))))


class _SeriesFilter:
    """The perturbed filter of one series."""

    def __init__(self, likelihood: Likelihood, index: int, free: Free, count: int) -> None:
        given, series, size = likelihood.problems[index], likelihood.data[index], len(free.start)
        equations = given.equations.derived(inputs_as_states, size)
        model = given.model._copy(_equations={equations.inputs: equations}, start=equations.start, correlation=None)
        problem = Problem(model, series, given.options)
        # Error control would shorten everyone's sub-steps to suit the wildest particle, which is about to die anyway.
        problem.rate = likelihood.rate or SUBSTEPS * len(series.t) / (np.ptp(series.t) or 1.0)
        self.series = Series(series.t, series.y, series.inputs.copy())
        self.run = BootstrapLikelihood(problem, count)
        self.run.perturb_by(equations.derived(_random_walk, tuple(free.low.tolist()), tuple(free.high.tolist())))

    def filter(self, particles: np.ndarray, sigmas: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
        """From the first particles (count, d + parameters), the last ones' θ and weights, and the log-likelihood."""
        self.series.inputs[1:, -len(sigmas) :] = sigmas
        self.series.inputs[0, -len(sigmas) :] = 0.0
        write_blocks(particles, self.run.x, self.run.lanes)
        self.run.use_seed(seed)
        terms = drive(self.run, self.series)
        particles, weights = read_blocks(self.run.workers[0].particles)
        return particles[:, -len(sigmas) :], weights, terms.sum()


class _Swarm:
    def __init__(self, likelihood: Likelihood, free: Free, seed: int) -> None:
        self.family, self.free, self.equations = likelihood.family, free, likelihood.equations[0]
        # Over a long series a small swarm would forget the early samples, as resampling leaves it one ancestor.
        wanted = max(PARTICLES_PER_PARAMETER * len(free.start), sum(len(one.t) for one in likelihood.data))
        self.count = min(wanted, likelihood.method.particles)
        self.rng = generator_for(seed, "iterated filtering")
        self.values = np.tile(free.start, (self.count, 1))
        self.scales = np.where(free.bounded | (free.start == 0), 1.0, np.abs(free.start))
        self.first_law = self._law(free.start)

        read = self.equations._inputs_read([*self.equations.dynamics, *self.equations.h, *self.equations.w.flat])
        self.is_walking = read[-len(free.start) :]
        self.moves_start = np.array([self._moves_start(shift) for shift in np.diag(self.scales / 2)])

    def shifted(self, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return np.array(list(map(_shifted, values.T, shifts.T, self.free.low, self.free.high))).T

    @property
    def coordinates(self) -> np.ndarray:
        """(parameters, count)"""
        return np.array(list(map(coordinate_of, self.values.T, self.free.low, self.free.high)))

    def _law(self, values: np.ndarray) -> Law:
        law = self.family.plain(values).start
        return with_increments(law, added) if (added := self.equations.size - len(law.mean)) else law

    def _moves_start(self, shift: np.ndarray) -> bool:
        if not callable(self.family.model.x0):
            return False
        with suppress(*INVALID):
            law, first = self._law(self.shifted(self.free.start, shift)), self.first_law
            return not (np.array_equal(law.mean, first.mean) and np.array_equal(law.factor, first.factor))
        return True

    def first_particles(self, sigmas: np.ndarray) -> np.ndarray:
        """θ₀ⁿ = θⁿ + σ₀ zⁿ and x₀ⁿ ~ p(· | θ₀ⁿ), side by side."""
        values = self.shifted(self.values, sigmas * self.rng.standard_normal(self.values.shape))
        if not self.moves_start.any():
            return np.hstack([self.first_law.sample(self.count, self.rng), values])
        groups, members = [], -(-self.count // LAWS)
        for chosen in values[systematic(np.ones(self.count), LAWS, self.rng)]:
            with suppress(*INVALID):
                groups.append(np.hstack([self._law(chosen).sample(members, self.rng), np.tile(chosen, (members, 1))]))
        if not groups:
            raise NumericalError("x0 is invalid throughout the swarm")
        particles = np.concatenate(groups)
        return particles[systematic(np.ones(len(particles)), self.count, self.rng)]

    def take_pass(self, filters: Sequence[_SeriesFilter], walks: np.ndarray) -> float:
        """Returns the perturbed model's log-likelihood. `walks` are the standard deviations of the whole pass's."""
        total = 0.0
        sigmas = self.is_walking * walks / math.sqrt(sum(len(one.series.t) for one in filters))
        first_sigmas = np.where(self.is_walking, sigmas, self.moves_start * walks / math.sqrt(len(filters)))
        for one in filters:
            particles, seed = self.first_particles(first_sigmas), int(self.rng.integers(2**63))
            values, weights, log_likelihood = one.filter(particles, sigmas, seed)
            total += log_likelihood
            weights = weights * ((self.free.low < values) & (values < self.free.high)).all(axis=1)
            if not weights.any():
                raise NumericalError("the whole swarm has reached a bound")
            self.values = values[systematic(weights, self.count, self.rng)]
        return total


def iterated_filtering(likelihood: Likelihood, free: Free, passes: int = MOST_PASSES, draw: int = 0) -> np.ndarray:
    """Values near the maximum, from `free.start`: the mean of the last few swarms.

    The swarm's spread is about √(walk × standard error). So the walk cools quickly while it far exceeds every spread,
    and the passes end when it is within them all, as colder ones would hardly move the swarm.
    """
    swarm = _Swarm(likelihood, free, key_for(likelihood.seeds[0], f"draw {draw}"))
    filters = [_SeriesFilter(likelihood, index, free, swarm.count) for index in range(len(likelihood.data))]
    is_moving = swarm.is_walking | swarm.moves_start
    if not is_moving.any():
        return free.start
    walks, last = FIRST_WALK * swarm.scales, -math.inf
    means = []
    for _ in range(min(passes, MOST_PASSES)):
        likelihood.evaluations += 1
        try:
            height = swarm.take_pass(filters, walks)
        except NumericalError:  # a shorter walk may stay where the model can run
            height = -math.inf
        coordinates = swarm.coordinates
        means.append(coordinates.mean(axis=1))
        if not height > last + CLIMBING:
            ratios = (coordinates.std(axis=1) / walks)[is_moving]
            if ratios.min() >= 1:
                break
            walks = walks * min(max(ratios.max(), FASTEST_COOLING), SLOWEST_COOLING)
        last = height
    return np.where(is_moving, free.values(np.mean(means[-AVERAGED:], axis=0)), free.start)
