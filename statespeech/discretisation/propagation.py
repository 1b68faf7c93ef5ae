"""Take a block of states through a whole planned interval: with fresh noise, or with given sums of it."""

import numpy as np

from statespeech.discretisation.brownian import begin_bridge, next_normals
from statespeech.discretisation.step_control import attempt, is_pilot
from statespeech.discretisation.transition import Transition, move
from statespeech.kernels import inline, inner, rows_of
from statespeech.kernels.blocks import copy
from statespeech.kernels.random import Normals, draw, seek

PILOT_LANES = 16


@inline
def _take_seeds(transition: Transition, z: np.ndarray, first: int, count: int) -> None:
    """The last two of an interval's first normals, which a finer plan draws again as they were."""
    if first == 0 and len(transition.seeds):
        copy(rows_of(z, transition.noises - 2, 2), transition.seeds, count)


@inner
def _cross_bridge(transition: Transition, x: np.ndarray, totals: np.ndarray, count: int, first: int, end: int) -> None:
    _take_seeds(transition, totals, first, count)
    begin_bridge(transition.bridge, totals, end - first, count)
    for substep in range(first, end):
        if transition.survived < 0:
            next_normals(transition.bridge, substep, end - substep, transition.is_random, count)
            move(transition, x, transition.bridge.normals, count, substep, 1)


@inline
def propagate(transition: Transition, x: np.ndarray, source: Normals, count: int) -> None:
    """Take x through the planned interval with noise from the source."""
    done = 0
    while done < transition.substeps and transition.survived < 0:
        if transition.splits > 1:
            steps = transition.splits
            _cross_bridge(transition, x, draw(source, transition.noises, count), count, done, done + steps)
        else:
            steps = min(transition.steps_per_call, transition.substeps - done)
            z = draw(source, steps * transition.noises, count)
            _take_seeds(transition, z, done, count)
            move(transition, x, z, count, done, steps)
        done += steps


@inline
def count_pieces(transition: Transition, most: int) -> int:
    return min(transition.substeps // transition.splits, most)


@inner
def follow(transition: Transition, x: np.ndarray, controls: np.ndarray, pieces: int, count: int) -> None:
    """Take x through the planned interval, given the sums of its noise over each piece, as standard normals."""
    noises, unsplit = transition.noises, transition.substeps // transition.splits
    for piece in range(pieces):
        first = piece * unsplit // pieces * transition.splits
        end = (piece + 1) * unsplit // pieces * transition.splits
        if end - first == 1:
            _take_seeds(transition, controls, first, count)
            move(transition, x, rows_of(controls, piece * noises, noises), count, first, 1)
        else:
            _cross_bridge(transition, x, rows_of(controls, piece * noises, noises), count, first, end)


@inline
def sample(transition: Transition, x: np.ndarray, source: Normals, count: int, backup: np.ndarray) -> bool:
    """`propagate`, repeated until the sub-steps are fine enough for this block. Returns False if they cannot be."""
    position = source.position
    while attempt(transition, x, backup, count):
        if transition.splits > 1:  # the rejected noise is drawn again, and refined
            seek(source, source.step, source.stream, position)
        position = source.position
        propagate(transition, x, source, min(count, PILOT_LANES) if is_pilot(transition) else count)
    return not transition.has_underflowed
