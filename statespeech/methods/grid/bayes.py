"""Bayes' rule on a lattice, which zooms in on a posterior that is too narrow for it."""

import math

import numpy as np

from statespeech.discretisation.observation import Observation, log_density, measure
from statespeech.kernels import Block, Empty, Struct, Zeros, inner, rows_of, view
from statespeech.kernels.gaussian import Workspace
from statespeech.methods.grid import lattice
from statespeech.methods.grid.fokker_planck import TOO_SHALLOW, UNRESOLVED, FokkerPlanck, point_masses
from statespeech.methods.grid.lattice import CELL, Q00, Q01, Q11, REACH, SHEAR, X0, X1
from statespeech.runtime.faults import BAD_OBSERVATION, FINE, IMPOSSIBLE

FRINGE = 1e-4  # the most mass that a sample may put where the prediction was all but negligible
UNDERFLOW = -350.0  # a log mass below which products of masses would be subnormal, and slow


class GridFilter(Struct):
    forward: FokkerPlanck
    observation: Observation
    prior = Block("width")
    prior_logs = Block("width")  # of its masses
    posterior = Block("width")
    x = Block("2, nodes")  # the posterior's nodes, and at each of them:
    hx = Block("outputs, nodes")
    log_prior = Block("width")
    log_likelihood = Block("width")
    densities = Empty("T, width")  # for smoothing: each filtered density,
    plans = Zeros("T, 2")  # and the `base` and number of the sub-steps that led to it
    work: Workspace  # this and the rest serve the record
    law = Block("max(m, d), 1 + nodes")
    innovation = Zeros("m")
    predicted = Zeros("2, d")  # the mean and the deviations before the sample
    shift = Zeros("d")  # how far recent samples have moved each mean, in units that make it standard normal
    largest_shift: float = 0.0
    row: int = 0  # of the chunk, when a fault stopped the run


@inner
def measure_nodes(grid: GridFilter, density: np.ndarray) -> None:
    size = grid.forward.size
    lattice.place_nodes(density, grid.x)
    measure(grid.observation, rows_of(grid.x, 2 - size, size), grid.hx, lattice.nodes_in(density))


@inner
def weigh_nodes(grid: GridFilter, count: int) -> bool:
    """Fill `log_likelihood` from `x` and `hx`. Returns whether it was a number wherever `log_prior` matters."""
    logs, is_valid = grid.log_likelihood, True
    x = rows_of(grid.x, 2 - grid.forward.size, grid.forward.size)
    log_density(grid.observation, x, grid.hx, view(logs, 0, 1, len(logs)), count)
    for n in range(count):
        if not logs[n] < math.inf:
            is_valid &= not grid.log_prior[n] > -20
            logs[n] = -math.inf
    return is_valid


@inner
def multiply(grid: GridFilter, power: float, out: np.ndarray) -> float:
    """out = prior × likelihood^power, over its peak. Returns the peak's logarithm."""
    mass = lattice.masses(out)
    for n in range(len(mass)):
        mass[n] = grid.log_prior[n] + (power * grid.log_likelihood[n] if power else 0.0)
    peak = max(mass)
    for n in range(len(mass)):
        mass[n] = math.exp(mass[n] - peak) if mass[n] - peak > UNDERFLOW else 0.0
    return peak


@inner
def take_logs(grid: GridFilter) -> None:
    for n, mass in enumerate(lattice.masses(grid.prior)):
        grid.log_prior[n] = grid.prior_logs[n] = math.log(mass) if mass else -math.inf


@inner
def zoom(grid: GridFilter) -> float:
    """Lay the posterior's lattice over its own masses, and interpolate `log_prior`. Returns the log ratio of cells."""
    forward, posterior, mixture = grid.forward, grid.posterior, grid.forward.mixture
    across, along, shear = posterior[CELL], posterior[CELL + 1], posterior[SHEAR]
    point_masses(forward, posterior)
    mixture[REACH] = 4.0  # the law may reach almost to the next node
    mixture[Q00] = across**2 / 16
    mixture[Q01] = shear * across**2 / 16
    mixture[Q11] = (along**2 + (shear * across) ** 2) / 16
    lattice.lay_lattice(mixture, forward.count, forward.points, posterior)
    measure_nodes(grid, posterior)
    shrinkage = 0.0
    for axis in range(CELL, CELL + 2):
        shrinkage += math.log((posterior[axis] or 1.0) / (grid.prior[axis] or 1.0))
    for n in range(lattice.nodes_in(posterior)):
        grid.log_prior[n] = lattice.interpolate(grid.prior, grid.prior_logs, grid.x[X0, n], grid.x[X1, n]) + shrinkage
    return shrinkage


@inner
def update(grid: GridFilter) -> tuple[int, float]:
    """Bayes' rule, from the prior's lattice. Returns a kind of fault, and the sample's log-likelihood.

    A likelihood that is too sharp for the lattice is tempered, and the lattice zooms in on that wider posterior, until
    the power can be one.
    """
    posterior = grid.posterior
    reached = shrinkage = 0.0
    take_logs(grid)
    while True:
        if not weigh_nodes(grid, lattice.nodes_in(posterior)):
            return BAD_OBSERVATION, 0.0
        power = 1.0
        peak = multiply(grid, power, posterior)
        if peak == -math.inf:
            return IMPOSSIBLE, 0.0
        while not lattice.is_resolved(posterior):
            power /= 2 if power < 64 * reached else 8
            if power <= max(reached, 1e-40):
                return UNRESOLVED, 0.0
            multiply(grid, power, posterior)
        if reached == 1:
            break
        reached = power
        shrinkage = zoom(grid)
    total, _ = lattice.normalise(posterior, grid.forward.depth)
    edge = math.log(max(lattice.masses(grid.prior))) + shrinkage - grid.forward.depth + 3
    fringe = 0.0
    for n, mass in enumerate(lattice.masses(posterior)):
        fringe += mass if grid.log_prior[n] < edge else 0.0
    return FINE if fringe < FRINGE else TOO_SHALLOW, peak + math.log(total)
