"""How each interval was cut into sub-steps, kept so that a path can be taken again with other noise.

That noise is standard normals: the scaled sums of the Wiener increments over a few pieces of the interval.
"""

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.discretisation.propagation import follow
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import Transition, begin_interval, plan
from statespeech.kernels import inline, inner
from statespeech.model.series import Chunk

BASE, SPLITS, PIECES, PLAN = range(4)  # the numbers in a plan, and how many they are


def most_pieces(problem: Problem) -> int:
    return min(problem.steps_per_call(32), 4)


def most_noises(problem: Problem) -> int:
    return most_pieces(problem) * problem.noises


@inline
def save_plan(plans: np.ndarray, at: int, transition: Transition, pieces: int) -> None:
    plans[PLAN * at + BASE] = transition.base
    plans[PLAN * at + SPLITS] = transition.splits
    plans[PLAN * at + PIECES] = pieces


@inner
def replay(
    transition: Transition, chunk: Chunk, row: int, saved: np.ndarray, x: np.ndarray, noise: np.ndarray, count: int
) -> None:
    """Take x through the interval that ends at this row, by the first of the `saved` plans."""
    begin_interval(transition, chunk, row)
    plan(transition, saved[BASE], saved[SPLITS])
    follow(transition, x, noise, saved[PIECES], count)
    error_ratio(transition)  # the filter has settled the sub-steps, so this only clears the record
