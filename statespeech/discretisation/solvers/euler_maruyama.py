"""The Euler–Maruyama scheme for Ramsay's eq. 3, dX = g(X, t) dt + v(X, t) dV:

    X(t + Δt) = X + g(X, t) Δt + v(X, t) ΔV,    ΔV ~ N(0, Δt I).

It has strong order ½ and weak order 1 (Kloeden and Platen 1992). `fixed_step` traces and compiles it.
"""

from dataclasses import dataclass

import numpy as np

from statespeech.protocols import Coefficient, Solver


@dataclass(frozen=True)
class EulerMaruyama(Solver):
    """The scheme that `step=` selects, unless a `solver` is given."""

    def step(self, g: Coefficient, v: Coefficient, x: np.ndarray, t: float, dt: float, dV: np.ndarray) -> np.ndarray:
        return x + v(x, t) @ dV + g(x, t) * dt
