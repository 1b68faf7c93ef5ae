"""Run jobs on this machine's cores or on a Dask cluster. A worker that dies takes only its own job with it."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from statespeech.corpus.job import Job, Record
from statespeech.corpus.running import run

# A forked worker starts at once, with the model already compiled. Only Linux forks safely.
PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
MOST_WORKERS = 61 if sys.platform == "win32" else sys.maxsize  # Windows can wait on only 64 handles


def on_cores(jobs: Sequence[Job], workers: int) -> Iterator[Record]:
    """The jobs' records as they finish. Each worker holds one job at a time, so its death names the job."""
    waiting = deque(jobs)
    busy: dict[Connection, tuple[Any, Job]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < min(workers, MOST_WORKERS):
                pipe, process = _start_worker()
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


def on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[Record]:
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


def _lost(job: Job) -> Record:
    guard = "" if sys.platform == "linux" else ', or of `if __name__ == "__main__":` in the calling script'
    return job.failed(f"Cannot track {job.entry.file}: its worker died, perhaps for lack of memory{guard}.")


def _start_worker() -> tuple[Connection, Any]:
    ours, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=_serve, args=(theirs, ours), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def _hand_over(pipe: Connection, job: Job) -> Job:
    with suppress(OSError):  # a dead worker shows itself when its answer is read
        pipe.send(job)
    return job


def _stop(pipe: Connection, process: Any) -> None:
    pipe.close()
    process.terminate()
    process.join()


def _serve(pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # or this worker would outlive a parent that is killed
    os.environ["STATESPEECH_THREADS"] = "1"  # the other cores have workers of their own
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # an exception removes any half-written file
    with suppress(EOFError, OSError):
        while True:
            pipe.send(run(pipe.recv()))
