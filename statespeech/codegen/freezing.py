"""Copy a user's callables together with the values that they read, so that a model stays as it was built.

The same walk shows what a trace cannot: random generators, and `try`.
"""

import builtins
import copy
import dis
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, lru_cache, partial
from inspect import getattr_static, isroutine
from itertools import pairwise
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
ALWAYS_LIBRARIES = ("builtins", "numpy", "scipy", "statespeech")
TABLES = ("pandas", "scipy.interpolate")  # packages whose objects hold only data
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
ATOMS = (int, float, str, type(None), np.generic, type)


class Reading(NamedTuple):
    """What some code does, with the functions that it defines."""

    globals: frozenset[str]
    names: frozenset[str]  # of globals and attributes
    variables: frozenset[str]  # that it reads
    catches: bool


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":  # which a call never runs
            yield from _instructions(constant)


@lru_cache(maxsize=1024)
def read(code: CodeType) -> Reading:
    steps = list(_instructions(code))
    names = frozenset(step.argval for step in steps if step.opcode in dis.hasname)
    variables = (step.argval for step in steps if "LOAD" in step.opname and step.opcode in dis.haslocal + dis.hasfree)
    return Reading(
        globals=frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL"),
        names=names,
        variables=frozenset(name for value in variables for name in (value if isinstance(value, tuple) else [value])),
        catches="suppress" in names
        or any(a.opname == "PUSH_EXC_INFO" and b.opname != "WITH_EXCEPT_START" for a, b in pairwise(steps)),
    )


def rebuilt(function: FunctionType, change: Any, copies: dict[int, Any]) -> FunctionType:
    """A copy of a function whose globals, closure and defaults have been through `change`. It may call itself."""
    names = {name: function.__globals__.get(name) for name in ("__name__", "__package__")}
    cells = tuple(CellType() for _ in function.__closure__ or ())
    result = copies[id(function)] = FunctionType(function.__code__, names, function.__name__, None, cells)
    for name in function.__globals__.keys() & read(function.__code__).globals:
        names[name] = change(eval(name, function.__globals__))  # unlike indexing, this resolves a lazy import
    for cell, original in zip(cells, function.__closure__ or ()):
        cell.cell_contents = change(original.cell_contents)
    result.__defaults__ = tuple(map(change, function.__defaults__ or ())) or None
    result.__kwdefaults__ = {name: change(value) for name, value in (function.__kwdefaults__ or {}).items()}
    vars(result).update(vars(function))
    return result


def _is_complete(function: FunctionType) -> bool:
    """Whether all that it reads has been defined."""
    try:
        [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        return False
    return all(name in function.__globals__ or hasattr(builtins, name) for name in read(function.__code__).globals)


class Freezer:
    """Called on a value, it returns a copy that later changes to the original do not reach."""

    def __init__(self) -> None:
        self.copies: dict[int, Any] = {}
        self.home: str | None = None  # the first function's package, which is the user's even if it is installed
        self.names: set[str] = {"__call__"}
        self.generators: list[Any] = []
        self.catches = self.has_instances = False

    def _is_users(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package in ALWAYS_LIBRARIES or package in sys.stdlib_module_names:
            return False
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == self.home or not path.startswith(LIBRARY_FOLDERS)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, ATOMS):
            return value
        if isinstance(value, ModuleType):
            return self._module(value)
        if id(value) not in self.copies:
            self.copies[id(value)] = value  # in case it holds itself
            self.copies[id(value)] = self._copy(value)
        return self.copies[id(value)]

    def _copy(self, value: Any) -> Any:
        if isinstance(owner := getattr(value, "__self__", value) if isroutine(value) else value, GENERATORS):
            self.generators.append(owner)
        elif isinstance(value, FunctionType):
            return self._function(value)
        elif isinstance(value, MethodType):
            return MethodType(self(value.__func__), self(value.__self__))
        elif isinstance(value, partial):
            return partial(self(value.func), *map(self, value.args), **self(value.keywords))
        elif isinstance(value, np.ndarray) or type(value).__module__.startswith(TABLES):
            return copy.deepcopy(value)
        elif isinstance(value, np.vectorize):
            return np.vectorize(self(value.pyfunc), value.otypes, excluded=value.excluded, signature=value.signature)
        elif isinstance(value, staticmethod | classmethod):
            return type(value)(self(value.__func__))
        elif isinstance(value, cached_property):
            return cached_property(self(value.func))
        elif isinstance(value, property):
            return value.getter(self(value.fget))
        elif type(value) in (list, tuple, set):
            return type(value)(map(self, value))
        elif type(value) is dict:
            return {self(key): self(item) for key, item in value.items()}
        elif is_dataclass(value) or isinstance(value, SimpleNamespace) or self._is_users(type(value).__module__):
            return self._instance(value)
        return value

    def _function(self, function: FunctionType) -> FunctionType:
        self.home = self.home or (function.__module__ or "").partition(".")[0]
        if not self._is_users(function.__module__):
            return function
        reading = read(function.__code__)
        self.names |= reading.names
        self.catches |= reading.catches
        if reading.names & {"random", "rvs"}:
            self.generators += [np.random.mtrand._rand, random._inst]  # type: ignore[attr-defined]
        return rebuilt(function, self, self.copies) if _is_complete(function) else function

    def _module(self, module: ModuleType) -> Any:
        """A module of the user's own becomes the names that have been read so far."""
        if not self._is_users(module.__name__) or self.names & {"getattr", "vars"}:
            return module
        result = self.copies.setdefault(id(module), SimpleNamespace())
        for name in (self.names & vars(module).keys()) - vars(result).keys():
            setattr(result, name, None)  # in case it imports itself
            setattr(result, name, self(vars(module)[name]))
        return result

    def _instance(self, instance: Any) -> Any:
        if not hasattr(instance, "__dict__"):
            return instance
        result = instance
        with suppress(Exception):  # a `__getattr__` that delegates defeats `copy`
            result = self.copies[id(instance)] = copy.copy(instance)
        if result is instance:  # or it is, say, a member of an Enum
            return result
        self.has_instances = True
        kind: Any = type(instance)
        members: dict[str, Any] = {}
        while self._is_users(kind.__module__) and (names := self.names - members.keys()):
            members |= {name: self(getattr_static(kind, name, None)) for name in names}
        own = {name for base in kind.__mro__ if self._is_users(base.__module__) for name in vars(base)}
        if changed := {name: members[name] for name in members.keys() & own - {"__dict__"}}:
            # What it reads of its class is frozen in a subclass of its own.
            facts = {"__module__": kind.__module__, "__slots__": ()}
            object.__setattr__(result, "__class__", type(kind)(kind.__name__, (kind,), changed | facts))
        vars(result).update({name: self(value) for name, value in vars(instance).items()})
        return result

    def draws(self) -> list[Any]:
        """Something that changes whenever one of the generators is drawn from."""
        return [copy.deepcopy(one).random() for one in self.generators if type(one) is not random.SystemRandom]
