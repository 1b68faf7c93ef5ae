"""The grid's smoother: the filtered density times the later samples' likelihood, which the adjoint carries back."""

import math

import numpy as np

from statespeech.kernels.blocks import copy, fill
from statespeech.kernels.jit import inner, kernel
from statespeech.kernels.memory import rows_of
from statespeech.kernels.structs import Matrix
from statespeech.methods.faults import FINE
from statespeech.methods.grid.sheets import (
    HEAD,
    ROUGHEST,
    exponentiate,
    nodes_in,
    roughness,
    trim,
)
from statespeech.methods.grid.solver import UNRESOLVED, GridRecord, Solver, measure_nodes, take_substep, write_law
from statespeech.methods.grid.spreading import collect, move_blobs, spread
from statespeech.model.observation import arrive, log_density
from statespeech.model.series import Chunk
from statespeech.model.transition import demand, depart, plan_like


@inner
def _weigh_future(solver: Solver, sheet: np.ndarray, future: np.ndarray) -> None:
    """Multiply the later samples' likelihood at a filtered sheet's nodes by that of the current sample."""
    count, gains = nodes_in(sheet), solver.gains
    measure_nodes(solver, sheet)
    log_density(solver.observation, solver.hx, gains, count)
    for n in range(count):
        is_held = sheet[0, HEAD + n] > 0 and future[0, HEAD + n] > 0
        solver.logs[0, n] = math.log(future[0, HEAD + n]) if is_held else -math.inf
        gains[0, n] = gains[0, n] if is_held and solver.observation.seen else 0.0
    exponentiate(solver.logs, gains, 1.0, future)


@kernel
def retrace(solver: Solver, chunk: Chunk, record: GridRecord, first: int, end: int, between: Matrix) -> int:
    """Smooth from `first` samples before the last up to `end` before it, with room `between` for the sub-steps.

    `solver.sheet` holds the likelihood of the later samples.
    """
    spreader, future, spare, width = solver.spreader, solver.sheet, solver.spare, solver.sheet.shape[1]
    transition, last = spreader.transition, len(chunk.t) - 1
    for row in range(last - first, last - end, -1):
        filtered, solver.row = rows_of(record.sheets, row, 1), row
        copy(filtered, spare, width)
        for n in range(HEAD, HEAD + nodes_in(filtered)):
            future[0, n] = 1.0 if row == last else future[0, n]
            spare[0, n] *= future[0, n]
        mass, _ = trim(spare, spreader.depth + 4)
        if not (mass > 0 and roughness(spare) < ROUGHEST):
            return UNRESOLVED
        write_law(solver, spare, record, row)
        if row == 0:
            break
        arrive(solver.observation, chunk, row)
        _weigh_future(solver, filtered, future)
        depart(transition, chunk, row)
        transition.substeps = int(record.substeps[row])
        plan_like(transition, transition)
        copy(rows_of(record.sheets, row - 1, 1), rows_of(between, 0, 1), width)
        for substep in range(transition.substeps - 1):
            take_substep(solver, rows_of(between, substep, 1), substep, rows_of(between, substep + 1, 1))
        for substep in range(transition.substeps - 1, -1, -1):
            collect(spreader, rows_of(between, substep, 1))
            move_blobs(spreader, substep)
            fill(spare, 0.0, width)
            spread(spreader, future, spare, True)
            copy(spare, future, width)
            copy(rows_of(between, substep, 1), future, HEAD)
        demand(transition)  # clears what the adaptive scheme recorded
    return FINE
