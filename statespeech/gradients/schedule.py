"""What a filter did with one series: its sub-steps, and how it took in each channel. A tape holds those fixed."""

import math
from typing import NamedTuple

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, TIME
from statespeech.discretisation.problem import Problem
from statespeech.discretisation.solvers.events import due
from statespeech.discretisation.transition import Transition, begin_interval, locate, plan
from statespeech.kernels import Integers, Matrix, kernel
from statespeech.methods.gaussian.filter import KalmanFilter, filter_step
from statespeech.methods.gaussian.rts_smoother import NO_HISTORY, History
from statespeech.methods.gaussian.run import GaussianFilter
from statespeech.model.series import Chunk, Series
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import FINE, raise_fault
from statespeech.runtime.record import Record

# The columns of a table of sub-steps. They follow the first of `known`: the time, the step, its root and the span.
# The earliest and latest times that it may read; the sample that it leads to, and its number on the way there; and the
# range of the events that come just before it.
EARLIEST, LATEST, ROW, NUMBER, FIRST_EVENT, END_EVENT, COLUMNS = range(FIRST_INPUT, FIRST_INPUT + 7)


class Schedule(NamedTuple):
    series: Series
    substeps: np.ndarray
    is_ordinary: np.ndarray  # (T, m); see `kalman.condition`
    diffuse_rows: int  # how many of the first samples find part of the state diffuse
    log_likelihood: float
    rate: float  # the most sub-steps in unit time that the default solver asked for

    def is_like(self, other: Schedule) -> bool:
        return self.diffuse_rows == other.diffuse_rows and all(map(np.array_equal, self[1:3], other[1:3]))


@kernel
def _filter_and_count(
    kf: KalmanFilter, chunk: Chunk, record: Record, offset: int, past: History, counts: Integers
) -> int:
    for row in range(len(chunk.t)):
        code = filter_step(kf, chunk, row, record, offset + row, past)
        if code != FINE:
            return code
        counts[offset + row] = kf.transition.base
    return FINE


@kernel
def _tabulate(transition: Transition, chunk: Chunk, counts: Integers, table: Matrix) -> int:
    """Returns how many sub-steps there are, and writes them if there is room."""
    done = 0
    for row in range(len(chunk.t)):
        begin_interval(transition, chunk, row)
        if counts[row]:
            plan(transition, counts[row], 1)
        for number in range(min(transition.substeps, len(table) - done)):
            line = table[done + number]
            time, line[EARLIEST], line[LATEST] = locate(transition, number)
            for i in range(FIRST_INPUT):
                line[i] = transition.known[i]
            line[TIME], line[ROW], line[NUMBER] = time, row, number
            line[FIRST_EVENT], line[END_EVENT] = due(transition, number)
        done += transition.substeps
    return done


def schedule(problem: Problem, method: GaussianFilter) -> Schedule:
    """Run the filter itself."""
    series, run = problem.series, method.start(problem, ())
    counts = np.zeros(len(series.t), np.int64)  # of sub-steps, if the filter chooses them

    def advance(chunk: Chunk, record: Record, offset: int) -> None:
        raise_fault(_filter_and_count(run.kf, chunk, record, offset, NO_HISTORY, counts), problem, chunk)

    if run.kf.transition.adaptive and not problem.model.start.is_diffuse:
        run.advance = advance  # type: ignore[method-assign]
    record = drive(run, series)
    table = np.empty((0, COLUMNS))
    table = np.empty((_tabulate(run.kf.transition, series.whole(), counts, table), COLUMNS))
    _tabulate(run.kf.transition, series.whole(), counts, table)
    diffuse_rows = 0
    if problem.model.start.is_diffuse:
        diffuse_rows = 2 + int(np.flatnonzero((record.std == math.inf).any(axis=1)).max(initial=-1))
    is_ordinary = ~np.isnan(record.whitened_innovations)
    total = float(record.log_likelihoods.sum())
    return Schedule(series, table, is_ordinary, diffuse_rows, total, run.kf.transition.controller.highest)
