"""The log-likelihood of some series and its gradient, as a function of the free parameters."""

import copy

import numpy as np

from statespeech.discretisation.problem import Options
from statespeech.fitting.free import Free
from statespeech.gradients.differentiable import DifferentiableFilter, require_agreement
from statespeech.gradients.recorder import Recorder
from statespeech.gradients.schedule import Schedule
from statespeech.kernels.interrupts import raise_pending
from statespeech.kernels.tape import differentiate
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.protocols import Method

FACTOR = 10.0  # by which a parameter may grow or shrink before the tape is checked against the filter again


class Gradient:
    """For one thread. Unless it `compiles`, it is ready sooner and runs more slowly."""

    def __init__(
        self, model: Model, free: Free, data: list[Series], method: Method, options: Options, compiles: bool
    ) -> None:
        self.filter = DifferentiableFilter(model, free, method, options, data[0])
        self.compiles = compiles
        self.use(data)

    def use(self, data: list[Series]) -> None:
        """Copies of these series."""
        self.data = copy.deepcopy(data)
        self._schedules: list[Schedule] = []
        self._checked = self.filter.free.start, np.nan  # the values and rate at which the tape agreed with the filter

    def _record(self, schedules: list[Schedule], values: np.ndarray) -> None:
        recorder = Recorder()
        theta = recorder.put(values)  # at the tape's start
        total = recorder.total([self.filter.record(recorder, one, theta, values) for one in schedules])
        self._tape, self._schedules = recorder.tape(total, self.compiles), schedules

    def _run(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        self._tape.values[0, : len(values)] = values
        value = differentiate(self._tape)
        raise_pending()
        return value, self._tape.adjoints[0, : len(values)].copy()

    def _is_near_checked(self, values: np.ndarray) -> bool:
        """A tape knows nothing of a parameter's range, but most ranges end at zero. Of many weights, some are there."""
        checked, places = self._checked[0], self.filter.free.places.values()
        pairs = [(values[place], checked[place]) for place, _ in places]
        return all(old @ old / FACTOR <= new @ old and new @ new <= FACTOR**2 * (old @ old) for new, old in pairs)

    def __call__(self, values: np.ndarray, rate: float = 0.0) -> tuple[float, np.ndarray]:
        """Raises whatever the filter does at these values. For `rate`, see `Problem`."""
        is_held = rate == self._checked[1] and (rate or not self.filter.is_adaptive)
        if is_held and self._is_near_checked(values) and np.isfinite((result := self._run(values))[0]):
            return result
        schedules = [self.filter.schedule(series, values, rate) for series in self.data]
        is_same = self._schedules and all(map(Schedule.is_like, schedules, self._schedules))
        if not (is_same and np.isfinite((result := self._run(values))[0])):
            self._record(schedules, values)
            result = self._run(values)
        require_agreement(result[0], schedules)
        self._checked = values.copy(), rate
        return result
