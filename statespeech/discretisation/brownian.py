"""Brownian bridges, which fill in a path's noise once its sum over some sub-steps is given.

What they add depends only on the path's label, the interval and the sub-step, so the same path can be taken again from
another start, or with other sums.
"""

import math

import numpy as np

from statespeech.kernels import Block, Matrix, Struct, inner, padded
from statespeech.kernels.blocks import add_scaled
from statespeech.kernels.elementwise import combine, scale
from statespeech.kernels.random import fill_labelled_normals


class Bridge(Struct):
    key: int = 0
    interval: int = 0
    first_label: int = 0  # is added to all the labels
    labels: Matrix  # one row, with a whole number for each lane
    remaining = Block("r, lanes")  # the sum of the normals that are yet to come
    normals = Block("r, lanes")


def bridge(noises: int, lanes: int) -> Bridge:
    return Bridge(labels=np.arange(float(padded(lanes)))[None], r=noises, lanes=lanes)


@inner
def begin_bridge(bridge: Bridge, totals: np.ndarray, steps: int, count: int) -> None:
    """`totals` are the sums of `steps` normals, scaled to be standard normals themselves."""
    scale(totals, math.sqrt(steps), bridge.remaining, count)


@inner
def next_normals(bridge: Bridge, substep: int, left: int, is_random: bool, count: int) -> None:
    """Fill `normals` for the first of the `left` sub-steps. If not `is_random`, they get only their mean."""
    normals, remaining = bridge.normals, bridge.remaining
    spread = math.sqrt(1 - 1 / left) if is_random else 0.0
    if spread:
        key = bridge.key + left  # a finer plan reaches the same sub-step with more left, and gets other numbers
        fill_labelled_normals(normals, bridge.labels, bridge.first_label, key, bridge.interval, substep, count)
        combine(1 / left, remaining, spread, normals, normals, count)
    else:
        scale(remaining, 1 / left, normals, count)
    add_scaled(normals, -1.0, remaining, count)
