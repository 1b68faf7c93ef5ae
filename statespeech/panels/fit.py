"""The maximum of a panel's likelihood, by the search of any other fit, with a check on the integration."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, cast

import numpy as np

from statespeech.discretisation.problem import Options
from statespeech.fitting.cross_check import Dispute, _shifts, cross_check
from statespeech.fitting.fit import _result
from statespeech.fitting.objective import Objective
from statespeech.fitting.response_surface import Maximum
from statespeech.fitting.restarts import _local_search, maximise
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.panels.effects import Effects
from statespeech.panels.likelihood import Panel, PanelLikelihood
from statespeech.panels.result import PanelFit
from statespeech.protocols import Method
from statespeech.runtime.pool import progress

# How far the next finer rule may change the log-likelihood, and move a parameter in standard errors:
WANTED_GAP, WANTED_SHIFT = 0.1, 0.1  # or that rule takes over
MOST_GAP, MOST_SHIFT = 1.0, 0.5  # or the fit has not converged
MOST_NOISE = 0.5  # of a typical subject's log-likelihood, which noise biases by minus half its variance


def _refine_rule(objective: Objective, maximum: Maximum, iterations: int) -> tuple[Maximum, float, list[str]]:
    """Take finer rules until the next makes no difference. Returns the maximum, the last gap, and any objection."""
    likelihood = cast(PanelLikelihood, objective.likelihood)
    gap, is_stale = 0.0, False
    for finer in likelihood.rules[1:]:
        is_last = finer is likelihood.rules[-1]
        values = objective.free.values(maximum.point.theta)
        gap = abs(likelihood.by_rule(finer).terms(values).sum() - likelihood.terms(values).sum())
        if is_last or gap <= WANTED_GAP + 4 * objective.noise:
            if is_stale:
                maximum = _local_search(objective, objective.at(maximum.point.theta), iterations, capped=False)
            other = likelihood.by_rule(finer)
            total = float(other.terms(objective.free.values(maximum.point.theta)).sum())
            gap = abs(total - maximum.point.log_likelihood)
            shift = _shifts(objective, maximum, other, total, 2**0.5 * objective.noise).max(initial=0)
            most_gap, most_shift = (MOST_GAP, MOST_SHIFT) if is_last else (WANTED_GAP, WANTED_SHIFT)
            if gap <= most_gap + 4 * objective.noise and (shift <= most_shift or not maximum.converged):
                break
            if is_last:
                change = f"changes the log-likelihood by {gap:.2g} and a parameter by {shift:.2g} standard errors"
                return maximum, gap, [f"the integral over the effects is in doubt: {finer.name} {change}"]
        likelihood.rule = finer
        is_stale = True
    return maximum, gap, []


def _objections_to_nodes(likelihood: PanelLikelihood, noise: float) -> list[str]:
    objections = []
    if likelihood.missed.sum() > MOST_GAP:
        objections.append(
            f"the effects of some subjects, such as number {likelihood.missed.argmax()}, have a second mode that the "
            "integral misses: try bounds that rule it out"
        )
    if noise > MOST_NOISE * math.sqrt(len(likelihood.data)):
        objections.append("the subjects' likelihoods are too noisy to integrate: try more particles")
    return objections


def _is_exact(likelihood: PanelLikelihood, model: Model) -> bool:
    """Whether a subject's state is certain given its parameters. A Kalman filter then has nothing to linearise."""
    equations = likelihood.equations[0]
    is_certain = not (model.regimes or equations.noises or equations.draws or model.start.std.any())
    return is_certain and equations.dof == math.inf


def _subject_fields(likelihood: PanelLikelihood, values: np.ndarray) -> dict[str, Any]:
    effects, rows, totals = likelihood.effects, [], []
    for terms, nodes, shares in likelihood.integrals(values):
        mean = nodes[0] + shares @ (nodes - nodes[0])  # which leaves a constant exact
        rows.append([mean, np.sqrt(shares @ (nodes - mean) ** 2)])
        totals.append(terms.sum())
    means, errors = np.swapaxes(rows, 0, 1)

    def named(table: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        places = effects.subject.places
        return {name: table[:, places[name][0]].reshape(-1, *places[name][1]) for name in names}

    return {
        "subject_params": named(means, [*effects.random, *effects.known]),
        "subject_errors": named(errors, effects.random),
        "subject_log_likelihoods": np.array(totals),
    }


def fit_panel(
    method: Method,
    model: Model,
    free: list[str],
    bounds: Mapping[str, Any],
    random: Any,
    known: Any,
    data: list[Series],
    options: Options,
    iterations: int,
    executor: Any,
) -> tuple[PanelFit, Dispute | None]:
    effects = Effects(model.params, free, bounds, random, known, len(data))
    with ExitStack() as pools, progress(0, "likelihoods") as bar:
        likelihood = PanelLikelihood(Panel(model, effects, data, executor, pools, bar), method, options)
        likelihood.settle_substeps(effects.population.start, capped=True)
        objective = Objective(likelihood, effects.population)
        maximum, against = maximise(objective, iterations)
        maximum, gap, doubts = _refine_rule(objective, maximum, iterations)
        doubts += _objections_to_nodes(likelihood, objective.noise)

        values = objective.free.values(maximum.point.theta)
        disputed = None if _is_exact(likelihood, likelihood.model_at(values)) else cross_check(objective, maximum)
        objections = [
            f"the innovations reject this maximum, so it is false or the model wrong: {why}" for why in against
        ]
        if not maximum.converged:
            remedy = "more particles" if objective.noise else "more iterations"
            objections.insert(0, f"the search found no clear maximum: try {remedy}, bounds, or another start")
        if disputed:
            objections.append(f"this method's likelihood is in doubt: {disputed.complaint}; try a more exact method")
        likelihood.family.free = effects.population
        result = _result(objective, maximum, objections + doubts, method)
        values = np.concatenate([np.ravel(value) for value in result.params.values()])
        error = max(gap, objective.noise) + float(likelihood.missed.sum())
        fields: dict[str, Any] = (
            vars(result) | {"model": likelihood.model_at(values)} | _subject_fields(likelihood, values)
        )
        return PanelFit(**fields, integration=likelihood.rule.name, integration_error=error), disputed
