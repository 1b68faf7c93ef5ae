"""The exact transition of dX = (A X + b) dt + V dV over an interval Δ, in one step: x = F x + Γ b + S z.

F = exp(A Δ), Γ = ∫ exp(A s) ds and S Sᵀ = Q = ∫ exp(A s) V Vᵀ exp(Aᵀ s) ds. Series give them over a short step,
which is then doubled. Unlike Van Loan's block exponential, this stays accurate however stiff A is.
"""

import numpy as np

from statespeech.codegen.graph import STEP, Reads
from statespeech.discretisation.transition import Transition
from statespeech.kernels import Block, Closure, Struct, Zeros, closure, inner, page, rows_of
from statespeech.kernels.blocks import add_product, add_scaled, copy, dot, fill, multiply
from statespeech.kernels.elementwise import fill_columns
from statespeech.kernels.gaussian import cholesky
from statespeech.kernels.program import Program, run
from statespeech.model.traced.equations import Equations

TERMS = 12  # enough for double precision when ‖A‖ times the step is at most 1/8
A, V, FLOW, Q, FACTOR, TERM, NEXT = range(7)


class Exact(Struct):
    slope: Program
    varies: bool  # whether A, b or V depend on the inputs
    normals: int
    span: float = 0.0  # for which the matrices hold
    directions = Block("d + r, 1 + d + r")  # the origin, then a unit direction for each state and each noise
    derivatives = Block("d, 1 + d + r")  # [b | A | V]
    matrices = Block("7, d, max(2 * d, r)")  # FLOW is [F | Γ]
    offset = Zeros("d")
    before = Block("d, lanes")


def count_normals(equations: Equations) -> int:
    return equations.size if equations.noises else 0


def build(equations: Equations, lanes: int, known: np.ndarray) -> Closure:
    d, r = equations.size, equations.noises
    slope = equations.slope.program("linearised", 1 + d + r, known)
    solver = Exact(
        slope=slope,
        varies=bool(equations.slope.reads & Reads.KNOWN),
        normals=count_normals(equations),
        d=d,
        r=r,
        lanes=lanes,
    )
    np.fill_diagonal(solver.directions[:, 1:], 1)
    return closure(move, solver)


@inner
def _read_matrices(exact: Exact) -> bool:
    """Evaluate b, A and V, and return whether A or V has changed."""
    derivatives, size, both = exact.derivatives, len(exact.derivatives), len(exact.directions)
    run(exact.slope, exact.directions, rows_of(exact.directions, size, both - size), derivatives, 1 + both)
    changed = False
    for i in range(size):
        for j in range(both):
            which, column = (A, j) if j < size else (V, j - size)
            changed |= exact.matrices[which, i, column] != derivatives[i, 1 + j]
            exact.matrices[which, i, column] = derivatives[i, 1 + j]
    return changed


@inner
def _integrate(matrices: np.ndarray, span: float) -> None:
    a, flow, q = page(matrices, A), page(matrices, FLOW), page(matrices, Q)
    term, following, size = page(matrices, TERM), page(matrices, NEXT), matrices.shape[1]
    norm = 0.0
    for i in range(size):
        row_sum = 0.0
        for j in range(size):
            row_sum += abs(a[i, j])
        norm = max(norm, row_sum)
    step, doublings = span, 0
    while norm * step > 1 / 8 and doublings < 2000:
        step, doublings = step / 2, doublings + 1

    # Until the end `flow` holds F - I, which keeps its digits over a short step.
    fill(term, 0.0, 2 * size)
    add_scaled(a, step, term, size)
    for i in range(size):
        term[i, size + i] = step
    copy(term, flow, 2 * size)
    for n in range(2, TERMS + 1):
        multiply(a, term, following, 2 * size)
        fill(term, 0.0, 2 * size)
        add_scaled(following, step / n, term, 2 * size)
        add_scaled(term, 1.0, flow, 2 * size)

    for i in range(size):
        for j in range(size):
            q[i, j] = term[i, j] = step * dot(page(matrices, V), i, page(matrices, V), j, matrices.shape[2])
    for n in range(2, TERMS + 1):
        multiply(a, term, following, size)
        for i in range(size):
            for j in range(size):
                term[i, j] = (following[i, j] + following[j, i]) * (step / n)
                q[i, j] += term[i, j]

    for _ in range(doublings):
        copy(q, following, size)
        add_product(flow, q, following, size)  # F Q
        for i in range(size):
            for j in range(size):
                term[i, j] = following[j, i]
                q[i, j] += term[i, j]
        add_product(flow, term, q, size)  # Q + F Q Fᵀ
        multiply(flow, flow, following, 2 * size)
        add_scaled(flow, 1.0, flow, 2 * size)
        add_scaled(following, 1.0, flow, 2 * size)
    for i in range(size):
        flow[i, i] += 1
    cholesky(q, page(matrices, FACTOR))


def move(
    exact: Exact, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int
) -> None:
    size, flow = len(x), page(exact.matrices, FLOW)
    span = transition.known[STEP]  # the whole interval, unless events cut it
    if exact.varies or exact.span != span:
        if _read_matrices(exact) or exact.span != span:
            exact.span = span
            _integrate(exact.matrices, exact.span)
        for i in range(size):
            exact.offset[i] = 0.0
            for j in range(size):
                exact.offset[i] += flow[i, size + j] * exact.derivatives[j, 0]
    copy(x, exact.before, count)
    fill_columns(exact.offset, x, transition.linearised, count)
    add_product(flow, exact.before, x, count)
    add_product(page(exact.matrices, FACTOR), rows_of(z, 0, exact.normals), x, count)
