"""The maximum of a panel's likelihood, by the search of any other fit, with checks on the integration."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from statespeech.errors import NumericalError
from statespeech.fitting.cross_check import Dispute, cross_check, shifts_by
from statespeech.fitting.fit import objections_to, result_at
from statespeech.fitting.free import Free
from statespeech.fitting.objective import Objective
from statespeech.fitting.particle_search import objective_from, with_first_signs
from statespeech.fitting.profile import Surface
from statespeech.fitting.response_surface import Maximum, refine
from statespeech.fitting.restarts import climb, maximise
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.model.model import Model
from statespeech.model.noise import Density
from statespeech.panels.likelihood import Panel, PanelLikelihood, Runner
from statespeech.panels.result import PanelFit, subject_fields
from statespeech.panels.rules import Rule
from statespeech.protocols import Method
from statespeech.runtime.pool import progress

# How far the next finer rule may move a parameter, in standard errors, and change the log-likelihood:
WANTED_SHIFT, WANTED_GAP = 0.1, 0.05  # or that rule takes over
MOST_SHIFT, MOST_GAP = 0.5, 1.0  # or, if it is the finest, the fit has not converged
FEWEST_PARTICLES, MOST_PARTICLES = 250, 16_000  # for each node; every subject has several, whose errors average out
WANTED_NOISE, MOST_NOISE = 0.6, 2.0  # of the log-likelihood


def _with_enough_particles(likelihood: PanelLikelihood, free: Free, iterations: int) -> Objective:
    """Climb with few particles, take as many as the noise there calls for, and start from there."""
    method = replace(likelihood.given_method, particles=FEWEST_PARTICLES)
    if isinstance(likelihood.panel.model.w, Density):  # with no Gaussian to guide it, the bootstrap filter is quickest
        method = replace(method, proposal="prior")
    objective = None
    with suppress(NumericalError):
        objective = objective_from(likelihood.with_method(method), free)
    objective = objective or objective_from(likelihood, free)
    point = with_first_signs(objective, climb(objective, objective.start, iterations)[0].point)
    objective.measure_noise(point)
    while objective.noise > WANTED_NOISE and (method := _of(objective).given_method).particles < MOST_PARTICLES:
        count = math.ceil(1.2 * method.particles * (objective.noise / WANTED_NOISE) ** 2 / FEWEST_PARTICLES)
        count = min(count * FEWEST_PARTICLES, 8 * method.particles, MOST_PARTICLES)
        objective.likelihood = _of(objective).with_method(replace(method, particles=count))
        point = objective.at(point.theta)
        objective.measure_noise(point)
    # A spread that the others' errors have driven toward zero is on a plateau, so it starts again.
    is_spread = np.arange(len(free.start)) >= likelihood.effects.shared
    theta = np.where(is_spread, np.maximum(point.theta, objective.start.theta), point.theta)
    objective.start = objective.at(theta)
    return objective


def _of(objective: Objective) -> PanelLikelihood:
    assert isinstance(objective.likelihood, PanelLikelihood)
    return objective.likelihood


def _by_finer_rules(objective: Objective, maximum: Maximum, iterations: int) -> tuple[Maximum, list[str]]:
    """Search again by each finer rule, until the next would not move the maximum."""
    likelihood = _of(objective)
    doubts: list[str] = []
    if not maximum.has_stopped:
        return maximum, doubts
    iterate = None
    for finer in likelihood.rules[1:]:
        other = likelihood.by_rule(finer)
        total = float(other.terms(objective.free.values(maximum.point.theta)).sum())
        shifts = shifts_by(objective, maximum, other, total, math.sqrt(2) * objective.noise)
        likelihood.evaluations = max(likelihood.evaluations, other.evaluations)
        if finer is likelihood.rules[-1] and shifts.max() > MOST_SHIFT:
            label = objective.free.labels[shifts.argmax()]
            doubts.append(f"{finer.name} would move {label} by {shifts.max():.2g} standard errors")
        if finer is likelihood.rules[-1] or shifts.max() <= WANTED_SHIFT:
            break
        likelihood.rule = finer
        iterate = climb(objective, objective.at(maximum.point.theta), iterations, capped=False)[0]
        maximum = maximum._replace(point=iterate.point)
    return refine(objective, iterate) if iterate else maximum, doubts  # the Hessian is costly, so it comes last


def _refine_value(likelihood: PanelLikelihood, values: np.ndarray, noise: float) -> tuple[Rule, float]:
    """Take finer rules until two agree on the log-likelihood. Returns the coarser of those, and their gap.

    The gap is at least the root sum of squares of the subjects' own, as their sum may be small by chance.
    """
    coarser, gap = likelihood.rule, 0.0
    before = likelihood.totals(values)
    for finer in [rule for rule in likelihood.rules if len(rule.nodes) > len(coarser.nodes)]:
        coarser, likelihood.rule = likelihood.rule, finer
        totals = likelihood.totals(values)
        gap = max(abs((totals - before).sum()), math.dist(totals, before))
        if gap <= WANTED_GAP + 4 * noise:
            break
        before = totals
    return coarser, gap


def _is_exact(likelihood: PanelLikelihood, model: Model) -> bool:
    """Whether a subject's state is certain given its parameters. A Kalman filter then has nothing to linearise."""
    equations = likelihood.equations[0]
    is_certain = not (model.regimes or equations.noises or equations.draws or model.start.std.any())
    return is_certain and equations.dof == math.inf


def _objections_to_integral(likelihood: PanelLikelihood, doubts: list[str], gap: float, noise: float) -> list[str]:
    if gap > MOST_GAP + 4 * noise:
        doubts = [*doubts, f"{likelihood.rule.name} differs from a coarser rule by {gap:.2g}"]
    objections = [f"the integral over the effects is in doubt: {doubt}" for doubt in doubts]
    if likelihood.missed.sum() > MOST_GAP:
        objections.append(
            f"the effects of some subjects, such as number {likelihood.missed.argmax()}, have a second mode that the "
            "integral misses: try bounds that rule it out"
        )
    if noise > MOST_NOISE:
        objections.append(f"the log-likelihood has a Monte Carlo error of {noise:.2g}: try more particles")
    return objections


def fit_panel(
    panel: Panel, method: Method, start: Mapping[str, Any], iterations: int, may_change: bool, executor: Any
) -> tuple[PanelFit, Dispute | None]:
    """From those of the population's values that `start` has. If the method `may_change`, its particles are chosen."""
    population = panel.effects.population
    free = Free(population.named(population.start) | dict(start), list(population.places), panel.effects.bounds)
    with ExitStack() as pools, progress(0, "likelihoods") as bar:
        likelihood = PanelLikelihood(panel, method, runner=Runner(executor, pools, bar))
        if may_change and isinstance(method, KushnerStratonovich):
            objective = _with_enough_particles(likelihood, free, iterations)
        else:
            objective = objective_from(likelihood, free)
        maximum, against = maximise(objective, iterations)
        likelihood = _of(objective)
        maximum, doubts = _by_finer_rules(objective, maximum, iterations)
        values = free.values(maximum.point.theta)
        disputed = None if _is_exact(likelihood, likelihood.model_at(values)) else cross_check(objective, maximum)

        coarser, gap = _refine_value(likelihood, values, objective.noise)
        maximum = maximum._replace(point=objective.at(maximum.point.theta))
        objections = objections_to(objective, maximum, against, disputed)
        objections += _objections_to_integral(likelihood, doubts, gap, objective.noise)
        result = result_at(objective, maximum, objections, likelihood.given_method)
        build = partial(PanelLikelihood, panel, likelihood.given_method, coarser)
        return PanelFit(
            **vars(replace(result, surface=Surface(build, free, iterations, objective.noise))),
            **subject_fields(likelihood, result.values),
            integration=likelihood.rule.name,
            integration_error=max(gap, objective.noise) + float(likelihood.missed.sum()),
        ), disputed
