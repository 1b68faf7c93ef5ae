"""Iterated filtering, beside pypomp.

From 24 starts, each up to ten times off in both rates, each side must bring at least 20 to within 0.5 of the top of the
boarding school's likelihood. pypomp's `mif` runs all at once, with the quickest settings that reliably did so in a
search over its particles, passes, walk and cooling. Ours are the defaults. The data are the British Medical Journal's
(4 March 1978), or a simulated outbreak where those are absent. A whole `fit` also finds the standard errors.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pypomp
from pypomp.random import fast_binomial

import statespeech as ss
from benchmarks.speed.race import Race
from benchmarks.speed.rows_counts import BETA, BOYS, EPIDEMIC, GAMMA, STEPS, _jax_density
from statespeech.discretisation.problem import Options
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.iterated_filtering import iterated_filtering
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.particle_search import starting_at
from statespeech.model.series import check_series

SCHOOL = Path(__file__).parents[3] / "shared/data/series/school_influenza.csv"
DAYS, NAMES = np.arange(15.0), ["beta", "gamma"]
BOUNDS = dict.fromkeys(NAMES, (0, None))
STARTS = [BETA, GAMMA] * 10 ** np.random.default_rng(0).uniform(-1, 1, (24, 2))
TUNED = {"particles": 100, "passes": 10, "walk": 0.25, "cooling": 0.03**5}  # the last is over 50 passes


def _step(x: np.ndarray, p: Any, dt: float, rng: np.random.Generator) -> np.ndarray:
    infected = rng.binomial(x[0], 1 - np.exp(-p.beta * x[1] / BOYS * dt))
    recovered = rng.binomial(x[1], 1 - np.exp(-p.gamma * dt))
    return np.array([x[0] - infected, x[1] + infected - recovered])


MODEL = EPIDEMIC.replace(g=ss.Discrete(_step, dt=1 / STEPS), params={"beta": BETA, "gamma": GAMMA})


def _in_bed() -> np.ndarray:
    if SCHOOL.exists():
        return np.r_[np.nan, pd.read_csv(SCHOOL).in_bed]
    outbreaks = ss.simulate(MODEL, DAYS, 20, seed=0, observe=False).x[:, :, 1]
    return np.r_[np.nan, outbreaks[outbreaks[:, 4].argsort()[12], 1:]]


def _likelihood(y: np.ndarray, count: int) -> Likelihood:
    family = Family(MODEL, Free(MODEL.params, NAMES, BOUNDS), [check_series(DAYS, y)])
    return Likelihood(family, ss.KushnerStratonovich(count, "prior"), Options(seed=0))


def _pypomp_mif(y: np.ndarray) -> Callable[..., np.ndarray]:
    def rinit(theta_, key, covars, t0):
        return {"S": BOYS - 1.0, "I": 1.0}

    @pypomp.vectorized
    def rproc(X_, theta_, key, covars, t, dt):
        first, second = jax.random.split(key)
        infected = fast_binomial(first, X_["S"], -jnp.expm1(-jnp.exp(theta_["beta"]) * X_["I"] / BOYS / STEPS))
        recovered = fast_binomial(second, X_["I"], -jnp.expm1(-jnp.exp(theta_["gamma"]) / STEPS))
        return {"S": X_["S"] - infected, "I": X_["I"] + infected - recovered}

    def dmeas(Y_, X_, theta_, covars, t):
        return _jax_density(Y_["y"], X_["I"])

    logs = pypomp.PompParameters([dict(zip(NAMES, start)) for start in np.log(STARTS).tolist()])
    model = pypomp.Pomp(
        pd.DataFrame({"y": y[1:]}, DAYS[1:]), logs, ["S", "I"], 0.0, rinit, rproc, dmeas=dmeas, nstep=STEPS
    )

    def run(particles: int, passes: int, walk: float, cooling: float, seed: int = 0) -> np.ndarray:
        walks = pypomp.RWSigma(dict.fromkeys(NAMES, walk)).geometric_cooling(cooling)
        model.mif(particles, passes, walks, key=jax.random.key(seed), theta=logs)
        return np.exp(np.asarray(model.theta.to_jax_array(NAMES), float))

    return run


def races() -> Iterator[Race]:
    y = _in_bed()
    judge, ours, theirs = _likelihood(y, 10_000), _likelihood(y, 1000), _pypomp_mif(y)
    top = judge.terms(ss.fit(MODEL, DAYS, y, free=NAMES, seed=0).values).sum()

    def agree(*sides: np.ndarray) -> bool:
        return all(sum(judge.terms(end).sum() > top - 0.5 for end in ends) >= 20 for ends in sides)

    def search() -> list[np.ndarray]:
        frees = [starting_at(ours.family.free, start) for start in STARTS]
        return [iterated_filtering(ours, free, draw=draw) for draw, free in enumerate(frees)]

    def whole_fit() -> ss.Fit:
        return ss.fit(MODEL.replace(params=dict(zip(NAMES, STARTS[0]))), DAYS, y, free=NAMES, bounds=BOUNDS, seed=0)

    yield Race("to the influenza model's top", "pypomp", lambda: theirs(**TUNED), search, agree, 3, (24, "start"))
    yield Race("a whole fit of it", None, None, whole_fit)
