"""A forecast is a filter that goes on with no more samples. It also gives the moments of those that are to come."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.switching.gaussian_sum import MixtureRun
from statespeech.model.distributions import Gaussian
from statespeech.model.sequel import Sequel
from statespeech.model.series import Chunk, Series
from statespeech.posterior.predictive import mix_regimes, predictive
from statespeech.posterior.specification import RunSpecification, can_filter
from statespeech.runtime.driver import drive
from statespeech.runtime.record import Record


class AtRows:
    """Shows a reader only these rows of a law, in order."""

    def __init__(self, reader: Any, rows: np.ndarray) -> None:
        self.reader, self.rows = reader, rows

    def __call__(self, rows: slice, points: np.ndarray, weights: np.ndarray) -> None:
        first, end = np.searchsorted(self.rows, [rows.start, rows.start + len(points)])
        if first < end:
            chosen = self.rows[first:end] - rows.start
            self.reader(slice(first, end), points[chosen], weights[chosen])

    def from_gaussian(self, mean: np.ndarray, std: np.ndarray, cov: np.ndarray) -> None:
        self.reader.from_gaussian(mean[self.rows], std[self.rows], cov[self.rows])


def _gaussians_by_regime(run: MixtureRun) -> tuple[np.ndarray, np.ndarray]:
    """The means (K, d) and covariances (K, d, d) given each regime. One that is ruled out gets the whole law's."""
    held, regimes = run.mixture.held, len(run.problem.variants)
    weights = held.weights * np.repeat(np.eye(regimes), run.components, axis=1)
    weights[~weights.any(axis=1)] = held.weights
    weights /= weights.sum(axis=1, keepdims=True)
    means = weights @ held.results.mean
    gaps = held.results.mean - means[:, None]
    return means, np.tensordot(weights, held.results.cov, 1) + np.einsum("kn,kni,knj->kij", weights, gaps, gaps)


def drive_regimes(run: Any, series: Series, rows: np.ndarray) -> tuple[Record, dict[str, Any]]:
    """Drive a run of a model with regimes. Returns its record, and the samples' moments at these rows.

    h and w may switch, so those need the law within each regime, which a run holds only for its latest sample.
    """
    readers = [predictive(variant, series.at(rows)) for variant in run.problem.variants]
    if None in readers:
        return drive(run, series), {}
    gaussians = []

    def advance(chunk: Chunk, record: Record, offset: int) -> None:
        done = 0
        for number in range(*np.searchsorted(rows, [offset, offset + len(chunk.t)])):
            end = rows[number] - offset + 1
            run.advance(chunk.part(done, end), record, offset + done)
            done = end
            if isinstance(run, MixtureRun):
                gaussians.append(_gaussians_by_regime(run))
                continue
            for k in np.flatnonzero(record.regime_probabilities[rows[number]]):
                readers[k](slice(number, number + 1), run.latest.particles[k, None], run.latest.weights[k, None])
        if done < len(chunk.t):
            run.advance(chunk.part(done, len(chunk.t)), record, offset + done)

    record = drive(SimpleNamespace(record=run.record, advance=advance), series)
    if gaussians:
        for reader, means, covs in zip(readers, *(np.stack(part, axis=1) for part in zip(*gaussians))):
            reader.from_gaussian(means, np.sqrt(np.diagonal(covs, axis1=1, axis2=2)), covs)
    parts = [reader.fields() for reader in readers]
    return record, mix_regimes(parts, record.regime_probabilities[rows], run.problem.equations.periods)


def at_rows(fields: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    return {name: None if values is None else values[rows] for name, values in fields.items()}


@dataclass(frozen=True)
class Forecast(RunSpecification):
    """Some `rows` of a filter over the `whole` of the data and the times ahead. `problem` has just those rows."""

    whole: RunSpecification
    rows: np.ndarray

    @classmethod
    def after(cls, past: RunSpecification, ahead: Sequel) -> Forecast:
        problem, rows = past.problem, np.arange(len(ahead.t))
        method, model, data = past.method, problem.model, problem.series
        if problem.counts_samples:
            spans = np.diff(data.t)
            ahead, rows = ahead.with_every_step(int(np.count_nonzero(spans)), spans.max(initial=0))
        if not can_filter(method):  # the EKF goes on from the smoother's last Gaussian
            fields = past.run(("cov",), ())
            method, model = EKF(), model._copy(start=Gaussian(fields["mean"][-1], cov=fields["cov"][-1]))
            data = Series(data.t[-1:], np.full_like(data.y[-1:], np.nan), data.inputs[-1:])
        series, rows = data.followed_by(ahead), len(data.t) + rows
        whole = RunSpecification("filter", method, Problem(model, series, problem.options))
        return cls("filter", method, Problem(model, series.at(rows), problem.options), whole, rows)

    def run(self, keep: Collection[str], readers: Sequence[Any]) -> dict[str, Any]:
        return at_rows(self.whole.run(keep, [AtRows(reader, self.rows) for reader in readers]), self.rows)

    def with_samples(self, keep: Collection[str]) -> dict[str, Any]:
        """The fields of the result, with the samples' moments if they can be found."""
        problem = self.whole.problem
        if problem.model.regimes:
            record, moments = drive_regimes(self.method.start(problem, keep), problem.series, self.rows)
            return at_rows(self.method.results(problem, record), self.rows) | moments
        samples = predictive(problem, self.problem.series) if self.method.is_gaussian else None
        return self.run(keep, [samples]) | samples.fields() if samples else self.run(keep, ())

    def paths(self, count: int, seed: int | None, mean: np.ndarray) -> np.ndarray:
        return self.whole.paths(count, seed, mean)[:, self.rows]
