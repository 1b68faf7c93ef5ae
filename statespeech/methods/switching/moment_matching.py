"""Moment matching: the mean m = Σ wᵢ mᵢ and covariance Σ wᵢ (Pᵢ + (mᵢ - m)(mᵢ - m)ᵀ) of weighted hypotheses."""

import math
from typing import Any

import numpy as np

from statespeech.kernels import Matrix, Struct, Vector, inline, struct
from statespeech.kernels.blocks import mirror
from statespeech.runtime.record import Record


@struct
class Hypotheses(Struct):
    """Equally many for each regime, one regime after another."""

    results: Record  # a row for each
    logs: Vector  # their log weights; minus infinity for those not in use
    priors: Vector  # their weights before the sample
    weights: Vector
    cov: Matrix  # scratch


def hypotheses(results: Record) -> Hypotheses:
    logs = np.full(len(results.mean), -np.inf)
    logs[0] = 0.0  # the one parent of the first sample's hypotheses
    for name in Record._arrays:
        getattr(results, name).fill(0)
    priors, weights = np.zeros((2, len(logs)))
    return Hypotheses(results=results, logs=logs, priors=priors, weights=weights, cov=results.cov[0].copy())


@struct
class SwitchingRecord(Struct):
    """A switching filter's record."""

    common: Record
    probabilities: Matrix  # (T, K)

    def results(self) -> dict[str, Any]:
        """A mixture's innovations are not Gaussian, so none are whitened."""
        return self.common.results() | {"regime_probabilities": self.probabilities, "whitened_innovations": None}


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
def match_moments(parts: Record, weights: np.ndarray, mean: np.ndarray, cov: np.ndarray) -> None:
    """The mean and covariance of a mixture of the rows of `parts`, with weights that sum to one."""
    count, size = np.uint64(len(weights)), np.uint64(len(mean))
    heaviest = 0
    for part in range(len(weights)):
        heaviest = part if weights[part] > weights[heaviest] else heaviest
    for i in range(size):
        mean[i] = parts.mean[heaviest, i]  # a component on which all agree then stays exact
        for j in range(size):
            cov[i, j] = 0.0
    for part in range(count):
        if weights[part]:
            for i in range(size):
                mean[i] += weights[part] * (parts.mean[part, i] - parts.mean[heaviest, i])
    for part in range(count):
        weight = weights[part]
        if weight:
            for i in range(size):
                gap = parts.mean[part, i] - mean[i]
                for j in range(i + np.uint64(1)):
                    cov[i, j] += weight * (parts.cov[part, i, j] + gap * (parts.mean[part, j] - mean[j]))
    mirror(cov)


@inline
def combine_hypotheses(held: Hypotheses, evidence: np.ndarray, combined: SwitchingRecord, out: int) -> bool:
    """Weigh the hypotheses by the sample, and write row `out`. Returns False if none can explain it."""
    results, logs, cov = held.results, held.logs, held.cov
    record, probabilities = combined.common, combined.probabilities
    each = len(logs) // len(evidence)
    for i in range(len(logs)):
        held.priors[i] = math.exp(logs[i])
        logs[i] += results.log_likelihoods[i] + evidence[i // each]
    log_total = record.log_likelihoods[out] = normalise(logs, held.weights)
    for regime in range(len(evidence)):
        probabilities[out, regime] = 0.0
        for i in range(regime * each, (regime + 1) * each):
            logs[i] -= log_total
            probabilities[out, regime] += held.weights[i]
    for channel in range(record.innovations.shape[1]):
        innovation = 0.0
        for i in range(len(logs)):
            innovation += held.priors[i] * results.innovations[i, channel] if held.priors[i] else 0.0
        record.innovations[out, channel] = innovation
    match_moments(results, held.weights, record.mean[out], cov)
    for i in range(len(cov)):
        record.std[out, i] = math.sqrt(cov[i, i])
        for j in range(record.cov.shape[1]):
            record.cov[out, i, j] = cov[i, j]
    return log_total > -math.inf
