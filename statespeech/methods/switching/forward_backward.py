"""The forward–backward and Viterbi algorithms with a beam, for regimes that their evidence alone explains.

    αₜ(j) ∝ eₜ(j) Σᵢ αₜ₋₁(i) Π[i, j],      βₜ(i) = Σⱼ Π[i, j] eₜ₊₁(j) βₜ₊₁(j),      γₜ = αₜ βₜ,

and δ is α with a maximum for the sum. Only the regimes within the beam are visited. The forward pass keeps a checkpoint
for each block of samples, from which the backward pass filters that block again, so memory does not grow with the beam.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from statespeech.errors import ModelError, NumericalError
from statespeech.kernels import Integers, Struct, Vector, Zeros, kernel
from statespeech.model.regimes import Regimes, sparse_chain

BLOCK = 2048  # samples
WIDEST_BEAM = 300.0  # two such factors still fit a float
NEGLIGIBLE = 1e-9  # a smoothed probability that is not stored


@dataclass(frozen=True, eq=False)
class RegimePosterior:
    """What `forward_backward` finds, given all the evidence."""

    regime_probabilities: Any  #: (T, K), a SciPy `csr_array` without the values under 1e-9
    best_regimes: np.ndarray  #: (T,) the most probable sequence
    log_likelihood: float


class Search(Struct):
    """Π by its rows, as SciPy stores it, and a number for each regime in which to add up."""

    firsts: Integers
    successors: Integers
    probabilities: Vector
    columns: Integers  # of the evidence
    floor: float  # e⁻ᵇᵉᵃᵐ
    reached = Zeros("len(columns)", int)
    sums = Zeros("len(columns)")
    maxima = Zeros("len(columns)")
    later = Zeros("len(columns)")  # e β at the next sample, and zero outside its beam


class Prediction(NamedTuple):
    """The regimes that a sample may be in, with α and δ before its evidence."""

    regimes: np.ndarray
    alpha: np.ndarray
    delta: np.ndarray


class Lattice(NamedTuple):
    """The nodes of a block: each sample's regimes within the beam."""

    firsts: np.ndarray  # each sample's first node, and then their number
    regimes: np.ndarray
    values: np.ndarray  # (nodes, 3): α, δ, and e over the sample's likelihood


@kernel
def _forward(search: Search, evidence: np.ndarray, before: Prediction) -> tuple[Lattice, Prediction, np.ndarray]:
    """Filter a block. Also returns each sample's log-likelihood, and stops at one that is not finite."""
    reached, sums, maxima, count = search.reached, search.sums, search.maxima, len(before.regimes)
    for n, regime in enumerate(before.regimes):
        reached[n], sums[regime], maxima[regime] = regime, before.alpha[n], before.delta[n]
    firsts, logs = np.zeros(len(evidence) + 1, np.int64), np.zeros(len(evidence))
    regimes, values = np.empty(32 * len(evidence), np.int64), np.empty((32 * len(evidence), 3))
    for t in range(len(evidence)):
        first = end = firsts[t]
        if first + count > len(regimes):
            regimes = np.concatenate((regimes, np.empty(first + count, np.int64)))
            values = np.concatenate((values, np.empty((first + count, 3))))
        peak, largest, total, best = -math.inf, 0.0, 0.0, 0.0
        for n in range(count):
            peak = max(peak, evidence[t, search.columns[reached[n]]])
        for n in range(count):
            e = values[first + n, 2] = math.exp(evidence[t, search.columns[reached[n]]] - peak)
            largest = max(largest, sums[reached[n]] * e)
        for n in range(count):
            regime, e = reached[n], values[first + n, 2]
            if sums[regime] * e >= largest * search.floor:
                regimes[end] = regime
                values[end, 0], values[end, 1], values[end, 2] = sums[regime] * e, maxima[regime] * e, e
                total += values[end, 0]
                best = max(best, values[end, 1])
                end += 1
            sums[regime] = maxima[regime] = 0.0
        firsts[t + 1], logs[t] = end, peak + math.log(total)
        if not math.isfinite(logs[t]):
            break
        count = 0
        for node in range(first, end):
            alpha = values[node, 0] = values[node, 0] / total
            delta = values[node, 1] = values[node, 1] / best
            values[node, 2] /= total
            for edge in range(np.uint64(search.firsts[regimes[node]]), np.uint64(search.firsts[regimes[node] + 1])):
                successor, probability = np.uint64(search.successors[edge]), search.probabilities[edge]
                if sums[successor] == 0 and alpha * probability > 0:
                    reached[count] = successor
                    count += 1
                sums[successor] += alpha * probability
                maxima[successor] = max(maxima[successor], delta * probability)
    after = Prediction(reached[:count].copy(), np.empty(count), np.empty(count))
    for n, regime in enumerate(after.regimes):
        after.alpha[n], after.delta[n] = sums[regime], maxima[regime]
        sums[regime] = maxima[regime] = 0.0
    return Lattice(firsts, regimes[: firsts[-1]], values[: firsts[-1]]), after, logs


@kernel
def _backward(search: Search, lattice: Lattice, held: np.ndarray, best: np.ndarray) -> None:
    """Turn a block's α into γ, and trace `best` back from its last entry, which is the next sample's regime.

    `held` has the next sample's regimes, for which `search.later` is set.
    """
    firsts, regimes, values = lattice
    for t in range(len(firsts) - 2, -1, -1):
        top = -1.0
        for node in range(firsts[t], firsts[t + 1]):
            beta = 0.0
            for edge in range(np.uint64(search.firsts[regimes[node]]), np.uint64(search.firsts[regimes[node] + 1])):
                successor, probability = search.successors[edge], search.probabilities[edge]
                beta += probability * search.later[np.uint64(successor)]
                if successor == best[t + 1] and values[node, 1] * probability > top:
                    top, best[t] = values[node, 1] * probability, regimes[node]
            values[node, 0] *= beta
            values[node, 2] *= beta
        for regime in held:
            search.later[regime] = 0.0
        held = regimes[firsts[t] : firsts[t + 1]]
        for node in range(firsts[t], firsts[t + 1]):
            search.later[regimes[node]] = values[node, 2]


def forward_backward(
    regimes: Regimes,
    evidence: ArrayLike,
    *,
    beam: float,
    columns: ArrayLike | None = None,
    end: ArrayLike | None = None,
) -> RegimePosterior:
    """Smooth a chain of regimes, of any size, given only their log-likelihoods. Time grows with those in the beam.

    Args:
        regimes: with a `transition`, which may be a SciPy sparse array.
        evidence: (T, K) log-likelihoods. `-np.inf` rules a regime out.
        beam: a regime is dropped while its filtered probability is under e⁻ᵇᵉᵃᵐ of the largest. At most 300.
        columns: (K,) for regimes that share their evidence: the column that each one reads.
        end: (K,) the likelihood of ending in each regime, if they are not alike.
    """
    from scipy.sparse import csr_array

    transition, start = sparse_chain(regimes)
    evidence, columns, end = _checked(len(start), evidence, beam, columns, end)
    firsts, successors = transition.indptr.astype(np.int64), transition.indices.astype(np.int64)
    search = Search(
        firsts=firsts, successors=successors, probabilities=transition.data, columns=columns, floor=math.exp(-beam)
    )
    starts, log_likelihood = range(0, len(evidence), BLOCK), 0.0
    checkpoints = [Prediction(np.flatnonzero(start), start[start > 0], start[start > 0])]
    for first in starts:
        lattice, after, logs = _forward(search, evidence[first : first + BLOCK], checkpoints[-1])
        if not np.isfinite(logs).all():
            raise NumericalError(f"no regime within the beam can explain sample {first + np.isfinite(logs).argmin()}")
        checkpoints.append(after)
        log_likelihood += logs.sum()

    # At the last sample β is `end`, and the pass goes back from there.
    last = slice(lattice.firsts[-2], None)
    held, values = lattice.regimes[last], lattice.values[last]
    if not (ending := values[:, 0] @ end[held]):
        raise NumericalError("no regime within the beam may end the sequence")
    values *= end[held, None] / ending
    search.later[held] = values[:, 2]
    best = np.empty(len(evidence), np.int64)
    best[-1] = held[values[:, 1].argmax()]
    _backward(search, lattice._replace(firsts=lattice.firsts[:-1]), held, best[starts[-1] :])
    pieces = [_likely_nodes(lattice)]
    for first in reversed(starts[:-1]):
        held = lattice.regimes[: lattice.firsts[1]]
        lattice = _forward(search, evidence[first : first + BLOCK], checkpoints[first // BLOCK])[0]
        _backward(search, lattice, held, best[first : first + BLOCK + 1])
        pieces.append(_likely_nodes(lattice))
    gamma, indices, counts = map(np.concatenate, zip(*reversed(pieces)))
    probabilities = csr_array((gamma, indices, np.append(0, counts.cumsum())), (len(evidence), len(start)))
    return RegimePosterior(probabilities, best, float(log_likelihood + math.log(ending)))


def _likely_nodes(lattice: Lattice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their γ and regimes, and how many each sample has."""
    kept = np.flatnonzero(lattice.values[:, 0] > NEGLIGIBLE)
    return lattice.values[kept, 0], lattice.regimes[kept], np.diff(kept.searchsorted(lattice.firsts))


def _checked(count: int, evidence: Any, beam: float, columns: Any, end: Any) -> tuple[np.ndarray, ...]:
    evidence = np.ascontiguousarray(evidence, np.float32 if getattr(evidence, "dtype", 0) == np.float32 else float)
    if evidence.ndim != 2 or not evidence.size or (columns is None and evidence.shape[1] != count):
        raise ModelError(f"the evidence has shape {evidence.shape}, and needs a row of {count} for each sample")
    if not evidence.max() < np.inf:
        raise ModelError(f"the evidence is NaN or infinite at sample {(evidence < np.inf).all(axis=1).argmin()}")
    columns = np.arange(count) if columns is None else np.asarray(columns)
    is_column = columns.dtype.kind in "iu" and columns.shape == (count,)
    if not (is_column and columns.min() >= 0 and columns.max() < evidence.shape[1]):
        raise ModelError(f"columns must be {count} whole numbers from 0 to {evidence.shape[1] - 1}")
    end = np.ones(count) if end is None else np.asarray(end, float)
    if end.shape != (count,) or not (end.min() >= 0 and end.max() < np.inf):
        raise ModelError(f"end must be {count} likelihoods, none negative")
    if not 0 < beam <= WIDEST_BEAM:
        raise ModelError(f"beam must be above 0 and at most {WIDEST_BEAM:g}, not {beam}; GaussianSum needs none")
    return evidence, columns.astype(np.int64), end
