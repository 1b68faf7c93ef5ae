"""Liu and West's (2001) kernel, which parts the copies that resampling makes of a constant.

    θ ← a θ + (1 - a) mean + √(1 - a²) S z,    a = (3 δ - 1) / (2 δ),

where S Sᵀ is the particles' covariance of θ and δ a discount. It keeps that mean and covariance, and blurs the rest.
A constant that the blur takes outside its start's support is reflected back in.
"""

import math
from collections.abc import Sequence

import numpy as np

from statespeech.kernels import LANES, Integers, Matrix, Struct, Vector, inner, struct
from statespeech.kernels._numba.simd import load, store, where
from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.random import Normals, draw
from statespeech.kernels.weighted import Moments
from statespeech.model.traced.couplings import unchanging
from statespeech.model.traced.equations import Equations


@struct
class Kernel(Struct):
    states: Integers  # those that it moves
    shrinkage: float  # a
    factor: Matrix
    is_constant: Integers  # of each of them; the others move with the model
    bounds: Matrix  # (2, states)
    means: Vector  # of each state's law at the last sample
    variances: Vector
    seen: Vector  # the Monte Carlo variance of its mean that the particles then showed
    hidden: Matrix  # (states, 3): the covariance that blurs have hidden, of the mean's error and the log variance's


def kernel(equations: Equations, states: Sequence[int], discount: float) -> Kernel:
    moved, count = np.array(states, np.int64), len(states)
    is_constant, bounds = np.zeros(0, bool), np.zeros((2, 0))
    if count:
        is_constant = equations.derived(unchanging)[moved]
        bounds = np.where(is_constant, equations.start.support()[:, moved], [[-math.inf], [math.inf]])
    return Kernel(
        states=moved,
        shrinkage=(3 * discount - 1) / (2 * discount),
        factor=np.zeros((count, count)),
        is_constant=is_constant.astype(np.int64),
        bounds=np.array(bounds, order="C"),
        **{name: np.zeros(count) for name in ("means", "variances", "seen")},
        hidden=np.zeros((count, 3)),
    )


@inner
def regularise(kernel: Kernel, law: Moments, x: np.ndarray, source: Normals, count: int) -> None:
    states, factor, a = kernel.states, kernel.factor, kernel.shrinkage
    for i in range(len(states)):
        for j in range(len(states)):
            factor[i, j] = (1 - a * a) * law.cov[states[i], states[j]]
    cholesky(factor, factor)
    z = draw(source, len(states), count)
    for i in range(len(states)):
        for lane in range(0, count, LANES):
            value = a * load(x, states[i], lane) + (1 - a) * law.mean[states[i]]
            for j in range(i + 1):
                value += factor[i, j] * load(z, j, lane)
            low, high = kernel.bounds[0, i], kernel.bounds[1, i]
            value = where(value < low, 2 * low - value, where(value > high, 2 * high - value, value))
            store(x, states[i], lane, where((low <= value) & (value <= high), value, load(x, states[i], lane)))


@inner
def add_hidden_error(kernel: Kernel, law: Moments, was_blurred: bool, errors: np.ndarray) -> None:
    """A blur makes relatives less alike, but leaves their errors in the law, which is taken as Gaussian here.

    Later samples shrink those with the variance. Each time they move the mean, the variance's error enters that move.
    """
    hidden = kernel.hidden
    for k, state in enumerate(kernel.states):
        variance, before, move = law.cov[state, state], kernel.variances[k], law.mean[state] - kernel.means[k]
        if before > 0 and kernel.is_constant[k]:
            lost, kept = was_blurred * (1 - kernel.shrinkage**2) * kernel.seen[k], (variance / before) ** 2
            relative = hidden[k, 2] + 2 * lost / before
            hidden[k, 0] = kept * (hidden[k, 0] + lost + 2 * move * hidden[k, 1] + move**2 * relative)
            hidden[k, 1], hidden[k, 2] = kept * (hidden[k, 1] + move * relative), kept * relative
        kernel.means[k], kernel.variances[k], kernel.seen[k] = law.mean[state], variance, errors[state] ** 2
    for i in range(len(errors)):
        added = 0.0
        for k, state in enumerate(kernel.states):
            if kernel.variances[k] > 0:
                added = max(added, (law.cov[i, state] / kernel.variances[k]) ** 2 * hidden[k, 0])
        errors[i] = math.sqrt(errors[i] ** 2 + added)
