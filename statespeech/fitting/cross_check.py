"""The cross-check of a maximum that an approximate likelihood gave.

A cheap peer comes first: the UKF for the EKF and the other way round, or a Gaussian sum with more components. Unless
the two agree sample by sample, a particle filter decides, as its likelihood is right for any model. It also decides if
the innovations are skewed, which two Gaussian filters would overlook alike.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statespeech.errors import NumericalError
from statespeech.fitting.likelihood import Likelihood
from statespeech.fitting.objective import INVALID, Objective
from statespeech.fitting.response_surface import Maximum
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.gaussian.ensemble import Ensemble
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.methods.gaussian.ukf import UKF
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.switching.gaussian_sum import GaussianSum
from statespeech.posterior.diagnostics import FEWEST_EFFECTIVE, is_skewed, total_error
from statespeech.protocols import Method

SHIFT, CRUDE_SHIFT = 0.5, 2.0  # standard errors, by which a more exact or a cruder likelihood may move a parameter
GAP, GAP_PER_SAMPLE = 3.0, 0.02  # by which it may differ at the maximum
ALIKE = 0.2  # the distance between two likelihoods' terms, which also bounds the bias, in standard errors
# RMS gaps in two Gaussian filters' terms. Past the first both may be wrong, and past the second one is lost.
AGREEING, DISAGREEING = 0.05, 0.2
FEWEST_PARTICLES, MOST_PARTICLES = 1000, 16_000
WANTED_NOISE, USELESS_NOISE = 0.5, 2.0  # of the particles' log-likelihood
NOISY_RADIUS = 2.5  # standard errors


class Dispute(NamedTuple):
    complaint: str
    method: Method  # which makes it
    log_likelihood: float  # the particles' at the maximum, or minus infinity


def shifts_by(objective: Objective, maximum: Maximum, other: Likelihood, total: float, noise: float) -> np.ndarray:
    """The standard errors by which a Newton step on the other likelihood, `total` here, surely moves each θᵢ."""
    axes = np.nan_to_num(maximum.factor) * ~maximum.undetermined[:, None]
    theta, free = maximum.point.theta, objective.free

    def gap(shift: np.ndarray) -> float:
        """Beside our own likelihood, which takes out the skew that the two share."""
        return float(other.terms(free.values(theta + shift)).sum()) - objective.at(theta + shift).log_likelihood

    slopes, errors = np.zeros((2, axes.shape[1]))
    for k, axis in enumerate(axes.T):
        if noise:
            radius = min(NOISY_RADIUS, 1 / np.abs(axis[objective.bounded]).max(initial=1e-9))
            slopes[k] = (gap(radius * axis) - gap(-radius * axis)) / (2 * radius)
            errors[k] = noise / (radius * 2**0.5)
        else:
            slopes[k] = (other.terms(free.values(theta + 1e-3 * axis)).sum() - total) / 1e-3
    units = axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-300)
    return np.abs(units @ slopes) - 2.5 * np.sqrt(units**2 @ errors**2)


def _complaint(
    objective: Objective, maximum: Maximum, other: Likelihood, terms: np.ndarray, noise: float, shift: float
) -> str:
    """How another likelihood, with these terms at the maximum, differs from ours. Empty if too little to matter."""
    noise = math.hypot(noise, objective.noise)
    if not abs(terms.sum() - maximum.point.log_likelihood) <= GAP + GAP_PER_SAMPLE * len(terms) + 4 * noise:
        return f"finds a log-likelihood of {terms.sum():.6g} there"
    if np.linalg.norm(terms - maximum.point.terms) < ALIKE:
        return ""
    shifts = shifts_by(objective, maximum, other, terms.sum(), noise)
    if shifts.max() > shift:
        return f"would move {objective.free.labels[shifts.argmax()]} by {shifts.max():.2g} standard errors or more"
    return ""


def _peer(likelihood: Likelihood) -> Method | None:
    """One that shares our method's errors cannot serve."""
    method = likelihood.method
    if any(equations.dof < math.inf for equations in likelihood.equations):
        return None
    if isinstance(method, GaussianSum):
        is_linear = all(equations.is_linear_gaussian for equations in likelihood.equations)
        return replace(method, components=4 * method.components_for(len(likelihood.equations))) if is_linear else None
    return UKF() if isinstance(method, EKF) else EKF() if isinstance(method, UKF) else None


def _by_peer(objective: Objective, maximum: Maximum, peer: Method, shift: float) -> tuple[Dispute | None, float]:
    """Its dispute, and the RMS gap between its terms and ours."""
    other = objective.likelihood.by(peer)
    other.rate = objective.likelihood.rate
    try:
        terms = other.terms(objective.free.values(maximum.point.theta))
        complaint = _complaint(objective, maximum, other, terms, 0.0, shift)
    except INVALID:
        complaint = "cannot run there"
    if complaint:
        return Dispute(f"{type(peer).__name__} {complaint}", peer, -math.inf), math.inf
    return None, math.sqrt(np.mean((terms - maximum.point.terms) ** 2))


def _by_particles(objective: Objective, maximum: Maximum) -> Dispute | None:
    """Raises one of `INVALID` if no allowed count of them would do."""
    count = FEWEST_PARTICLES
    while True:
        other = objective.likelihood.by(KushnerStratonovich(count))
        results = other.results(objective.free.values(maximum.point.theta))
        noise = total_error(results["log_likelihood_variances"])
        headroom = math.sqrt(MOST_PARTICLES / count)
        if noise > USELESS_NOISE * headroom or results["ess"].min() < FEWEST_EFFECTIVE / headroom:
            raise NumericalError("the particles are too few")
        if noise <= WANTED_NOISE or count == MOST_PARTICLES:
            break
        count = min(1000 * math.ceil(count * (1.3 * noise / WANTED_NOISE) ** 2 / 1000), MOST_PARTICLES)
    terms = results["log_likelihoods"]
    if complaint := _complaint(objective, maximum, other, terms, noise, SHIFT):
        return Dispute(f"KushnerStratonovich({count}) {complaint}", KushnerStratonovich(count), terms.sum())
    return None


def _has_skewed_innovations(objective: Objective, maximum: Maximum) -> bool:
    """With regimes they may rightly be."""
    likelihood = objective.likelihood
    if len(likelihood.equations) > 1:
        return False
    return is_skewed(likelihood.results(objective.free.values(maximum.point.theta)).get("whitened_innovations"))


def cross_check(objective: Objective, maximum: Maximum) -> Dispute | None:
    """What a more exact method has against this maximum, if anything."""
    likelihood = objective.likelihood
    is_gaussian = len(likelihood.equations) == 1 and likelihood.equations[0].is_linear_gaussian
    if is_gaussian or not isinstance(likelihood.method, GaussianFilter | GaussianSum | Ensemble):
        return None
    peer = _peer(likelihood)
    doubt, gap = _by_peer(objective, maximum, peer, SHIFT) if peer else (None, math.inf)
    is_lopsided = _has_skewed_innovations(objective, maximum)
    if gap < AGREEING and not is_lopsided:
        return None
    if not any(equations.calls_python for equations in likelihood.equations):  # or particles would take hours
        with suppress(*INVALID):
            return _by_particles(objective, maximum)
    if peer and is_lopsided:
        return Dispute("its innovations are skewed, and no particle filter could check it", peer, -math.inf)
    if isinstance(peer, EKF):
        return _by_peer(objective, maximum, peer, CRUDE_SHIFT)[0]
    if peer and not doubt and gap > DISAGREEING:
        return Dispute(f"{type(peer).__name__} gives the samples other likelihoods there", peer, -math.inf)
    return doubt
