"""Liu and West's (2001) kernel jitter, which parts the copies that resampling makes of a constant.

    θ ← a θ + (1 - a) mean + √(1 - a²) S z,    a = (3 δ - 1) / (2 δ),

where S Sᵀ is the particles' covariance of θ and δ a discount. It keeps that mean and covariance. A constant that
leaves its start's support is reflected back in.
"""

import math
from collections.abc import Sequence

import numpy as np

from statespeech.kernels import Block, Integers, Struct, Zeros, inner, rows_of
from statespeech.kernels.blocks import add_product, add_scaled, fill
from statespeech.kernels.elementwise import reflect
from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.random import Normals, draw
from statespeech.kernels.weighted import Moments
from statespeech.model.traced.couplings import unchanging
from statespeech.model.traced.equations import Equations


class Jitter(Struct):
    states: Integers  # those that it moves
    shrinkage: float  # a
    factor = Zeros("n, n")
    jittered = Block("n, lanes")
    is_constant = Zeros("n", int)  # the others move with the model
    bounds = Zeros("2, n")
    means = Zeros("n")  # of each state's law at the last sample
    variances = Zeros("n")
    seen = Zeros("n")  # the Monte Carlo variance of its mean that the particles then showed
    hidden = Zeros("n, 3")  # the covariance that jitter has hidden, of the mean's error and the log variance's


def jitter(equations: Equations, states: Sequence[int], discount: float, lanes: int) -> Jitter:
    shrinkage = (3 * discount - 1) / (2 * discount)
    result = Jitter(states=np.array(states, np.int64), shrinkage=shrinkage, n=len(states), lanes=lanes)
    if states:
        result.is_constant[:] = equations.derived(unchanging)[list(states)]
        result.bounds[:] = np.where(result.is_constant, equations.start.support()[:, states], [[-math.inf], [math.inf]])
    return result


@inner
def jitter_block(jitter: Jitter, law: Moments, x: np.ndarray, source: Normals, count: int) -> None:
    a = jitter.shrinkage
    for i, state in enumerate(jitter.states):
        fill(rows_of(jitter.jittered, i, 1), (1 - a) * law.mean[state], count)
        add_scaled(rows_of(x, state, 1), a, rows_of(jitter.jittered, i, 1), count)
        for j, other in enumerate(jitter.states):
            jitter.factor[i, j] = (1 - a * a) * law.cov[state, other]
    cholesky(jitter.factor, jitter.factor)
    add_product(jitter.factor, draw(source, len(jitter.states), count), jitter.jittered, count)
    for i, state in enumerate(jitter.states):
        reflect(rows_of(jitter.jittered, i, 1), jitter.bounds[0, i], jitter.bounds[1, i], rows_of(x, state, 1), count)


@inner
def add_hidden_error(jitter: Jitter, law: Moments, was_jittered: bool, errors: np.ndarray) -> None:
    """Jitter makes relatives less alike, but leaves their errors in the law, which is taken as Gaussian here.

    Later samples shrink those with the variance. Each time they move the mean, the variance's error enters that move.
    """
    hidden = jitter.hidden
    for k, state in enumerate(jitter.states):
        if jitter.variances[k] > 0 and jitter.is_constant[k]:
            move = law.mean[state] - jitter.means[k]
            kept = (law.cov[state, state] / jitter.variances[k]) ** 2
            lost = was_jittered * (1 - jitter.shrinkage**2) * jitter.seen[k]
            relative = hidden[k, 2] + 2 * lost / jitter.variances[k]
            hidden[k, 0] = kept * (hidden[k, 0] + lost + 2 * move * hidden[k, 1] + move**2 * relative)
            hidden[k, 1] = kept * (hidden[k, 1] + move * relative)
            hidden[k, 2] = kept * relative
        jitter.means[k] = law.mean[state]
        jitter.variances[k] = law.cov[state, state]
        jitter.seen[k] = errors[state] ** 2
    for i in range(len(errors)):
        added = 0.0
        for k, state in enumerate(jitter.states):
            if jitter.variances[k] > 0:
                added = max(added, (law.cov[i, state] / jitter.variances[k]) ** 2 * hidden[k, 0])
        errors[i] = math.sqrt(errors[i] ** 2 + added)
