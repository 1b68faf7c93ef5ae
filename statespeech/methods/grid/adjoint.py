"""The grid's smoother: the filtered density times the later samples' likelihood, which the adjoint carries back."""

import math

import numpy as np

from statespeech.discretisation.observation import log_density, set_observation
from statespeech.discretisation.step_control import error_ratio
from statespeech.discretisation.transition import begin_interval, plan
from statespeech.kernels import Matrix, inner, kernel, rows_of
from statespeech.kernels.blocks import copy, fill
from statespeech.methods.grid.fokker_planck import collect, move_blobs, spread
from statespeech.methods.grid.lattice import (
    HEAD,
    NODES,
    ROUGHEST,
    exponentiate,
    nodes_in,
    roughness,
    trim,
)
from statespeech.methods.grid.solver import (
    UNRESOLVED,
    GridRecord,
    Solver,
    measure_nodes,
    refit,
    take_logs,
    take_substep,
    write_law,
)
from statespeech.model.series import Chunk
from statespeech.runtime.faults import FINE

FUTURE, LATER, FIRST_SUBSTEP = range(3)  # the sheets in `room`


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


@inner
def _carry_back(solver: Solver, filtered: np.ndarray, room: np.ndarray) -> None:
    """Take the likelihood in LATER back over the planned interval, to the nodes of `filtered`, in FUTURE."""
    spreader, spare, width = solver.spreader, solver.spare, room.shape[1]
    future, substeps = rows_of(room, FUTURE, 1), spreader.transition.substeps
    copy(filtered, rows_of(room, FIRST_SUBSTEP, 1), width)
    for substep in range(substeps - 1):
        place = FIRST_SUBSTEP + substep
        take_substep(solver, rows_of(room, place, 1), substep, rows_of(room, place + 1, 1))
    copy(rows_of(room, LATER, 1), future, width)
    for substep in range(substeps - 1, -1, -1):
        sheet = rows_of(room, FIRST_SUBSTEP + substep, 1)
        collect(spreader, sheet)
        move_blobs(spreader, substep)
        fill(spare, 0.0, width)
        spread(spreader, future, spare, True)
        copy(spare, future, width)
        copy(sheet, future, HEAD)
    error_ratio(spreader.transition)  # clears what the step control recorded


@inner
def _mass_on_edges(sheet: np.ndarray) -> float:
    rows, columns, mass = int(sheet[0, NODES]), int(sheet[0, NODES + 1]), 0.0
    for i in range(rows):
        for j in range(columns):
            is_edge = (rows > 1 and i % (rows - 1) == 0) or (columns > 1 and j % (columns - 1) == 0)
            mass += sheet[0, HEAD + i * columns + j] * is_edge
    return mass


@inner
def _smooth(solver: Solver, filtered: np.ndarray, room: np.ndarray, most_zooms: int) -> bool:
    """Leave the smoothed law in `solver.sheet`. If it is too narrow for the filter's lattice, that zooms in on it."""
    sheet, width = solver.sheet, room.shape[1]
    copy(filtered, solver.prior, width)
    for zooms in range(1 + most_zooms):
        _carry_back(solver, filtered, room)
        copy(filtered, sheet, width)
        for n in range(HEAD, HEAD + nodes_in(sheet)):
            sheet[0, n] *= room[FUTURE, n]
        if not trim(sheet, solver.spreader.depth + 4)[0] > 0:
            return False
        if roughness(sheet) < ROUGHEST and (zooms == 0 or _mass_on_edges(sheet) < 1e-6):
            return True
        take_logs(solver)
        refit(solver)
        copy(sheet, filtered, width)
        fill(solver.gains, 0.0, width)
        exponentiate(solver.logs, solver.gains, 1.0, filtered)
    return False


@kernel
def retrace(solver: Solver, chunk: Chunk, record: GridRecord, first: int, end: int, room: Matrix, zooms: int) -> int:
    """Smooth from `first` samples before the last up to `end` before it."""
    transition, last, width = solver.spreader.transition, len(chunk.t) - 1, room.shape[1]
    for row in range(last - first, last - end, -1):
        filtered, later, solver.row = rows_of(record.sheets, row, 1), rows_of(room, LATER, 1), row
        if row == last:
            fill(later, 1.0, width)
            copy(filtered, later, HEAD)
        else:
            begin_interval(transition, chunk, row + 1)
            plan(transition, int(record.bases[row + 1]), 1)
            if not _smooth(solver, filtered, room, zooms):
                return UNRESOLVED
            write_law(solver, solver.sheet, record, row)
            copy(rows_of(room, FUTURE, 1), later, width)
        set_observation(solver.observation, chunk, row)
        _weigh_future(solver, filtered, later)
    return FINE
