"""How articulators follow their targets. Each is an Ornstein–Uhlenbeck process with its own fixed diffusion σ:

    dX = k (target - X) dt + σ dV,    k = σ² / (2 spread²).

A held target is then kept to within `spread`, and the more exact a target is, the faster it is reached.
"""

import numpy as np

from statespeech.kernels import kernel
from statespeech.speech.articulation.articulators import RANGE, SECONDS

DIFFUSION = RANGE * np.sqrt(2 / SECONDS)  # σ


def drift(x: np.ndarray, target: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(11,), for a posture and the target's mean and spread."""
    return DIFFUSION**2 / 2 / spread**2 * (target - x)


@kernel
def anticipate(target: np.ndarray, spread: np.ndarray, step: float) -> None:
    """Change targets (T, 11), `step` seconds apart, into those that also prepare for the ones to come.

    The lips round before /u/ if no sound between needs them, as they stay rounded after it. That is the least effort
    that meets every target: linear-quadratic tracking, whose Riccati equation runs backward in time,

        -dk̃/dt = k² - k̃²,    -d(k̃ ã)/dt = k² a - k̃² ã,

    from each sound's own rate k and target a to the planned ones. With the plan, movements look alike in reverse.
    """
    pull = DIFFUSION**2 / 2
    planned = pull / spread[-1] ** 2
    for t in range(len(target) - 2, -1, -1):
        for i in range(len(pull)):
            own, later = pull[i] / spread[t, i] ** 2, planned[i]
            sech = 1 / np.sqrt(1 + (own * step) ** 2)  # near enough those of k·step, and their squares add up to one
            tanh = own * step * sech
            planned[i] = own * (later + own * tanh) / (own + later * tanh)
            target[t, i] += (target[t + 1, i] - target[t, i]) * later * sech / (later + own * tanh)
            spread[t, i] = np.sqrt(pull[i] / planned[i])
