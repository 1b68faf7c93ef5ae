"""Record a user's function by calling it on symbols, or else wrap it so that kernels can call it as it is."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.draws import Draws, NumPyDraws
from statespeech.codegen.freezing import Freezer
from statespeech.codegen.graph import REAL, Node, Untraceable, evaluate, walk
from statespeech.codegen.namespace import ALLOCATORS, RandomDraw, traceable
from statespeech.codegen.symbols import call, cast_all, decide, is_symbolic, lift, symbolic
from statespeech.codegen.user_function import CallFailed, UserFunction
from statespeech.errors import ModelError

MOST_OPERATIONS = 10_000  # for a vector; a matrix's entries would have to be compiled in any case
MOST_BRANCHES = 64
CALLS_PER_CHECK = 61  # for random draws in a function that is called in Python and can reach a generator
CATCHES = "it catches exceptions"
DRAWS = (
    "{} draws random numbers, which no filter can account for: "
    "let v and w add the noise, draw from the `rng` that a Discrete or a Jump may name, or pass draws as `inputs`"
)
Point = Mapping[str, np.ndarray]  # a value for each kind of leaf


class Trace(NamedTuple):
    outputs: np.ndarray  # of symbols and numbers
    route: str


def explore_branches(run: Callable[[], Any]) -> np.ndarray:
    """Run once for each way through the function's `if`s, and join the results with `where`."""
    budget = iter(range(MOST_BRANCHES))

    def follow(forced: list[bool]) -> np.ndarray:
        conditions: list[Any] = []

        def answer(condition: Any) -> bool:
            conditions.append(condition)
            if len(conditions) > len(forced) and next(budget, None) is None:
                raise Untraceable(f"it branches more than {MOST_BRANCHES} ways; np.where does not branch")
            return forced[len(conditions) - 1] if len(conditions) <= len(forced) else True

        decide.set(answer)
        result = lift(run())
        for i in reversed(range(len(forced), len(conditions))):
            other = follow([*forced, *[True] * (i - len(forced)), False])
            if other.shape != result.shape:
                raise Untraceable("its branches return different shapes")
            result = lift(np.where(conditions[i], result, other))
        return result

    outputs = follow([])
    if not all(isinstance(output, Node | int | float | np.integer | np.floating | np.bool_) for output in outputs.flat):
        raise Untraceable("it does not return an array of real numbers")
    return cast_all(outputs, REAL)


def values_at(point: Point, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {role: evaluate(lift(value).flat, point).reshape(np.shape(value))[()] for role, value in arguments.items()}


def _given(values: Mapping[str, Any], p: Any, generator: Callable[[Any], Any] = Draws) -> dict[str, Any]:
    """What a function is called with. Until then `rng` is only its seed."""
    return {**values, "p": p} | ({"rng": generator(values["rng"])} if "rng" in values else {})


def _check(
    function: UserFunction, outputs: np.ndarray, arguments: Mapping[str, Any], p: Any, points: Sequence[Point]
) -> None:
    expected, found = [], []
    for point in points:
        with suppress(CallFailed):  # the point is outside the function's domain
            expected.append(function(_given(values_at(point, arguments), p)))
            found.append(evaluate(outputs.flat, point).reshape(outputs.shape))
    if all(a.shape == b.shape and a.tolist() == b.tolist() for a, b in zip(found, expected)):
        return
    # At an equilibrium an output is only rounding, so the other points give its scale.
    scale = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=0, initial=0)
    if np.shape(found) != np.shape(expected) or not np.isclose(found, expected, 0, 1e-7 * scale, equal_nan=True).all():
        raise Untraceable("its trace gives other values than it does")


def _wrap(function: UserFunction, arguments: Mapping[str, Any], p: Any, example: Point, freezer: Freezer) -> np.ndarray:
    inputs: list[Any] = []
    places: dict[str, Any] = {}
    for role, value in arguments.items():
        places[role] = slice(len(inputs), len(inputs) + len(value)) if np.ndim(value) else len(inputs)
        inputs.extend(lift(value).flat)
    shape = function(_given(values_at(example, arguments), p, NumPyDraws)).shape
    calls = count()

    def flat(vector: np.ndarray) -> np.ndarray:
        draws = freezer.draws() if freezer.generators and next(calls) % CALLS_PER_CHECK == 0 else None
        result = function(_given({role: vector[place] for role, place in places.items()}, p, NumPyDraws))
        if draws and draws != freezer.draws():  # it may draw only at some times or states
            raise ModelError(DRAWS.format(function.name))
        if result.shape != shape:
            raise ModelError(f"{function.name} returned shape {result.shape}, having first returned {shape}")
        return result.ravel()

    return lift(call(Untraced(flat, len(inputs), int(np.prod(shape))), inputs)).reshape(shape)


def record(function: UserFunction, arguments: Mapping[str, Any], p: Any, allocates: bool = True) -> np.ndarray:
    """What a function makes of these arguments, some of which are symbols."""

    def run() -> Any:
        copies = {role: symbolic(lift(value)) for role, value in arguments.items()}  # it may write to them
        return function.invoke(stand_in, _given(copies, p))

    stand_in = traceable(function.function, ALLOCATORS if allocates else {})
    return explore_branches(run)


def _trace(function: UserFunction, arguments: Mapping[str, Any], p: Any, points: Sequence[Point]) -> Trace | str:
    """The trace, or why there is none."""
    reason = ""
    for allocates in (True, False):  # arrays that can take symbols upset SciPy, even when it works on the parameters
        try:
            outputs = record(function, arguments, p, allocates)
            if outputs.ndim < 2 and len(walk(outputs.flat)) > MOST_OPERATIONS:
                raise Untraceable(f"its more than {MOST_OPERATIONS:,} operations would take minutes to compile")
            _check(function, outputs, arguments, p, points)
            return Trace(outputs, "traced" if is_symbolic(outputs) else "constant")
        except RandomDraw:
            raise
        except Exception as error:
            reason = reason or str(error if isinstance(error, Untraceable) else f"tracing raised {error!r}")
    return reason


def trace(function: UserFunction, arguments: Mapping[str, Any], p: Any, points: Sequence[Point]) -> Trace:
    """Express a function in its symbolic `arguments`. `points` test the result; the first must be in its domain."""
    function.require_no_parameter_among_arguments(p)
    arguments = {role: value for role, value in arguments.items() if role in function.wants}
    freezer = Freezer()
    freezer([function.function, vars(p)])
    draws = freezer.draws()
    with np.errstate(all="ignore"), suppress(RandomDraw):
        # Symbols raise where numbers do not, and the other way round.
        result = CATCHES if freezer.catches else _trace(function, arguments, p, points)
        if isinstance(result, str):
            result = Trace(_wrap(function, arguments, p, points[0], freezer), f"called in Python, because {result}")
        if freezer.draws() == draws:
            return result
    raise ModelError(DRAWS.format(function.name))
