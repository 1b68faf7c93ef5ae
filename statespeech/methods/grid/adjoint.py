"""The grid's forward–backward smoother: p(xₜ | all samples) ∝ p(xₜ | samples up to t) βₜ(xₜ).

βₜ(x) is the later samples' likelihood. It is multiplied by each sample's, and the adjoint of eq. 7 carries it back.
"""

import numpy as np

from statespeech.discretisation.observation import set_observation
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import begin_interval, plan
from statespeech.kernels import Matrix, inner, kernel, view
from statespeech.methods.grid.bayes import GridFilter, measure_nodes, multiply, take_logs, weigh_nodes, zoom
from statespeech.methods.grid.filter import write_law
from statespeech.methods.grid.fokker_planck import UNRESOLVED, FokkerPlanck, adjoint_step, step
from statespeech.methods.grid.lattice import HEAD, assign, is_resolved, masses, nodes_in, normalise, shape_of
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE
from statespeech.runtime.record import Record

LATER, BETA = range(2)  # rows of `room`: likelihood × β at the next sample; β at this one, and then at each sub-step


@inner
def _carry_back(forward: FokkerPlanck, filtered: np.ndarray, room: np.ndarray) -> None:
    """Find BETA from LATER over the planned interval. The filter's sub-steps are repeated, for their lattices."""
    last = forward.transition.substeps - 1
    assign(filtered, room[BETA])
    for substep in range(last):
        step(forward, room[BETA + substep], substep, room[BETA + substep + 1])
    for substep in range(last, -1, -1):
        adjoint_step(forward, room[BETA + substep], substep, room[LATER if substep == last else BETA + substep + 1])
    error_ratio(forward.transition)  # clears what the step control recorded


@inner
def _mass_inside_edges(density: np.ndarray) -> float:
    rows, columns = shape_of(density)
    top, left = int(rows > 1), int(columns > 1)  # a flat axis has no edges
    return view(density, HEAD, rows, columns)[top : rows - top, left : columns - left].sum()


@inner
def _smooth(grid: GridFilter, filtered: np.ndarray, room: np.ndarray, most_zooms: int) -> bool:
    """Leave the smoothed law in `posterior`. If it is too narrow for the filter's lattice, that zooms in on it."""
    smoothed = grid.posterior
    assign(filtered, grid.prior)
    for zooms in range(1 + most_zooms):
        _carry_back(grid.forward, filtered, room)
        assign(filtered, smoothed)
        for n, beta in enumerate(masses(room[BETA])):
            smoothed[HEAD + n] *= beta
        if not normalise(smoothed, grid.forward.depth)[0] > 0:
            return False
        if is_resolved(smoothed) and (zooms == 0 or _mass_inside_edges(smoothed) > 1 - 1e-6):
            return True
        take_logs(grid)
        zoom(grid)
        assign(smoothed, filtered)
        multiply(grid, 0.0, filtered)
    return False


@inner
def _take_in_sample(grid: GridFilter, beta: np.ndarray, out: np.ndarray) -> None:
    """out ∝ β × the sample's likelihood, which is Bayes' rule with β as the prior."""
    assign(beta, grid.prior)
    take_logs(grid)
    measure_nodes(grid, beta)
    weigh_nodes(grid, nodes_in(beta))
    assign(beta, out)
    multiply(grid, 1.0 if grid.observation.seen else 0.0, out)


@kernel
def go_back(grid: GridFilter, chunk: Chunk, record: Record, first: int, end: int, room: Matrix, zooms: int) -> int:
    """Smooth from `first` samples before the last up to `end` before it."""
    last = len(chunk.t) - 1
    for row in range(last - first, last - end, -1):
        grid.row = row
        filtered = grid.densities[row]
        if row == last:
            assign(filtered, room[BETA])
            for n, mass in enumerate(masses(filtered)):
                room[BETA, HEAD + n] = mass > 0
        elif chunk.t[row] == chunk.t[row + 1]:  # the same state, so the same smoothed law
            assign(room[LATER], room[BETA])
            write_law(grid, record, row)
        else:
            begin_interval(grid.forward.transition, chunk, row + 1)
            plan(grid.forward.transition, int(grid.plans[row + 1, 0]), 1)
            if not _smooth(grid, filtered, room, zooms):
                return UNRESOLVED
            write_law(grid, record, row)
        set_observation(grid.observation, chunk, row)
        _take_in_sample(grid, room[BETA], room[LATER])
    return FINE
