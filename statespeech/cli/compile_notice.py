"""Tell the user why the first run is slow."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from statespeech.kernels import on_first_compilation


def announcing_compilation() -> AbstractContextManager[Any]:
    """Within this context, the first compilation prints a notice."""
    notice = "Compiling for this machine. This happens once, and takes up to half a minute."
    return on_first_compilation(lambda: print(notice, file=sys.stderr))
