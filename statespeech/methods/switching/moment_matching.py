"""Moment matching: the mean m = Σ wᵢ mᵢ and covariance Σ wᵢ (Pᵢ + (mᵢ - m)(mᵢ - m)ᵀ) of weighted hypotheses."""

import math

import numpy as np

from statespeech.kernels import Integers, Struct, Vector, Zeros, inline, view
from statespeech.kernels.gaussian import cholesky
from statespeech.runtime.record import Record


class Hypotheses(Struct):
    """Equally many for each regime, one regime after another."""

    results: Record  # a row for each
    rows: Integers
    logs: Vector  # their log weights; minus infinity for those not in use
    priors = Zeros("len(rows)")  # their weights before the sample
    weights = Zeros("len(rows)")
    cov = Zeros("d, d")  # scratch


def hypotheses(results: Record) -> Hypotheses:
    count, size = results.mean.shape
    logs = np.full(count, -np.inf)
    logs[0] = 0.0  # the one parent of the first sample's hypotheses
    for array in results.arrays().values():
        array.fill(0)
    return Hypotheses(results=results, rows=np.arange(count), logs=logs, d=size)


UNWHITENED = {"whitened_innovations": None}  # as a mixture's innovations are not Gaussian


@inline
def normalise(logs: np.ndarray, weights: np.ndarray) -> float:
    """Write exp(logs) as weights that sum to one, and return the log of their total."""
    peak, total = -math.inf, 0.0
    for value in logs:
        peak = max(peak, value)
    for i in range(len(logs)):
        weights[i] = math.exp(logs[i] - peak) if logs[i] > -math.inf else 0.0
        total += weights[i]
    if total:
        for i in range(len(logs)):
            weights[i] /= total
    return peak + math.log(total)


@inline
def match_moments(parts: Record, rows: np.ndarray, weights: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> None:
    """The mean and the covariance's lower triangle of a mixture of these rows, with weights that sum to one."""
    count, size = np.uint64(len(rows)), np.uint64(len(mean))
    origin = parts.mean[rows[np.argmax(weights)]]  # a component on which all agree then stays exact
    for i in range(size):
        offset = 0.0
        for k in range(count):
            offset += weights[k] * (parts.mean[np.uint64(rows[k]), i] - origin[i]) if weights[k] else 0.0
        mean[i] = origin[i] + offset
        cov[i, :size] = 0.0
    for k in range(count):
        row, weight = np.uint64(rows[k]), weights[k]
        if weight:
            for i in range(size):
                gap = parts.mean[row, i] - mean[i]
                for j in range(i + np.uint64(1)):
                    cov[i, j] += weight * (parts.cov[row, i, j] + gap * (parts.mean[row, j] - mean[j]))


@inline
def merge(parts: Record, rows: np.ndarray, weights: np.ndarray, law: np.ndarray) -> None:
    """law = [m | L] of that mixture."""
    factor = view(law, 1, len(law), law.shape[1])
    match_moments(parts, rows, weights, law[:, 0], factor)
    cholesky(factor, factor)


@inline
def write_spread(cov: np.ndarray, record: Record, out: int) -> None:
    """From a covariance's lower triangle."""
    for i in range(len(cov)):
        record.std[out, i] = math.sqrt(max(cov[i, i], 0.0))
        for j in range(record.cov.shape[1]):
            record.cov[out, i, j] = cov[max(i, j), min(i, j)]


@inline
def combine_hypotheses(held: Hypotheses, evidence: np.ndarray, record: Record, out: int) -> bool:
    """Weigh the hypotheses by the sample, and write row `out`. Returns False if none can explain it."""
    results, logs = held.results, held.logs
    probabilities = record.regime_probabilities
    each = len(logs) // len(evidence)
    record.innovations[out] = 0.0
    for i in range(len(logs)):
        held.priors[i] = math.exp(logs[i])
        if held.priors[i]:
            for channel in range(record.innovations.shape[1]):
                record.innovations[out, channel] += held.priors[i] * results.innovations[i, channel]
        logs[i] += results.log_likelihoods[i] + evidence[i // each]
    log_total = record.log_likelihoods[out] = normalise(logs, held.weights)
    probabilities[out] = 0.0
    for i in range(len(logs)):
        logs[i] -= log_total
        probabilities[out, i // each] += held.weights[i]
    match_moments(results, held.rows, held.weights, record.mean[out], held.cov)
    write_spread(held.cov, record, out)
    return log_total > -math.inf
