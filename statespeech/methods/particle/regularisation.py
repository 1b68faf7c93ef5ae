"""Liu and West's (2001) kernel, which parts the copies that resampling makes of a constant.

    θ ← a θ + (1 - a) mean + √(1 - a²) S z,    a = (3 δ - 1) / (2 δ),

where S Sᵀ is the particles' covariance of θ and δ a discount. It keeps that mean and covariance, and blurs the rest.
"""

from collections.abc import Sequence

import numpy as np

from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.jit import inner
from statespeech.kernels.random import Normals, draw
from statespeech.kernels.simd import LANES, load, store
from statespeech.kernels.structs import Integers, Matrix, Struct, struct
from statespeech.kernels.weighted import Moments


@struct
class Kernel(Struct):
    states: Integers  # those that it moves
    shrinkage: float  # a
    factor: Matrix


def kernel(states: Sequence[int], discount: float) -> Kernel:
    shrinkage, factor = (3 * discount - 1) / (2 * discount), np.zeros((len(states), len(states)))
    return Kernel(states=np.array(states, np.int64), shrinkage=shrinkage, factor=factor)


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
            store(x, states[i], lane, value)
