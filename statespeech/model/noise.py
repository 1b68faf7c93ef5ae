"""Laws for the noise on observations, which take the place of a plain `w`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from statespeech.errors import ModelError


@dataclass(frozen=True, eq=False)
class PerSample:
    """Gaussian noise of this size on each sample, whatever the spacing. (A plain `w` gives w / √frame.)

    `std` is a number, a vector or a matrix S (for the covariance S Sᵀ), and `cov` a variance, a vector of variances
    or a covariance matrix. Either may be a callable of t, and of `x`, `p` and `u` if it names them.

    Noise of size zero, or a singular covariance, makes a sample exact. Only the Kalman filters take that.
    """

    std: Any = None
    cov: Any = None

    def __post_init__(self) -> None:
        if (self.std is None) == (self.cov is None):
            raise ModelError("give PerSample either std or cov")


@dataclass(frozen=True, eq=False)
class StudentT:
    """Heavy-tailed noise, independent between channels: `scale` times Student's t with `dof` degrees of freedom.

    `scale` holds for each sample, and is a number, a vector, or a callable as for `PerSample`.
    """

    scale: Any
    dof: float = 4.0

    def __post_init__(self) -> None:
        if not 0 < self.dof < float("inf"):
            raise ModelError(f"StudentT needs a positive, finite dof, not {self.dof}")


@dataclass(frozen=True, eq=False)
class Density:
    """Any likelihood: `f(y, hx, t)` is the log density of the sample y, given hx = h(x, t).

    A row of y that is all NaN is skipped, and one that is partly NaN reaches `f`. `sample(hx, t, rng)` draws a y with
    a NumPy generator; without it `simulate` gives no y. Both may name `p` and `u`. y has as many channels as h,
    unless `channels` says otherwise.
    """

    f: Callable[..., Any]
    sample: Callable[..., Any] | None = None
    channels: int | None = None
