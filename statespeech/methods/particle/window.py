"""The latest samples, and the particles from before them, kept so that a block of steps can be drawn again.

After a gap, or from a vague start, the particles are too wide for one step's noise to bring them to a precise sample.
The whole stretch is then proposed anew from an earlier cloud, the anchor (Doucet, Briers and Sénécal 2006). The
particles in between are dropped, so the likelihood stays unbiased only if they have no say in that.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Integers, Matrices, Matrix, Struct, Vector, block, inline, inner, struct, unset
from statespeech.model.series import Chunk, Series, copy_sample
from statespeech.model.traced.couplings import couplings

MOST_ROWS, MOST_CONTROLS, MOST_RESIDUALS = 128, 256, 64
BASE, SPLITS, PIECES, CONTROLS, RESIDUALS = range(5)  # of a row's plan; the last two count those of earlier rows


@struct
class Window(Struct):
    samples: Chunk  # with room for the most rows
    plans: Integers  # five numbers for each row, and for the one after the last
    most_controls: int
    most_residuals: int
    has_constants: bool  # which no step renews, so that it stays open while it has room
    x: Matrices  # the anchor's blocks, which threads share
    weights: Matrix
    mean: Vector
    cov: Matrix
    rows: int = unset()  # including the current sample
    drawn: int = unset()  # how many rows it had when the particles last came straight from the anchor
    is_open: bool = unset()  # whether the anchor is saved
    is_fragile: bool = unset()  # whether the last sample left the law much wider than one step's noise
    log_likelihood: float = unset()  # of its rows before the current one


def most_pieces(problem: Problem) -> int:
    """Into which an interval's noise is cut, each with its own controls."""
    return min(problem.steps_per_call(32), 4)


def window(problem: Problem, x: np.ndarray, weights: np.ndarray) -> Window:
    """With no blocks in x, it never opens."""
    size, channels, rows = problem.size, problem.channels, MOST_ROWS if len(x) else 1
    room = Series(np.zeros(rows), np.zeros((rows, channels)), np.zeros((rows, problem.equations.inputs)))
    samples, one_row = room.chunk(0, 1), max(most_pieces(problem) * problem.noises, size)
    samples.t, samples.y, samples.inputs, samples.inputs_before = room.t, room.y, room.inputs, room.inputs[0].copy()
    return Window(
        samples=samples,
        plans=np.zeros(5 * (rows + 1), np.int64),
        most_controls=max(min(MOST_CONTROLS, rows * one_row), min(rows, 3) * one_row),
        most_residuals=max(min(MOST_RESIDUALS, rows * channels), min(rows, 3) * channels),
        has_constants=bool(problem.equations.derived(couplings).constants),
        x=x,
        weights=weights,
        mean=np.zeros(size),
        cov=block(size, size),
    )


@inline
def plan_of(window: Window, row: int, part: int) -> int:
    return window.plans[5 * row + part]


@inline
def has_room(window: Window, controls: int, residuals: int) -> bool:
    return (
        window.rows < len(window.samples.t)
        and plan_of(window, window.rows, CONTROLS) + controls <= window.most_controls
        and plan_of(window, window.rows, RESIDUALS) + residuals <= window.most_residuals
    )


@inline
def close(window: Window) -> None:
    window.rows, window.is_open, window.is_fragile, window.log_likelihood = 0, False, False, 0.0


@inner
def add_row(window: Window, chunk: Chunk, row: int) -> None:
    copy_sample(chunk, row, window.samples, window.rows)
    window.rows += 1


@inner
def plan_row(window: Window, transition: Transition, pieces: int, controls: int, residuals: int) -> None:
    """Note the last row's sub-steps, and how many controls and residuals it has."""
    plans, at = window.plans, 5 * (window.rows - 1)
    plans[at + BASE], plans[at + SPLITS], plans[at + PIECES] = transition.base, transition.splits, pieces
    plans[at + 5 + CONTROLS] = plans[at + CONTROLS] + controls
    plans[at + 5 + RESIDUALS] = plans[at + RESIDUALS] + residuals


@inline
def may_look_back(window: Window, y: np.ndarray) -> bool:
    """Whether a sample that is about to be added might need more than one step: that shows in the data alone."""
    for channel in range(len(y) if window.is_open else 0):
        if not math.isnan(y[channel]) and (window.is_fragile or math.isnan(window.samples.y[window.rows - 1, channel])):
            return True
    return False
