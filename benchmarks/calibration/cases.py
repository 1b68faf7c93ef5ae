"""The families of seeded random models."""

from functools import partial

import numpy as np

from benchmarks.calibration import linear, one_state
from benchmarks.calibration.case import Case

FAMILIES = {
    "singular noise": partial(linear.linear, noises=1),
    "precise samples": partial(linear.linear, noise=1e-3),
    "gaps": partial(linear.linear, has_gaps=True, noise=0.1),
    "constants": partial(linear.linear, has_constant=True),
    "long runs": partial(linear.linear, length=1500),
    "odd units": partial(linear.linear, has_odd_units=True),
    "doses": partial(linear.linear, has_doses=True),
    "outliers": partial(one_state.well, barrier=-1.0, h=lambda x: x, dof=3),
    "several modes": partial(one_state.well, barrier=1.5, h=lambda x: x**2 + x / 10, dof=np.inf),
    "regimes": linear.regimes,
    "counts": partial(one_state.queue, has_jumps=False),
    "jumps": partial(one_state.queue, has_jumps=True),
    "bounds": one_state.square_root,
    "events": partial(linear.tied, has_correlation=False),
    "correlated noise": partial(linear.tied, has_correlation=True),
    "growing noise": one_state.growing_noise,
    "shot noise": one_state.shot_noise,
    "solvers": one_state.growth,
    "exact samples": linear.exact_samples,
    "diffuse start": linear.diffuse_start,
    "localisation": linear.ring,
}


def case(family: str, seed: int) -> Case:
    return FAMILIES[family](np.random.default_rng([seed, list(FAMILIES).index(family)]))
