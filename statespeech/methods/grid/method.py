"""The settings and runs of the grid."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.kernels import LANES, block, padded
from statespeech.kernels.gaussian import workspace
from statespeech.methods.grid.adjoint import FIRST_SUBSTEP, retrace
from statespeech.methods.grid.fokker_planck import PROBES, Spreader
from statespeech.methods.grid.lattice import CELL, HEAD, NODES, ORIGIN, REACH, SHEAR
from statespeech.methods.grid.solver import TOO_SHALLOW, GridRecord, Solver, advance
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.particle.particle_filter import some_paths
from statespeech.methods.points import PointMethod, Watcher, log_mass, point_record, watch
from statespeech.model.distributions import Law
from statespeech.model.series import Chunk, Series
from statespeech.posterior.diagnostics import has_wild_run
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import raise_fault, require_count, require_memory

FEWEST_POINTS = 16
POINTS = {1: (256, 8192), 2: (64, 256)}  # for each number of states: the first and the last that are tried
REFINEMENT = {1: 16.0, 2: 2.0}  # a sub-step is taken as Gaussian, which is right only to first order
DEPTHS = (28.0, 84.0, 252.0)  # masses under exp(-depth) of the peak are dropped
MOST_ZOOMS = 5  # of a lattice, onto a smoothed law that is too narrow for it
PATH_PARTICLES, PATH_ERROR = (10_000, 100_000), 0.15  # in standard deviations
TOO_NARROW = (
    "the law at t = {:g} has a peak or ridge too narrow for a Grid of {} points along each state: give it more points, "
    "or use KushnerStratonovich"
)
OFF_THE_GRID = (
    "{} puts the state so far into the tail of its predicted law that it is off the Grid. Check the model; for "
    "outliers use w=StudentT(...); if the law is nearly Gaussian use UKF"
)


class TooCoarse(NumericalError):
    """More points would mend it."""


class TooShallow(NumericalError):
    """Keeping more of the tails would mend it."""


def _first_sheet(start: Law, points: int, depth: float, sheet: np.ndarray) -> float:
    """Lay the start on a sheet, and return the mass that its nodes held."""
    size = len(start.mean)
    mean, cov = np.pad(start.mean, (2 - size, 0)), np.pad(start.cov, (2 - size, 0))
    shear = cov[0, 1] / cov[0, 0] if cov[0, 0] else 0.0
    outline = np.pad(start.outline(depth), [(0, 0), (2 - size, 0)]) - mean
    outline[:, 1] -= shear * outline[:, 0]
    is_free = np.array([cov[0, 0] > 0, cov[1, 1] - shear * cov[0, 1] > 1e-14 * cov[1, 1]])
    nodes, cell = np.where(is_free, points, 1), is_free * np.ptp(outline, axis=0) / points
    corner, skew = is_free * outline.min(axis=0) + cell / 2, np.array([[1, shear], [0, 1]])
    x = mean + (corner + cell * np.indices(tuple(nodes)).reshape(2, -1).T) @ skew
    masses = np.exp(start.log_density(x[:, 2 - size :]) + np.log(cell[is_free]).sum())
    sheet[ORIGIN : ORIGIN + 2], sheet[CELL : CELL + 2], sheet[NODES : NODES + 2] = x[0], cell, nodes
    sheet[SHEAR] = shear
    sheet[HEAD : HEAD + len(x)] = masses / (masses.sum() or 1.0)
    return float(masses.sum())


class GridRun:
    def __init__(self, problem: Problem, keep: Collection[str], points: int, depth: float, smoothing: bool) -> None:
        size, channels, equations, start = problem.size, problem.channels, problem.equations, problem.model.start
        self.problem, self.keep, self.points, self.smoothing = problem, keep, points, smoothing
        self.count = points**size
        count, request = self.count, f"a Grid of {points:,} points along each state"
        require_memory(count * (50.0 + 2 * channels + problem.noises), request, "use fewer")
        width = padded(HEAD + count + LANES)
        sheet = np.zeros((1, width))
        mass = _first_sheet(start, points, depth, sheet[0])
        if not start.is_gaussian and not abs(mass - 1) < 0.01:
            raise TooCoarse(TOO_NARROW.format(problem.series.t[0], points))
        self.solver = Solver(
            spreader=Spreader(
                transition=problem.transition("exact", count, 1),
                probe=problem.transition("exact", PROBES, 1),
                size=size,
                depth=depth,
                count=0,
                blobs=block(REACH + 1, count + 1),
                sources=np.zeros(count, np.int64),
                moved=block(4, 2, count + 1),
                normals=block(problem.noises, count),
                kicks=np.resize([1.0, -1.0, -1.0], (problem.noises, PROBES)),
            ),
            observation=problem.observation("exact", count),
            work=workspace(channels, 1 + count, channels),
            points=points,
            refinement=REFINEMENT[size],
            row=0,
            sheet=sheet,
            **{name: np.zeros((1, width)) for name in ("spare", "prior", "prior_logs", "logs", "gains")},
            x=block(2, count),
            hx=block(len(equations.h) + equations.has_density, count),
            law=block(max(channels, size), 1 + count),
            innovation=np.zeros(channels),
            predicted=np.zeros((2, size)),
            pull=np.zeros(size),
            most_pull=0.0,
        )

    def record(self, length: int) -> GridRecord:
        width = self.solver.sheet.size * self.smoothing
        require_memory(float(length) * width, f"smoothing {length:,} samples on this Grid", "use fewer points, or UKF")
        points = point_record(self.problem, length, self.keep, self.count)
        return GridRecord(
            common=points.common,
            noise_log_likelihoods=np.zeros(length),
            particles=points.particles,
            weights=points.weights,
            sheets=np.empty((length, width)),
            substeps=np.zeros(length),
            bases=np.zeros(length),
        )

    def advance(self, chunk: Chunk, record: GridRecord, offset: int) -> None:
        self.check(advance(self.solver, chunk, record, offset), chunk)

    def check(self, code: int, chunk: Chunk) -> None:
        raise_fault(max(code, 0), self.problem, chunk)
        time = chunk.t[self.solver.row]
        if code == TOO_SHALLOW:
            raise TooShallow(OFF_THE_GRID.format(f"the observation at t = {time:g}"))
        if code:
            raise TooCoarse(TOO_NARROW.format(time, self.points))


class BackwardRun:
    """Takes a finished filter's record backward. The driver's samples count from the end."""

    def __init__(self, run: GridRun, series: Series, zooms: int) -> None:
        self.run, self.whole, self.zooms = run, series.chunk(0, len(series.t)), zooms
        self.filtered = drive(run, series)
        shape = FIRST_SUBSTEP + int(self.filtered.substeps.max()), run.solver.sheet.size
        require_memory(math.prod(shape), f"smoothing over {shape[0]:,} sub-steps on this Grid", "use fewer points")
        self.room = np.empty(shape)

    def record(self, length: int) -> GridRecord:
        return self.filtered

    def advance(self, chunk: Chunk, record: GridRecord, offset: int) -> None:
        code = retrace(self.run.solver, self.whole, record, offset, offset + len(chunk.t), self.room, self.zooms)
        self.run.check(code, self.whole)


@dataclass(frozen=True)
class Grid(PointMethod):
    """The whole density of one or two states, with no sampling error: the reference for the other methods.

    The lattice follows the law, so it needs no bounds. `points` is its number of nodes along each state. By default
    that is 256 for one state and 64 for two, and a run that finds them too few starts again with twice as many.
    """

    points: int | None = None
    on_lattice = True

    def __post_init__(self) -> None:
        if self.points is not None:
            vars(self)["points"] = require_count("points", self.points)
            if self.points < FEWEST_POINTS:
                raise ModelError(f"a Grid needs at least {FEWEST_POINTS} points, not {self.points}")

    def _points(self, problem: Problem) -> tuple[int, int]:
        if problem.size not in POINTS:
            raise ModelError(f"Grid takes one or two states, not {problem.size}: use KushnerStratonovich or Ensemble")
        if not problem.model.start.has_density:
            raise ModelError("Grid needs a Gaussian start or one with a density: use KushnerStratonovich")
        return (self.points, self.points) if self.points else POINTS[problem.size]

    def start(self, problem: Problem, keep: Collection[str]) -> GridRun:
        return GridRun(problem, keep, self._points(problem)[0], DEPTHS[0], False)

    def _persist(
        self, problem: Problem, keep: Collection[str], smoothing: bool, solve: Callable[[GridRun], GridRecord]
    ) -> dict[str, Any]:
        """Start again, finer or deeper, until a run has no doubts or agrees with a shallower one."""
        (points, most), level, doubted = self._points(problem), 0, None
        while level < len(DEPTHS):
            try:
                record = solve(run := GridRun(problem, keep, points, DEPTHS[level], smoothing))
                mean, std = record.common.mean, record.common.std
                # Under heavy-tailed noise each sample pulls little, but a run of them can favour a dropped tail.
                is_pulled = has_wild_run(record.common.whitened_innovations, problem.equations.dof)
                if (run.solver.most_pull < math.sqrt(2 * DEPTHS[level]) - 3 and not is_pulled) or (
                    doubted is not None and (np.abs(mean - doubted) <= 0.01 * std + 1e-12 * np.abs(mean)).all()
                ):
                    return self.results(problem, record)
                level, doubted, cause = level + 1, mean, OFF_THE_GRID.format("a run of observations")
            except TooShallow as error:
                level, cause = level + 1, str(error)
            except TooCoarse as error:
                if points == most:
                    raise NumericalError(*error.args) from None
            points = min(2 * points, most)
        raise NumericalError(cause)

    def filter(
        self, problem: Problem, series: Series, keep: Collection[str], watcher: Watcher | None = None
    ) -> dict[str, Any]:
        return self._persist(problem, keep, False, lambda run: watch(run, series, watcher))

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        first, most = self._points(problem)

        def solve(run: GridRun) -> GridRecord:
            """Zooming in a coarse lattice loses accuracy, so more points are tried first."""
            return drive(BackwardRun(run, series, 0 if run.points == first < most else MOST_ZOOMS), series)

        return self._persist(problem, (*keep, "particles"), True, solve)

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        """A path between lattices would pick up their spacing as noise, so particles draw these, under our check."""
        exact = self.smooth(problem, series, ())
        allowed = np.where(exact["std"] > 1e-12 * np.abs(exact["mean"]), PATH_ERROR * exact["std"], np.inf)
        for particles in PATH_PARTICLES:
            drawn = KushnerStratonovich(max(count, particles)).smooth(problem, series, ())
            if all((np.abs(drawn[name] - exact[name]) <= allowed).all() for name in ("mean", "std")):
                return some_paths(drawn["particles"], count, problem.seed)
        raise NumericalError(
            f"Grid's paths are drawn by particles, and {particles:,} of them do not reach its smoothed law: "
            "take paths from UKF if that law is nearly Gaussian, or from KushnerStratonovich with more particles"
        )

    def results(self, problem: Problem, record: GridRecord) -> dict[str, Any]:
        return super().results(problem, record) | log_mass(problem, record)
