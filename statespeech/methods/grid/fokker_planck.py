"""The Fokker–Planck equation, which is Ramsay's eq. 7 for the density p, and its adjoint.

    dpₜ(φ) = pₜ(Lφ) dt,    Lφ = Σᵢ gᵢ ∂φ/∂xᵢ + ½ Σᵢⱼ (v vᵀ)ᵢⱼ ∂²φ/∂xᵢ∂xⱼ    (7, 8)

The paper prints the last term with a minus sign. Over a short sub-step, node xₙ goes to about N(μₙ, Qₙ), so

    p'(x) = Σₙ p(xₙ) N(x; μₙ, Qₙ),    and for the adjoint    β(xₙ) = Σₓ N(x; μₙ, Qₙ) β'(x).

Each p' is sampled on a new lattice that is laid over it.
"""

import math

import numpy as np

from statespeech.discretisation.step_control import error_ratio, next_attempt
from statespeech.discretisation.transition import Transition, begin_interval, move, plan_like
from statespeech.kernels import Block, Matrix, Struct, Zeros, inner, page, rows_of, view
from statespeech.kernels.blocks import all_finite, copy, fill
from statespeech.kernels.lattice_gaussian import apply_gaussian
from statespeech.methods.grid import lattice
from statespeech.methods.grid.lattice import HEAD, MASS, Q00, Q01, Q11, REACH, SHEAR, X0, X1
from statespeech.model.series import Chunk
from statespeech.runtime.faults import BAD_STATE, FINE, STEP_UNDERFLOW

UNRESOLVED, TOO_SHALLOW = -1, -2  # faults that a finer or a deeper grid mends
RINGING = 1e-3  # the most negative mass that a sub-step may leave
RADIUS = math.sqrt(3)  # of the three-point Gauss–Hermite rule over each noise
PROBES = 16


class FokkerPlanck(Struct):
    transition: Transition
    probe: Transition  # measures the sub-steps that the bulk of the law needs, which the tails would hide
    probe_normals: Matrix
    refinement: float  # times the sub-steps that the probe asks for
    size: int
    points: int
    depth: float  # masses under exp(-depth) of the peak are negligible
    mixture = Block("REACH + 1, nodes + 1")
    count: int = 0  # of its components
    sources = Zeros("nodes", int)  # each one's node
    moved = Block("4, 2, nodes + 1")
    normals = Block("r, nodes")


@inner
def point_masses(forward: FokkerPlanck, density: np.ndarray) -> None:
    """Make the mixture a Gaussian of no width at each node that has mass."""
    mixture = forward.mixture
    lattice.place_nodes(density, mixture)
    floor = max(lattice.masses(density)) * math.exp(-forward.depth)
    count = 0
    for node, mass in enumerate(lattice.masses(density)):
        if mass > floor:
            mixture[X0, count], mixture[X1, count] = mixture[X0, node], mixture[X1, node]
            mixture[MASS, count] = mass
            mixture[REACH, count] = math.sqrt(2 * math.log(mass / floor))
            forward.sources[count] = node
            count += 1
    fill(rows_of(mixture, Q00, 3), 0.0, count)
    forward.count = count


@inner
def _move_probes(forward: FokkerPlanck, substep: int) -> None:
    """Move the nodes at a few even quantiles."""
    mixture, x = forward.mixture, page(forward.moved, 0)
    n, below = 0, 0.0
    for probe in range(PROBES):
        while n < forward.count - 1 and below + mixture[MASS, n] < (probe + 0.5) / PROBES:
            below += mixture[MASS, n]
            n += 1
        x[X0, probe], x[X1, probe] = mixture[X0, n], mixture[X1, n]
    move(forward.probe, rows_of(x, 2 - forward.size, forward.size), forward.probe_normals, PROBES, substep, 1)


@inner
def _move_nodes(forward: FokkerPlanck, substep: int, out: np.ndarray) -> None:
    copy(forward.mixture, out, forward.count)
    move(forward.transition, rows_of(out, 2 - forward.size, forward.size), forward.normals, forward.count, substep, 1)


@inner
def _move_mixture(forward: FokkerPlanck, substep: int) -> None:
    """Take each point mass to N(μₙ, Qₙ), from where it goes with no noise, and with each noise up and down."""
    mixture, moved, count = forward.mixture, forward.moved, forward.count
    centre, up, down, mean = page(moved, 0), page(moved, 1), page(moved, 2), page(moved, 3)
    _move_nodes(forward, substep, centre)
    copy(centre, mean, count)
    for noise in range(len(forward.normals)):
        normal = rows_of(forward.normals, noise, 1)
        fill(normal, RADIUS, count)
        _move_nodes(forward, substep, up)
        fill(normal, -RADIUS, count)
        _move_nodes(forward, substep, down)
        fill(normal, 0.0, count)
        for n in range(count):
            for i in range(2):
                mean[i, n] += ((up[i, n] - centre[i, n]) + (down[i, n] - centre[i, n])) * (0.5 / RADIUS**2)
            d0, d1 = (up[X0, n] - down[X0, n]) * (0.5 / RADIUS), (up[X1, n] - down[X1, n]) * (0.5 / RADIUS)
            mixture[Q00, n] += d0 * d0
            mixture[Q01, n] += d0 * d1
            mixture[Q11, n] += d1 * d1
    copy(mean, rows_of(mixture, X0, 2), count)


@inner
def _apply_mixture(forward: FokkerPlanck, density: np.ndarray, out: np.ndarray, adjoint: bool) -> None:
    """Add the mixture to the density or, if `adjoint`, write each component's mean of it to its node in `out`."""
    mixture, shear = forward.mixture, density[SHEAR]
    scale0, scale1 = lattice.per_cell(density, 0), lattice.per_cell(density, 1)
    values, shape = view(density, HEAD, 1, len(density) - HEAD), lattice.shape_of(density)
    for n in range(forward.count):
        mean = lattice.locate(density, mixture[X0, n], mixture[X1, n])
        q00, q01, q11 = mixture[Q00, n], mixture[Q01, n], mixture[Q11, n]
        sheared = max(q11 - 2 * shear * q01 + shear**2 * q00, 0.0)
        cov = q00 * scale0**2, (q01 - shear * q00) * scale0 * scale1, sheared * scale1**2
        mass = 1.0 if adjoint else mixture[MASS, n]
        product = apply_gaussian(values, shape, mean, cov, mass, mixture[REACH, n], adjoint)
        if adjoint:
            out[HEAD + forward.sources[n]] = max(product, 0.0)


@inner
def step(forward: FokkerPlanck, density: np.ndarray, substep: int, out: np.ndarray) -> int:
    """out = p', which may overwrite p. Returns a kind of fault."""
    point_masses(forward, density)
    if forward.probe.adaptive:
        _move_probes(forward, substep)
    _move_mixture(forward, substep)
    if not all_finite(rows_of(forward.mixture, 0, Q11 + 1), forward.count):
        return BAD_STATE
    out[:] = 0.0
    lattice.lay_lattice(forward.mixture, forward.count, forward.points, out)
    _apply_mixture(forward, out, out, False)
    mass, negative = lattice.normalise(out, forward.depth)
    return BAD_STATE if not mass > 0 else FINE if negative < RINGING else UNRESOLVED


@inner
def adjoint_step(forward: FokkerPlanck, density: np.ndarray, substep: int, later: np.ndarray) -> None:
    """Replace the density by β at its nodes, given β' in `later`. Where it had no mass, β is left at zero."""
    point_masses(forward, density)
    _move_mixture(forward, substep)
    density[HEAD:] = 0.0
    _apply_mixture(forward, later, density, True)


@inner
def predict(forward: FokkerPlanck, chunk: Chunk, row: int, density: np.ndarray, out: np.ndarray) -> int:
    """Solve eq. 7 over the interval that ends at this sample. Returns a kind of fault."""
    transition, probe = forward.transition, forward.probe
    begin_interval(transition, chunk, row)
    begin_interval(probe, chunk, row)
    kind, ratio = FINE, 0.0
    while next_attempt(transition, ratio):
        lattice.assign(density, out)
        plan_like(probe, transition)
        for substep in range(transition.substeps):
            kind = step(forward, out, substep, out)
            if kind != FINE:
                break
        if transition.adaptive:
            ratio = max(error_ratio(transition), forward.refinement * error_ratio(probe))
    return STEP_UNDERFLOW if transition.has_underflowed else kind
