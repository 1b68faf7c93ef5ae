"""A user's callable, and which argument gets what."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from statespeech.codegen.draws import NumPyDraws
from statespeech.codegen.freezing import read
from statespeech.errors import ModelError

UNITS = "m?s|sec|seconds?|min|minutes?|h|hr|hours?|days?|years?"
TIME_NAMES = re.compile(rf"_*(tt?|t_?[ikn]|now|(current_)?time|(t|time)_({UNITS})|seconds?|hours?|days?|years?)_*")
NEVER_FILLED = {  # by place alone
    "dt": "For steps of a given length use Discrete(f, dt=); for a parameter, name `p` and read p.dt",
    "rng": "Random numbers are for a Discrete g, a Jump's size, an Event's effect and a Density's sample",
}


class CallFailed(ModelError):
    """A user's function raised."""


class UserFunction:
    """A callable, and which arguments it wants: `roles` by name or else in order, and `extras` only by name.

    Only an argument that is named like a time, or is never read, gets the time.
    """

    def __init__(self, name: str, function: Any, roles: Sequence[str], extras: Sequence[str] = ("p", "u")) -> None:
        self.name = name
        self.function = getattr(function, "py_func", function)  # tracing needs the Python inside a Numba function
        self.usage = f"it is called as {name}({', '.join(roles)}) and may also name {' or '.join(extras)}"
        self.positional: list[str] = []
        self.named: dict[str, str] = {}
        self.guessed: dict[str, str] = {}  # the roles of the arguments that are read and have other names
        # An annotation may name what is imported only for type checkers.
        parameters = inspect.signature(self.function, annotation_format=Format.FORWARDREF).parameters
        by_name = {key: key for key in parameters if key in (*roles, *extras)}
        if "rng" in extras and "rng" in by_name and parameters["rng"].default not in (None, inspect.Parameter.empty):
            del by_name["rng"]  # it has a generator of its own
        required = [key for key, parameter in parameters.items() if parameter.default is parameter.empty]
        if "t" not in by_name:
            by_name |= dict.fromkeys([key for key in required if TIME_NAMES.fullmatch(key)][:1], "t")
        unnamed = [role for role in roles if role not in by_name.values()]
        for place, (key, parameter) in enumerate(parameters.items()):
            if parameter.kind == parameter.VAR_POSITIONAL:
                self.positional += unnamed
            elif key in by_name or (key in required and parameter.kind != parameter.VAR_KEYWORD):
                role = by_name.get(key) or self._next_role(key, unnamed)
                if role != key and self._reads(key):
                    self.guessed[key] = role
                if parameter.kind != parameter.KEYWORD_ONLY and place == len(self.positional):
                    self.positional.append(role)
                else:
                    self.named[key] = role
        self.wants = [*self.positional, *self.named.values()]
        self.reads_time = "t" in self.wants and all(self._reads(key) for key in by_name if by_name[key] == "t")

    def _reads(self, key: str) -> bool:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return code is None or key in read(code).variables

    def _next_role(self, key: str, unnamed: list[str]) -> str:
        if not unnamed or (self._reads(key) and (unnamed[0] == "t" or key in NEVER_FILLED)):
            remedy = f"If it is the time, name it `t`; if it is a parameter, name `p` and read p.{key}"
            raise ModelError(
                f"{self.name} has an argument `{key}` that nothing fills: {self.usage}. {NEVER_FILLED.get(key, remedy)}"
            )
        return unnamed.pop(0)

    def require_no_parameter_among_arguments(self, p: Any) -> None:
        for key in self.guessed.keys() & vars(p).keys():
            raise ModelError(
                f"{self.name} has an argument `{key}`, which would get {self.guessed[key]} and not the parameter: "
                f"name `p` and read p.{key}"
            )

    def agrees_with(self, other: UserFunction, x: np.ndarray, p: Any) -> bool:
        """At one point, with the first sizes of the other arguments that the other takes; or True if there are none."""

        def values(inputs: int, channels: int) -> dict[str, Any]:  # fresh ones, as a function may write to them
            sizes = {"u": inputs, "y": channels, "hx": channels}
            rest = {"dt": np.float64(0.1), "rng": NumPyDraws(0.5)}
            return (
                {"x": x.copy(), "t": np.float64(0.37), "p": p} | rest | {role: np.ones(n) for role, n in sizes.items()}
            )

        for sizes in product(range(1, 9), repeat=2) if {"u", "y", "hx"} & {*self.wants} else [(0, 0)]:
            with np.errstate(all="ignore"), suppress(ModelError):
                expected = other(values(*sizes))
                with suppress(ModelError):
                    return np.array_equal(self(values(*sizes)), expected, equal_nan=True)
                return False
        return True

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
        except TypeError, ValueError:
            raise ModelError(f"{self.name} must return an array of real numbers, not {result!r}") from None
