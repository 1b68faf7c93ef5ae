"""The kernels of the Gaussian-sum filter: a few Gaussian hypotheses for each regime.

Any hypothesis may go on in any regime, which would multiply them without end. So before each sample a regime picks the
few that matter most as leaders, merges every other into the leader most like it, and takes each through a Kalman step.
"""

import math

import numpy as np

from statespeech.kernels import Integers, Matrices, Matrix, Struct, Vector, inline, inner, kernel, page, rows_of, struct
from statespeech.kernels._numba.jit import keyed_by_source
from statespeech.kernels._numba.memory import call
from statespeech.kernels.blocks import fill
from statespeech.kernels.gaussian import cholesky
from statespeech.methods.gaussian.filter import advance as advance_kalman
from statespeech.methods.gaussian.kalman import Kalman
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.methods.switching.moment_matching import (
    Hypotheses,
    SwitchingRecord,
    combine_hypotheses,
    match_moments,
    normalise,
)
from statespeech.methods.switching.trellis import Edges
from statespeech.model.series import Chunk, copy_sample
from statespeech.runtime.faults import FINE, NO_REGIME, fault
from statespeech.runtime.record import Record

NEGLIGIBLE = 1e-18  # of a regime's weight
SETTLED = 0.01  # of the worst misplacement; a hypothesis that matters less is not compared with the next leader


@struct
class Bank(Struct):
    """One Kalman filter for each regime, to which a law is handed for one sample."""

    step: int
    filters: Integers  # their addresses
    owners: object
    sample: Chunk
    fault: int
    no_anchors: Matrix


@struct
class Mixture(Struct):
    bank: Bank
    held: Hypotheses
    no_history: History
    laws: Matrices  # each new hypothesis before its step: [mean | factor]
    logs: Vector  # and its log weight
    # For each old hypothesis, as it would go on in one regime.
    candidates: Vector  # its log weight
    shares: Vector
    leaders: Integers  # which new hypothesis it joins
    distances: Vector  # from that one's leader
    within: Vector  # its share of one new hypothesis
    mean: Vector


@keyed_by_source
def step(kalman: Kalman, bank: Bank, law: np.ndarray, record: Record, out: int, past: History) -> None:
    """Take a law through the bank's sample. At a run's first sample, the regime's own start takes its place."""
    state = rows_of(kalman.law, len(kalman.innovation), kalman.size)
    if bank.sample.index:
        fill(state, 0.0, state.shape[1])
        _copy(law, state, law.shape[1])
    bank.fault = advance_kalman(kalman, bank.sample, record, out, past, bank.no_anchors)
    _copy(state, law, law.shape[1])


@inline
def _copy(source: np.ndarray, out: np.ndarray, columns: int) -> None:
    for i in range(len(out)):
        for j in range(columns):
            out[i, j] = source[i, j]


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
def _group(mixture: Mixture, most: int) -> int:
    """Fill `leaders`, and return how many there are. Each next leader is the one that merging would misplace most."""
    shares, distances = mixture.shares, mixture.distances
    for old in range(len(shares)):
        distances[old], mixture.leaders[old] = 1.0, -1
    for count in range(most):
        leader = 0
        for old in range(len(shares)):
            leader = old if shares[old] * distances[old] > shares[leader] * distances[leader] else leader
        worst = shares[leader] * distances[leader]
        if worst <= NEGLIGIBLE:
            return count
        for old in range(len(shares)):
            if shares[old] * distances[old] > (SETTLED * worst if count else NEGLIGIBLE):
                distance = _distance(mixture.held.results, old, leader)
                if count == 0 or distance < distances[old]:
                    distances[old], mixture.leaders[old] = distance, count
    return most


@inner
def _merge(mixture: Mixture, regime: int, log_transition: np.ndarray, edges: Edges, edge: int) -> int:
    """Make a regime's new hypotheses. Writes their edges from number `edge` on, if there is room; returns the next."""
    held, within, each = mixture.held, mixture.within, len(mixture.logs) // len(log_transition)
    for source in range(len(log_transition)):
        for old in range(source * each, (source + 1) * each):
            mixture.candidates[old] = held.logs[old] + log_transition[source, regime]
    log_total = normalise(mixture.candidates, mixture.shares)
    count = _group(mixture, each)
    for new in range(regime * each + count, (regime + 1) * each):
        mixture.logs[new] = -math.inf
    for group in range(count):
        new, share = regime * each + group, 0.0
        for old in range(len(within)):
            within[old] = mixture.shares[old] if mixture.leaders[old] == group else 0.0
            share += within[old]
        for old in range(len(within)):
            if within[old]:
                within[old] /= share
            if within[old] and len(edges.shares):
                edges.parents[edge], edges.children[edge], edges.regimes[edge] = old, new, regime
                edges.shares[edge], edge = within[old], edge + 1
        mixture.logs[new] = log_total + math.log(share)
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
    bank, held, edge, each = mixture.bank, mixture.held, 0, len(mixture.logs) // evidence.shape[1]
    for row in range(len(chunk.t)):
        copy_sample(chunk, row, bank.sample, 0)
        first_edge = edge
        for regime in range(evidence.shape[1]):
            edge = _merge(mixture, regime, page(log_transitions, which[row]), edges, edge)
        edges.counts[row] = edge - first_edge
        for new in range(len(mixture.logs)):
            held.logs[new] = mixture.logs[new]
            if held.logs[new] > -math.inf:
                law = page(mixture.laws, new)
                call(bank.step, (bank.filters[new // each], bank, law, held.results, new, mixture.no_history))
                if bank.fault:
                    return fault(bank.fault, row)
        if not combine_hypotheses(held, evidence[row], record, offset + row):
            return fault(NO_REGIME, row)
    return FINE
