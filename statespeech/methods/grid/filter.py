"""The grid's filter: Zakai's equation for the unnormalised law π̄, solved by splitting.

    dπ̄ₜ(φ) = π̄ₜ(Lφ) dt + π̄ₜ(hφ) dYₜ    (Ramsay's eq. 17, for w = I)

The first term alone is the Fokker–Planck equation, his eq. 7, which predicts. The second alone multiplies the density
by exp(h ΔY - ½ h² Δt). But for a factor that is free of x, that is the likelihood p(y | x): Bayes' rule, for any w.
The density is normalised at each sample, and the mass that this divides out is p(y | earlier samples).
"""

import math

import numpy as np

from statespeech.discretisation.observation import pure_noise_log_density, set_observation, whiten
from statespeech.kernels import inner, kernel, page, rows_of
from statespeech.kernels.blocks import fill
from statespeech.kernels.gaussian import condition, moments
from statespeech.methods.grid.bayes import GridFilter, measure_nodes, update
from statespeech.methods.grid.fokker_planck import UNRESOLVED, predict
from statespeech.methods.grid.lattice import assign, is_resolved, masses, nodes_in, place_nodes
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_NOISE, FINE, fault
from statespeech.runtime.record import Record, write_innovations


@inner
def _step(grid: GridFilter, chunk: Chunk, row: int, record: Record, out: int) -> tuple[int, float]:
    """One sample: π̄ₜ(Lφ) dt from the last posterior to the prior, and then π̄ₜ(hφ) dYₜ to the next posterior."""
    kind = predict(grid.forward, chunk, row, grid.posterior, grid.prior)
    if kind != FINE:
        return kind, 0.0
    if not set_observation(grid.observation, chunk, row):
        return BAD_NOISE, 0.0
    measure_nodes(grid, grid.prior)
    _write_prediction(grid, record, out)
    assign(grid.prior, grid.posterior)
    if grid.observation.seen:
        return update(grid)
    return FINE if is_resolved(grid.posterior) else UNRESOLVED, 0.0


@kernel
def advance(grid: GridFilter, chunk: Chunk, record: Record, offset: int) -> int:
    for row in range(len(chunk.t)):
        grid.row = row
        out = offset + row
        kind, record.log_likelihoods[out] = _step(grid, chunk, row, record, out)
        if kind != FINE:
            return kind if kind < 0 else fault(kind, row)
        write_law(grid, record, out)
        _track_shift(grid, record.mean[out], record.std[out])
        if len(grid.densities):
            assign(grid.posterior, grid.densities[out])
            grid.plans[out, 0] = grid.forward.transition.base
            grid.plans[out, 1] = grid.forward.transition.substeps
    return FINE


@inner
def _as_law(values: np.ndarray, density: np.ndarray, law: np.ndarray) -> None:
    """The mean and a factor of the covariance of values at the nodes, some of which may be NaN where no mass is."""
    mass = masses(density)
    fill(law, 0.0, law.shape[1])
    for i in range(len(law)):
        moment = total = 0.0
        for n in range(len(mass)):
            if mass[n] > 0 and math.isfinite(values[i, n]):
                moment += mass[n] * values[i, n]
                total += mass[n]
        law[i, 0] = moment / total
        for n in range(len(mass)):
            if mass[n] > 0 and math.isfinite(values[i, n]):
                law[i, 1 + n] = math.sqrt(mass[n]) * (values[i, n] - law[i, 0])


@inner
def _moments(grid: GridFilter, density: np.ndarray, mean: np.ndarray, std: np.ndarray, cov: np.ndarray) -> None:
    law = rows_of(grid.law, 0, len(mean))
    place_nodes(density, grid.x)
    _as_law(rows_of(grid.x, 2 - len(mean), len(mean)), density, law)
    moments(law, 1 + nodes_in(density), mean, std, cov, grid.work)


@inner
def _track_shift(grid: GridFilter, mean: np.ndarray, std: np.ndarray) -> None:
    """A run of samples to one side can drag the law into tails that were cut off long before."""
    shift, prior_mean, prior_std = grid.shift, grid.predicted[0], grid.predicted[1]
    for i in range(len(mean)):
        if prior_std[i] > 1e-12 * abs(mean[i]):
            shift[i] = (min(std[i], prior_std[i]) * shift[i] + mean[i] - prior_mean[i]) / prior_std[i]
            grid.largest_shift = max(grid.largest_shift, abs(shift[i]))


@inner
def _write_prediction(grid: GridFilter, record: Record, out: int) -> None:
    observation, prior = grid.observation, grid.prior
    residuals = rows_of(grid.law, 0, len(grid.innovation))
    _moments(grid, prior, grid.predicted[0], grid.predicted[1], rows_of(grid.x, 0, 0))
    fill(residuals, math.nan, 1)
    if len(grid.hx) - observation.has_density == len(residuals):
        _as_law(grid.hx, prior, residuals)
    for i in range(len(residuals)):
        grid.innovation[i] = observation.y[i] - residuals[i, 0]
    is_whitened = not (observation.has_density or observation.is_heteroscedastic)
    if is_whitened:
        observation.linearised = True
        whiten(observation, residuals, 1 + nodes_in(prior))
        observation.linearised = False
        condition(residuals, len(residuals), 1 + nodes_in(prior), observation.dof, grid.work)
    else:
        fill(residuals, math.nan, 1)
    write_innovations(record, out, observation.y, grid.innovation, residuals, grid.work)
    if is_whitened:
        record.noise_log_likelihoods[out] = pure_noise_log_density(observation, residuals, rows_of(grid.x, 0, 1))


@inner
def write_law(grid: GridFilter, record: Record, out: int) -> None:
    mass, size = masses(grid.posterior), grid.forward.size
    _moments(grid, grid.posterior, record.mean[out], record.std[out], page(record.cov, out))
    for n in range(record.weights.shape[1]):
        record.weights[out, n] = mass[n] if n < len(mass) else 0.0
        for i in range(size):
            record.particles[out, n, i] = grid.x[2 - size + i, min(n, len(mass) - 1)]
