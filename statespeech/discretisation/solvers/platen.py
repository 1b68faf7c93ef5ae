"""Platen's explicit Runge–Kutta scheme of weak order 2 (Kloeden and Platen 1992, 15.1).

The drift takes Heun's step. Each column vⱼ of v is read again at the supporting values

    R± = X + g Δt ± vⱼ √Δt,    and for each other column k,    U± = X ± vₖ √Δt.

Their sums give the curvature of vⱼ, and their differences Milstein's term. As there, the Lévy areas are left out.
"""

from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.solvers.sparse import difference, plus, times
from statespeech.protocols import Coefficient, Solver


@dataclass(frozen=True)
class StochasticRungeKutta(Solver):
    """Weak order 2 and strong order 1 if the noise commutes, as one noise or a constant v always does."""

    def step(self, g: Coefficient, v: Coefficient, x: np.ndarray, t: float, dt: float, dV: np.ndarray) -> np.ndarray:
        slope, here, root = g(x, t), v(x, t), np.sqrt(dt)
        drifted = x + slope * dt
        result = x + here @ dV + (slope + g(drifted + here @ dV, t + dt)) * dt / 2
        for k, column in enumerate(here.T):
            above, below = v(plus(x, root, column), t), v(plus(x, -root, column), t)  # at U±
            above[:, k], below[:, k] = (v(plus(drifted, side, column), t + dt)[:, k] for side in (root, -root))  # at R±
            products = dV[k] * dV
            products[k] -= dt
            result = result + times(difference(above, here), dV / 4) + times(difference(below, here), dV / 4)
            result = result + times(difference(above, below), products / (4 * root))
        return result
