"""The grid's filter, which splits the Zakai equation into the forward equation and Bayes' rule."""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, log_density, measure, set_observation, whiten
from statespeech.discretisation.step_control import error_ratio, next_attempt
from statespeech.discretisation.transition import begin_interval, plan_like
from statespeech.kernels import Matrices, Matrix, Struct, Vector, inner, kernel, page, rows_of, struct
from statespeech.kernels.blocks import all_finite, copy, fill
from statespeech.kernels.gaussian import Workspace, condition, moments
from statespeech.methods.grid.fokker_planck import Spreader, collect, move_blobs, probe, spread
from statespeech.methods.grid.lattice import (
    CELL,
    HEAD,
    Q00,
    Q01,
    Q11,
    REACH,
    ROUGHEST,
    SHEAR,
    X0,
    X1,
    exponentiate,
    fit,
    interpolate,
    nodes_in,
    peak_of,
    place_nodes,
    roughness,
    trim,
    volume,
)
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, BAD_OBSERVATION, BAD_STATE, FINE, IMPOSSIBLE, STEP_UNDERFLOW, fault
from statespeech.runtime.record import Record, write_innovations

UNRESOLVED, TOO_SHALLOW = -1, -2  # faults that a finer or a deeper grid mends
RINGING = 1e-3  # the most negative mass that a sub-step may leave
FRINGE = 1e-4  # the most mass that a sample may put where the prediction was all but negligible


@struct
class GridRecord(Struct):
    common: Record
    noise_log_likelihoods: Vector  # of each sample, were it pure noise
    particles: Matrices  # (T, count, d), or empty
    weights: Matrix
    sheets: Matrix  # for smoothing: each filtered sheet,
    substeps: Vector  # how many sub-steps led to it,
    bases: Vector  # and the `base` of their plan


@struct
class Solver(Struct):
    spreader: Spreader
    observation: Observation
    work: Workspace
    points: int
    refinement: float  # times the sub-steps that the step control would take
    row: int  # of the chunk, when a fault stopped the run
    sheet: Matrix
    spare: Matrix
    prior: Matrix
    prior_logs: Matrix
    logs: Matrix  # of the prediction's masses at the sheet's nodes
    gains: Matrix  # the sample's log density there
    x: Matrix
    hx: Matrix
    law: Matrix
    innovation: Vector
    predicted: Matrix  # the mean and the deviations before the sample
    pull: Vector  # how far the recent samples have moved each mean, in units that make it standard normal
    most_pull: float


@inner
def take_substep(solver: Solver, sheet: np.ndarray, substep: int, out: np.ndarray) -> int:
    spreader = solver.spreader
    collect(spreader, sheet)
    if spreader.probe.adaptive:
        probe(spreader, substep)
    move_blobs(spreader, substep)
    if not all_finite(rows_of(spreader.blobs, 0, Q11 + 1), spreader.count):
        return BAD_STATE
    fill(out, 0.0, out.shape[1])
    fit(spreader.blobs, spreader.count, solver.points, out)
    spread(spreader, out, out, False)
    mass, negative = trim(out, spreader.depth + 4)
    return BAD_STATE if not mass > 0 else FINE if negative < RINGING else UNRESOLVED


@inner
def _predict(solver: Solver) -> int:
    """Take the sheet through the planned interval, into `prior`."""
    transition, bulk, width = solver.spreader.transition, solver.spreader.probe, solver.sheet.shape[1]
    kind, ratio = FINE, 0.0
    while next_attempt(transition, ratio):
        copy(solver.sheet, solver.prior, width)
        plan_like(bulk, transition)
        for substep in range(transition.substeps):
            kind = take_substep(solver, solver.prior, substep, solver.prior)
            if kind != FINE:
                break
        if transition.adaptive:
            ratio = max(error_ratio(transition), solver.refinement * error_ratio(bulk))
    return STEP_UNDERFLOW if transition.has_underflowed else kind


@inner
def _as_law(values: np.ndarray, sheet: np.ndarray, law: np.ndarray) -> None:
    """The mean and a factor of the covariance of values at the nodes, some of which may be NaN where no mass is."""
    count = nodes_in(sheet)
    fill(law, 0.0, law.shape[1])
    for i in range(len(law)):
        mean = mass = 0.0
        for n in range(count):
            if sheet[0, HEAD + n] > 0 and math.isfinite(values[i, n]):
                mean, mass = mean + sheet[0, HEAD + n] * values[i, n], mass + sheet[0, HEAD + n]
        law[i, 0] = mean / mass
        for n in range(count):
            if sheet[0, HEAD + n] > 0 and math.isfinite(values[i, n]):
                law[i, 1 + n] = math.sqrt(sheet[0, HEAD + n]) * (values[i, n] - law[i, 0])


@inner
def measure_nodes(solver: Solver, sheet: np.ndarray) -> None:
    size = solver.spreader.size
    place_nodes(sheet, solver.x)
    measure(solver.observation, rows_of(solver.x, 2 - size, size), solver.hx, nodes_in(sheet))


@inner
def _weigh(solver: Solver, count: int) -> bool:
    """Fill `gains` from `hx`. Returns False if it is not a number at a node whose `logs` matter."""
    log_density(solver.observation, solver.hx, solver.gains, count)
    for n in range(count):
        if not solver.gains[0, n] < math.inf:
            if solver.logs[0, n] > -20:
                return False
            solver.gains[0, n] = -math.inf
    return True


@inner
def take_logs(solver: Solver) -> None:
    prior = solver.prior
    for n in range(nodes_in(prior)):
        solver.logs[0, n] = solver.prior_logs[0, n] = math.log(prior[0, HEAD + n]) if prior[0, HEAD + n] else -math.inf


@inner
def refit(solver: Solver) -> None:
    """Lay the sheet's lattice over its own masses, and find the prediction's there."""
    spreader, sheet, blobs = solver.spreader, solver.sheet, solver.spreader.blobs
    across, along, shear = sheet[0, CELL], sheet[0, CELL + 1], sheet[0, SHEAR]
    collect(spreader, sheet)
    for n in range(spreader.count):  # the law may reach almost to the next node
        blobs[Q00, n], blobs[Q01, n] = across**2 / 16, shear * across**2 / 16
        blobs[Q11, n], blobs[REACH, n] = (along**2 + (shear * across) ** 2) / 16, 4.0
    fit(blobs, spreader.count, solver.points, sheet)
    measure_nodes(solver, sheet)
    shrinkage = math.log(volume(sheet) / volume(solver.prior))
    for n in range(nodes_in(sheet)):
        solver.logs[0, n] = interpolate(solver.prior, solver.prior_logs, solver.x[X0, n], solver.x[X1, n]) + shrinkage


@inner
def _correct(solver: Solver) -> tuple[int, float]:
    """Bayes' rule, given `hx` at the prior's nodes. Returns a kind of fault, and the sample's log-likelihood.

    A likelihood that is too sharp for the lattice is raised to a power below one, and the lattice is laid over that
    wider posterior, until the power can be one.
    """
    sheet, prior, depth, reached = solver.sheet, solver.prior, solver.spreader.depth, 0.0
    take_logs(solver)
    while True:
        if not _weigh(solver, nodes_in(sheet)):
            return BAD_OBSERVATION, 0.0
        power, peak = 1.0, exponentiate(solver.logs, solver.gains, 1.0, sheet)
        if peak == -math.inf:
            return IMPOSSIBLE, 0.0
        while not roughness(sheet) < ROUGHEST:
            power /= 2 if power < 64 * reached else 8
            if power <= max(reached, 1e-40):
                return UNRESOLVED, 0.0
            exponentiate(solver.logs, solver.gains, power, sheet)
        if reached == 1:
            break
        reached = power
        refit(solver)
    mass, _ = trim(sheet, depth + 4)
    fringe, edge = 0.0, math.log(peak_of(prior, HEAD, nodes_in(prior)) * volume(sheet) / volume(prior)) - depth + 3
    for n in range(nodes_in(sheet)):
        fringe += sheet[0, HEAD + n] if solver.logs[0, n] < edge else 0.0
    return FINE if fringe < FRINGE else TOO_SHALLOW, peak + math.log(mass)


@inner
def _moments(solver: Solver, sheet: np.ndarray, mean: np.ndarray, std: np.ndarray, cov: np.ndarray) -> None:
    law = rows_of(solver.law, 0, len(mean))
    place_nodes(sheet, solver.x)
    _as_law(rows_of(solver.x, 2 - len(mean), len(mean)), sheet, law)
    moments(law, 1 + nodes_in(sheet), mean, std, cov, solver.work)


@inner
def _track_pull(solver: Solver, mean: np.ndarray, std: np.ndarray) -> None:
    """A run of samples that pull one way can drag the law into tails that were cut off long before."""
    for i in range(len(mean)):
        if solver.predicted[1, i] > 1e-12 * abs(mean[i]):
            pull = min(std[i], solver.predicted[1, i]) * solver.pull[i] + mean[i] - solver.predicted[0, i]
            solver.pull[i] = pull / solver.predicted[1, i]
            solver.most_pull = max(solver.most_pull, abs(solver.pull[i]))


@inner
def _write_prediction(solver: Solver, record: GridRecord, out: int) -> None:
    observation, residuals = solver.observation, rows_of(solver.law, 0, len(solver.innovation))
    _moments(solver, solver.prior, solver.predicted[0], solver.predicted[1], rows_of(solver.x, 0, 0))
    fill(residuals, math.nan, 1)
    if len(solver.hx) - observation.has_density == len(residuals):
        _as_law(solver.hx, solver.prior, residuals)
    for i in range(len(residuals)):
        solver.innovation[i] = observation.y[i] - residuals[i, 0]
    if not observation.has_density:
        observation.linearised = True
        whiten(observation, residuals, 1 + nodes_in(solver.prior))
        observation.linearised = False
        condition(residuals, len(residuals), 1 + nodes_in(solver.prior), observation.dof, solver.work)
    write_innovations(record.common, out, observation.y, solver.innovation, residuals, solver.work)
    if not observation.has_density:
        fill(residuals, 0.0, 1)
        log_density(observation, residuals, solver.gains, 1)
        record.noise_log_likelihoods[out] = solver.gains[0, 0]


@inner
def write_law(solver: Solver, sheet: np.ndarray, record: GridRecord, out: int) -> None:
    size, count, common = solver.spreader.size, nodes_in(sheet), record.common
    x = rows_of(solver.x, 2 - size, size)
    _moments(solver, sheet, common.mean[out], common.std[out], page(common.cov, out))
    for n in range(record.weights.shape[1]):
        record.weights[out, n] = sheet[0, HEAD + n] if n < count else 0.0
        for i in range(size):
            record.particles[out, n, i] = x[i, min(n, count - 1)]


@kernel
def advance(solver: Solver, chunk: Chunk, record: GridRecord, offset: int) -> int:
    transition, observation, width = solver.spreader.transition, solver.observation, solver.sheet.shape[1]
    for row in range(len(chunk.t)):
        out, solver.row, log_likelihood = offset + row, row, 0.0
        begin_interval(transition, chunk, row)
        begin_interval(solver.spreader.probe, chunk, row)
        kind = _predict(solver)
        if kind == FINE and not set_observation(observation, chunk, row):
            kind = BAD_NOISE
        if kind == FINE:
            copy(solver.prior, solver.sheet, width)
            measure_nodes(solver, solver.prior)
            _write_prediction(solver, record, out)
            if observation.seen:
                kind, log_likelihood = _correct(solver)
            elif not roughness(solver.sheet) < ROUGHEST:
                kind = UNRESOLVED
        if kind != FINE:
            return kind if kind < 0 else fault(kind, row)
        record.common.log_likelihoods[out] = log_likelihood
        write_law(solver, solver.sheet, record, out)
        _track_pull(solver, record.common.mean[out], record.common.std[out])
        if record.sheets.shape[1]:
            copy(solver.sheet, rows_of(record.sheets, out, 1), width)
            record.substeps[out], record.bases[out] = transition.substeps, transition.base
    return FINE
