"""The moments of samples that have not been seen, under a law of the state. These are readers, as in `expectations`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.codegen.program import BlockFunction
from statespeech.discretisation.problem import Problem
from statespeech.kernels.random import generator_for
from statespeech.kernels.resampling import systematic
from statespeech.model.series import Series
from statespeech.model.traced.angles import unwrapped
from statespeech.model.traced.observation_noise import sampler
from statespeech.posterior.expectations import Expectation

FEWEST_DRAWS = 4096  # of each sample, which leave its mean an error of 1.6% of its standard deviation


def _moments(values: np.ndarray, weights: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means (n, m) and covariances (n, m, m) of values (n, m, count) with weights (n, count)."""
    for channel in np.flatnonzero(periods):
        values[:, channel] = unwrapped(values[:, channel], weights, periods[channel])
    mean = values @ weights[:, :, None]
    deviations = (values - mean) * np.sqrt(weights[:, None])
    return mean[:, :, 0], deviations @ deviations.transpose(0, 2, 1)


def _fields(mean: np.ndarray, cov: np.ndarray) -> dict[str, Any]:
    return {"y_mean": mean, "y_std": np.sqrt(np.diagonal(cov, axis1=1, axis2=2)), "y_cov": cov}


class Spread(Expectation):
    """The mean of a vector, and in `cov` its covariance."""

    def __init__(self, series: Series, function: BlockFunction, name: str, periods: np.ndarray) -> None:
        self.series, self.function, self.name, self.periods = series, function, name, periods
        self.values = np.zeros((len(series.t), len(periods)))
        self.cov = np.zeros((*self.values.shape, len(periods)))

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        self.values[rows], self.cov[rows] = _moments(self.evaluate(rows, points, weights), weights, self.periods)


class AdditiveSamples:
    """For y = h(x) + noise of covariance R(x):  E y = E h,  and  Cov y = Cov h + E R."""

    def __init__(self, problem: Problem, series: Series) -> None:
        equations, self.problem = problem.equations, problem
        self.signal = Spread(series, equations.measurement, "h", equations.periods)
        self.noise = Expectation(series, equations.w if equations.w.ndim == 2 else equations.w * equations.w, "w")
        self.noise.values[:] = 0.0

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        self.signal(rows, points, weights)
        if reads_of(self.noise.function.outputs) & Reads.STATE:
            self.noise(rows, points, weights)
        else:  # any one point will do
            self.noise(rows, points[:, :1], np.ones((len(points), 1)))

    def from_gaussian(self, mean: np.ndarray, std: np.ndarray, cov: np.ndarray) -> None:
        self.signal.from_gaussian(mean, std, cov)
        self.noise.from_gaussian(mean, std, cov)

    def fields(self) -> dict[str, Any]:
        cov, noise = self.signal.cov.copy(), self.noise.values / self.problem.frame
        if noise.ndim == 3:
            cov += noise
        else:
            dof, channels = self.problem.equations.dof, np.arange(self.problem.channels)
            cov[:, channels, channels] += noise / (1 - 2 / dof) if dof > 2 else math.inf
        return _fields(self.signal.values, cov)


class SimulatedSamples(Spread):
    """For a `Density`: the moments of what its `sample` draws, at states that are drawn from the law."""

    def __init__(self, problem: Problem, series: Series) -> None:
        self.sampler, self.seed = problem.equations.derived(sampler), problem.seed
        periods = problem.equations.periods
        periods = periods if len(periods) == problem.channels else np.zeros(problem.channels)
        super().__init__(series, self.sampler.function, "the Density's sample", periods)

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        count = max(points.shape[1], FEWEST_DRAWS)
        equal = np.full((1, count), 1 / count)
        for row, x, masses in zip(range(len(self.values))[rows], points, weights):
            rng, one = generator_for(self.seed, f"predicted sample {self.series.t[row]}"), slice(row, row + 1)
            states = x[systematic(np.array(masses), count, rng)]
            y = self.evaluate(one, states[None], equal, rng.standard_normal((1, self.sampler.normals, count)))
            self.values[one], self.cov[one] = _moments(y, equal, self.periods)

    def fields(self) -> dict[str, Any]:
        return _fields(self.values, self.cov)


def predictive(problem: Problem, series: Series) -> Any:
    """The reader whose `fields` are the samples' moments. None if the model has no samples, or cannot draw them."""
    if problem.equations.has_density:
        return SimulatedSamples(problem, series) if problem.equations.derived(sampler) else None
    return AdditiveSamples(problem, series) if problem.channels else None


def mix_regimes(parts: Sequence[dict[str, Any]], probabilities: np.ndarray, periods: np.ndarray) -> dict[str, Any]:
    """The samples' moments, from those within each regime, by the law of total covariance."""
    means = np.stack([part["y_mean"] for part in parts], axis=-1)
    mean, cov = _moments(means, probabilities, periods[: means.shape[1]])
    for part, shares in zip(parts, probabilities.T):
        cov[shares > 0] += shares[shares > 0, None, None] * part["y_cov"][shares > 0]
    return _fields(mean, cov)
