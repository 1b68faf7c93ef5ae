"""Equal sub-steps of a `Solver`, or the one step of a discrete-time map, as one generated program."""

import operator
from typing import Any

import numpy as np

from statespeech.codegen.freezing import Freezer
from statespeech.codegen.graph import ROOT_STEP, STEP, TIME, Reads, Untraceable, is_affine, reads_of, substitute, walk
from statespeech.codegen.namespace import ALLOCATORS, RandomDraw, traceable
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import SymbolArray, leaves, lift, symbolic
from statespeech.codegen.trace import explore_branches
from statespeech.discretisation.solvers.euler_maruyama import EulerMaruyama
from statespeech.discretisation.transition import Transition, locate
from statespeech.errors import ModelError
from statespeech.kernels import Closure, Struct, closure, rows_of
from statespeech.kernels.program import Program, run
from statespeech.model.traced.equations import Equations, sparse_product
from statespeech.protocols import Solver

MOST_OPERATIONS = 30_000  # as more would take too long to compile


def trace_step(equations: Equations, solver: Solver) -> BlockFunction:
    """The next state, as an expression in the state and the sub-step's standard normals."""
    if equations.discrete:
        seeds = leaves("noise", range(equations.noises, equations.noises + 2))  # they follow v's normals
        outputs = substitute(equations.slope.outputs, dict(zip(map(id, equations.seeds), seeds)))
        return BlockFunction(equations.clip(outputs), equations.noises + 2 * equations.draws)
    known, z = equations.known, leaves("noise", range(equations.noises))
    dV = z * known[ROOT_STEP]

    class Diffusion(SymbolArray):
        """v, whose product with dV leaves out its zeros, and scales v by √dt instead of every normal."""

        def __matmul__(self, other: Any) -> Any:
            if self.ndim == 2 and self.shape[1:] == np.shape(other) == dV.shape and all(map(operator.is_, other, dV)):
                return symbolic(lift(sparse_product(self.view(np.ndarray), z, known[ROOT_STEP])))
            return super().__matmul__(other)

    def at(values: np.ndarray, x: np.ndarray, t: Any) -> np.ndarray:
        pairs = zip([*equations.x, known[TIME]], [*x, t], strict=True)
        moved = {id(old): new for old, new in pairs if new is not old}
        return lift(substitute(values.flat, moved)).reshape(values.shape)

    def g(x: np.ndarray, t: Any) -> np.ndarray:
        return symbolic(at(equations.g, x, t))

    def v(x: np.ndarray, t: Any) -> np.ndarray:
        return at(equations.v, x, t).view(Diffusion)

    g.__qualname__, v.__qualname__ = "g", "v"  # for Python's own complaints about their arguments
    step = traceable(solver.step, ALLOCATORS)
    name = f"{type(solver).__name__}.step"
    freezer = Freezer()
    freezer(solver.step)
    draws = freezer.draws()
    try:
        result = explore_branches(lambda: step(g, v, equations.x.copy(), known[TIME], known[STEP], dV.copy()))
        if freezer.draws() != draws:
            raise RandomDraw
    except RandomDraw:
        raise ModelError(f"{name} draws random numbers, but is traced only once: use dV, which is N(0, dt I)") from None
    except Untraceable as error:
        raise ModelError(f"{name} cannot be compiled, because {error}") from error
    if np.shape(result) != (equations.size,):
        raise ModelError(f"{name} must give shape ({equations.size},), not {np.shape(result)}")
    if len(walk(result)) > MOST_OPERATIONS and not isinstance(solver, EulerMaruyama):
        raise ModelError(f"{name} takes more than {MOST_OPERATIONS:,} operations for this model: leave solver= out")
    return BlockFunction(result, equations.noises)


def centred(step: BlockFunction, equations: Equations) -> BlockFunction:
    """The step plus ½ Σⱼ ∂²/∂zⱼ² of it, by second differences, so that at z = 0 it gives the mean of the next state.

    Without that, Milstein's term ½ v ∂v (ΔV² - Δt) would act as a drift. It matters only if v depends on the state.
    """
    if not reads_of(equations.v.flat) & Reads.STATE or is_affine(step.outputs, Reads.NOISE):
        return step
    noises = [node for node in walk(step.outputs) if node.name == "noise"]

    def at(index: int, size: float) -> np.ndarray:
        return lift(substitute(step.outputs, {id(z): size * (z.detail == index) for z in noises}))

    origin = at(0, 0.0)
    bends = sum(at(j, 1.0) + at(j, -1.0) - 2 * origin for j in range(equations.noises))
    return BlockFunction(lift(step.outputs) + bends / 2, equations.noises)


class FixedStep(Struct):
    step: Program
    repeats: bool  # whether one call of the program can take all the sub-steps


def build(function: BlockFunction, mode: str, lanes: int, known: np.ndarray) -> Closure:
    step = function.program(mode, lanes, known)
    return closure(move, FixedStep(step=step, repeats=function.repeats(mode, lanes)))


def move(
    solver: FixedStep, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int
) -> None:
    if solver.repeats and not transition.has_switch:
        solver.step.repeats = steps
        run(solver.step, x, z, x, count)
        return
    solver.step.repeats = 1
    for step in range(steps):
        transition.known[TIME] = locate(transition, first + step)[0]
        run(solver.step, x, rows_of(z, step * transition.noises, transition.noises), x, count)
