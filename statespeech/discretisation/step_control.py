"""Error control for the default solver: accept or reject an interval's sub-steps, and choose the next one's.

This is the usual integral controller (Hairer, Nørsett and Wanner 1993, II.4), over an interval's equal sub-steps.
"""

import math

from statespeech.kernels.jit import inline, inner
from statespeech.kernels.structs import Matrix, Struct, struct, unset

TOLERANCE = 0.01  # by default
SAFETY = 0.7  # the share of the longest acceptable sub-step that is aimed at
MOST_GROWTH, MOST_SHRINKAGE = 1.03, 8.0  # of the sub-step; a quiet interval says little about the next
MOST_SUBSTEPS = 2**22  # in one interval
STIFF = 0.42  # the `BRAKING` where rate × step is a half
# The solver's sums for each component. The first three are squared errors, each followed by the squares that it is an
# error in. The last is how far the slopes' change opposes the velocity.
DRIFT, SPREAD, DIFFUSION, BRAKING, SUMS = 0, 2, 4, 6, 7


@struct
class Controller(Struct):
    """What is remembered from one interval to the next."""

    tolerance: float
    most_substeps: int  # that it accepts in an interval
    sums: Matrix
    rate: float = unset()  # sub-steps in unit time; zero when nothing is known yet
    span: float = unset()  # of the interval that showed it
    highest: float = unset()  # the highest rate so far
    steady: bool = unset()  # never slow down


@inner
def estimate_error(controller: Controller) -> float:
    """How many times the sub-steps that it took the solver needed to meet the tolerance. Clears its record.

    Each error is relative within one component, so units do not matter.
    """
    sums, worst = controller.sums, 0.0
    for i in range(len(sums)):
        if sums[i, BRAKING] > 0:  # the embedded estimate vanishes where rate × step is one, and this does not
            worst = max(worst, (sums[i, BRAKING] / sums[i, SPREAD + 1] / STIFF) ** 2)
        sums[i, BRAKING] = 0.0
        for kind in range(DRIFT, BRAKING, 2):
            error, size = sums[i, kind], sums[i, kind + 1]
            sums[i, kind] = sums[i, kind + 1] = 0.0
            if error != 0:
                if kind == DIFFUSION:  # of the first order in the sub-step
                    ratio = error / size / 2 / controller.tolerance
                else:  # of the second: (rate × step)² / 12, which is the error in a stationary variance
                    ratio = math.sqrt(math.sqrt(error / size) / 3 / controller.tolerance)
                worst = max(worst, ratio) if ratio < math.inf else math.inf
    return worst


@inline
def accept(controller: Controller, ratio: float, substeps: float, span: float) -> None:
    slowest = controller.rate if controller.steady else controller.rate / MOST_GROWTH
    controller.rate = max(ratio / SAFETY * substeps / span, slowest, 1e-3 / span)
    controller.span, controller.highest = span, max(controller.highest, controller.rate)


@inline
def refinement(ratio: float) -> float:
    """How many times as many sub-steps to try after a rejection."""
    return min(ratio / SAFETY, MOST_SHRINKAGE)
