"""The local error of the default solver, from the sums that its sub-steps leave, and what `step_control` remembers."""

import math

from statespeech.kernels import Struct, Zeros, inline, inner

TOLERANCE = 0.01  # by default
STIFF = 0.42  # the `BRAKING` where rate × step is a half
# The solver's sums for each component, over sub-steps that weigh by their squared length. The first three are squared
# errors, each followed by the squares that it is an error in. Then: how far the slopes' change opposes the velocity;
# and the squares of one lane's velocity, of its change, and of the spread in velocity about it.
DRIFT, SPREAD, DIFFUSION, BRAKING, MOTION, CHANGE, WIDTH, SUMS = 0, 2, 4, 6, 7, 8, 9, 10
MOST_MOTION = 1e6  # in units of the spread
NOISELESS_MEMORY = 20.0  # how much longer errors add up, with no noise to wash them out


class Controller(Struct):
    """What is remembered from one interval to the next."""

    tolerance: float
    most_substeps: int  # that it accepts in an interval
    sums = Zeros("d + has_jumps, SUMS")  # a last row judges the rates of any jumps
    bare_motion: float  # what is taken for a state with no spread at all; zero if the model has noise
    is_pathwise: bool = False  # whether a path is judged by its own noise, and not by the others' spread
    rate: float = 0.0  # sub-steps in unit time; zero when nothing is known yet
    span: float = 0.0  # of the interval that showed it
    highest: float = 0.0  # the highest rate so far
    steady: bool = False  # never slow down


@inline
def _motion_error(controller: Controller, i: int, has_spread: bool) -> float:
    """The error over two radians of the motion, in units of the spread, which a large motion can dwarf."""
    sums = controller.sums
    if not (sums[i, DRIFT] > 0 and sums[i, MOTION] > 0):
        return 0.0
    motion = controller.bare_motion
    if has_spread:
        is_known = sums[i, WIDTH] <= 1e-18 * sums[i, MOTION]
        memory = NOISELESS_MEMORY if controller.bare_motion else 1.0
        motion = 0.0 if is_known else min(memory * math.sqrt(sums[i, MOTION] / sums[i, WIDTH]), MOST_MOTION)
    # Two measures of (rate × step)⁴. The first is too large at a jump, and the second at a turning point.
    fourth = min(16 * sums[i, DRIFT] / sums[i, DRIFT + 1], (sums[i, CHANGE] / sums[i, MOTION]) ** 2)
    return motion * fourth / 60


@inner
def estimate_error(controller: Controller) -> float:
    """How many times the sub-steps that it took the solver needed to meet the tolerance. Clears its record.

    Each error is relative within one component, so units do not matter.
    """
    sums, tolerance, worst, has_spread = controller.sums, controller.tolerance, 0.0, False
    for i in range(len(sums)):
        has_spread |= sums[i, WIDTH] > 1e-18 * sums[i, MOTION]
    for i in range(len(sums)):
        excess = _motion_error(controller, i, has_spread) / tolerance
        if excess > worst**4:
            worst = math.sqrt(math.sqrt(excess))
        if sums[i, BRAKING] > 0:  # the embedded estimate vanishes where rate × step is one, and this does not
            worst = max(worst, (sums[i, BRAKING] / sums[i, SPREAD + 1] / STIFF) ** 2)
        for kind in range(DRIFT, BRAKING, 2):
            error, size = sums[i, kind], sums[i, kind + 1]
            if error != 0:
                if kind == DIFFUSION:  # of the first order in the sub-step
                    ratio = error / size / 2 / tolerance
                else:  # of the second: (rate × step)² / 12, which is the error in a stationary variance
                    ratio = math.sqrt(math.sqrt(error / size) / 3 / tolerance)
                worst = max(worst, ratio) if ratio < math.inf else math.inf
        for kind in range(SUMS):
            sums[i, kind] = 0.0
    return worst
