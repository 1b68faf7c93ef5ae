"""Independent jobs, such as chains, starts or subjects, on this machine's cores or on the user's executor.

A job is `function(workspace, item)`. Each thread that runs jobs builds a workspace of its own, once. A job's result
must depend on its item alone, and not on what the workspace did before, so that one seed gives one result anywhere.
Kernels release the GIL, so threads serve as well as processes would, and share what has been compiled.
"""

import pickle
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Self

import numpy as np

from statespeech.kernels.interrupts import cancelled_by
from statespeech.kernels.team import alone, available_threads
from statespeech.runtime.driver import PATIENCE_SECONDS

POLL_SECONDS = 0.2  # as on Windows an endless wait is deaf to Ctrl-C
_latest = threading.local()  # on an executor: the workspace that each thread last built, and whose it is
_building = threading.RLock()  # as threads that trace one model at once would each do all the work


def _run_there(token: str, recipe: bytes, function: Callable[..., Any], item: Any) -> Any:
    with alone(), np.errstate(all="ignore"):
        if getattr(_latest, "token", None) != token:
            with _building:
                _latest.workspace = pickle.loads(recipe)()
            _latest.token = token
        return function(_latest.workspace, item)


@contextmanager
def progress(total: int, unit: str) -> Iterator[Any]:
    """A bar that appears only on a terminal, and only if the work is slow."""
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", leave=False, disable=None, delay=PATIENCE_SECONDS) as bar:
        yield bar


def finished(futures: Iterable[Future]) -> set[Future]:
    """Wait until some are."""
    futures = list(futures)
    while not (done := wait(futures, POLL_SECONDS, FIRST_COMPLETED).done):
        pass
    return done


class Pool:
    """`build(*arguments)` makes a workspace. For an executor those are pickled, and so are the jobs and results.

    Leaving its `with` block cancels whatever is unfinished. Within a job, a further pool uses only the job's thread.
    """

    def __init__(self, executor: Any, build: Callable[..., Any], *arguments: Any) -> None:
        if hasattr(executor, "get_executor"):  # a Dask client
            executor = executor.get_executor(pure=False)
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}")
        self._build, self._own = partial(build, *arguments), threading.local()
        self._unfinished: set[Future] = set()
        self._cancelled = threading.Event()
        self._threads = None
        self._run: Callable[..., Any] = self.run_here
        if executor is not None:
            from cloudpickle import dumps

            self._run = partial(_run_there, secrets.token_hex(8), dumps(self._build))
        elif (count := available_threads()) > 1:
            executor = self._threads = ThreadPoolExecutor(count)
            self._run = self._run_on_thread
        self._executor = executor

    @property
    def is_serial(self) -> bool:
        """Whether `submit` runs a job at once."""
        return self._executor is None

    def run_here(self, function: Callable[..., Any], item: Any) -> Any:
        """On the caller's thread."""
        with np.errstate(all="ignore"):
            if not vars(self._own):
                with _building:
                    self._own.workspace = self._build()
            return function(self._own.workspace, item)

    def _run_on_thread(self, function: Callable[..., Any], item: Any) -> Any:
        with alone(), cancelled_by(self._cancelled):
            return self.run_here(function, item)

    def submit(self, function: Callable[..., Any], item: Any) -> Future:
        if self._executor is None:
            future: Future = Future()
            future.set_result(self._run(function, item))
            return future
        future = self._executor.submit(self._run, function, item)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def map(self, function: Callable[..., Any], items: Iterable[Any], unit: str | None = None) -> list[Any]:
        """The results in order. If the items have a `unit`, such as "starts", a bar counts them."""
        items, futures = list(items), []
        with progress(len(items), unit) if unit else nullcontext() as bar:
            for item in items:
                futures.append(self.submit(function, item))
                if bar is not None:
                    futures[-1].add_done_callback(lambda _: bar.update())
            waiting = set(futures)
            while waiting:
                for future in finished(waiting):
                    future.result()  # which raises at once what the job raised
                    waiting.remove(future)
        return [future.result() for future in futures]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        for future in list(self._unfinished):
            future.cancel()
        if self._threads:
            self._threads.shutdown()
