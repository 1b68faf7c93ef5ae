"""What `Online` and `Simulator` share: a run, and its place in a series that has no end."""

import math
import operator
import pickle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statespeech.discretisation.problem import Options, Problem
from statespeech.errors import ModelError
from statespeech.kernels import source_digest
from statespeech.kernels.random import settle_seed
from statespeech.model.model import Model
from statespeech.model.noise import Density, PerSample, StudentT
from statespeech.model.sequel import Sequel, require_inputs, sequel_to
from statespeech.model.series import Chunk, Series, check_series
from statespeech.model.tables import Labels, as_row
from statespeech.runtime.driver import drive
from statespeech.streaming.checkpoint import progress, restore


class Stream:
    """The run starts with the first sample, which gives the first time and the number of inputs."""

    def __init__(self, model: Model, options: Options, unit: Any, origin: Any) -> None:
        self._labels = Labels.of(model, unit, origin)
        if options.frame is None and not isinstance(model.w, PerSample | StudentT | Density | None):
            raise ModelError(
                "a stream cannot know its spacing, so a plain w needs frame=, the time over which each sample is "
                "averaged; for noise of a fixed size on each sample, use w=PerSample(std)"
            )
        self.model, self.seed = model, settle_seed(options.seed)
        self._options = options._replace(seed=self.seed)
        self._run: Any = None
        self._longest = 0.0  # of the intervals so far, if the model counts samples
        self._repeats = 0  # and how many of them were zero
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
        row, _ = as_row("inputs", inputs, self._labels.inputs)
        series = check_series([self._place.time_before], inputs=np.reshape(row, (1, -1)))
        require_inputs(series, self._place)
        self._place.inputs_before[:] = series.inputs[0]

    def _require_running(self) -> None:
        if self._stopped:
            raise ModelError(f"this stream stopped part of the way through a sample, and cannot go on: {self._stopped}")

    def _check(self, t: Any, y: Any, inputs: Any) -> tuple[Sequel, Labels]:
        """One sample or several, as they follow the stream. Nothing changes if they are refused."""
        self._require_running()
        read = self._labels.read if np.ndim(t) else self._labels.read_one
        series, labels = read(t, y, inputs)
        if not self.samples:
            self._begin(Series(*(part[:1].copy() for part in (series.t, series.y, series.inputs))))
        sequel = sequel_to(self._place, series)
        if y is not None:
            self._problem.equations.require_suitable(series)
        return sequel, labels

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
            spans = list(map(operator.sub, times[1:], times))
            self._longest = max([self._longest, *spans])
            self._repeats += spans.count(0.0)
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
