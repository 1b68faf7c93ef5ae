"""What `fit` returns."""

import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from statespeech.errors import ModelError
from statespeech.fitting.free import numbers_of
from statespeech.fitting.profile import FEWEST_POINTS, Profile, Surface, profile
from statespeech.model.model import Model
from statespeech.protocols import Method
from statespeech.runtime.faults import require_count

HIGHER = 0.1  # by which a profile may exceed the maximum


class FitWarning(UserWarning):
    """A fit has not converged, or the data cannot determine one of its parameters."""


class Start(NamedTuple):
    """One of a fit's several starts."""

    start: dict[str, Any]
    params: dict[str, Any]  # where its local search ended
    log_likelihood: float  # there; minus infinity if the model cannot run at the start
    evaluations: int


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """`model` holds the fitted `params`. Arrays count as their elements in `labels`, `cov` and the lists of labels."""

    model: Model
    params: dict[str, Any]  # only the free ones
    standard_errors: dict[str, Any]  # infinite if undetermined, and NaN at a bound
    labels: tuple[str, ...]  # of the free numbers, in the order of `cov`
    cov: np.ndarray  # the inverse of the observed information
    log_likelihood: float  # at the maximum
    objections: tuple[str, ...]  # why it has not converged
    undetermined: tuple[str, ...]  # the labels that the data cannot determine
    at_bounds: tuple[str, ...]  # those whose maximum lies on a bound
    method: Method  # that gave the likelihood
    seed: int
    evaluations: int  # of the likelihood
    starts: tuple[Start, ...] = field(default=(), kw_only=True)  # if it had several
    surface: Surface | None = field(default=None, kw_only=True)  # which `profile` searches

    @property
    def converged(self) -> bool:
        """Whether there are no `objections`."""
        return not self.objections

    @property
    def values(self) -> np.ndarray:
        """The free numbers, in the order of `labels`."""
        return np.concatenate([np.ravel(numbers_of(value)) for value in self.params.values()])

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice the count of free numbers, less twice the log-likelihood. Lower is better."""
        return 2 * len(self.labels) - 2 * self.log_likelihood

    def profile(
        self, name: str, values: Any = None, *, level: float = 0.95, points: int = 21, executor: Any = None
    ) -> Profile:
        """The profile likelihood of one of the `labels`, with its confidence interval at this `level`.

        values    Those to hold it at. By default, so many `points` that reach beyond the interval.
        executor  A `concurrent.futures.Executor` or a Dask client, in place of this machine's cores.
        """
        if name not in self.labels:
            raise ModelError(f"a profile needs one of the free numbers {list(self.labels)}, not {name!r}")
        if not 0 < level < 1 or require_count("points", points) < FEWEST_POINTS:
            raise ModelError(f"a profile needs a level between 0 and 1, and {FEWEST_POINTS} points or more")
        if self.surface is None:
            raise ModelError("this fit has not kept its likelihood, so it cannot be profiled")
        result = profile(self, name, values, level, int(points), executor)
        if (excess := result.curve[1].max() - self.log_likelihood) > HIGHER + 4 * self.surface.noise:
            message = f"the profile is {excess:.3g} above the fit, at {name} = {result.estimate:.6g}: fit from there"
            warnings.warn(message, FitWarning, stacklevel=2)
        return result

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "NOT CONVERGED"
        lines = [f"Fit by {type(self.method).__name__}: {outcome}, log-likelihood {self.log_likelihood:.10g}"]
        for label, value, variance in zip(self.labels, self.values, np.diag(self.cov)):
            note = "at its bound" if label in self.at_bounds else f"± {np.sqrt(variance):.3g}"
            lines.append(f"  {label} = {value:.6g} {'not determined by the data' if np.isinf(variance) else note}")
        if self.starts:
            heights = sorted((start.log_likelihood for start in self.starts), reverse=True)
            lines.append(f"  {len(heights)} starts ended at " + ", ".join(f"{height:.2f}" for height in heights))
        return "\n".join([*lines, *(f"  {objection}" for objection in self.objections)])
