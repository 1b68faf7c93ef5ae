"""The linearly implicit Euler–Maruyama scheme: one Newton step on X' = X + g(X', t + Δt) Δt + v(X, t) ΔV.

(I - J Δt) (X' - X) = g(X, t + Δt) Δt + v(X, t) ΔV,    J = ∂g/∂x.
"""

from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.solvers.sparse import difference, solve
from statespeech.protocols import Coefficient, Solver

NUDGE = 1e-5  # relative, for a central difference


@dataclass(frozen=True)
class ImplicitEuler(Solver):
    """Stable at any step for a stiff drift. Weak order 1; strong order 1 for a constant v, and ½ otherwise.

    Like any such scheme, it gives too little spread to a component that relaxes within one step.
    """

    def step(self, g: Coefficient, v: Coefficient, x: np.ndarray, t: float, dt: float, dV: np.ndarray) -> np.ndarray:
        change, columns = g(x, t + dt) * dt + v(x, t) @ dV, []
        for i in range(len(x)):
            nudge = NUDGE * np.where(x[i] == 0, abs(change[i]) + 1e-100, abs(x[i]))
            above, below = x.copy(), x.copy()
            above[i], below[i] = x[i] + nudge, x[i] - nudge
            slopes = difference(g(above, t + dt), g(below, t + dt))
            columns.append([float(i == j) - slope * (dt / (2 * nudge)) for j, slope in enumerate(slopes)])
        return x + solve([list(row) for row in zip(*columns)], list(change))
