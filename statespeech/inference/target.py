"""The posterior that chains are to follow: a model, its data and its priors.

A position holds the coordinates of the population's parameters, and then each subject's standard normal effects.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from statespeech.codegen.routines import Function
from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import ModelError
from statespeech.fitting.family import plain
from statespeech.fitting.free import Free, coordinate_of, within
from statespeech.gradients.differentiable import DifferentiableFilter
from statespeech.gradients.recorder import symbols
from statespeech.inference.priors import allowed_bounds, first_scales, first_value, prior_function, quantile, support
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.particle.zakai import Zakai
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.panels.effects import Effects
from statespeech.protocols import Method

NOT_ZERO = 1e-6


def is_kalman_exact(problem: Problem) -> bool:
    """It is if the model is linear and Gaussian, or if the state has no uncertainty at all."""
    model, equations = problem.model, problem.equations
    if model.regimes or model.needs_particles:
        return False
    return equations.is_linear_gaussian or not (equations.noises or model.start.std.any())


class Target:
    """With no `method`, the likelihood is the EKF's if that is exact, and otherwise left to particles."""

    def __init__(
        self,
        model: Model,
        data: list[Series],
        priors: Any,
        random: Any,
        known: Any,
        method: Method | None,
        options: Options,
    ) -> None:
        if not isinstance(priors, Mapping) or not priors:
            raise ModelError('priors must be a dict from names in params to distributions, as {"k": stats.norm(0, 1)}')
        random = [random] if isinstance(random, str) else list(random or ())
        spreads = [f"{name}_sd" for name in random]
        if unknown := [name for name in priors if name not in (*model.params, *spreads)]:
            raise ModelError(f"priors names {unknown[0]}, which is not among the model's params {list(model.params)}")
        supports = {name: support(name, prior) for name, prior in priors.items()}
        for name in spreads:
            if name not in priors or np.any(supports[name][0] < 0):
                raise ModelError(f"the spread {name} needs a prior on positive numbers, such as stats.halfnorm(0, 1)")
        firsts = {
            name: first_value(name, prior, model.params[name]) for name, prior in priors.items() if name not in spreads
        }
        self.model = model.replace(params=firsts)
        supports |= {name: allowed_bounds(self.model, name, *supports[name], data[0]) for name in firsts}
        self.effects = Effects(
            self.model.params, list(firsts), {name: supports[name] for name in firsts}, random, known, len(data)
        )
        for name in spreads:
            usual = self.effects.population.named(self.effects.population.start)[name]
            firsts[name] = first_value(name, priors[name], np.fmin(usual, quantile(priors[name], 0.9)))
        self.free = Free(firsts, list(firsts), supports)
        self.priors, self.data, self.options = dict(priors), data, options
        self.count = len(self.free.labels)  # of the population's coordinates
        z = np.zeros(len(data) * len(self.effects.columns))
        self.start = np.r_[self.free.coordinates(self.free.start), z]
        self.scales = np.r_[first_scales(priors, self.free), z + 0.5]
        usual = self.effects.subject.start
        usual = np.where(usual == 0, NOT_ZERO, usual)  # as a noise that starts at zero would not show
        is_exact = is_kalman_exact(Problem(self.model_at(usual), data[0], options))
        self.method: Any = EKF() if method is None and is_exact else method
        is_unbiased = self.method is None or type(self.method) in (KushnerStratonovich, Zakai)
        self.is_exact = is_unbiased or (is_exact and isinstance(self.method, GaussianFilter))

    @property
    def is_panel(self) -> bool:
        return bool(self.effects.random or self.effects.known)

    def z(self, positions: np.ndarray) -> np.ndarray:
        """A view of the effects, (..., subjects, effects)."""
        return positions[..., self.count :].reshape(*positions.shape[:-1], len(self.data), len(self.effects.columns))

    def population(self, positions: np.ndarray) -> np.ndarray:
        """The values, (..., count)."""
        coordinates = np.moveaxis(positions[..., : self.count], -1, 0)
        return np.stack(list(map(within, coordinates, self.free.low, self.free.high)), axis=-1)

    def subjects(self, position: np.ndarray) -> np.ndarray:
        """Each one's values, in the order of `effects.subject`."""
        return self.effects.values(self.population(position), np.arange(len(self.data)), self.z(position))

    def model_at(self, values: np.ndarray) -> Model:
        return plain(self.model, self.effects.subject, values)

    @cached_property
    def prior(self) -> Function:
        return prior_function(self.priors, self.free)

    @cached_property
    def subject(self) -> Function:
        """From the population's values, a subject's z and its other values: the log density of z, and `subjects`."""
        effects, own = self.effects, self.effects.subject
        population, z, others = symbols(self.count), symbols(len(effects.columns)), symbols(len(own.labels))
        values = np.r_[population[: effects.shared], others[effects.shared :]]
        for effect, spread, i in zip(z, population[effects.shared :], effects.columns):
            centre = coordinate_of(values[i], own.low[i], own.high[i])
            values[i] = within(centre + spread * effect, own.low[i], own.high[i])
        return Function([-(z * z).sum() / 2, *values], population, z, others)

    @cached_property
    def differentiable(self) -> DifferentiableFilter:
        return DifferentiableFilter(self.model, self.effects.subject, self.method, self.options, self.data[0])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not hasattr(Target, name)}  # none of the above
