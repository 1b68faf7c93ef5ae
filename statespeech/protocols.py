"""What users subclass to add a method, a proposal or a solver from outside the package. All is plain NumPy.

Shapes: d states, r noises, n particles, and m channels that were observed at this sample.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np


class Step(Protocol):
    """The model over one interval between samples, discretised by the run's solver, and the sample at its end.

    Channels that are missing from the sample are left out of `y`, `h` and `noise_cov`.
    """

    t: float
    """The sample's time."""
    dt: float
    """The length of the interval, which is zero at the first sample and at a repeated time."""
    y: np.ndarray
    """The sample, (m,)."""
    rng: np.random.Generator
    """Random numbers that obey the run's `seed`."""

    def propagate(self, x: np.ndarray) -> np.ndarray:
        """A draw of the state at t from each of the states x (n, d) at t - dt."""

    def linearise_transition(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the state x (d,) at t - dt: the noiseless state at t, its Jacobian F, and the noise's covariance Q."""

    def h(self, x: np.ndarray) -> np.ndarray:
        """h at each of the states x (n, d), as (n, m). An angle's values are kept together, and near to y."""

    def linearise_h(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h at the state x (d,), and its Jacobian H (m, d)."""

    @property
    def noise_cov(self) -> np.ndarray:
        """R (m, m), the covariance of the sample's noise. Only Gaussian noise that is free of the state has one."""

    def noise_cov_at(self, x: np.ndarray) -> np.ndarray:
        """R (m, m) at the state x (d,), for any Gaussian noise."""

    def log_likelihood(self, x: np.ndarray) -> np.ndarray:
        """log p(y | x) for each of the states x (n, d), under any `w`."""


class Method:
    """A way to estimate the state, which `filter`, `forward`, `Online` and `fit` take.

    A new filter defines the four functions below. `law` is whatever it knows of the state, such as a tuple of arrays.
    Keep only settings on `self`. The built-in methods replace the four with compiled loops.
    """

    is_gaussian = False
    """Whether the moments tell the whole law. Only then do results have quantiles, densities and expectations."""

    def initialise(self, start: Any, rng: np.random.Generator) -> Any:
        """The law at the first time. `start` is the model's `x0`, with `mean`, `cov` and `sample(n, rng)`."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialise")

    def predict(self, law: Any, step: Step) -> Any:
        """The law at the end of an interval. It is not called for the first sample, or for a repeated time."""
        raise NotImplementedError(f"{type(self).__name__} does not define predict")

    def update(self, law: Any, step: Step) -> tuple[Any, float]:
        """The law given the sample too, and log p(sample | earlier samples). It is not called for a missing one."""
        raise NotImplementedError(f"{type(self).__name__} does not define update")

    def moments(self, law: Any) -> tuple[np.ndarray, np.ndarray]:
        """The law's mean (d,) and covariance (d, d)."""
        raise NotImplementedError(f"{type(self).__name__} does not define moments")


class Proposal:
    """An importance density q(x' | x, y), which the particle filters take as `proposal`."""

    def propose(self, x: np.ndarray, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """A draw x' (n, d) from q for each particle x (n, d), and log p(x' | x) - log q(x' | x, y), (n,).

        The filter passes a block of its particles at a time, and multiplies in the likelihood p(y | x').
        It does not ask at the first sample, at a repeated time, or at a missing sample.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define propose")


type Coefficient = Callable[[np.ndarray, float], np.ndarray]


class Solver:
    """A one-step scheme for dX = g dt + v dV, which every verb takes as `solver`, together with `step`."""

    def step(self, g: Coefficient, v: Coefficient, x: np.ndarray, t: float, dt: float, dV: np.ndarray) -> np.ndarray:
        """The state (d,) at t + dt, from x at t and the Wiener increment dV (r,), which is N(0, dt I).

        g(x, t) gives (d,), and v(x, t) gives (d, r). It is traced and compiled like a model's own functions.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define step")
