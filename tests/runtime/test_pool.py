import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.team import available_threads
from statespeech.runtime.pool import Pool


def describe(workspace, item):
    return item, next(workspace), threading.get_ident(), available_threads()


@pytest.mark.parametrize("threads", ["1", "3", "executor"])
def test_each_thread_keeps_one_workspace_and_starts_no_more_threads(threads, monkeypatch):
    monkeypatch.setenv("STATESPEECH_THREADS", "3" if threads == "executor" else threads)
    with ThreadPoolExecutor(2) as executor, Pool(executor if threads == "executor" else None, itertools.count) as pool:
        items, uses, owners, teams = zip(*pool.map(describe, range(40), "items"))
    assert items == tuple(range(40)) and set(teams) == {1}
    assert uses.count(0) == len(set(owners))


def test_an_error_in_one_job_stops_the_others(monkeypatch):
    def job(_, item):
        while 1 / item:
            time.sleep(0.01)
            raise_pending()

    monkeypatch.setenv("STATESPEECH_THREADS", "2")
    with pytest.raises(ZeroDivisionError), Pool(None, dict) as pool:
        pool.map(job, [1, 0, 1, 1])
