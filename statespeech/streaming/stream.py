"""What `Online` and `Simulator` share: a run, and its place in a series that has no end."""

import math
import operator
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import ModelError
from statespeech.kernels import source_digest
from statespeech.kernels.random import settle_seed
from statespeech.model.model import Model, require_model
from statespeech.model.noise import Density, PerSample, StudentT
from statespeech.model.series import ROUNDING, Chunk, Series, check_series, first_span, require_single_steps
from statespeech.runtime.driver import drive
from statespeech.streaming.checkpoint import progress, restore


@dataclass(frozen=True)
class Sequel(Series):
    """Samples that follow those which a stream has already taken."""

    place: Chunk

    def whole(self) -> Chunk:
        chunk, place = super().whole(), self.place
        if place.index:
            chunk.index, chunk.origin = place.index, place.origin
            chunk.first_span = place.first_span or first_span(place.origin, self.t[0])
            chunk.time_before, chunk.inputs_before = place.time_before, place.inputs_before
        return chunk

    def with_every_step(self, longest: float) -> tuple[Sequel, Any]:
        """The same with the times that its own skip at the stream's spacing, and where its own are among them.

        `longest` is the stream's longest interval so far.
        """
        place = self.place
        spacing = (place.time_before - place.origin) / (place.index - 1) if place.index > 1 else math.inf
        if place.index > 1 and abs(spacing - place.first_span) * (place.index - 1) <= ROUNDING * abs(place.time_before):
            spacing = place.first_span  # far from zero, this has the digits that the times lack
        spans = np.diff(self.t, prepend=place.time_before)
        steps = spans / spacing
        if not (abs(longest / spacing - 1) < 0.01 and np.abs(steps - steps.round()).max() < 0.01):
            require_single_steps(self.t, spans, longest if place.index > 1 else math.inf)
            return self, slice(None)
        steps = np.maximum(steps.round().astype(int), 1)
        ends = np.cumsum(steps)
        t = np.interp(np.arange(1, ends[-1] + 1), np.r_[0, ends], np.r_[place.time_before, self.t])
        inputs = np.repeat(np.vstack([place.inputs_before, self.inputs]), np.r_[steps[0] - 1, steps[1:], 1], axis=0)
        return Sequel(t, np.full((len(t), self.y.shape[1]), np.nan), inputs, place), ends - 1


class Stream:
    """The run starts with the first sample, which gives the first time and the number of inputs."""

    def __init__(self, model: Model, options: Options) -> None:
        require_model(model)
        if options.frame is None and not isinstance(model.w, PerSample | StudentT | Density):
            raise ModelError(
                "a stream cannot know its spacing, so a plain w needs frame=, the time over which each sample is "
                "averaged; for noise of a fixed size on each sample, use w=PerSample(std)"
            )
        self.model, self.seed = model, settle_seed(options.seed)
        self._options = options._replace(seed=self.seed)
        self._run: Any = None
        self._longest = 0.0  # of the intervals so far, if the model counts samples
        self._stopped: str | None = None

    def _start(self) -> Any:
        """A new run of `_problem`."""
        raise NotImplementedError

    def _begin(self, first: Series) -> None:
        self._first, self._problem = first, Problem(self.model, first, self._options)
        self._run = self._start()
        # Room for the next sample, with all that a run must know of those before it.
        self._place = Series(first.t.copy(), first.y.copy(), first.inputs.copy()).whole()
        self._place.time_before = -math.inf

    @property
    def samples(self) -> int:
        """How many samples have been taken."""
        return self._place.index if self._run else 0

    def hold(self, inputs: ArrayLike) -> None:
        """Change the inputs (k,) that act from the latest sample until the next, as a controller does on seeing it."""
        if not self.samples:
            raise ModelError("there is no sample yet to hold inputs from; give the first inputs with the first sample")
        series = check_series([self._place.time_before], inputs=np.reshape(inputs, (1, -1)))
        self._require_inputs(series)
        self._place.inputs_before[:] = series.inputs[0]

    def _require_inputs(self, series: Series) -> None:
        given, wanted = series.inputs.shape[1], len(self._place.inputs_before)
        if given != wanted:
            raise ModelError(f"inputs has {given} columns, but the stream began with {wanted}")

    def _require_running(self) -> None:
        if self._stopped:
            raise ModelError(f"this stream stopped part of the way through a sample, and cannot go on: {self._stopped}")

    def _check(self, t: Any, y: Any, inputs: Any) -> Sequel:
        """One sample or several, as they follow the stream. Nothing changes if they are refused."""
        self._require_running()
        if np.ndim(t) == 0:
            t, y, inputs = (None if part is None else [part] for part in (t, y, inputs))
        series = check_series(t, y, inputs)
        if not self.samples:
            self._begin(Series(*(part[:1].copy() for part in (series.t, series.y, series.inputs))))
        if series.t[0] <= self._place.time_before:
            raise ModelError(f"t must be strictly increasing, but {series.t[0]} follows {self._place.time_before}")
        self._require_inputs(series)
        if y is not None:
            self._problem.equations.require_suitable(series)
        return Sequel(series.t, series.y, series.inputs, self._place)

    def _take(self, sequel: Sequel) -> Any:
        """Advance the run, and return its record."""
        record, place = self._run.record(len(sequel.t)), self._place
        try:
            drive(self._run, sequel, record)
        except BaseException as error:
            self._stopped = repr(error)
            raise
        if self._problem.counts_samples:
            times = [place.time_before] * (place.index > 0) + sequel.t.tolist()
            self._longest = max([self._longest, *map(operator.sub, times[1:], times)])
        place.first_span = place.first_span or sequel.whole().first_span
        place.index += len(sequel.t)
        place.time_before, place.inputs_before[:] = sequel.t[-1], sequel.inputs[-1]
        return record

    def __getstate__(self) -> bytes:
        from cloudpickle import dumps

        state = {name: value for name, value in vars(self).items() if name not in ("_problem", "_single")}
        if self._run:
            state["_run"] = progress(self._run, self._start())
            state["_code"] = source_digest("statespeech")
            state["_place"] = {name: getattr(self._place, name) for name in Chunk._layout}
        return dumps(state)

    def __setstate__(self, saved: bytes) -> None:
        state = pickle.loads(saved)
        vars(self).update(state)
        if state["_run"] is not None:
            self._begin(self._first)
            if state["_code"] != source_digest("statespeech"):
                raise ModelError("this stream was pickled by another release of statespeech, and needs that one")
            restore(self._run, state["_run"])
            for name, value in state["_place"].items():
                setattr(self._place, name, value)
