"""Hear when Numba starts to compile, which it does only when the cache on disk has no answer."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numba.core import event


def on_first_compilation(action: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within this context, the first compilation calls `action`."""
    once = cache(action)

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            once()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
