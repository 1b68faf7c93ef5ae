"""The grid's settings and runs."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from statespeech.codegen.graph import Reads, is_affine, reads_of
from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError, NumericalError
from statespeech.kernels import LANES, padded
from statespeech.kernels.gaussian import workspace
from statespeech.methods.grid.adjoint import BETA, go_back
from statespeech.methods.grid.bayes import GridFilter
from statespeech.methods.grid.filter import advance
from statespeech.methods.grid.fokker_planck import PROBES, TOO_SHALLOW, FokkerPlanck
from statespeech.methods.grid.lattice import HEAD, SHEAR
from statespeech.methods.particle.kushner_stratonovich import KushnerStratonovich
from statespeech.methods.particle.particle_filter import some_paths
from statespeech.methods.particle.zakai import log_mass
from statespeech.model.distributions import Law, require_proper
from statespeech.model.series import Chunk
from statespeech.posterior.diagnostics import has_wild_run
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import raise_fault, require_count, require_memory
from statespeech.runtime.points import PointMethod, Watcher, watch
from statespeech.runtime.record import Record, record

FEWEST_POINTS = 16
POINTS = {1: (256, 8192), 2: (64, 256)}  # by number of states: the first and last tried
REFINEMENT = {1: 16.0, 2: 2.0}  # as a Gaussian sub-step is right only to first order
DEPTHS = (28.0, 84.0, 252.0)  # masses under exp(-depth) of the peak are dropped
ZOOMS = 5  # at most, onto a smoothed law that is too narrow for it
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


def _sample_start(start: Law, points: int, depth: float, density: np.ndarray) -> float:
    """Write the start's density, and return the mass that its nodes held."""
    size = len(start.mean)
    mean, cov = np.pad(start.mean, (2 - size, 0)), np.pad(start.cov, (2 - size, 0))
    shear = cov[0, 1] / cov[0, 0] if cov[0, 0] else 0.0
    outline = np.pad(start.outline(depth), [(0, 0), (2 - size, 0)]) - mean
    outline[:, 1] -= shear * outline[:, 0]
    is_free = np.array([cov[0, 0] > 0, cov[1, 1] - shear * cov[0, 1] > 1e-14 * cov[1, 1]])
    nodes = np.where(is_free, points, 1)
    cell = is_free * np.ptp(outline, axis=0) / points
    corner = is_free * outline.min(axis=0) + cell / 2
    x = mean + (corner + cell * np.indices(tuple(nodes)).reshape(2, -1).T) @ np.array([[1, shear], [0, 1]])
    masses = np.exp(start.log_density(x[:, 2 - size :]) + np.log(cell[is_free]).sum())
    density[: SHEAR + 1] = *x[0], *cell, *nodes, shear
    density[HEAD : HEAD + len(x)] = masses / (masses.sum() or 1.0)
    return float(masses.sum())


class GridRun:
    def __init__(self, problem: Problem, keep: Collection[str], points: int, depth: float) -> None:
        size, channels, start = problem.size, problem.channels, problem.model.start
        is_multiplicative = problem.has_other_solver and reads_of(problem.equations.v.flat) & Reads.STATE
        if is_multiplicative and not is_affine(problem.fixed_step.outputs, Reads.NOISE):
            raise ModelError(
                f"Grid takes each sub-step as Gaussian, and with this v that of {type(problem.solver).__name__} is "
                "not: leave solver= out, or use KushnerStratonovich"
            )
        self.problem, self.keep, self.points = problem, keep, points
        count = self.count = points**size
        require_memory(count * (50.0 + 2 * channels + problem.noises), f"a Grid of {points:,} points", "use fewer")
        length, width = len(problem.series.t) * ("densities" in keep), padded(HEAD + count + LANES)
        require_memory(float(length) * width, f"smoothing {length:,} samples on this Grid", "use fewer points, or UKF")
        sizes = problem.sizes | {"nodes": count, "width": width, "T": length}
        forward = FokkerPlanck(
            sizes,
            transition=problem.transition("exact", count, 1),
            probe=problem.transition("exact", PROBES, 1),
            probe_normals=np.resize([1.0, -1.0, -1.0], (problem.noises, PROBES)),
            refinement=REFINEMENT[size],
            size=size,
            points=points,
            depth=depth,
        )
        work = workspace(channels, 1 + count, channels)
        self.grid = GridFilter(sizes, forward=forward, observation=problem.observation("exact", count), work=work)
        mass = _sample_start(start, points, depth, self.grid.posterior)
        if not start.is_gaussian and not abs(mass - 1) < 0.01:
            raise TooCoarse(TOO_NARROW.format(problem.series.t[0], points))

    def record(self, length: int) -> Record:
        return record(self.problem, length, self.keep, self.count, has_mass=True)

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        self.check(advance(self.grid, chunk, record, offset), chunk)

    def check(self, code: int, chunk: Chunk) -> None:
        raise_fault(max(code, 0), self.problem, chunk)
        time = chunk.t[self.grid.row]
        if code == TOO_SHALLOW:
            raise TooShallow(OFF_THE_GRID.format(f"the observation at t = {time:g}"))
        if code:
            raise TooCoarse(TOO_NARROW.format(time, self.points))

    def smooth(self, zooms: int) -> Record:
        """Filter, and then go back, with the driver's samples counting from the end."""
        series = self.problem.series
        record = drive(self, series)
        shape = BETA + 1 + int(self.grid.plans[:, 1].max()), self.grid.posterior.size
        require_memory(math.prod(shape), f"smoothing over {shape[0]:,} sub-steps on this Grid", "use fewer points")
        room = np.empty(shape)
        whole = series.whole()

        def back(chunk: Chunk, record: Record, offset: int) -> None:
            self.check(go_back(self.grid, whole, record, offset, offset + len(chunk.t), room, zooms), whole)

        return drive(SimpleNamespace(advance=back), series, record)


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
        require_proper(problem.model.start, "Grid")
        if not problem.model.start.has_density:
            raise ModelError("Grid needs a Gaussian start or one with a density: use KushnerStratonovich")
        return (self.points, self.points) if self.points else POINTS[problem.size]

    def start(self, problem: Problem, keep: Collection[str]) -> GridRun:
        return GridRun(problem, keep, self._points(problem)[0], DEPTHS[0])

    def _persist(self, problem: Problem, keep: Collection[str], solve: Callable[[GridRun], Record]) -> dict[str, Any]:
        """Start again, finer or deeper, until a run has no doubts or agrees with a shallower one."""
        points, most = self._points(problem)
        level, doubted = 0, None
        while level < len(DEPTHS):
            try:
                record = solve(run := GridRun(problem, keep, points, DEPTHS[level]))
                mean, std = record.mean, record.std
                # Under heavy tails one sample shifts the law little, but a run can favour a dropped tail.
                is_wild = has_wild_run(record.whitened_innovations, problem.equations.dof)
                if (run.grid.largest_shift < math.sqrt(2 * DEPTHS[level]) - 3 and not is_wild) or (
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

    def filter(self, problem: Problem, keep: Collection[str], watcher: Watcher | None = None) -> dict[str, Any]:
        return self._persist(problem, keep, lambda run: watch(run, problem.series, watcher))

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        first, most = self._points(problem)  # zooming in loses accuracy, so more points come first
        keep = *keep, "particles", "densities"
        return self._persist(problem, keep, lambda run: run.smooth(0 if run.points == first < most else ZOOMS))

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        """A path between lattices would pick up their spacing as noise, so particles draw these, under our check."""
        exact = self.smooth(problem, ())
        allowed = np.where(exact["std"] > 1e-12 * np.abs(exact["mean"]), PATH_ERROR * exact["std"], np.inf)
        for particles in PATH_PARTICLES:
            drawn = KushnerStratonovich(max(count, particles)).smooth(problem, ())
            if all((np.abs(drawn[name] - exact[name]) <= allowed).all() for name in ("mean", "std")):
                return some_paths(drawn["particles"], count, problem.seed)
        raise NumericalError(
            f"Grid's paths are drawn by particles, and {particles:,} of them do not reach its smoothed law: "
            "take paths from UKF if that law is nearly Gaussian, or from KushnerStratonovich with more particles"
        )

    def results(self, problem: Problem, record: Record) -> dict[str, Any]:
        return super().results(problem, record) | log_mass(problem, record)
