"""Filtering as the samples arrive, in constant memory."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Options
from statespeech.errors import ModelError
from statespeech.forecasting import AtRows, at_rows, drive_regimes
from statespeech.methods.choice import estimator_for
from statespeech.methods.gaussian.run import GaussianRun
from statespeech.methods.particle.particle_filter import ParticleFilter
from statespeech.model.model import Model
from statespeech.model.sequel import Sequel, unseen
from statespeech.model.series import Series, require_observations
from statespeech.model.tables import Labels
from statespeech.posterior.diagnostics import LASTING, error_shares, particle_misfits, total_error
from statespeech.posterior.predictive import predictive
from statespeech.posterior.specification import show
from statespeech.protocols import Method, Solver
from statespeech.results import NOT_GIVEN, Estimate, Posterior, Prior, estimate_at
from statespeech.runtime.driver import drive
from statespeech.runtime.faults import require_count
from statespeech.runtime.fixed_lag import Rows, join, part
from statespeech.runtime.points import PointMethod, watch
from statespeech.streaming.checkpoint import progress, restore
from statespeech.streaming.stream import Stream
from statespeech.verbs import check_method

TIMES = (float, int, np.float64, np.int64)


def _is_plain(values: Any, room: np.ndarray) -> bool:
    """Whether these are as many numbers as there is room for, and none is infinite."""
    if type(values) is np.ndarray:
        return values.shape == room.shape and math.hypot(*values.tolist()) != math.inf
    return isinstance(values, float) and len(room) == 1 and not math.isinf(values)


class Online(Stream):
    """`filter`, a sample or a chunk at a time. With the same seed its results are those of `filter`, bit for bit.

    With a `lag`, each estimate is held back until that many more samples have come, and is then given all of them.
    `latest` is the newest sample's filtered `Estimate`, and `log_likelihood` is that of all the samples so far.
    `misfits` holds the first signs that a particle filter's particles were too few. The options are those of `filter`.
    """

    _single: Any = None  # the arrays that `_update_quickly` uses

    def __init__(
        self,
        model: Model,
        method: Method,
        *,
        lag: int = 0,
        step: float | None = None,
        solver: Solver | None = None,
        tolerance: float | None = None,
        frame: float | None = None,
        unit: Any = None,
        origin: Any = None,
        seed: int | None = None,
        keep: Collection[str] = ("cov",),
    ) -> None:
        super().__init__(model, Options(step, tolerance, frame, seed, solver), unit, origin)
        self.method, self.keep = method, check_method(method, keep)
        self._method = estimator_for(model, method)
        self.lag = 0 if lag == 0 else require_count("lag, in samples,", lag)
        self.latest: Any = None
        self.log_likelihood = self._variance = 0.0
        self.misfits: list[str] = []
        self._recent: Rows = {}
        self._held_times: list[Any] = []  # as they were given, of the samples that the lag holds back
        if self.lag and model.regimes:
            raise ModelError("a model with regimes cannot be smoothed with a fixed lag: use lag=0, or smooth")
        self._smoother = self._method.fixed_lag(self.keep, self.lag) if self.lag else None

    @property
    def log_likelihood_error(self) -> float | None:
        """The Monte Carlo standard error of a particle method's `log_likelihood`."""
        return total_error(self._variance) if isinstance(self.method, ParticleFilter) else None

    def _start(self) -> Any:
        return self._smoother.start(self._problem) if self._smoother else self._method.start(self._problem, self.keep)

    def _begin(self, first: Series) -> None:
        super()._begin(first)
        self._single = None

    def update(self, t: Any, y: Any, inputs: Any = None) -> Any:
        """Take in one sample y (m,) at the time t, or a chunk (T, m) at the times t (T,). NaN marks a missing value.

        One sample gives an `Estimate`, and a chunk a `Posterior`. With a lag they are of earlier times, and at first
        there are none: an `Estimate` is then None, and a `Posterior` short.
        """
        if self._single and type(t) in TIMES and (estimate := self._update_quickly(t, y, inputs)):
            return estimate
        if y is None and np.ndim(t) == 0:
            example = self._labels.read_one(t, inputs=inputs)[0].example()
            y = np.full(self.model.equations(*example).channels, np.nan)
        require_observations(y)
        sequel, self._labels = self._check(t, y, inputs)
        smoother, labels = self._smoother, self._labels
        if smoother:
            pieces = []
            for start in range(0, len(sequel.t), smoother.most_samples):
                smoother.prepare(self._run, self.samples)
                rows = self._filter(sequel, slice(start, start + smoother.most_samples))
                pieces.append(smoother.take(self._run, rows))
            rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
            times, ready = [*self._held_times, *labels.index], len(rows["t"])
            labels, self._held_times = labels._replace(index=times[:ready]), times[ready:]
        else:
            rows = self._filter(sequel, slice(None))
        if np.ndim(t):
            return self._posterior(rows, labels)
        return estimate_at(rows, 0, labels) if len(rows["t"]) else None

    def _filter(self, sequel: Sequel, rows: slice) -> Rows:
        sequel = Sequel(sequel.t[rows], sequel.y[rows], sequel.inputs[rows], self._place)
        record = self._take(sequel)
        results = self._results(sequel, record)
        self.latest = estimate_at(results, -1, self._labels)
        self.log_likelihood += float(results["log_likelihoods"].sum())
        self._variance += float(np.sum(results.get("log_likelihood_variances", 0.0)))
        if "mc_error" in results and not self.misfits:
            self._watch_particles(results)
        is_plain = isinstance(self._run, GaussianRun) and not (self.lag or self._labels.clock.zero or self._labels.size)
        if is_plain and self.samples > 1 and not self._single:
            record, place = self._run.record(1), self._place
            outputs = (record.mean, record.std, record.cov, record.innovations, record.whitened_innovations)
            self._single = (place.t, place.y[0], place.inputs[0], record, *(output[0] for output in outputs))
        return results

    def _watch_particles(self, rows: Rows) -> None:
        shares = error_shares(rows["mc_error"], rows["mean"], rows["std"])
        recent = join(self._recent, {"t": rows["t"], "ess": rows["ess"], "shares": shares})
        self.misfits = particle_misfits(**recent)
        self._recent = part(recent, 1 - LASTING)

    def _results(self, sequel: Sequel, record: Any) -> Rows:
        results = self._method.results(self._problem, record)
        rows = {"t": sequel.t.copy()} | {name: values for name, values in results.items() if values is not None}
        if self.latest and "log_mass" in rows:
            rows["log_mass"] += self.latest.log_mass
        if self.latest and "predictor" in rows:
            own = slice(self._labels.size)
            rows["predictor"][0, own] = record.predicted[0, own] - self.latest.mean
        return rows

    def _update_quickly(self, t: float, y: Any, inputs: Any) -> Estimate | None:
        """One ordinary sample, through a chunk and a record that are kept. None leaves it to the full checks."""
        time, y_room, inputs_room, record, mean, std, cov, innovations, whitened = self._single
        place = self._place
        span = t - place.time_before
        if self._stopped or not (0 < span < math.inf and _is_plain(y, y_room)):
            return None
        if inputs is not None or len(inputs_room):
            if not (_is_plain(inputs, inputs_room) and not math.isnan(np.add.reduce(inputs, None))):
                return None
            inputs_room[...] = inputs
        time[0], y_room[...] = t, y
        try:
            self._run.advance(place, record, 0)
        except BaseException as error:
            self._stopped = repr(error)
            raise
        if span > self._longest:
            self._longest = span
        place.index, place.time_before = place.index + 1, t
        if inputs is not None:
            place.inputs_before[...] = inputs_room
        log_likelihood = record.log_likelihoods.item()
        self.log_likelihood += log_likelihood
        self.latest = Estimate(
            t=t,
            mean=mean.copy(),
            std=std.copy(),
            cov=cov.copy() if len(cov) else None,
            innovations=innovations.copy(),
            whitened_innovations=whitened.copy(),
            log_likelihood=log_likelihood,
        )
        return self.latest

    def _posterior(self, rows: Rows, labels: Labels, kind: type[Posterior] = Posterior) -> Posterior:
        noise, dof = self._problem.noise_per_sample(), self._problem.equations.dof
        return kind(
            method=self.method, seed=self.seed, noise_per_sample=noise, dof=dof, labels=labels, **(NOT_GIVEN | rows)
        )

    def _require_samples(self) -> None:
        self._require_running()
        if not self.samples:
            raise ModelError("the stream has no time until its first sample; call update first, with NaN if need be")

    def pending(self) -> Posterior:
        """The samples that the lag still holds back, given all so far. After the last update, these end the series."""
        self._require_samples()
        if not self._smoother:
            raise ModelError("with lag=0 nothing is held back")
        return self._posterior(self._smoother.pending(self._run), self._labels._replace(index=self._held_times))

    def forecast(self, t: Any, inputs: Any = None) -> Any:
        """The law of the state at a later time, or at several, given the samples so far. The stream does not change.

        Like `forward`, it also gives the samples' `y_mean`, `y_std` and `y_cov`. Without `inputs`, the latest hold.
        A model in discrete time takes as many steps as the stream's spacing puts before each time.
        """
        self._require_samples()
        sequel, labels = self._check(t, *unseen(self._place, t, inputs))
        run, asked = self._start(), np.arange(len(sequel.t))
        if self._problem.counts_samples:
            sequel, asked = sequel.with_every_step(self.samples - 1 - self._repeats, self._longest)
        restore(run, progress(self._run, run))
        record, moments = (drive_regimes if self.model.regimes else self._drive_ahead)(run, sequel, asked)
        rows = at_rows(self._results(sequel, record), asked) | moments
        return self._posterior(rows, labels, Prior) if np.ndim(t) else estimate_at(rows, 0, labels)

    def _drive_ahead(self, run: Any, series: Series, rows: np.ndarray) -> tuple[Any, Rows]:
        """The run's record, and the samples' moments at these rows."""
        samples = predictive(self._problem, series.at(rows)) if self.method.is_gaussian else None
        if samples is None:
            return drive(run, series), {}
        if isinstance(self.method, PointMethod):
            run.keep = self.keep
            return watch(run, series, AtRows(samples, rows)), samples.fields()
        run.keep = ("cov",)
        record = drive(run, series)
        show([AtRows(samples, rows)], record.results())
        return record, samples.fields()

    def __repr__(self) -> str:
        heading = f"Online {type(self.method).__name__} with lag {self.lag}, after {self.samples} samples"
        return "\n".join([heading, *(f"  the particles were too few: {line}" for line in self.misfits)])
