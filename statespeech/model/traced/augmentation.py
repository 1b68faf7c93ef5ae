"""State augmentation: a model's last inputs become constant components of its state, so each path has its own."""

import math
from typing import Any

import numpy as np

from statespeech.codegen.graph import substitute
from statespeech.codegen.symbols import leaves, lift
from statespeech.model.distributions import Gaussian
from statespeech.model.traced.equations import Equations


def inputs_as_states(given: Equations, count: int) -> Equations:
    """The last `count` inputs keep their columns, which nothing then reads."""
    result = given.underived()
    own = leaves("state", range(given.size, given.size + count))
    moved, zeros = dict(zip(map(id, given.known[-count:]), own)), [0.0] * count

    def rewritten(values: Any) -> np.ndarray:
        return lift(substitute(values.flat, moved)).reshape(values.shape) if values.dtype == object else values

    result.size = given.size + count
    result.x = np.concatenate([given.x, own])
    result.start = Gaussian(np.r_[given.start.mean, given.example[1][-count:]], std=np.r_[given.start.std, zeros])
    result.bounds = np.hstack([given.bounds, np.outer([-math.inf, math.inf], np.ones(count))])

    result.g = lift([*rewritten(given.g), *(own if given.discrete else zeros)])
    result.v = np.vstack([rewritten(lift(given.v)), np.full((count, given.noises), 0.0, object)])
    result.jumps = [(substitute([rate], moved)[0], lift([*rewritten(size), *zeros])) for rate, size in given.jumps]
    result.events = [(times, lift([*rewritten(effect), *own])) for times, effect in given.events]
    result.h, result.nearest_h, result.w = map(rewritten, (given.h, given.nearest_h, given.w))
    return result
