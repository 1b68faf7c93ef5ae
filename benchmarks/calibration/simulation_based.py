"""Simulation-based calibration of `infer` (Talts, Betancourt, Simpson, Vehtari and Gelman 2018).

Parameters are drawn from the prior, and data from them. If the posterior is right, the rank of each true value among
its independent draws is uniform. `python -m benchmarks.calibration.simulation_based` prints the manual's table.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import statespeech as ss

KEPT = 19  # draws, among which a value has one of 20 ranks


class Study(NamedTuple):
    model: ss.Model
    priors: dict[str, Any]
    t: np.ndarray


def _queue(x: np.ndarray, p: Any, rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(x, p.stay) + rng.poisson(p.arrivals)


STUDIES = {
    "linear": Study(
        ss.Model(
            g=lambda x, p: p.rate * (p.level - x),
            h=[[1]],
            v=lambda p: p.shock,
            w=ss.PerSample(lambda p: p.noise),
            x0=lambda p: ss.Gaussian(p.level, p.shock / np.sqrt(2 * p.rate)),
            params={"rate": 0.5, "level": 0.0, "shock": 1.0, "noise": 0.5},
        ),
        {
            "rate": stats.lognorm(0.7, scale=0.5),
            "level": stats.norm(0, 2),
            "shock": stats.gamma(4, scale=0.25),
            "noise": stats.uniform(0.1, 1),
        },
        np.arange(40.0),
    ),
    "counts": Study(
        ss.Model(
            ss.Discrete(_queue),
            h=lambda x: x,
            w=ss.Density(lambda y, hx: stats.poisson.logpmf(y[0], hx[0] + 0.1), lambda hx, rng: rng.poisson(hx + 0.1)),
            x0=4.0,
            params={"stay": 0.5, "arrivals": 2.0},
        ),
        {"stay": stats.beta(3, 3), "arrivals": stats.gamma(4, scale=0.5)},
        np.arange(15.0),
    ),
}


def ranks(study: Study, seeds: range, **options: Any) -> np.ndarray:
    """(seeds, parameters)."""
    found = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        truth = {name: prior.rvs(random_state=rng) for name, prior in study.priors.items()}
        y = ss.simulate(study.model.replace(params=truth), study.t, seed=seed).y
        with warnings.catch_warnings(action="ignore", category=ss.InferenceWarning):
            samples = ss.infer(study.model, study.t, y, priors=study.priors, seed=seed, **options).samples
        thinned = {name: draws.flat[np.linspace(0, draws.size - 1, KEPT, dtype=int)] for name, draws in samples.items()}
        found.append([(thinned[name] < value).sum() for name, value in truth.items()])
    return np.array(found)


def uniformity(own: np.ndarray, bins: int) -> float:
    """The p-value of Pearson's test."""
    return stats.chisquare(np.bincount(own * bins // (KEPT + 1), minlength=bins)).pvalue


if __name__ == "__main__":
    print("| Model | Parameter | p-value of uniform ranks | Within the 90% interval |\n|---|---|--:|--:|")
    for title, study in STUDIES.items():
        for name, own in zip(study.priors, ranks(study, range(1000, 1300)).T):
            print(f"| {title} | `{name}` | {uniformity(own, 10):.2f} | {np.mean((own > 0) & (own < KEPT)):.0%} |")
