"""Milstein's scheme. With vⱼ for the columns of v, and Lⱼ for the derivative along vⱼ:

    X(t + Δt) = X + g Δt + v ΔV + ½ Σⱼₖ Lⱼ vₖ (ΔVⱼ ΔVₖ - δⱼₖ Δt).

That leaves out the Lévy areas, which cancel if the noise commutes: Lⱼ vₖ = Lₖ vⱼ (Kloeden and Platen 1992, 10.3).
"""

from dataclasses import dataclass

import numpy as np

from statespeech.discretisation.solvers.sparse import difference, plus, times
from statespeech.protocols import Coefficient, Solver

NUDGE = 1e-4  # of a sub-step's noise, for a central difference


@dataclass(frozen=True)
class Milstein(Solver):
    """Strong order 1 if the noise commutes, as one noise always does, and ½ otherwise. Weak order 1."""

    def step(self, g: Coefficient, v: Coefficient, x: np.ndarray, t: float, dt: float, dV: np.ndarray) -> np.ndarray:
        result, nudge = x + v(x, t) @ dV + g(x, t) * dt, NUDGE * np.sqrt(dt)
        for j, column in enumerate(v(x, t).T):
            change = difference(v(plus(x, nudge, column), t), v(plus(x, -nudge, column), t))  # 2 nudge Lⱼ v
            products = dV[j] * dV
            products[j] -= dt
            result = result + times(change, products / (4 * nudge))
        return result
