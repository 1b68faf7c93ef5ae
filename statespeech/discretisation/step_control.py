"""The step-size controller of the default solver: accept or reject an interval's sub-steps, and choose the next one's.

It is the usual integral controller (Hairer, Nørsett and Wanner 1993, II.4), over an interval's equal sub-steps. Every
method crosses an interval in the same way:

    while attempt(transition, x, backup, count):
        ...  # move x through the planned sub-steps
    if transition.has_underflowed: ...
"""

import math

import numpy as np

from statespeech.discretisation.local_error import estimate_error
from statespeech.discretisation.transition import MOST_SUBSTEPS, UNSTABLE, Transition, plan, plan_at_least
from statespeech.kernels import inline, inner
from statespeech.kernels.blocks import copy

SAFETY = 0.7  # the share of the longest acceptable sub-step that is aimed at
MOST_GROWTH, MOST_SHRINKAGE = 1.03, 8.0  # of the sub-step; a quiet interval says little about the next


@inline
def error_ratio(transition: Transition) -> float:
    """The `estimate_error` of the block just moved: infinite if it blew up, and NaN if finer steps would not help.

    Asking clears the solver's record, ready for the next block.
    """
    ratio = estimate_error(transition.controller) if transition.adaptive else 0.0
    survived, transition.survived = transition.survived, -1
    return ratio if survived < 0 else math.inf if survived < UNSTABLE else math.nan


@inline
def is_pilot(transition: Transition) -> bool:
    """Whether the paths that are about to be drawn serve only to find the sub-steps, as nothing is known of them."""
    return transition.adaptive and transition.controller.rate == 0 and transition.substeps > 0


@inner
def _is_rejected(transition: Transition, ratio: float) -> bool:
    """Judge an attempt by its `error_ratio`, and if it is to be repeated, plan that.

    To draw fresh noise for a rejected path would favour quiet paths. So its noise is kept, and each sub-step is split
    along a Brownian bridge (Gaines and Lyons 1997). A pilot is repeated with fresh noise, whatever it showed.
    """
    controller, span = transition.controller, transition.span
    substeps = transition.base * transition.splits
    was_pilot = transition.is_random and is_pilot(transition)
    if substeps == 0:
        return False
    if substeps > controller.most_substeps or math.isnan(ratio) or (ratio > 1 and substeps >= MOST_SUBSTEPS):
        transition.has_underflowed = True
        return False
    if ratio <= 1:
        slowest = controller.rate if controller.steady else controller.rate / MOST_GROWTH
        controller.rate = max(ratio / SAFETY * substeps / span, slowest, 1e-3 / span)
        controller.highest = max(controller.highest, controller.rate)
        controller.span = span
        if was_pilot:
            plan_at_least(transition, min(span * controller.rate, MOST_SUBSTEPS))
        return was_pilot
    refinement = min(ratio / SAFETY, MOST_SHRINKAGE)
    if transition.is_random and not was_pilot:
        plan(transition, transition.base, transition.splits * math.ceil(refinement))
    else:
        plan(transition, math.ceil(min(substeps * refinement, MOST_SUBSTEPS)), 1)
    return True


@inline
def next_attempt(transition: Transition, ratio: float) -> bool:
    """Whether to cross the interval: always at first, and again if the last attempt's `error_ratio` rejects it.

    Afterwards `has_underflowed` tells if no sub-steps were short enough.
    """
    if transition.is_attempting:
        transition.is_attempting = transition.adaptive and _is_rejected(transition, ratio)
    else:
        transition.is_attempting = True
        transition.has_underflowed = False
    return transition.is_attempting


@inline
def attempt(transition: Transition, x: np.ndarray, backup: np.ndarray, count: int) -> bool:
    """`next_attempt` for one block, which is put back as it was before each repeat."""
    is_repeat = transition.is_attempting
    if not next_attempt(transition, error_ratio(transition) if is_repeat and transition.adaptive else 0.0):
        return False
    if is_repeat:
        copy(backup, x, count)
    elif transition.adaptive:
        copy(x, backup, count)
    return True
