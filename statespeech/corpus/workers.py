"""Run jobs on this machine's cores or on a Dask cluster. A worker that dies takes only its own job with it."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from statespeech.corpus.discovery import Entry
from statespeech.corpus.settings import code_digest

# A forked worker starts at once, with the model already compiled. Only Linux forks safely.
PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
MOST_WORKERS = 61 if sys.platform == "win32" else sys.maxsize  # Windows can wait on only 64 handles
# Finding them takes as long as tracking a word. NumPy's, which is the one in use, is loaded before the first job.
_thread_pools = cache(ThreadpoolController)


class Task(Protocol):
    """A job on one recording."""

    @property
    def entry(self) -> Entry: ...

    @property
    def code(self) -> str:
        """The caller's `code_digest`."""

    def failed(self, cause: str) -> Any:
        """Its record, from a whole message."""

    def cannot(self, cause: str) -> Any:
        """Its record, from a cause that does not name the file."""


type Run = Callable[[Any], Any]  # from a job to its record


@dataclass(frozen=True)
class Workers:
    """Where jobs run, and whether their progress is shown."""

    count: int | None = None  #: by default, one per core
    scheduler: str | None = None  #: the address of a Dask cluster to use instead
    progress: bool = False

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise ValueError(f"The number of workers must be at least 1, got {self.count}.")

    def map[Job: Task, Record](
        self, run: Callable[[Job], Record], jobs: Sequence[Job], warm_up: Callable[[Job], None], done: int = 0
    ) -> Iterator[Record]:
        """The jobs' records as they finish, when `done` others are already finished."""
        # The longest go first, so that no core is left with a long one at the end.
        jobs = sorted(jobs, key=lambda job: -job.entry.audio.stat().st_size if job.entry.audio.exists() else 0)
        guarded = partial(_guarded, run)
        if self.scheduler and jobs:
            records = on_cluster(guarded, jobs, self.scheduler)
        elif len(jobs) < 2:
            records = map(guarded, jobs)
        else:
            warm_up(jobs[0])  # to compile once here rather than in every worker
            records = on_cores(guarded, jobs, self.count or os.process_cpu_count() or 1)
        is_quiet = not self.progress or len(jobs) < 2
        yield from tqdm(records, total=done + len(jobs), initial=done, unit="file", disable=is_quiet)


def _guarded(run: Run, job: Task) -> Any:
    """Whatever goes wrong costs this recording alone."""
    if job.code != code_digest():
        return job.cannot("its worker has another release of statespeech")
    try:
        # One thread each keeps the workers off one another's cores, and gives the same bits however the job is run.
        with _thread_pools().limit(limits=1):
            return run(job)
    except (OSError, ValueError) as error:
        return job.failed(str(error).replace(str(job.entry.audio), job.entry.file))
    except Exception as error:
        return job.cannot(repr(error))


def on_cores(run: Run, jobs: Sequence[Task], workers: int) -> Iterator[Any]:
    """The jobs' records as they finish. Each worker holds one job at a time, so its death names the job."""
    waiting = deque(jobs)
    busy: dict[Connection, tuple[Any, Task]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < min(workers, MOST_WORKERS):
                pipe, process = _start_worker(run)
                busy[pipe] = process, _hand_over(pipe, waiting.popleft())
            # On Windows, a worker that dies while it starts leaves its pipe open.
            ready = wait(list(busy), timeout=1)
            for pipe in [pipe for pipe, (process, _) in busy.items() if pipe in ready or not process.is_alive()]:
                process, job = busy[pipe]
                try:
                    record = pipe.recv() if pipe.poll() else None
                except EOFError, OSError:
                    record = None
                if record and waiting:
                    busy[pipe] = process, _hand_over(pipe, waiting.popleft())
                else:
                    _stop(pipe, busy.pop(pipe)[0])
                yield record or _lost(job)
    finally:
        for pipe, (process, _) in busy.items():
            _stop(pipe, process)


def on_cluster(run: Run, jobs: Sequence[Task], scheduler: str) -> Iterator[Any]:
    """The same, on the Dask cluster whose scheduler has this address. Its workers must see the same files."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise ValueError('Running on a cluster needs Dask: pip install "statespeech[cluster]"') from None
    with Client(scheduler, set_as_default=False) as client:
        _require_same_release(client, jobs[0].code)
        futures = {client.submit(run, job, pure=False): job for job in jobs}
        suspects = []
        for future in as_completed(list(futures), loop=client.loop):
            job = futures.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                suspects.append(job)
        # Dask blames every job that a dead worker held, so each gets another try alone.
        for job in suspects:
            try:
                yield client.submit(run, job, pure=False).result()
            except KilledWorker:
                yield _lost(job)


def _require_same_release(client: Any, code: str) -> None:
    """A worker that cannot import a job never answers it. One that joins later is checked by its jobs."""

    def complaint() -> str:  # an inner function travels whole, so it needs no import
        try:
            from statespeech.corpus.settings import code_digest
        except Exception as error:
            return f"cannot import this release of statespeech ({error})"
        return "" if code_digest() == code else "has another release of statespeech"

    for worker, fault in client.run(complaint).items():
        if fault:
            raise ValueError(f"The worker {worker} {fault}: install the same one on every machine.")


def _lost(job: Task) -> Any:
    guard = "" if sys.platform == "linux" else ', or of `if __name__ == "__main__":` in the calling script'
    return job.cannot(f"its worker died, perhaps for lack of memory{guard}")


def _start_worker(run: Run) -> tuple[Connection, Any]:
    ours, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=_serve, args=(run, theirs, ours), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def _hand_over(pipe: Connection, job: Task) -> Task:
    with suppress(OSError):  # a dead worker shows itself when its answer is read
        pipe.send(job)
    return job


def _stop(pipe: Connection, process: Any) -> None:
    pipe.close()
    process.terminate()
    process.join()


def _serve(run: Run, pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # or this worker would outlive a parent that is killed
    os.environ["STATESPEECH_THREADS"] = "1"  # the other cores have workers of their own
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # an exception removes any half-written file
    with suppress(EOFError, OSError):
        while True:
            pipe.send(run(pipe.recv()))
