"""Tell the user why the first run is slow."""

import sys
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class _Notice(event.Listener):
    """Numba raises this event only when its cache on disk has no answer."""

    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            print("Compiling for this machine. This happens once, and takes up to half a minute.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def announcing_compilation() -> AbstractContextManager[Any]:
    """Within this context, the first compilation prints a notice."""
    return event.install_listener("numba:compile", _Notice())
