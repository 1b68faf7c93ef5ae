"""The decorators that compile every kernel, so that all share one set of options and one safe cache."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

from statespeech.kernels._numba.disk_cache import DiskCache
from statespeech.kernels._numba.pipeline import CompactCompiler

# Full fastmath would let the compiler assume that nothing is NaN, and NaN marks a missing observation.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
# Without reference counts a kernel cannot allocate, and passing an array around costs nothing.
INNER: dict[str, Any] = {**OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
AUTO_VECTORISED = ("statespeech.speech", "statespeech.kernels.audio")  # whose plain loops need Numba's own vectoriser


@cache
def source_digest(module: str) -> str:
    """Hash a module of this package together with every module that it imports from, however indirectly."""
    path = Path(__file__).parents[3].joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    imported = re.findall(r"^from (statespeech\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(source_digest, imported)]).encode()).hexdigest()[:12]


def keyed_by_source[Function: Callable[..., Any]](function: Function) -> Function:
    """Numba names its cache files after the function, and by itself misses edits to other files."""
    function.__qualname__ += "_" + source_digest(function.__module__)
    return function


def fully_optimised[Function: Callable[..., Any]](function: Function) -> Function:
    """Have a function's loops aligned and unrolled, which takes longer to compile and seldom pays."""
    vars(function)["is_fully_optimised"] = True
    return function


def with_cache(function: Callable[..., Any], **options: Any) -> Any:
    if not (function.__module__.startswith(AUTO_VECTORISED) or hasattr(function, "is_fully_optimised")):
        options["pipeline_class"] = CompactCompiler
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # with nowhere to write, each process must compile for itself
        dispatcher._cache = DiskCache(function)
    # Numba would compile the function again for each constant that a caller passes.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, named: template(
        tuple(map(numba.types.unliteral, arguments)), named
    )
    return dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile, on first use, a function that Python calls. It releases the GIL and is cached on disk."""
    return with_cache(keyed_by_source(function), no_cfunc_wrapper=True, **OPTIONS)


def for_python[Function: Callable[..., Any]](inlined: Function) -> Function:
    """A `kernel` with the code of an `inline` function."""
    function = inlined.py_func  # type: ignore[attr-defined]
    twin: Any = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_for_python"
    return kernel(twin)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate."""
    return with_cache(keyed_by_source(function), forceinline=False, **INNER)  # or it would inherit its caller's


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inner`, and always merged into its caller, so that a loop around it can be vectorised."""
    return with_cache(keyed_by_source(function), forceinline=True, **INNER)


def inline_view[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, for a function that returns part of an array, as a real one would count references to it."""
    return numba.njit(inline="always")(function)


_addressed: dict[tuple[Any, ...], Any] = {}  # machine code is freed with its owner, so owners stay here


def address_of(function: Callable[..., None], *arguments: Any) -> int:
    """Compile a function for the given Numba types, and return the address that `memory.call` takes."""
    key = (function, *map(id, arguments))  # Numba keeps one object for each type, and hashes them slowly
    if key not in _addressed:
        dispatcher = with_cache(function, **INNER)
        dispatcher.compile(arguments)
        compiled = dispatcher.overloads[arguments]
        _addressed.setdefault(
            key, (compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), dispatcher)
        )
    return _addressed[key][0]
