"""What the verbs return. Arrays are (..., time, component), in float64."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError
from statespeech.forecasting import Forecast
from statespeech.methods.gaussian.ensemble import Ensemble
from statespeech.model.arrays import component_numbers
from statespeech.model.sequel import sequel_to, unseen
from statespeech.model.tables import Labels, dataframe
from statespeech.posterior.diagnostics import error_shares, model_misfits, particle_misfits, total_error
from statespeech.posterior.expectations import Expectation
from statespeech.posterior.marginals import Marginal, Quantiles
from statespeech.posterior.specification import RunSpecification, require_whole_law, show
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import require_count
from statespeech.runtime.points import PointMethod

MOST_MISFITS = 4  # in a summary
NOT_GIVEN: dict[str, Any] = {"cov": None, "innovations": None, "whitened_innovations": None}
Columns = Iterator[tuple[str, np.ndarray]]
States = int | str | Sequence[int | str] | None


class Estimate(SimpleNamespace):
    """One row of a `Posterior`: `t`, `mean` (d,), `std`, `cov`, `innovations`, this sample's `log_likelihood`...

    If t was given as a date or a duration, that is its `date`.
    """


def estimate_at(rows: dict[str, Any], row: int, labels: Labels) -> Estimate:
    """From the fields of a `Posterior` that have a row for each time."""
    fields = NOT_GIVEN | {name: values[row].copy() for name, values in rows.items() if values is not None}
    if labels.clock.zero:
        fields["date"] = getattr(labels.index, "array", labels.index)[row]
    return Estimate(log_likelihood=fields.pop("log_likelihoods"), **fields | labels.visible(fields))


def _named(names: Sequence[str], values: np.ndarray, suffix: str = "") -> Columns:
    """From values (..., components)."""
    return zip([name + suffix for name in names], np.moveaxis(values, -1, 0))


def _noise_line(noise: np.ndarray | None) -> list[str]:
    return (
        []
        if noise is None or not noise.size
        else [f"  noise per sample: {np.array2string(noise, precision=4, threshold=8)}"]
    )


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Simulated states `x` (T, d) and observations `y` (T, m), with a first axis for paths if there are many."""

    t: np.ndarray
    x: np.ndarray  # the states
    y: Any  # None with no h, with `observe=False`, or for a Density with no `sample`
    seed: int
    noise_per_sample: np.ndarray | None
    regimes: Any = None  # (T,), if the model has them
    labels: Labels = Labels()  # noqa: RUF009  # the names of the states and channels, and t as it was given

    def to_dataframe(self) -> Any:
        """A pandas table of the states, samples and any regime, indexed by t as it was given, or by (path, t)."""
        columns = [*_named(self.labels.state_names(self.x.shape[-1]), self.x)]
        if self.y is not None:
            columns += _named(self.labels.channel_names(self.y.shape[-1]), self.y)
        if self.regimes is not None:
            columns.append(("regime", self.regimes))
        has_paths = self.x.ndim - np.ndim(self.t) > 1
        return dataframe(columns, self.labels, self.t, len(self.x) if has_paths else None)

    def plot(self, states: States = None, axes: Any = None) -> Any:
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

    t: np.ndarray  # (T,), in the model's time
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
    labels: Labels = Labels()  # noqa: RUF009  # the names of the states and channels, and t as it was given

    def __post_init__(self) -> None:
        vars(self).update(self.labels.visible(vars(self)))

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
        found = model_misfits(self.t, self.whitened_innovations, self.dof)
        if found and isinstance(self.method, Ensemble):
            found.append("an ensemble that has lost track shows the same signs; try more members, or a radius")
        return [*found, *self._particle_misfits()]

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

    def density(self, x: ArrayLike, state: int | str = 0) -> np.ndarray:
        """(T, n): the marginal density of one component, at the increasing values x (n,)."""
        if isinstance(state, str):
            state = component_numbers("state", state, self.labels.states, self.mean.shape[1]).item()
        return self._read(Marginal(len(self.t), self.mean.shape[1], x, state, self._is_on_lattice))

    def sample(self, paths: int = 1, *, seed: int | None = None) -> np.ndarray:
        """(paths, T, d): draws of the whole path. Even from a filter's result, they are given all the samples."""
        return self._specification().paths(require_count("paths", paths), seed, self.mean)[..., : self.labels.size]

    def forecast(self, t: Any, inputs: Any = None) -> Any:
        """The law of the state at later times given all the samples, with `y_mean`, `y_std` and `y_cov`: a `Prior`.

        One time gives an `Estimate`. Without `inputs`, the last row holds. A model in discrete time takes as many
        steps as the data's spacing puts before each time. This runs the filter again, as `Online.forecast` need not.
        """
        past = self._specification()
        if isinstance(past, Forecast):
            raise ModelError("this is already a forecast: ask the result that made it for all the times")
        problem, length = past.problem, len(self.t)
        place = problem.series.whole().part(length, length)
        read = self.labels.read if np.ndim(t) else self.labels.read_one
        ahead, labels = read(t, *unseen(place, t, inputs))
        forecast = Forecast.after(past, sequel_to(place, ahead))
        rows: dict[str, Any] = forecast.with_samples(() if self.cov is None else ("cov",)) | {"t": ahead.t.copy()}
        if not np.ndim(t):
            return estimate_at(rows, 0, labels)
        same = {name: getattr(self, name) for name in ("method", "seed", "noise_per_sample", "dof")}
        return Prior(**same, **NOT_GIVEN | rows, specification=forecast, labels=labels)

    def to_dataframe(self, quantiles: ArrayLike = ()) -> Any:
        """A pandas table, indexed by t as it was given.

        Each state has its mean under its name, and `name_std`, and for each of the `quantiles` one such as `name_95%`.
        Any regimes' probabilities and `expectations` follow, and in a `Prior` the channels' means and deviations.
        """
        return dataframe(self._columns(np.ravel(quantiles)), self.labels, self.t)

    def _columns(self, levels: np.ndarray) -> Columns:
        names = self.labels.state_names(self.mean.shape[1])
        yield from _named(names, self.mean)
        yield from _named(names, self.std, "_std")
        for level, values in zip(levels, self.quantile(levels) if levels.size else ()):
            yield from _named(names, values, f"_{100 * level:g}%")
        regimes = {} if self.regime_probabilities is None else {"regime": self.regime_probabilities}
        for name, values in (regimes | self.expectations).items():
            for place in np.ndindex(values.shape[1:]):
                yield f"{name}{list(place) or ''}", values[:, *place]

    def plot(self, truth: Any = None, states: States = None, density: bool = False, axes: Any = None) -> Any:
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
    """The law of the state and of samples that have not been seen: from `forward`, Ramsay's pₜ; or a forecast.

    Under a `Density` the samples' moments are simulated by its `sample`, and None if it has none. They are also None
    from `forward` with regimes.
    """

    y_mean: Any = None  # (T, m)
    y_std: Any = None  # (T, m), noise included
    y_cov: Any = None  # (T, m, m)

    def _columns(self, levels: np.ndarray) -> Columns:
        yield from super()._columns(levels)
        if self.y_mean is not None:
            names = self.labels.channel_names(self.y_mean.shape[1])
            yield from _named(names, self.y_mean)
            yield from _named(names, self.y_std, "_std")

    def __repr__(self) -> str:
        heading = f"Prior of {self.mean.shape[1]} states at {len(self.t)} times, by {type(self.method).__name__}"
        return "\n".join([heading, *_noise_line(self.noise_per_sample)])
