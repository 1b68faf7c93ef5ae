"""A Kalman filter that can be laid out on a tape, for any series and with the parameters θ anywhere on it."""

import math

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, TIME, Reads, walk
from statespeech.codegen.operations import COMPARISONS, STEPS
from statespeech.codegen.routines import Function
from statespeech.discretisation.problem import Options, Problem
from statespeech.discretisation.solvers.events import timetable
from statespeech.fitting.family import opened, plain
from statespeech.fitting.free import Free
from statespeech.gradients.recorder import Recorder, distinct_rows, symbols
from statespeech.gradients.schedule import EARLIEST, FIRST_EVENT, LATEST, ROW, Schedule, schedule
from statespeech.gradients.start import first_law
from statespeech.gradients.steps import NoGradient, Start, Steps
from statespeech.methods.gaussian.ekf import EKF
from statespeech.methods.gaussian.ukf import UKF
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.model.traced.equations import Equations
from statespeech.protocols import Method
from statespeech.verbs import problem_for

AGREEMENT = 1e-8  # between a tape's log-likelihood and the filter's, for each sample and each unit of its size


def require_agreement(taped: float, schedules: list[Schedule]) -> None:
    size = sum(abs(one.log_likelihood) + len(one.series.t) for one in schedules)
    if not abs(taped - (expected := sum(one.log_likelihood for one in schedules))) <= AGREEMENT * size:
        raise NoGradient(
            f"the differentiated filter finds a log-likelihood of {taped:.10g}, not {expected:.10g}. For a stiff "
            "drift it needs step= and solver=ImplicitEuler(); and it loses digits if x0 is far "
            "wider than the noise, so give x0 an infinite std, or a smaller one"
        )


def _require_fixed_switches(equations: Equations, free: Free) -> None:
    """A tape holds the sub-steps fixed, so it would miss that they move with the time of a switch."""
    first = FIRST_INPUT + equations.inputs - len(free.labels)
    for node in walk([*equations.g, *equations.v.flat]):
        if node.name in COMPARISONS | STEPS and node.reads & Reads.TIME:
            for leaf in walk([node]):
                if leaf.name == "known" and leaf.detail >= first:
                    raise NoGradient(f"{free.labels[leaf.detail - first]} moves a time at which g or v switches")


class DifferentiableFilter:
    """`example` is any of the series. Raises `NoGradient` with the reason, if there can be none."""

    def __init__(self, model: Model, free: Free, method: Method, options: Options, example: Series) -> None:
        if model.regimes:
            raise NoGradient("it has regimes")
        if not isinstance(method, UKF) and method != EKF():
            raise NoGradient(f"only EKF() and UKF have one, not {method}")
        time, inputs = example.example()
        for name, route in model.equations(time, inputs).routes.items():
            if route.startswith("called"):
                raise NoGradient(f"{name} is {route}")
        if not (open_model := opened(model, free, example)):
            raise NoGradient("a function needs the parameters as plain numbers, or scales an angle by them")
        self.model, self.free, self.method, self.options = model, free, method, options
        self._own = Free(model.params, list(free.places), {}).start
        self._inputs = inputs  # which stand in for those that are missing, and so unused
        self._frame = Problem(model, example, options).frame
        row = Series(np.array([time]), example.y[:1], np.r_[inputs, free.start][None])
        self._problem = Problem(open_model, row, options._replace(frame=self._frame))
        _require_fixed_switches(self._problem.equations, free)
        self.is_adaptive = self._problem.is_adaptive
        theta = symbols(len(free.start))
        self._steps = {self._frame: Steps(self._problem, method, theta)}  # type: ignore[arg-type]
        self._start = Function(first_law(model, free, theta, self._problem.size).flat(), theta, ())

    def schedule(self, series: Series, values: np.ndarray, rate: float = 0.0) -> Schedule:
        """What the filter does at these values of θ. For `rate`, see `Problem`."""
        is_own = np.array_equal(values, self._own)
        problem = problem_for(self.model if is_own else plain(self.model, self.free, values), series, self.options)
        problem.rate = rate
        return schedule(problem, self.method)  # type: ignore[arg-type]

    def _steps_for(self, series: Series) -> Steps:
        """With a plain w, each spacing has its own noise."""
        frame = 1.0 if self._problem.equations.per_sample else self.options.frame or series.spacing() or 0.0
        if frame not in self._steps:
            problem = Problem(self._problem.model, self._problem.series, self.options._replace(frame=frame))
            self._steps[frame] = Steps(problem, self.method, self._steps[self._frame].theta)  # type: ignore[arg-type]
        return self._steps[frame]

    def _predictions(self, steps: Steps, plan: Schedule) -> tuple[np.ndarray, list[tuple], np.ndarray]:
        """Each one's first sub-step, the arguments of `steps.prediction` for each kind, and each one's kind."""
        table, kinds = plan.substeps.astype(int)[:, ROW:], steps.equations.derived(timetable).kinds
        rows, numbers, firsts, ends = table.T
        codes, starts = np.zeros(len(table), int), dict[Start, int]({(False, ()): 0})
        is_first = (numbers == 0) & bool(len(steps.equations.accumulated))
        codes[is_first] = starts.setdefault((True, ()), 1)
        for i in np.flatnonzero(ends > firsts):
            codes[i] = starts.setdefault((bool(is_first[i]), tuple(kinds[firsts[i] : ends[i]].tolist())), len(starts))
        is_leading = numbers % steps.together == 0
        patterns = np.full((is_leading.sum(), 1 + steps.together), -1)
        patterns[:, 0] = rows[is_leading] < plan.diffuse_rows
        patterns[is_leading.cumsum() - 1, 1 + numbers % steps.together] = codes
        patterns, which = distinct_rows(patterns)
        named = list(starts)
        keys = [(tuple(named[code] for code in own if code >= 0), bool(flag)) for flag, *own in patterns.tolist()]
        return np.flatnonzero(is_leading), keys, which

    def record(self, recorder: Recorder, plan: Schedule, theta: int, values: np.ndarray) -> int:
        """The place of the series' log-likelihood. θ is to stay near these values."""
        series, table, steps = plan.series, plan.substeps, self._steps_for(plan.series)
        inputs, rows = np.where(np.isnan(series.inputs), self._inputs, series.inputs), table[:, ROW].astype(int)
        event_times = np.r_[steps.equations.derived(timetable).times, math.nan][table[:, FIRST_EVENT].astype(int)]
        times = [table[:, EARLIEST], table[:, LATEST], np.nan_to_num(event_times)]
        data = np.column_stack([table[:, :FIRST_INPUT], inputs[rows - 1], *times])
        leading, keys, moves = self._predictions(steps, plan)
        matrices = steps.integrator.record(recorder, data, theta, values) if steps.integrator else 0 * leading

        is_seen = ~np.isnan(series.y)
        seen = np.flatnonzero(is_seen.any(axis=1))
        known = np.outer(series.t, np.arange(FIRST_INPUT) == TIME)
        samples = np.hstack([known, inputs, np.nan_to_num(series.y), plan.is_ordinary, is_seen & ~plan.is_ordinary])
        flags, updates = distinct_rows(np.column_stack([seen < plan.diffuse_rows, plan.is_ordinary[seen].all(axis=1)]))

        kinds = [steps.prediction(*key) for key in keys] + [steps.update(*map(bool, key)) for key in flags]
        order = np.argsort(np.r_[rows[leading], seen], kind="stable")  # a sample's predictions, and then its update
        arguments = np.r_[matrices, 0 * seen], np.r_[recorder.put_rows(data)[leading], recorder.put_rows(samples[seen])]
        start = recorder.call(self._start, theta)
        which = np.r_[moves, len(keys) + updates][order]
        return recorder.chain(kinds, which, start, theta, *(places[order] for places in arguments))
