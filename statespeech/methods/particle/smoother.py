"""Whole paths given all the samples: a filter that keeps its genealogy, and then a pass backward through that."""

from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, reads_of
from statespeech.discretisation.problem import Problem
from statespeech.kernels.random import generator_for
from statespeech.methods.particle.backward_sampling import BackwardRun
from statespeech.methods.particle.genealogy import genealogy
from statespeech.methods.particle.recording import ParticleRecord
from statespeech.methods.particle.rejuvenation import Rejuvenation
from statespeech.methods.particle.run import ParticleRun, Settings
from statespeech.methods.particle.window import most_pieces
from statespeech.model.series import Series
from statespeech.posterior.diagnostics import error_shares
from statespeech.runtime.driver import drive


def _has_density(problem: Problem, series: Series) -> bool:
    """Whether each interval is one Gaussian step with a covariance that is regular and the same for all states."""
    equations = problem.equations
    is_one_step = problem.steps_per_call(2**30) == 1 or (
        problem.step and np.diff(series.t).max(initial=0) < 1.001 * problem.step
    )
    if not (is_one_step and problem.is_affine_in_noise) or reads_of(equations.v.flat) & Reads.STATE:
        return False
    return not equations.noise_structure.is_singular


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (rng.random() + np.arange(count)) * (totals[-1] / count * (1 - 1e-15)), "right")


def filter_doubts(record: ParticleRecord) -> dict[str, Any]:
    """What the result keeps of the filter's errors, before the backward pass writes over them."""
    return {"filter_error_shares": error_shares(record.mc_error, record.common.mean, record.common.std)}


def equal_paths(paths: np.ndarray) -> dict[str, Any]:
    """The fields of a result whose law is these paths (T, count, d)."""
    return {"particles": paths, "weights": np.broadcast_to(1 / paths.shape[1], paths.shape[:2])}


def smooth(
    problem: Problem, series: Series, keep: Collection[str], settings: Settings
) -> tuple[ParticleRecord, dict[str, Any]]:
    """The filter's record with the paths' moments in it, and the result's other fields."""
    count, has_density = settings.particles, _has_density(problem, series)
    run = ParticleRun(
        problem, ("cov",) if "cov" in keep or not has_density else (), settings._replace(predicts=False, remembers=True)
    )
    controls = 0 if has_density else most_pieces(problem) * problem.noises
    past = run.past = genealogy(len(series.t), problem.size, controls, count)
    record = drive(run, series)
    doubts = filter_doubts(record)
    last = systematic(past.weights[-1, :count], count, generator_for(problem.seed, "last particles"))
    if has_density:
        drive(BackwardRun(problem, series, past, last, record), series)
        return record, doubts | equal_paths(past.states[:, :, :count].transpose(0, 2, 1))
    backward = Rejuvenation([problem], series, past, last, record)
    return record, doubts | equal_paths(backward.finish(drive(backward, series)))
