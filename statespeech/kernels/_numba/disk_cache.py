"""Compiled code on disk, in a form that cannot do harm.

Numba's own cache has an index that writers race for, and it raises on a damaged file or a full disk. Here each entry
is one file, named after its signature and processor, that starts with a checksum.
"""

import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

CHECKSUM_BYTES = 32


def write_atomically(path: Path, content: bytes) -> None:
    """With nowhere to write, nothing is written, and the next process compiles for itself."""
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    with suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)


class _Files:
    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = Path(folder), name

    def _path(self, key: Any) -> Path:
        """The key holds the signature and the processor's features. The name holds a digest of the source."""
        digest = hashlib.sha256(f"{key} {numba.__version__} {numba.config.BOUNDSCHECK}".encode()).hexdigest()[:16]
        return self.folder / f"{self.name}.{digest}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                return pickle.loads(payload)
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = dumps(data)
        write_atomically(self._path(key), hashlib.sha256(payload).digest() + payload)


class DiskCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)
