"""Compile generated source once, and keep it on disk under a hash of its text."""

import hashlib
import linecache
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import platformdirs

from statespeech.kernels import source_digest, write_atomically

WRITER = "statespeech.codegen.program"  # its digest covers the imports in the header that it writes


def cache_folder() -> Path:
    return Path(os.environ.get("STATESPEECH_CACHE") or platformdirs.user_cache_dir("statespeech"))


def _holds(path: Path, content: bytes) -> bool:
    with suppress(OSError):
        return path.read_bytes() == content
    return False


@cache
def load_function(source: str) -> Callable[..., None]:
    """The source's function `run`. It comes from a file, because Numba caches only what has one."""
    digest = hashlib.sha256((source + source_digest(WRITER)).encode()).hexdigest()[:24]
    module = ModuleType(f"statespeech_generated_{digest}")
    path = cache_folder() / f"{module.__name__}.py"
    if not _holds(path, source.encode()):
        write_atomically(path, source.encode())
    # Numba reads the source back as it compiles, and the file may be damaged beyond our power to mend it.
    linecache.cache[str(path)] = (len(source), None, source.splitlines(True), str(path))
    exec(compile(source, str(path), "exec"), module.__dict__)
    return sys.modules.setdefault(module.__name__, module).run
