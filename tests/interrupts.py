"""Press Ctrl-C during a call."""

import signal
import threading
from contextlib import contextmanager

import pytest


@contextmanager
def interrupted_after(seconds):
    """The block must end in the KeyboardInterrupt that it gets after this long."""
    has_alarm = hasattr(signal, "setitimer")
    number = signal.SIGALRM if has_alarm else signal.SIGINT
    previous = signal.signal(number, signal.default_int_handler)
    timer = threading.Timer(seconds, signal.raise_signal, [number])  # Windows, too, raises Ctrl-C from a new thread
    try:
        with pytest.raises(KeyboardInterrupt):
            if has_alarm:
                signal.setitimer(signal.ITIMER_REAL, seconds)
            else:
                timer.start()
            yield
    finally:
        timer.cancel()
        if has_alarm:
            signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(number, previous)
