"""Compile generated source once, and keep it on disk under a hash of its text."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType

import platformdirs

from statespeech.kernels.disk_cache import write_atomically
from statespeech.kernels.jit import source_digest

WRITER = "statespeech.codegen.program"  # its digest covers the imports in the header that it writes


def cache_folder() -> Path:
    return Path(os.environ.get("STATESPEECH_CACHE") or platformdirs.user_cache_dir("statespeech"))


@cache
def load_function(source: str) -> Callable[..., None]:
    """The source's function `run`. It comes from a file, because Numba caches only what has one."""
    digest = hashlib.sha256((source + source_digest(WRITER)).encode()).hexdigest()[:24]
    module = ModuleType(f"statespeech_generated_{digest}")
    path = cache_folder() / f"{module.__name__}.py"
    if not os.path.exists(path):
        write_atomically(path, source.encode())
    exec(compile(source, str(path), "exec"), module.__dict__)
    return sys.modules.setdefault(module.__name__, module).run
