"""What `fit` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.model.model import Model
from statespeech.protocols import Method


class FitWarning(UserWarning):
    """A fit has not converged, or the data cannot determine one of its parameters."""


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

    @property
    def converged(self) -> bool:
        """Whether there are no `objections`."""
        return not self.objections

    def __repr__(self) -> str:
        outcome = "converged" if self.converged else "NOT CONVERGED"
        lines = [f"Fit by {type(self.method).__name__}: {outcome}, log-likelihood {self.log_likelihood:.10g}"]
        values = np.concatenate([np.ravel(value) for value in self.params.values()])
        for label, value, variance in zip(self.labels, values, np.diag(self.cov)):
            note = "at its bound" if label in self.at_bounds else f"± {np.sqrt(variance):.3g}"
            lines.append(f"  {label} = {value:.6g} {'not determined by the data' if np.isinf(variance) else note}")
        return "\n".join([*lines, *(f"  {objection}" for objection in self.objections)])
