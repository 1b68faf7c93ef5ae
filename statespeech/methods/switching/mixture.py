"""The step of the Gaussian-sum filter, whose law is a few Gaussian hypotheses in each regime.

Hypothesis i, of weight wᵢ in regime rᵢ, goes on in regime r with the mixing probability μᵢ ∝ wᵢ Π[rᵢ, r]. That would
multiply hypotheses without end, so for each r they are first clustered, and each cluster is merged by moment matching.
Each then takes an EKF step, and is weighted by its likelihood. One cluster gives the interacting-multiple-model filter.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Integers, Matrices, Matrix, Struct, Vector, inline, inner, kernel, page, struct, unset
from statespeech.kernels.blocks import fill
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.dispatch import Closures, closures, invoke_nth
from statespeech.kernels.gaussian import cholesky
from statespeech.methods.gaussian.ekf import extended_filter
from statespeech.methods.gaussian.filter import KalmanFilter, filter_step
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.methods.switching.moment_matching import (
    Hypotheses,
    SwitchingRecord,
    combine_hypotheses,
    match_moments,
    normalise,
)
from statespeech.methods.switching.trellis import Edges
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE, NO_REGIME, fault
from statespeech.runtime.record import Record

NEGLIGIBLE = 1e-18  # of a regime's weight
SETTLED = 0.01  # of the largest weighted distance; a hypothesis with less is not compared with the next centre


@struct
class Bank(Struct):
    """One EKF for each regime."""

    filters: Closures  # `_step` of each
    owners: object
    fault: int = unset()


def _step(
    kf: KalmanFilter, bank: Bank, law: np.ndarray, chunk: Chunk, row: int, record: Record, out: int, past: History
) -> None:
    """Take [m | L] through one sample. At a run's first, the regime's own start takes its place."""
    if chunk.index + row:
        fill(kf.state, 0.0, kf.state.shape[1])
        copy_columns(law, kf.state, law.shape[1])
    bank.fault = filter_step(kf, chunk, row, record, out, past)
    copy_columns(kf.state, law, law.shape[1])


def filter_bank(problem: Problem, iterations: int, smoothing: bool) -> Bank:
    filters = [extended_filter(variant, smoothing, iterations) for variant in problem.variants]
    return Bank(filters=closures(_step, filters), owners=filters)


@struct
class Mixture(Struct):
    bank: Bank
    held: Hypotheses
    no_history: History
    laws: Matrices  # each new hypothesis before its step: [m | L]
    logs: Vector  # and its log weight
    # For each old hypothesis, as it would go on in one regime.
    candidates: Vector  # its log weight
    mixing: Vector  # μ
    clusters: Integers  # which new hypothesis it joins
    distances: Vector  # from that cluster's centre
    within: Vector  # its weight within one cluster
    mean: Vector


@inline
def _distance(results: Record, a: int, b: int) -> float:
    """How unlike two hypotheses are, in each component's own variance."""
    distance = 0.0
    for i in range(results.mean.shape[1]):
        gap = (results.mean[a, i] - results.mean[b, i]) ** 2 + (results.std[a, i] - results.std[b, i]) ** 2
        if gap:
            distance += gap / (results.std[a, i] ** 2 + results.std[b, i] ** 2 + 1e-6 * gap)
    return distance


@inline
def _cluster(mixture: Mixture, most: int) -> int:
    """Weighted farthest-first clustering. Fills `clusters`, and returns how many there are."""
    mixing, distances = mixture.mixing, mixture.distances
    for old in range(len(mixing)):
        distances[old] = 1.0
        mixture.clusters[old] = -1
    for count in range(most):
        centre = 0
        for old in range(len(mixing)):
            centre = old if mixing[old] * distances[old] > mixing[centre] * distances[centre] else centre
        largest = mixing[centre] * distances[centre]
        if largest <= NEGLIGIBLE:
            return count
        for old in range(len(mixing)):
            if mixing[old] * distances[old] > (SETTLED * largest if count else NEGLIGIBLE):
                distance = _distance(mixture.held.results, old, centre)
                if count == 0 or distance < distances[old]:
                    distances[old] = distance
                    mixture.clusters[old] = count
    return most


@inner
def _mix(mixture: Mixture, regime: int, log_transition: np.ndarray, edges: Edges, edge: int) -> int:
    """Make a regime's new hypotheses. Writes their edges from number `edge` on, if there is room; returns the next."""
    held, within = mixture.held, mixture.within
    each = len(mixture.logs) // len(log_transition)
    for source in range(len(log_transition)):
        for old in range(source * each, (source + 1) * each):
            mixture.candidates[old] = held.logs[old] + log_transition[source, regime]
    log_total = normalise(mixture.candidates, mixture.mixing)
    count = _cluster(mixture, each)
    for new in range(regime * each + count, (regime + 1) * each):
        mixture.logs[new] = -math.inf
    for cluster in range(count):
        new = regime * each + cluster
        weight = 0.0
        for old in range(len(within)):
            within[old] = mixture.mixing[old] if mixture.clusters[old] == cluster else 0.0
            weight += within[old]
        for old in range(len(within)):
            if within[old]:
                within[old] /= weight
            if within[old] and len(edges.shares):
                edges.parents[edge], edges.children[edge], edges.regimes[edge] = old, new, regime
                edges.shares[edge] = within[old]
                edge += 1
        mixture.logs[new] = log_total + math.log(weight)
        match_moments(held.results, within, mixture.mean, held.cov)
        cholesky(held.cov, held.cov)
        for i in range(len(mixture.mean)):
            mixture.laws[new, i, 0] = mixture.mean[i]
            for j in range(len(mixture.mean)):
                mixture.laws[new, i, 1 + j] = held.cov[i, j]
    return edge


@kernel
def advance(
    mixture: Mixture,
    chunk: Chunk,
    log_transitions: Matrices,
    which: Integers,
    evidence: Matrix,
    record: SwitchingRecord,
    offset: int,
    edges: Edges,
) -> int:
    bank, held = mixture.bank, mixture.held
    each = len(mixture.logs) // evidence.shape[1]
    edge = 0
    for row in range(len(chunk.t)):
        first_edge = edge
        for regime in range(evidence.shape[1]):
            edge = _mix(mixture, regime, page(log_transitions, which[row]), edges, edge)
        edges.counts[row] = edge - first_edge
        for new in range(len(mixture.logs)):
            held.logs[new] = mixture.logs[new]
            if held.logs[new] > -math.inf:
                law = page(mixture.laws, new)
                invoke_nth(bank.filters, new // each, (bank, law, chunk, row, held.results, new, mixture.no_history))
                if bank.fault:
                    return bank.fault
        if not combine_hypotheses(held, evidence[row], record, offset + row):
            return fault(NO_REGIME, row)
    return FINE
