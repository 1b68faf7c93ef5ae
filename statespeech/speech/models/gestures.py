"""The gesture model that synthesis, feedback, recognition and decoding share.

Each coordinate x is pulled toward its target by a critically damped spring of natural frequency ω, and diffuses:

    dx = ẋ dt,    dẋ = (ω² (target − x) − 2ω ẋ) dt + 2 ω^(3/2) spread dV.

With a steady target, x then wanders about it with standard deviation `spread`.
"""

import numpy as np

STIFFNESS = 60.0  # ω in rad/s: a movement is 95% done after 80 ms
HALFWAY = 1.678  # ωt at which a movement from rest is half done


def drift(x: np.ndarray, target: np.ndarray, stiffness: float) -> np.ndarray:
    """The drift (2n,) of n positions and their velocities, which lead the state x, toward the target (n,)."""
    position, velocity = x[: len(target)], x[len(target) : 2 * len(target)]
    return np.concatenate([velocity, stiffness**2 * (target - position) - 2 * stiffness * velocity])


def diffusion(spread: np.ndarray, stiffness: float) -> np.ndarray:
    """The diagonal (2n,) of v that keeps n positions within `spread` (n,) of their targets."""
    return np.concatenate([np.zeros_like(spread), 2 * stiffness**1.5 * spread])


def stationary_std(spread: np.ndarray, stiffness: float) -> np.ndarray:
    """The standard deviations (2n,) of the positions and velocities about a steady target."""
    return np.concatenate([spread, stiffness * spread])
