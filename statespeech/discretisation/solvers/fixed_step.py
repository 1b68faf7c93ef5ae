"""Equal sub-steps of a `Solver`, or the one step of a discrete-time map, as one generated program."""

from typing import Any

import numpy as np

from statespeech.codegen.graph import ROOT_STEP, STEP, TIME, Untraceable, substitute
from statespeech.codegen.namespace import ALLOCATORS, traceable
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import SymbolArray, leaves, lift, symbolic
from statespeech.codegen.trace import explore_branches
from statespeech.discretisation.transition import Transition
from statespeech.errors import ModelError
from statespeech.kernels import Closure, Struct, closure, rows_of, struct
from statespeech.kernels.program import Program, run
from statespeech.model.traced.equations import Equations, sparse_product
from statespeech.protocols import Solver


class _Diffusion(SymbolArray):
    """v, whose product with a vector leaves out its zeros."""

    def __matmul__(self, other: Any) -> Any:
        if self.ndim == 2 and np.shape(other) == self.shape[1:]:
            return symbolic(lift(sparse_product(self.view(np.ndarray), other)))
        return super().__matmul__(other)


def trace_step(equations: Equations, solver: Solver) -> BlockFunction:
    """The next state, as an expression in the state and the sub-step's standard normals."""
    if equations.discrete:
        return BlockFunction(equations.slope.outputs, equations.noises)
    known = equations.known

    def at(values: np.ndarray, x: np.ndarray, t: Any) -> np.ndarray:
        pairs = zip([*equations.x, known[TIME]], [*x, t], strict=True)
        moved = {id(old): new for old, new in pairs if new is not old}
        return lift(substitute(values.flat, moved)).reshape(values.shape)

    def g(x: np.ndarray, t: Any) -> np.ndarray:
        return symbolic(at(equations.g, x, t))

    def v(x: np.ndarray, t: Any) -> np.ndarray:
        return at(equations.v, x, t).view(_Diffusion)

    step = traceable(solver.step, ALLOCATORS)
    dV = leaves("noise", range(equations.noises)) * known[ROOT_STEP]
    try:
        result = explore_branches(lambda: step(g, v, equations.x.copy(), known[TIME], known[STEP], dV.copy()))
    except Untraceable as error:
        raise ModelError(f"{type(solver).__name__}.step cannot be compiled, because {error}") from error
    if np.shape(result) != (equations.size,):
        raise ModelError(f"{type(solver).__name__}.step must give shape ({equations.size},), not {np.shape(result)}")
    return BlockFunction(result, equations.noises)


@struct
class FixedStep(Struct):
    step: Program
    repeats: bool  # whether one call of the program can take all the sub-steps


def build(function: BlockFunction, mode: str, lanes: int, known: np.ndarray, failures: list[BaseException]) -> Closure:
    step = function.program(mode, lanes, known, failures)
    return closure(move, FixedStep(step=step, repeats=function.repeats(mode, lanes)))


def move(
    solver: FixedStep, transition: Transition, x: np.ndarray, z: np.ndarray, count: int, first: int, steps: int
) -> None:
    if solver.repeats:
        solver.step.repeats = steps
        run(solver.step, x, z, x, count)
        return
    for step in range(steps):
        transition.known[TIME] = transition.begin + (first + step) * transition.known[STEP]
        run(solver.step, x, rows_of(z, step * transition.noises, transition.noises), x, count)
