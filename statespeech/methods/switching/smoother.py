"""The Gaussian-sum smoother: a Rauch–Tung–Striebel pass back through the likely nodes of the filter's trellis.

As in Kim (1994), each node's smoothed law goes back to its parents. Where parents were merged, what later samples did
to the merged law is taken as their Gaussian likelihood, and each parent is conditioned on that. With no merging, it is
exact for a linear model.

A node's state is law @ (1, z), as in `History`. Given all the samples and one history of regimes, z is Gaussian. Over
the histories, `between` sums (1, its mean) times its transpose, and `within` its covariance, weighted by probability.
"""

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.kernels import Block, Matrix, Struct, Zeros, inline, inner, invoke_nth, kernel, page, rows_of, view
from statespeech.kernels.blocks import add_congruent, add_gram, add_scaled, copy, copy_transposed, fill, multiply
from statespeech.kernels.columns import copy_columns
from statespeech.kernels.gaussian import cholesky, solve_lower_rows
from statespeech.methods.gaussian.rts_smoother import History
from statespeech.methods.switching.mixture import Bank, filter_bank
from statespeech.methods.switching.moment_matching import merge, write_spread
from statespeech.methods.switching.trellis import Nodes
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE, raise_fault
from statespeech.runtime.record import Record, record

FINEST = 1e-12  # the least share of a merged law's variance that later samples may leave


class Smoother(Struct):
    nodes: Nodes
    filtered: Record  # a row for each node
    past: History
    between = Block("slots, 1 + d, 1 + d")  # for the nodes of two samples, which take turns
    within = Block("slots, d, d")
    merged = Zeros("d, 1 + d")  # [mean | factor] of a node's parents
    earlier = Block("3, 1 + d, 1 + d")  # `between`, `within` and its factor, for the merged law's z
    affine: Matrix  # a map from one (1, z) to another
    scratch = Block("7, 1 + d, 1 + d")


@inner
def _centre(law: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    """The same law, about the mean in the origin's column 0."""
    for i in range(len(law)):
        for j in range(law.shape[1]):
            out[i, j] = law[i, j] - (0.0 if j else origin[i, 0])


@inner
def _merge(smoother: Smoother, node: int) -> None:
    """Match the moments of a node's parents."""
    nodes, merged = smoother.nodes, smoother.merged
    first, end = nodes.edges[node], nodes.edges[node + 1]
    if end == first + 1:
        copy_columns(page(smoother.past.laws, nodes.parents[first]), merged, merged.shape[1])
    else:
        merge(smoother.filtered, nodes.parents[first:end], nodes.shares[first:end], merged)


@kernel
def _filter_nodes(smoother: Smoother, bank: Bank, chunk: Chunk) -> int:
    """Filter again along the nodes alone, and keep each one's law and link."""
    nodes = smoother.nodes
    for row in range(len(chunk.t)):
        for node in range(nodes.firsts[row], nodes.firsts[row + 1]):
            if row:
                _merge(smoother, node)
            step = bank, smoother.merged, chunk, row, smoother.filtered, node, smoother.past
            invoke_nth(bank.filters, nodes.regimes[node], step)
            if bank.fault:
                return bank.fault
    return FINE


@inline
def _slot(smoother: Smoother, row: int, node: int) -> int:
    """The last sample's nodes come first."""
    return node - smoother.nodes.firsts[row] + (len(smoother.nodes.firsts) - row) % 2 * (len(smoother.within) // 2)


@inner
def _write_moments(smoother: Smoother, row: int, record: Record) -> None:
    """The moments of the mixture of a sample's nodes."""
    nodes, laws, scratch = smoother.nodes, smoother.past.laws, smoother.scratch
    size, first = len(smoother.merged), nodes.firsts[row]
    mean = view(record.mean, row * size, size, 1)
    centred, cov = rows_of(page(scratch, 0), 0, size), rows_of(page(scratch, 3), 0, size)
    for i in range(size):
        mean[i, 0] = laws[first, i, 0]
        for node in range(first, nodes.firsts[row + 1]):
            between = page(smoother.between, _slot(smoother, row, node))
            mean[i, 0] += between[0, 0] * (laws[node, i, 0] - laws[first, i, 0])
            for j in range(1, 1 + size):
                mean[i, 0] += laws[node, i, j] * between[0, j]
    fill(cov, 0.0, size)
    for node in range(first, nodes.firsts[row + 1]):
        slot = _slot(smoother, row, node)
        _centre(page(laws, node), mean, centred)
        add_congruent(centred, page(smoother.between, slot), 1.0, cov, scratch)
        add_congruent(view(centred, 1, size, centred.shape[1]), page(smoother.within, slot), 1.0, cov, scratch)
    write_spread(cov, record, row)


@inner
def _follow_link(smoother: Smoother, node: int, slot: int) -> None:
    """Fill `earlier` with the sums for the z from before a node's step."""
    link, affine, scratch = page(smoother.past.links, node), smoother.affine, smoother.scratch
    size, mass = len(link), smoother.between[slot, 0, 0]
    between, within = page(smoother.earlier, 0), rows_of(page(smoother.earlier, 1), 0, size)
    copy_columns(link, rows_of(affine, 1, size), 1 + size)
    fill(between, 0.0, 1 + size)
    fill(within, 0.0, size)
    add_congruent(affine, page(smoother.between, slot), 1.0, between, scratch)
    add_congruent(view(link, 1, size, link.shape[1]), page(smoother.within, slot), 1.0, within, scratch)
    add_gram(view(link, 1 + size, size, link.shape[1]), size, mass, within, scratch)


@inner
def _condition_parent(smoother: Smoother, parent: int, share: float, mass: float, slot: int) -> None:
    """Add to a parent's sums its law given one merged child, of this probability.

    The merged z is μ + M z for the parent's z. Later samples took it from N(0, I) to N(a, U Uᵀ). With [q | Q] = U⁻¹
    [μ | M], they take the parent's z to the precision I + QᵀQ - MᵀM, and to its inverse times Qᵀ (U⁻¹ a - q) + Mᵀ μ.
    """
    size, scratch, affine = len(smoother.merged), smoother.scratch, smoother.affine
    M, Q = rows_of(page(scratch, 0), 0, size), rows_of(page(scratch, 3), 0, size)  # each with its mean first
    U, products = rows_of(page(smoother.earlier, 2), 0, size), page(scratch, 4)
    _centre(page(smoother.past.laws, parent), smoother.merged, M)
    solve_lower_rows(view(smoother.merged, 1, size, 1 + size), M, 1 + size)
    copy(M, Q, 1 + size)
    solve_lower_rows(U, Q, 1 + size)
    fill(products, 0.0, 1 + size)
    for rows, sign in ((Q, 1.0), (M, -1.0)):
        copy_transposed(rows, page(scratch, 5), 1 + size)
        add_gram(page(scratch, 5), size, sign, products, scratch)
    precision, inverse = rows_of(page(scratch, 5), 0, size), rows_of(page(scratch, 6), 0, size)
    for i in range(size):
        for j in range(size):
            precision[i, j] = products[1 + i, 1 + j] + (i == j)
            inverse[i, j] = i == j
    cholesky(precision, precision)
    solve_lower_rows(precision, inverse, size)
    cov = precision  # whose room is free now
    copy_transposed(inverse, page(scratch, 1), size)
    multiply(page(scratch, 1), inverse, cov, size)
    add_scaled(cov, share * mass, page(smoother.within, slot), size)

    # The new mean is affine in U⁻¹ a, whose sums `earlier` now holds.
    information, mean = M, Q
    for i in range(size):
        information[i, 0] = -products[1 + i, 0]
        for j in range(size):
            information[i, 1 + j] = Q[j, 1 + i]
    multiply(cov, information, mean, 1 + size)
    copy_columns(mean, rows_of(affine, 1, size), 1 + size)
    add_congruent(affine, page(smoother.earlier, 0), share, page(smoother.between, slot), scratch)


@inner
def _whiten_earlier(smoother: Smoother, mass: float) -> None:
    """Find U, and turn the sums of a into those of U⁻¹ a."""
    earlier, size, turned = smoother.earlier, len(smoother.merged), page(smoother.scratch, 0)
    U = rows_of(page(earlier, 2), 0, size)
    for i in range(size):
        for j in range(size):
            U[i, j] = earlier[1, i, j] / mass + FINEST * (i == j)
    cholesky(U, U)
    solve_lower_rows(U, rows_of(page(earlier, 0), 1, size), 1 + size)
    copy_transposed(page(earlier, 0), turned, 1 + size)
    solve_lower_rows(U, rows_of(turned, 1, size), 1 + size)
    copy(turned, page(earlier, 0), 1 + size)


@kernel
def _smooth_nodes(smoother: Smoother, record: Record) -> None:
    nodes, size = smoother.nodes, len(smoother.merged)
    for row in range(len(record.mean) - 1, -1, -1):
        _write_moments(smoother, row, record)
        if row == 0:
            break
        for node in range(nodes.firsts[row], nodes.firsts[row + 1]):
            slot = _slot(smoother, row, node)
            first, end = nodes.edges[node], nodes.edges[node + 1]
            mass = smoother.between[slot, 0, 0]
            _follow_link(smoother, node, slot)
            fill(page(smoother.between, slot), 0.0, 1 + size)
            fill(page(smoother.within, slot), 0.0, size)
            if end == first + 1:
                slot = _slot(smoother, row - 1, nodes.parents[first])
                add_scaled(page(smoother.earlier, 0), 1.0, page(smoother.between, slot), 1 + size)
                add_scaled(page(smoother.earlier, 1), 1.0, page(smoother.within, slot), size)
            elif mass > 0:
                _merge(smoother, node)
                _whiten_earlier(smoother, mass)
                for edge in range(first, end):
                    parent = nodes.parents[edge]
                    _condition_parent(smoother, parent, nodes.shares[edge], mass, _slot(smoother, row - 1, parent))


def smooth_states(problem: Problem, iterations: int, nodes: Nodes, result: Record) -> None:
    """Replace the result's moments by those given all the samples."""
    count, size, slots = len(nodes.regimes), problem.size, 2 * int(np.diff(nodes.firsts).max())
    filtered, past = record(problem, count, ("cov",), extra=3 * size**2), History(T=count, d=size)
    smoother = Smoother(nodes=nodes, filtered=filtered, past=past, affine=np.eye(1 + size), slots=slots, d=size)
    smoother.between[: len(nodes.weights), 0, 0] = nodes.weights  # at the last sample, z is standard normal
    smoother.within[: len(nodes.weights), :, :size] = np.multiply.outer(nodes.weights, np.eye(size))
    chunk = problem.series.whole()
    raise_fault(_filter_nodes(smoother, filter_bank(problem, iterations, smoothing=True), chunk), problem, chunk)
    _smooth_nodes(smoother, result)
