"""What the verbs return. Arrays are (..., time, component), in float64."""

from dataclasses import dataclass
from typing import Any

import numpy as np


def _noise_line(noise: np.ndarray | None) -> list[str]:
    return [] if noise is None else [f"  noise per sample: {np.array2string(noise, precision=4, threshold=8)}"]


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """Simulated states `x` (T, d) and observations `y` (T, m), with a first axis for paths if there are many."""

    t: np.ndarray
    x: np.ndarray
    y: Any  # None for a Density with no `sample`
    seed: int
    noise_per_sample: np.ndarray | None
    regimes: Any = None  # (T,), if the model has them

    def __repr__(self) -> str:
        heading = f"Trajectories: x {self.x.shape}, y {None if self.y is None else self.y.shape}, seed {self.seed}"
        return "\n".join([heading, *_noise_line(self.noise_per_sample)])


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The law of the state at each time, given the samples up to it (`filter`) or all of them (`smooth`).

    Fields that the method does not give, or that were not kept, are None.
    """

    t: np.ndarray
    method: Any
    seed: int
    noise_per_sample: np.ndarray | None
    mean: np.ndarray  # (T, d)
    std: np.ndarray  # (T, d)
    cov: Any  # (T, d, d)
    log_likelihoods: np.ndarray  # (T,): of each sample given the earlier ones
    innovations: np.ndarray  # (T, m): y minus its prediction from the earlier samples; NaN where y is
    whitened_innovations: Any  # (T, m): independent standard normals, if the model is right
    ess: Any = None  # (T,): the particles' effective sample size
    particles: Any = None  # (T, count, d)
    weights: Any = None  # (T, count), summing to one
    log_mass: Any = None  # (T,): Zakai's log π̄(1), the running likelihood ratio against pure noise
    predictor: Any = None  # (T, d): how far the dynamics moved the mean over each interval
    corrector: Any = None  # (T, d): how far each sample then moved it
    regime_probabilities: Any = None  # (T, K)
    best_regimes: Any = None  # (T,): the most probable sequence, from `smooth`
    cost: Any = None  # analysis-by-synthesis: Richards' eq. 1 at `mean`
    converged: bool | None = None

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    def __repr__(self) -> str:
        lines = [f"Posterior of {self.mean.shape[1]} states at {len(self.t)} times, by {type(self.method).__name__}"]
        lines += [f"  log-likelihood: {self.log_likelihood:.10g}", *_noise_line(self.noise_per_sample)]
        if self.ess is not None:
            lines.append(f"  effective sample size: median {np.median(self.ess):.0f}, least {self.ess.min():.0f}")
        if self.cost is not None:
            lines.append(
                f"  cost: {self.cost:.10g}" + ("" if self.converged else ", still falling: allow more iterations")
            )
        return "\n".join(lines)
