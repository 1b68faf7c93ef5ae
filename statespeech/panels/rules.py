"""Rules Σₖ wₖ f(xₖ) for the mean of f under a standard normal, in order of growing accuracy."""

import itertools
from typing import NamedTuple

import numpy as np

MOST_GRID_EFFECTS = 4  # with more, even 7 points on each axis are too many
POINTS_ON_AXIS = (3, 5, 7, 11, 17, 25, 41, 65, 101)
DRAWS = (64, 256, 1024, 4096, 16_384)
FEWEST_NODES, MOST_NODES = 7, 16_384
DEGREES_OF_FREEDOM = 6  # of the proposal, whose tails must be heavier than a subject's posterior's


class Rule(NamedTuple):
    name: str
    nodes: np.ndarray  # (k, effects)
    log_weights: np.ndarray  # (k,)
    rotations: np.ndarray | None = None  # (subjects, effects, effects), which make the subjects' errors independent


def gauss_hermite(points: int, effects: int) -> Rule:
    """The product rule, which is exact for a polynomial of degree 2 points - 1 in each effect."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    grid = np.array(list(itertools.product(range(points), repeat=effects)), int)
    name = f"Gauss-Hermite quadrature on {len(grid)} nodes"
    return Rule(name, nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=1))


def importance_sampling(draws: int, effects: int, subjects: int) -> Rule:
    """Antithetic, scrambled Sobol draws from a multivariate Student's t, weighted by the normal's density over theirs.

    The weights are normalised and the second moments matched, so a Gaussian posterior is integrated without error.
    """
    from scipy import special, stats  # which are slow to import

    rng, dof = np.random.default_rng(draws), DEGREES_OF_FREEDOM
    uniform = stats.qmc.Sobol(1 + effects, seed=rng).random(draws // 2) + 2.0**-31  # so that none is zero
    half = special.ndtri(uniform[:, 1:]) * np.sqrt(dof / special.chdtri(dof, uniform[:, :1]))
    nodes = np.concatenate([half, -half])
    squares = np.vecdot(nodes, nodes)
    log_weights = special.log_softmax((dof + effects) / 2 * np.log1p(squares / dof) - squares / 2)
    factor = np.linalg.cholesky(nodes.T * np.exp(log_weights) @ nodes)
    rotations = stats.ortho_group.rvs(effects, subjects, random_state=rng)
    return Rule(f"importance sampling with {draws} draws", np.linalg.solve(factor, nodes.T).T, log_weights, rotations)


def rules_for(effects: int, subjects: int) -> list[Rule]:
    if not effects:
        return [gauss_hermite(1, 0)]
    if effects > MOST_GRID_EFFECTS:
        return [importance_sampling(draws, effects, subjects) for draws in DRAWS if draws >= 8 * effects]
    return [gauss_hermite(n, effects) for n in POINTS_ON_AXIS if FEWEST_NODES <= n**effects <= MOST_NODES]
