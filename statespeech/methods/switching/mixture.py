"""The step of the Gaussian-sum filter, whose law is a few Gaussian hypotheses in each regime.

Hypothesis i, of weight wᵢ in regime rᵢ, goes on in regime r with the mixing probability μᵢ ∝ wᵢ Π[rᵢ, r]. That would
multiply hypotheses without end, so for each r they are first clustered, and each cluster is merged by moment matching.
Each then takes an EKF step, and is weighted by its likelihood. One cluster gives the interacting-multiple-model filter.
"""

import math

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import (
    Closures,
    Integers,
    Matrices,
    Matrix,
    Struct,
    Zeros,
    closures,
    inline,
    inner,
    invoke_nth,
    kernel,
    page,
)
from statespeech.kernels.columns import copy_columns
from statespeech.methods.gaussian.ekf import extended_filter
from statespeech.methods.gaussian.filter import KalmanFilter, filter_step, set_law
from statespeech.methods.gaussian.rts_smoother import NO_HISTORY, History
from statespeech.methods.switching.moment_matching import Hypotheses, combine_hypotheses, merge, normalise
from statespeech.methods.switching.trellis import Edges
from statespeech.model.series import Chunk
from statespeech.runtime.faults import CONTRADICTION, FINE, NO_REGIME, fault
from statespeech.runtime.record import Record

NEGLIGIBLE = 1e-18  # of a regime's weight
SETTLED = 0.01  # of the largest weighted distance; a hypothesis with less is not compared with the next centre


class Bank(Struct):
    """One EKF for each regime."""

    filters: Closures  # `_step` of each
    fault: int = 0
    certain: int = 0  # how many exact channels the latest step predicted with certainty


def _step(
    kf: KalmanFilter, bank: Bank, law: np.ndarray, chunk: Chunk, row: int, record: Record, out: int, past: History
) -> None:
    """Take [m | L] through one sample. At a run's first, the regime's own start takes its place."""
    set_law(kf, law)
    code = filter_step(kf, chunk, row, record, out, past)
    is_contradicted = code == fault(CONTRADICTION, row)  # which only takes this hypothesis's weight
    bank.fault = FINE if is_contradicted else code
    bank.certain = kf.work.certain if kf.observation.exact and not is_contradicted else 0
    copy_columns(kf.state, law, law.shape[1])


def filter_bank(problem: Problem, iterations: int, smoothing: bool) -> Bank:
    return Bank(filters=closures(_step, [extended_filter(one, smoothing, iterations) for one in problem.variants]))


class Mixture(Struct):
    bank: Bank
    held: Hypotheses
    no_history: History = NO_HISTORY
    keeps_edges: bool = False  # or else each sample's overwrite the last one's
    laws = Zeros("count, d, 1 + d")  # each new hypothesis before its step: [m | L]
    logs = Zeros("count")  # and its log weight
    certain = Zeros("count", int)  # the bank's, after its step
    mixing = Zeros("count")  # for each old hypothesis, as it would go on in one regime: μ,
    clusters = Zeros("count", int)  # which new hypothesis it joins,
    distances = Zeros("count")  # and how far it is from that cluster's centre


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
    distances[:] = 1.0
    mixture.clusters[:] = -1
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
    """Make a regime's new hypotheses. Writes their edges from number `edge` on, and returns the next number."""
    held, mixing = mixture.held, mixture.mixing
    each = len(mixing) // len(log_transition)
    for source in range(len(log_transition)):
        for old in range(source * each, (source + 1) * each):
            mixing[old] = held.logs[old] + log_transition[source, regime]
    log_total = normalise(mixing, mixing)
    for cluster in range(_cluster(mixture, each)):
        new, first = regime * each + cluster, edge
        for old in range(len(mixing)):
            if mixture.clusters[old] == cluster:
                edges.parents[edge], edges.children[edge], edges.regimes[edge] = old, new, regime
                edges.shares[edge] = mixing[old]
                edge += 1
        shares = edges.shares[first:edge]
        weight = shares.sum()
        for i in range(len(shares)):
            shares[i] /= weight
        mixture.logs[new] = log_total + math.log(weight)
        merge(held.results, edges.parents[first:edge], shares, page(mixture.laws, new))
    return edge


@inline
def _prefer_point_masses(mixture: Mixture, evidence: np.ndarray) -> None:
    """A hypothesis that gave the sample a probability outweighs any that gave it only a density."""
    logs = mixture.held.logs
    each = len(logs) // len(evidence)
    most = 0
    for i in range(len(logs)):
        if mixture.certain[i] > most and logs[i] + evidence[i // each] > -math.inf:
            most = mixture.certain[i]
    for i in range(len(logs)):
        if mixture.certain[i] < most:
            mixture.held.results.log_likelihoods[i] = -math.inf


@kernel
def advance(
    mixture: Mixture,
    chunk: Chunk,
    log_transitions: Matrices,
    which: Integers,
    evidence: Matrix,
    record: Record,
    offset: int,
    edges: Edges,
) -> int:
    bank, held = mixture.bank, mixture.held
    each = len(mixture.logs) // evidence.shape[1]
    edge = 0
    for row in range(len(chunk.t)):
        edge = first_edge = edge if mixture.keeps_edges else 0
        mixture.logs[:] = -math.inf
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
                mixture.certain[new] = bank.certain
        _prefer_point_masses(mixture, evidence[row])
        if not combine_hypotheses(held, evidence[row], record, offset + row):
            return fault(NO_REGIME, row)
    return FINE
