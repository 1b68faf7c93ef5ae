"""For block sampling (Doucet, Briers and Sénécal 2006): the latest samples, and the particles from before them.

After a gap, or from a vague start, the law is too diffuse for one step's noise to bring it to a precise sample. All of
the window's steps are then proposed anew. The particles in between are dropped, so the likelihood stays unbiased only
if they have no say in that.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Matrices, Matrix, Struct, Zeros, inline
from statespeech.methods.particle.plans import PLAN, most_noises
from statespeech.model.series import Chunk
from statespeech.model.traced.couplings import couplings

MOST_ROWS, MOST_NOISES, MOST_RESIDUALS = 128, 256, 64


class Window(Struct):
    samples: Chunk  # with room for the most rows
    plans = Zeros("PLAN * room", int)
    noises_before = Zeros("room + 1", int)  # how many normals drive the rows before each
    residuals_before = Zeros("room + 1", int)
    most_noises: int
    most_residuals: int
    has_constants: bool  # which no step renews, so that it stays open while it has room
    x: Matrices  # the particles from before it, which threads share
    weights: Matrix
    mean = Zeros("d")
    cov = Block("d, d")
    rows: int = 0  # including the current sample
    redrawn: int = 0  # how many rows it had when the particles last came straight from x
    is_open: bool = False  # whether x is saved
    is_diffuse: bool = False  # whether the last sample left the law much wider than one step's noise
    log_likelihood: float = 0.0  # of its rows before the current one


def window(problem: Problem, x: np.ndarray, weights: np.ndarray) -> Window:
    """With no blocks in x, it never opens, and has room for only the current sample."""
    rows = MOST_ROWS if len(x) else 1
    noises = max(most_noises(problem), problem.size)
    return Window(
        dict(d=problem.size, room=rows, PLAN=PLAN),
        samples=Chunk(T=rows, m=problem.channels, k=problem.equations.inputs),
        most_noises=min(rows * noises, max(MOST_NOISES, 3 * noises)),
        most_residuals=min(rows * problem.channels, max(MOST_RESIDUALS, 3 * problem.channels)),
        has_constants=bool(problem.equations.derived(couplings).constants),
        x=x,
        weights=weights,
    )


@inline
def has_room(window: Window, noises: int, residuals: int) -> bool:
    return (
        window.rows < len(window.samples.t)
        and window.noises_before[window.rows] + noises <= window.most_noises
        and window.residuals_before[window.rows] + residuals <= window.most_residuals
    )


@inline
def close(window: Window) -> None:
    window.rows = 0
    window.is_open = window.is_diffuse = False
    window.log_likelihood = 0.0


@inline
def may_block_sample(window: Window, y: np.ndarray) -> bool:
    """Whether the next sample follows a diffuse law or a gap."""
    for channel in range(len(y)):
        if not math.isnan(y[channel]) and (window.is_diffuse or math.isnan(window.samples.y[window.rows - 1, channel])):
            return True
    return False
