"""What the verbs return. Arrays are (..., time, component), in float64."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.posterior.diagnostics import error_shares, model_misfits, particle_misfits, total_error
from statespeech.posterior.expectations import Expectation
from statespeech.posterior.marginals import Marginal, Quantiles
from statespeech.posterior.specification import RunSpecification, require_whole_law, show
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import require_count
from statespeech.runtime.points import PointMethod

MOST_MISFITS = 4  # in a summary


def _noise_line(noise: np.ndarray | None) -> list[str]:
    return [] if noise is None else [f"  noise per sample: {np.array2string(noise, precision=4, threshold=8)}"]


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Simulated states `x` (T, d) and observations `y` (T, m), with a first axis for paths if there are many."""

    t: np.ndarray
    x: np.ndarray  # the states
    y: Any  # None with `observe=False`, or for a Density with no `sample`
    seed: int
    noise_per_sample: np.ndarray | None
    regimes: Any = None  # (T,), if the model has them

    def plot(self, states: int | Sequence[int] | None = None, axes: Any = None) -> Any:
        """A Matplotlib figure of the states and observations, or of these states alone."""
        from statespeech.plots.laws import draw_trajectories

        return draw_trajectories(self, states, axes)

    def __repr__(self) -> str:
        heading = f"Trajectories: x {self.x.shape}, y {None if self.y is None else self.y.shape}, seed {self.seed}"
        return "\n".join([heading, *_noise_line(self.noise_per_sample)])


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The law of the state at each time, given the samples up to it (`filter`) or all of them (`smooth`).

    Fields that the method does not give, or that were not kept, are None.
    """

    t: np.ndarray  # (T,)
    method: Any  # as it was given
    seed: int  # that gives this result again
    noise_per_sample: np.ndarray | None  # (m,): the noise's standard deviations, if they are constant
    mean: np.ndarray  # (T, d)
    std: np.ndarray  # (T, d)
    cov: Any  # (T, d, d)
    log_likelihoods: np.ndarray  # (T,): of each sample given the earlier ones
    innovations: Any  # (T, m): y minus its prediction from the earlier samples; NaN where y is
    whitened_innovations: Any  # (T, m): independent standard normals, if the model is right
    ess: Any = None  # (T,): the particles' effective sample size
    mc_error: Any = None  # (T, d): the Monte Carlo standard error of the particles' mean
    filter_error_shares: Any = None  # (T, d), from `smooth`: `mc_error` over `std` in the filter behind it
    log_likelihood_variances: Any = None  # (T,): what each sample adds to the square of `log_likelihood_error`
    particles: Any = None  # (T, count, d)
    weights: Any = None  # (T, count), summing to one
    log_mass: Any = None  # (T,): Zakai's log π̄(1), the running likelihood ratio against pure noise
    predictor: Any = None  # (T, d): how far the dynamics moved the mean over each interval
    corrector: Any = None  # (T, d): how far each sample then moved it
    regime_probabilities: Any = None  # (T, K)
    best_regimes: Any = None  # (T,): the most probable sequence, from `smooth`
    cost: Any = None  # analysis-by-synthesis: Richards' eq. 1 at `mean`
    converged: bool | None = None  # analysis-by-synthesis: whether the cost stopped falling
    expectations: dict[str, np.ndarray] = field(default_factory=dict)  # what `expect=` asked for, each (T, ...)
    quantiles: Any = None  # what `quantiles=` asked for, (levels, T, d)
    specification: RunSpecification | None = None  # None after pickling, as a model's callables seldom survive that
    dof: float = math.inf  # of the noise

    @property
    def log_likelihood(self) -> float:
        """log p(y), of all the samples."""
        return float(self.log_likelihoods.sum())

    @property
    def log_likelihood_error(self) -> float | None:
        """The Monte Carlo standard error of a particle method's `log_likelihood`."""
        variances = self.log_likelihood_variances
        return None if variances is None else total_error(variances)

    @property
    def misfits(self) -> list[str]:
        """Signs that the model does not fit the data, or that the particles were too few. Empty if all is well."""
        return [*model_misfits(self.t, self.whitened_innovations, self.dof), *self._particle_misfits()]

    def _particle_misfits(self) -> list[str]:
        if self.ess is None or not len(self.t):
            return []
        shares = error_shares(self.mc_error, self.mean, self.std)
        if self.filter_error_shares is not None:  # the paths look sure of themselves if the filter has lost a peak
            shares = np.maximum(shares, self.filter_error_shares)
        return particle_misfits(self.t, self.ess, shares)

    def expect(self, function: Callable[..., Any]) -> np.ndarray:
        """πₜ(φ), the mean of φ(x, t) at each time: (T, *φ's shape). φ is plain NumPy, and may name `p` and `u`."""
        return self._read(Expectation.of(self._specification().problem, function), needs_cov=True)

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        """Each component's quantiles: (T, d) for one level between 0 and 1, or (levels, T, d)."""
        return self._read(Quantiles(len(self.t), self.mean.shape[1], levels, self._is_on_lattice))

    def density(self, x: ArrayLike, state: int = 0) -> np.ndarray:
        """(T, n): the marginal density of one component, at the increasing values x (n,)."""
        return self._read(Marginal(len(self.t), self.mean.shape[1], x, state, self._is_on_lattice))

    def sample(self, paths: int = 1, *, seed: int | None = None) -> np.ndarray:
        """(paths, T, d): draws of the whole path. Even from a filter's result, they are given all the samples."""
        return self._specification().paths(require_count("paths", paths), seed, self.mean)

    def plot(
        self, truth: Any = None, states: int | Sequence[int] | None = None, density: bool = False, axes: Any = None
    ) -> Any:
        """A Matplotlib figure of each state's median with 50% and 95% bands, or of its whole `density`.

        `truth` is (T, d) or a simulation. `axes` are your own to draw on, one for each state.
        """
        from statespeech.plots.laws import draw_law

        return draw_law(self, truth, states, density, axes)

    @property
    def _is_on_lattice(self) -> bool:
        return isinstance(self.method, Estimator) and self.method.on_lattice

    def _specification(self) -> RunSpecification:
        if self.specification is None:
            raise ModelError(
                "this needs the model and data, which a pickled or streamed result does not hold: "
                'call filter or smooth with expect=, quantiles= or keep=("cov", "particles")'
            )
        return self.specification

    def _read(self, reader: Any, needs_cov: bool = False) -> np.ndarray:
        """A law that was not kept is made again, a few samples at a time."""
        require_whole_law(self.method)
        is_gaussian = self.regime_probabilities is None and not isinstance(self.method, PointMethod)
        law = self.particles if not is_gaussian else self.cov if needs_cov else self.std
        if law is None:
            self._specification().repeat(reader, self.mean)
        else:
            show([reader], vars(self))
        return reader.values

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"specification": None}

    def __repr__(self) -> str:
        lines = [f"Posterior of {self.mean.shape[1]} states at {len(self.t)} times, by {type(self.method).__name__}"]
        error = "" if self.log_likelihood_error is None else f" ± {self.log_likelihood_error:.2g}"
        lines += [f"  log-likelihood: {self.log_likelihood:.10g}{error}", *_noise_line(self.noise_per_sample)]
        if self.ess is not None and len(self.t):
            lines.append(f"  effective sample size: median {np.median(self.ess):.0f}, least {self.ess.min():.0f}")
        if found := model_misfits(self.t, self.whitened_innovations, self.dof):
            lines += ["  the model does not seem to fit the data:", *(f"    {line}" for line in found[:MOST_MISFITS])]
            lines += [f"    and {len(found) - MOST_MISFITS} more in .misfits"] * (len(found) > MOST_MISFITS)
        if found := self._particle_misfits():
            lines += ["  the particles were too few:", *(f"    {line}" for line in found)]
        if self.cost is not None:
            lines.append(
                f"  cost: {self.cost:.10g}" + ("" if self.converged else ", still falling: allow more iterations")
            )
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class Prior(Posterior):
    """The law of the state given no samples, Ramsay's pₜ, and that of the samples themselves.

    Under a `Density` or with regimes, the samples' moments are unknown, and None.
    """

    y_mean: Any = None  # (T, m)
    y_std: Any = None  # (T, m), noise included
    y_cov: Any = None  # (T, m, m)

    def __repr__(self) -> str:
        heading = f"Prior of {self.mean.shape[1]} states at {len(self.t)} times, by {type(self.method).__name__}"
        return "\n".join([heading, *_noise_line(self.noise_per_sample)])
