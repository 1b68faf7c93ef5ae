"""One method and verb on one case, as errors in units of the method's own stated error."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import statespeech as ss
from benchmarks.calibration.case import Case
from benchmarks.calibration.cases import case
from statespeech.discretisation.problem import Options, Problem
from statespeech.model.series import check_series

PARTICLES = {"KushnerStratonovich": ss.KushnerStratonovich(), "Zakai": ss.Zakai()}
GAUSSIAN = {
    "EKF": ss.EKF(),
    "UKF": ss.UKF(),
    "AnalysisBySynthesis": ss.AnalysisBySynthesis(),
    "Ensemble": ss.Ensemble(),
}
METHODS = GAUSSIAN | PARTICLES | {"Grid": ss.Grid(), "GaussianSum": ss.GaussianSum()}
# What the manual states, in exact standard deviations, for methods whose results carry no error of their own.
STATED = {
    ss.EKF: 1e-5,
    ss.UKF: 1e-5,
    ss.AnalysisBySynthesis: 1e-5,
    ss.Grid: 0.02,
    ss.GaussianSum: 0.1,
    ss.Ensemble: 0.1,
}
TOLERANCE = 0.01  # of the default sub-steps, where the transition is not exact
PATHS, LAG, AHEAD = 200, 3, 4
FIT_SHIFT = 0.5  # standard errors
FAR = 7  # stated errors, which chance does not reach among the thousands of numbers in a run


class Outcome(NamedTuple):
    errors: np.ndarray  # empty if the run was refused
    is_reported: bool = False  # whether the result itself said that it may be wrong


def _stated(one: Case, post: Any, std: np.ndarray) -> np.ndarray:
    """Sub-steps add their tolerance to the error of any method."""
    own = STATED[type(post.method)] * std if post.mc_error is None else post.mc_error
    is_exact = one.model.regimes or not Problem(one.model, check_series(one.t), Options(**one.options)).is_adaptive
    return own + TOLERANCE * std * (not is_exact)


def _against(one: Case, post: Any, law: np.ndarray, rows: Any = slice(None)) -> Outcome:
    """The errors of the means and of the deviations."""
    errors = (np.array([post.mean, post.std]) - law) / _stated(one, post, law[1])
    return Outcome(errors[:, rows].ravel(), "particles were too few" in repr(post))


def _until(y: np.ndarray, end: int) -> np.ndarray:
    return np.where(np.arange(len(y))[:, None] < end, y, np.nan)


def _filter(one: Case, method: Any, seed: int) -> Outcome:
    return _against(
        one, ss.filter(one.model, one.t, one.y, method, seed=seed, **one.options), one.laws(one.y, 1).filtered
    )


def _smooth(one: Case, method: Any, seed: int) -> Outcome:
    return _against(
        one, ss.smooth(one.model, one.t, one.y, method, seed=seed, **one.options), one.laws(one.y, 1).smoothed
    )


def _forward(one: Case, method: Any, seed: int) -> Outcome:
    return _against(
        one, ss.forward(one.model, one.t, method, seed=seed, **one.options), one.laws(one.y * np.nan, 1).filtered
    )


def _likelihood(one: Case, method: Any, seed: int) -> Outcome:
    """A method that states no error of its own may have that of its means at each sample, independently."""
    post = ss.filter(one.model, one.t, one.y, method, seed=seed, **one.options)
    ones = np.ones_like(post.std)
    stated = post.log_likelihood_error or np.linalg.norm(_stated(one, post, ones))
    error = post.log_likelihood - one.laws(one.y, 1).log_likelihood
    return Outcome(np.array([error / stated]), "particles were too few" in repr(post))


def _sample(one: Case, method: Any, seed: int) -> Outcome:
    post, law = ss.smooth(one.model, one.t, one.y, method, seed=seed, **one.options), one.laws(one.y, 1).smoothed
    paths, stated = post.sample(PATHS, seed=seed), np.hypot(_stated(one, post, law[1]), law[1] / PATHS**0.5)
    errors = (np.array([paths.mean(axis=0), paths.std(axis=0)]) - law) / stated
    return Outcome(errors.ravel(), "particles were too few" in repr(post))


def _lag(one: Case, method: Any, seed: int) -> Outcome:
    end = min(len(one.t), 40) - seed % 5
    post = ss.Online(one.model, method, lag=LAG, seed=seed, **one.options).update(one.t[:end], one.y[:end])
    return _against(one, post, one.laws(_until(one.y, end), 1).smoothed[:, : end - LAG], -1)


def _forecast(one: Case, method: Any, seed: int) -> Outcome:
    online, end = ss.Online(one.model, method, seed=seed, **one.options), len(one.t) - AHEAD
    is_reported = "particles were too few" in repr(online.update(one.t[:end], one.y[:end]))
    law = one.laws(_until(one.y, end), 1).filtered[:, end + 1 :: 2]
    return _against(one, online.forecast(one.t[end + 1 :: 2]), law)._replace(is_reported=is_reported)


def simulation(one: Case, seed: int) -> Outcome:
    x, law = ss.simulate(one.model, one.t, PATHS, seed=seed, **one.options).x, one.laws(one.y * np.nan, 1).filtered
    return Outcome(((np.array([x.mean(axis=0), x.std(axis=0)]) - law) / (law[1] / PATHS**0.5)).ravel())


def fit(one: Case, seed: int) -> Outcome:
    """The step that Newton's method would still take on the exact likelihood, against the shift that `fit` allows."""
    with warnings.catch_warnings(action="ignore", category=ss.FitWarning):
        result = ss.fit(one.model, one.t, one.y, free="noise", bounds={"noise": (0, None)}, seed=seed, **one.options)
    value, error = result.params["noise"], result.standard_errors["noise"]
    if not (result.converged and error < value):
        return Outcome(np.zeros(0), True)
    below, above = (one.laws(one.y, value + side * error / 10).log_likelihood for side in (-1, 1))
    return Outcome(np.array([(above - below) / 0.2 / FIT_SHIFT]))


VERBS = {
    "filter": _filter,
    "likelihood": _likelihood,
    "smooth": _smooth,
    "sample": _sample,
    "forward": _forward,
    "lag": _lag,
    "forecast": _forecast,
}


def _is_meant_for(one: Case, name: str, verb: str) -> bool:
    """Whether the manual says that this method gives this verb's exact answer here, or converges to it."""
    if one.methods:
        return not (verb == "forward" and one.model.start.is_diffuse)
    if one.model.regimes:
        return name in (*PARTICLES, "GaussianSum") and verb != "lag" and (name, verb) != ("GaussianSum", "sample")
    if one.model.draws or one.model.correlation is not None:
        return name in PARTICLES or (name in ("EKF", "UKF") and not one.model.draws)
    is_offered = {
        "AnalysisBySynthesis": verb in ("smooth", "sample"),
        "Grid": verb != "lag" and len(one.model.start.mean) <= 2 and len(one.t) < 100,
        "GaussianSum": False,
    }
    return is_offered.get(name, True) and (one.is_gaussian or name not in GAUSSIAN)


def outcomes(family: str, seed: int) -> Iterator[tuple[str, str, Outcome]]:
    """Each method's name and verb that is meant for this case, with its outcome."""
    one = case(family, seed)
    jobs: dict[tuple[str, str], Callable[[int], Outcome]] = {
        (name, verb): partial(check, one, method)
        for name, method in (one.methods or METHODS).items()
        for verb, check in VERBS.items()
        if _is_meant_for(one, name, verb)
    }
    if not one.model.start.is_diffuse:
        jobs["default", "simulate"] = partial(simulation, one)
    jobs["default", "fit"] = partial(fit, one)
    for index, (names, job) in enumerate(jobs.items()):
        outcome = Outcome(np.zeros(0))
        with suppress(ss.NumericalError):
            outcome = job(100 * seed + index)
        yield *names, outcome


class Tally(NamedTuple):
    errors: np.ndarray  # of the runs that gave an answer and voiced no doubt
    runs: int
    reported: int
    refused: int
    far_off: int  # runs with an error beyond FAR, and no doubt

    @property
    def rms(self) -> float:
        """An infinite error, where none at all was stated, shows in `far_off` instead."""
        errors = self.errors[~np.isinf(self.errors)]
        return float(np.sqrt(np.mean(errors**2))) if len(errors) else np.nan


def tally(found: list[Outcome]) -> Tally:
    silent = [one.errors for one in found if not one.is_reported]
    refused = sum(not len(errors) for errors in silent)
    far_off = sum(not (np.abs(errors) <= FAR).all() for errors in silent)
    return Tally(np.concatenate([[], *silent]), len(found), len(found) - len(silent), refused, far_off)


def survey(family: str, seeds: Iterable[int]) -> dict[str, dict[str, list[Outcome]]]:
    """The outcomes on a family's cases, by method and verb."""
    found: dict[str, dict[str, list[Outcome]]] = {}
    for seed in seeds:
        for name, verb, outcome in outcomes(family, seed):
            found.setdefault(name, {}).setdefault(verb, []).append(outcome)
    return found
