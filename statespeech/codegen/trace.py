"""Record a user's function by calling it on symbols, or else wrap it so that kernels can call it as it is."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.callees import Untraced
from statespeech.codegen.graph import Node, evaluate, walk
from statespeech.codegen.namespace import traceable
from statespeech.codegen.symbols import Untraceable, call, decide, is_symbolic, lift, symbolic
from statespeech.errors import ModelError

MOST_OPERATIONS = 10_000  # for a vector; a matrix's entries would have to be compiled in any case
MOST_BRANCHES = 64
Point = Mapping[str, np.ndarray]  # a value for each kind of leaf


class CallFailed(ModelError):
    """A user's function raised."""


class Trace(NamedTuple):
    outputs: np.ndarray  # of symbols and numbers
    route: str


class UserFunction:
    """A callable, and which arguments it wants: `roles` by name or else in order, and `extras` only by name."""

    def __init__(self, name: str, function: Any, roles: Sequence[str], extras: Sequence[str] = ("p", "u")) -> None:
        self.name = name
        self.function = getattr(function, "py_func", function)  # tracing needs the Python inside a Numba function
        self.positional: list[str] = []
        self.named: dict[str, str] = {}
        parameters = inspect.signature(self.function).parameters
        unnamed = [role for role in roles if role not in parameters]
        for key, parameter in parameters.items():
            if parameter.kind == parameter.VAR_POSITIONAL:
                self.positional += unnamed
            elif key in (*roles, *extras) or (
                parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
            ):
                if key not in (*roles, *extras) and not unnamed:
                    raise ModelError(
                        f"{name} has an argument `{key}` that nothing fills: it is called as {name}({', '.join(roles)})"
                        f" and may also name {' or '.join(extras)}"
                    )
                role = key if key in (*roles, *extras) else unnamed.pop(0)
                if parameter.kind != parameter.KEYWORD_ONLY and list(parameters).index(key) == len(self.positional):
                    self.positional.append(role)
                else:
                    self.named[key] = role
        self.wants = [*self.positional, *self.named.values()]

    def invoke(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        named = {key: values[role] for key, role in self.named.items()}
        return function(*(values[role] for role in self.positional), **named)

    def __call__(self, values: Mapping[str, Any]) -> np.ndarray:
        try:
            result = self.invoke(self.function, values)
        except Exception as error:
            place = "".join(f", {role} = {values[role]}" for role in self.wants if role not in ("p", "rng"))
            raise CallFailed(
                f"{self.name} raised {type(error).__name__} ({error}){place.replace(',', ' at', 1)}"
            ) from error
        try:
            return np.asarray(result).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            raise ModelError(f"{self.name} must return an array of real numbers, not {result!r}") from None


def _explore(run: Callable[[], Any]) -> np.ndarray:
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
    if not all(isinstance(output, Node | int | float | np.integer | np.floating) for output in outputs.flat):
        raise Untraceable("it does not return an array of real numbers")
    return outputs


def _at(point: Point, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {role: evaluate(lift(value).flat, point).reshape(np.shape(value))[()] for role, value in arguments.items()}


def _check(
    function: UserFunction, outputs: np.ndarray, arguments: Mapping[str, Any], p: Any, points: Sequence[Point]
) -> None:
    expected, found = [], []
    for point in points:
        with suppress(CallFailed):  # the point is outside the function's domain
            expected.append(function({**_at(point, arguments), "p": p}))
            found.append(evaluate(outputs.flat, point).reshape(outputs.shape))
    if all(a.shape == b.shape and a.tolist() == b.tolist() for a, b in zip(found, expected)):
        return
    # At an equilibrium an output is only rounding, so the other points give its scale.
    scale = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=0, initial=0)
    if np.shape(found) != np.shape(expected) or not np.isclose(found, expected, 0, 1e-7 * scale, equal_nan=True).all():
        raise Untraceable("its trace gives other values than it does")


def _wrap(function: UserFunction, arguments: Mapping[str, Any], p: Any, example: Point) -> np.ndarray:
    inputs: list[Any] = []
    places: dict[str, Any] = {}
    for role, value in arguments.items():
        places[role] = slice(len(inputs), len(inputs) + len(value)) if np.ndim(value) else len(inputs)
        inputs.extend(lift(value).flat)
    shape = function({**_at(example, arguments), "p": p}).shape

    def flat(vector: np.ndarray) -> np.ndarray:
        result = function({"p": p, **{role: vector[place] for role, place in places.items()}})
        if result.shape != shape:
            raise ModelError(f"{function.name} returned shape {result.shape}, having first returned {shape}")
        return result.ravel()

    return lift(call(Untraced(flat, len(inputs), int(np.prod(shape))), inputs)).reshape(shape)


def trace(function: UserFunction, arguments: Mapping[str, Any], p: Any, points: Sequence[Point]) -> Trace:
    """Express a function in its symbolic `arguments`. `points` test the result; the first must be in its domain."""
    arguments = {role: value for role, value in arguments.items() if role in function.wants}

    def run(prepare: Callable[[Any], Any]) -> Any:
        copies = {role: symbolic(lift(value)) for role, value in arguments.items()}  # it may write to them
        return function.invoke(prepare(function.function), {**copies, "p": p})

    reason = ""
    with np.errstate(all="ignore"):
        # The stand-in for NumPy helps with symbols, but its arrays can upset SciPy working on the parameters.
        for prepare in (traceable, lambda plain: plain):
            try:
                outputs = _explore(lambda: run(prepare))  # noqa: B023
                if outputs.ndim < 2 and len(walk(outputs.flat)) > MOST_OPERATIONS:
                    raise Untraceable(f"its more than {MOST_OPERATIONS:,} operations would take minutes to compile")
                _check(function, outputs, arguments, p, points)
                return Trace(outputs, "traced" if is_symbolic(outputs) else "constant")
            except Exception as error:
                reason = reason or str(error if isinstance(error, Untraceable) else f"tracing raised {error!r}")
        return Trace(_wrap(function, arguments, p, points[0]), f"called in Python, because {reason}")
