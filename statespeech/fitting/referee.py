"""A second opinion on a top that an approximate likelihood gave.

A cheap rival comes first: the UKF for the EKF and the other way round, or a Gaussian sum with more components. Unless
the two agree sample by sample, a particle filter decides, as its likelihood is right for any model.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statespeech.errors import NumericalError
from statespeech.fitting.landscape import INVALID, Landscape
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.summit import Summit
from statespeech.methods.choice import estimator_for
from statespeech.methods.gaussian.ekf import EKF, GaussianFilter
from statespeech.methods.gaussian.ensemble import Ensemble
from statespeech.methods.gaussian.ukf import UKF
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.switching.gaussian_sum import GaussianSum
from statespeech.posterior.diagnostics import FEWEST_EFFECTIVE, total_error
from statespeech.protocols import Method

SHIFT, CRUDE_SHIFT = 0.5, 2.0  # standard errors, by which a more exact or a cruder likelihood may move a parameter
RISE, RISE_PER_SAMPLE = 3.0, 0.02  # by which it may differ at the top
ALIKE = 0.2  # the distance between two likelihoods' terms, which also bounds the bias, in standard errors
# RMS gaps in two Gaussian filters' terms. Past the first they may share a false top, and past the second one is lost.
VOUCHING, DISOWNING = 0.05, 0.2
FEWEST_PARTICLES, MOST_PARTICLES = 1000, 16_000
WANTED_NOISE, USELESS_NOISE = 0.5, 2.0  # of the particles' log-likelihood
NOISY_RADIUS = 2.5  # standard errors


class Dispute(NamedTuple):
    complaint: str
    referee: Method
    height: float  # the particles' log-likelihood at the top, or minus infinity


def _axes(summit: Summit) -> np.ndarray:
    """Columns that are each one standard error long, over the coordinates that have one."""
    firm = ~summit.loose & np.isnan(summit.limits) & (summit.cov.diagonal() > 0)
    errors = np.sqrt(np.where(firm, summit.cov.diagonal(), 0.0))
    correlations = summit.cov[np.ix_(firm, firm)] / np.outer(errors[firm], errors[firm])
    values, vectors = np.linalg.eigh(correlations)
    axes = np.zeros((len(firm), len(values)))
    axes[firm] = errors[firm, None] * vectors * np.sqrt(np.maximum(values, 0))
    return axes


def _pulls(landscape: Landscape, summit: Summit, other: Likelihood, height: float, noise: float) -> np.ndarray:
    """For each coordinate, the standard errors by which the other likelihood surely moves the top, by Newton's step."""
    axes, place, free = _axes(summit), summit.point.place, landscape.free

    def gap(shift: np.ndarray) -> float:
        """Beside our own likelihood, which takes out the skew that the two share."""
        return float(other.terms(free.values(place + shift)).sum()) - landscape.at(place + shift).height

    slopes, errors = np.zeros((2, axes.shape[1]))
    for k, axis in enumerate(axes.T):
        if noise:
            radius = min(NOISY_RADIUS, 1 / np.abs(axis[landscape.bounded]).max(initial=1e-9))
            slopes[k], errors[k] = (gap(radius * axis) - gap(-radius * axis)) / (2 * radius), noise / (radius * 2**0.5)
        else:
            slopes[k] = (other.terms(free.values(place + 1e-3 * axis)).sum() - height) / 1e-3
    units = axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-300)
    return np.abs(units @ slopes) - 2.5 * np.sqrt(units**2 @ errors**2)


def _complaint(
    landscape: Landscape, summit: Summit, other: Likelihood, terms: np.ndarray, noise: float, shift: float
) -> str:
    """How another likelihood, with these terms at the top, differs from ours. Empty if not by enough to matter."""
    rise, noise = terms.sum() - summit.point.height, math.hypot(noise, landscape.noise)
    if not abs(rise) <= RISE + RISE_PER_SAMPLE * len(terms) + 4 * noise:
        return f"finds a log-likelihood of {terms.sum():.6g} there"
    if np.linalg.norm(terms - summit.point.terms) < ALIKE:
        return ""
    pulls = _pulls(landscape, summit, other, terms.sum(), noise)
    if pulls.max() > shift:
        return f"would move {landscape.free.labels[pulls.argmax()]} by {pulls.max():.2g} standard errors or more"
    return ""


def _rival(likelihood: Likelihood) -> Method | None:
    """One that shares our method's errors cannot serve."""
    method = likelihood.method
    if any(equations.dof < math.inf for equations in likelihood.equations):
        return None
    if isinstance(method, GaussianSum):
        is_linear = all(equations.is_linear_gaussian for equations in likelihood.equations)
        return replace(method, components=4 * method.components_for(len(likelihood.equations))) if is_linear else None
    return UKF() if isinstance(method, EKF) else EKF() if isinstance(method, UKF) else None


def _by_rival(landscape: Landscape, summit: Summit, rival: Method, shift: float) -> tuple[Dispute | None, float]:
    """Its dispute, and the RMS gap between its terms and ours."""
    other = landscape.likelihood.by(rival)
    other.rate = landscape.likelihood.rate
    try:
        terms = other.terms(landscape.free.values(summit.point.place))
        complaint = _complaint(landscape, summit, other, terms, 0.0, shift)
    except INVALID:
        complaint = "cannot run there"
    if complaint:
        return Dispute(f"{type(rival).__name__} {complaint}", rival, -math.inf), math.inf
    return None, math.sqrt(np.mean((terms - summit.point.terms) ** 2))


def _try_particles(likelihood: Likelihood, values: np.ndarray, count: int) -> tuple[Likelihood, np.ndarray, float]:
    """Their likelihood, its terms and its noise. Raises one of `INVALID` if no allowed count would do."""
    other = likelihood.by(estimator_for(likelihood.family.model, KushnerStratonovich(count)))
    results = other.results(values)
    noise = total_error(results["log_likelihood_variances"])
    gain = MOST_PARTICLES / count
    if noise > USELESS_NOISE * gain**0.5 or results["ess"].min() < FEWEST_EFFECTIVE / gain**0.5:
        raise NumericalError("the particles are too few")
    return other, results["log_likelihoods"], noise


def _by_particles(landscape: Landscape, summit: Summit) -> Dispute | None:
    values, count = landscape.free.values(summit.point.place), FEWEST_PARTICLES
    other, terms, noise = _try_particles(landscape.likelihood, values, count)
    while noise > WANTED_NOISE and count < MOST_PARTICLES:
        count = min(1000 * math.ceil(count * (1.3 * noise / WANTED_NOISE) ** 2 / 1000), MOST_PARTICLES)
        other, terms, noise = _try_particles(landscape.likelihood, values, count)
    complaint, method = _complaint(landscape, summit, other, terms, noise, SHIFT), KushnerStratonovich(count)
    return Dispute(f"KushnerStratonovich({count}) {complaint}", method, terms.sum()) if complaint else None


def dispute(landscape: Landscape, summit: Summit) -> Dispute | None:
    """What a more exact method has against this top, if anything."""
    likelihood = landscape.likelihood
    is_gaussian = len(likelihood.equations) == 1 and likelihood.equations[0].is_linear_gaussian
    if is_gaussian or not isinstance(likelihood.method, GaussianFilter | GaussianSum | Ensemble):
        return None
    rival = _rival(likelihood)
    doubt, gap = _by_rival(landscape, summit, rival, SHIFT) if rival else (None, math.inf)
    if gap < VOUCHING:
        return None
    if not any(equations.calls_python for equations in likelihood.equations):  # or particles would take hours
        with suppress(*INVALID):
            return _by_particles(landscape, summit)
    if isinstance(rival, EKF):
        return _by_rival(landscape, summit, rival, CRUDE_SHIFT)[0]
    if rival and not doubt and gap > DISOWNING:
        return Dispute(f"{type(rival).__name__} gives the samples other likelihoods there", rival, -math.inf)
    return doubt
