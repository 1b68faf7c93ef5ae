"""The filters of many subjects, on all cores or on an executor. How the subjects are shared out changes no result."""

import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from statespeech.fitting.objective import INVALID
from statespeech.kernels.team import available_threads
from statespeech.model.tables import in_series
from statespeech.panels.filters import Filters, Subject
from statespeech.runtime.pool import Pool

JOB_SECONDS = 0.02  # on an executor, where each job has a cost of its own
MOST_JOBS = 256
SHARED_SECONDS = 2e-4  # the least work for a subject at which threads gain more than they lose in turns at the GIL


def log_likelihoods(subject: Subject, values: np.ndarray, *, draw: int, share: float) -> np.ndarray:
    """Of the first `share` of the samples, at each row of values, all with the same random numbers."""
    return _first(subject.terms(values, itertools.repeat(draw)), share).sum(axis=1)


def integrate(
    subject: Subject, values: np.ndarray, log_weights: np.ndarray, *, draw: int, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Terms that add up to log Σₖ wₖ p(y | valuesₖ), and each node's share of that sum.

    The terms are each sample's log-likelihood, averaged by those shares, and then what is left, which is minus the
    Kullback-Leibler divergence of the effects' posterior from their prior. With one term for each subject, the outer
    product of the scores would be singular unless the subjects outnumbered the parameters.
    Each node has random numbers of its own, so that their errors average out.
    """
    terms = _first(subject.terms(values, itertools.count((draw + 1) * len(values))), share)
    logs = log_weights + terms.sum(axis=1)
    is_possible = np.isfinite(logs)
    if not is_possible.all():
        logs[~is_possible] = -np.inf
        terms[~is_possible] = 0.0
    highest = logs.max()
    shares = np.exp(logs - highest)
    total = shares.sum()
    shares /= total
    split = np.empty(terms.shape[1] + 1)
    split[:-1] = shares @ terms
    split[-1] = highest + np.log(total) - split[:-1].sum()
    return split, shares


def results(subject: Subject, values: np.ndarray) -> dict[str, np.ndarray]:
    """Empty if the filter fails, as particles may at values that they passed with other random numbers."""
    try:
        return subject.likelihood.results(values)
    except INVALID:
        return {}


def raise_fault(subject: Subject, values: np.ndarray) -> None:
    subject.likelihood.terms(values)


def needed_substeps(subject: Subject, values: np.ndarray, *, most: int) -> float:
    """In unit time, for the first row of values and for all others at which the model can run."""
    rate = subject.likelihood._needed(values[0], most)
    for row in values[1:]:
        with suppress(*INVALID):
            rate = max(rate, subject.likelihood._needed(row, most))
    return rate


def _first(terms: np.ndarray, share: float) -> np.ndarray:
    return terms if share == 1 else terms[:, : max(int(np.ceil(share * terms.shape[1])), 2)]


def _job(filters: Filters, item: tuple[Any, ...]) -> tuple[list[Any], float]:
    task, rate, numbers, *arrays = item
    began, answers = time.thread_time(), []
    for number, *rows in zip(numbers.tolist(), *arrays):
        try:
            answers.append(task(filters.of(number, rate), *rows))
        except ValueError:
            with in_series(number):
                raise
    return answers, time.thread_time() - began


class Subjects:
    """`pool` has `Filters` as its workspaces."""

    def __init__(self, pool: Pool, has_executor: bool) -> None:
        self.pool, self.has_executor = pool, has_executor
        self.seconds = 0.0  # for one run of a filter, as last measured

    def each(
        self, task: Callable[..., Any], rate: float, numbers: np.ndarray, *arrays: np.ndarray, **options: Any
    ) -> list[Any]:
        """task(subject, *rows, **options) for these subjects, with their rows of the arrays. The first are values."""
        runs = arrays[0].size // arrays[0].shape[-1]
        work, task = runs * self.seconds, partial(task, **options)
        if self.has_executor:
            jobs = min(max(round(work / JOB_SECONDS), 1), MOST_JOBS)
        else:
            jobs = 4 * available_threads() if work > SHARED_SECONDS * len(numbers) else 1
        size = -(-len(numbers) // jobs)
        items = [
            (task, rate, *(array[first : first + size] for array in (numbers, *arrays)))
            for first in range(0, len(numbers), size)
        ]
        is_here = len(items) == 1 and not self.has_executor
        parts = [self.pool.run_here(_job, items[0])] if is_here else self.pool.map(_job, items)
        self.seconds = sum(seconds for _, seconds in parts) / runs
        return [answer for answers, _ in parts for answer in answers]
