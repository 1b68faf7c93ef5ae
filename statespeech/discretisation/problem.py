"""A model together with a run's options: the source of the transitions and observations that methods use."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT
from statespeech.codegen.program import BlockFunction
from statespeech.discretisation import observation
from statespeech.discretisation.brownian import bridge
from statespeech.discretisation.local_error import TOLERANCE, Controller
from statespeech.discretisation.observation import Observation
from statespeech.discretisation.precision import diffusion_hides_rounding
from statespeech.discretisation.solvers import (
    boundaries,
    events,
    exact_linear,
    fixed_step,
    jumps,
    ornstein_uhlenbeck,
    runge_kutta,
)
from statespeech.discretisation.solvers.euler_maruyama import EulerMaruyama
from statespeech.discretisation.switches import NO_SWITCHES, switches
from statespeech.discretisation.transition import Transition
from statespeech.errors import ModelError
from statespeech.kernels import NO_CLOSURE, Closure
from statespeech.kernels.random import key_for, settle_seed
from statespeech.model.model import Model, require_model
from statespeech.model.series import Series
from statespeech.model.traced.correlation import decorrelated, with_increments
from statespeech.protocols import Solver

MOST_STEPS = 1e12
LEAST_TOLERANCE = 1e-9
EULER_MARUYAMA = EulerMaruyama()
NO_BRIDGE = bridge(0, 0)
PATIENCE = 2**25  # operations within one interval, about 10 ms, between looks for Ctrl-C


def _positive(name: str, value: Any) -> float | None:
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, np.timedelta64)
    if value is not None and not (is_number and 0 < value < math.inf):
        raise ModelError(f"{name} must be a positive number, not {value!r}")
    return value if value is None else float(value)


class Options(NamedTuple):
    """Those that every verb takes."""

    step: float | None = None
    tolerance: float | None = None
    frame: float | None = None
    seed: int | None = None
    solver: Solver | None = None


class Problem:
    """`series` gives the data's shape and spacing; a run may go on beyond it."""

    rate = 0.0  # if set, the default solver takes this many sub-steps in unit time, whatever it meets
    most_substeps = 2**62  # in an interval, beyond which it gives up

    def __init__(self, model: Model, series: Series, options: Options) -> None:
        require_model(model)
        step, tolerance, frame, seed, solver = options
        self.model = model
        self.seed = settle_seed(seed)
        self.step = _positive("step", step)
        self.tolerance = _positive("tolerance", tolerance)
        if self.tolerance and (self.step or not LEAST_TOLERANCE <= self.tolerance <= 1):
            raise ModelError(
                f"tolerance must lie between {LEAST_TOLERANCE:g} and 1, and has no meaning beside step=, "
                "which fixes the sub-steps"
            )
        self.series = series
        self.equations = equations = model.equations(*series.example())
        frame = _positive("frame", frame)
        self.frame = 1.0 if equations.per_sample else frame or series.spacing() or 0.0
        if not self.frame:
            raise ModelError(
                "t is not evenly spaced, so a plain w needs frame=, the time over which each sample is averaged; "
                "for noise of a fixed size on each sample, use w=PerSample(std)"
            )
        self._whole_noise = equations.w
        if model.correlation is not None:
            given, equations = equations, equations.derived(decorrelated, self.frame)
            self.equations = equations
            if (added := equations.size - len(model.start.mean)) > 0:
                start = equations.start if model.start is given.start else with_increments(model.start, added)
                self.model = model._copy(start=start)
        self.size, self.channels = equations.size, equations.channels
        self.calls_python = equations.calls_python

        if self.step and equations.discrete:
            raise ModelError("step= has no meaning for a Discrete g, whose steps are set by Discrete(f, dt=)")
        self.longest_step = self.step or equations.longest_step or math.inf
        if (series.t[-1] - series.t[0]) / self.longest_step > MOST_STEPS:
            raise ModelError(f"a step of {self.longest_step} needs more than {MOST_STEPS:.0e} sub-steps to cover t")
        if solver is not None and not isinstance(solver, Solver):
            raise TypeError(f"solver must be an instance of a subclass of Solver, not {solver!r}")
        if solver is not None and not self.step:
            raise ModelError("solver= needs step=, the length of its sub-steps, and a g that is not Discrete")
        self.solver = solver or (EULER_MARUYAMA if self.step else None)
        self.has_other_solver = self.solver not in (None, EULER_MARUYAMA)
        if self.has_other_solver:  # its step may be nonlinear even where the model is not
            self.equations = equations.taken_as_nonlinear()
        self.is_fixed_step = bool(self.step or equations.discrete)
        self.is_exact = not self.is_fixed_step and equations.is_linear
        self.is_separate = self.is_exact and equations.derived(ornstein_uhlenbeck.suits)
        self.has_only_jumps = bool(equations.jumps) and not self.step and equations.derived(jumps.are_alone)
        self.is_adaptive = not (self.is_fixed_step or self.is_exact or self.has_only_jumps)
        self.noises = equations.noises  # the standard normals in each sub-step
        if not self.is_fixed_step:
            self.noises = (exact_linear if self.is_exact else runge_kutta).count_normals(equations)
        self.noises += len(equations.seeds) * equations.draws
        # For the shapes in a `Struct`. With a `Density`, its logarithm is one more of h's outputs.
        self.sizes = dict(d=self.size, m=self.channels, r=self.noises, outputs=len(equations.h) + equations.has_density)

    @property
    def counts_samples(self) -> bool:
        """Whether the state or its regime takes one step for each sample, however long the interval."""
        is_counted = self.equations.discrete and not self.equations.longest_step
        return is_counted or bool(self.model.regimes and not self.model.chain.in_unit_time)

    @property
    def options(self) -> Options:
        """Those that give the same run again."""
        return Options(self.step, self.tolerance, self.frame, self.seed, self.solver)

    @property
    def is_affine_in_noise(self) -> bool:
        """Whether a sub-step is Gaussian given its start. A solver with stages passes the noise through g."""
        return not (self.has_other_solver or self.is_adaptive or self.equations.draws)

    @cached_property
    def fixed_step(self) -> BlockFunction:
        if self.solver is None or type(self.solver).__module__.startswith("statespeech."):
            return self.equations.derived(fixed_step.trace_step, self.solver)
        return fixed_step.trace_step(self.equations, self.solver)  # not kept, as a user's solver may be changed

    @cached_property
    def variants(self) -> list[Problem]:
        """The same problem within each of the model's regimes, with random numbers of its own."""
        variants = []
        for index, model in enumerate(self.model.variants):
            variant = Problem(model, self.series, self.options._replace(seed=key_for(self.seed, f"regime {index}")))
            variants.append(variant)
            variant.rate, variant.most_substeps = self.rate, self.most_substeps
            if (variant.size, variant.channels) != (self.size, self.channels):
                raise ModelError(
                    f"regime {index} has {variant.size} states and {variant.channels} channels, "
                    f"but regime 0 has {self.size} and {self.channels}"
                )
        return variants

    def noise_per_sample(self) -> np.ndarray | None:
        """Each channel's standard deviation (for `StudentT`, its scale), if it is constant."""
        w = self._whole_noise
        if self.equations.has_density or w.dtype == object or self.model.regimes:
            return None
        return (w if w.ndim == 1 else np.sqrt(np.diag(w))) / math.sqrt(self.frame)

    def steps_per_call(self, noises: int) -> int:
        """How many sub-steps to take at a time, if they may use about this many noises between them."""
        single = not self.is_adaptive and self.longest_step == math.inf
        return 1 if single else max(1, noises // max(self.noises, 1))

    def transition(
        self, mode: str, lanes: int, steps_per_call: int, is_random: bool = False, of_mean: bool = False
    ) -> Transition:
        """A transition for one thread's blocks of up to `lanes` columns, in one of the modes of `kernels.program`.

        Here and in `observation`, "float32" becomes "exact" unless the noise hides the difference.
        If it is `of_mean`, a sub-step with no noise stands for the mean of all, as a Kalman filter takes it to.
        """
        if self.model.regimes:
            raise ModelError("this needs a model without regimes; model.variants has one for each regime")
        equations = self.equations
        mode = "exact" if mode == "float32" and not equations.derived(diffusion_hides_rounding) else mode
        known = np.zeros(FIRST_INPUT + equations.inputs)
        is_cut = self.is_adaptive or self.longest_step < math.inf or equations.events
        controls_error = self.is_adaptive and not self.rate
        controller = Controller(
            tolerance=self.tolerance or TOLERANCE,
            most_substeps=self.most_substeps,
            d=self.size,
            has_jumps=bool(equations.jumps),
            bare_motion=equations.derived(runge_kutta.bare_motion) if controls_error else 0.0,
        )
        return Transition(
            dict(lanes=lanes, has_seeds=equations.draws and not equations.discrete),
            solver=self._solver(mode, lanes, known, is_random, of_mean),
            known=known,
            linearised=mode == "linearised",
            is_random=is_random,
            adaptive=controls_error,
            noises=self.noises,
            longest_step=1 / self.rate if self.is_adaptive and self.rate else self.longest_step,
            leeway=0.01 * (equations.longest_step or 0.0),  # as decimal years are rounded
            fewest_substeps=runge_kutta.fewest_substeps(equations) if self.is_adaptive else 1,
            steps_per_call=steps_per_call,
            controller=controller,
            switches=switches(equations, known) if self.is_adaptive else NO_SWITCHES,
            bridge=bridge(self.noises, lanes) if is_cut else NO_BRIDGE,
            cuts=equations.derived(events.timetable).cuts,
            accumulated=equations.accumulated,
            patience=PATIENCE // (4 * self.size + equations.drift.weights // 8),
        )

    def _solver(self, mode: str, lanes: int, known: np.ndarray, is_random: bool, of_mean: bool) -> Closure:
        """The scheme for g and v, within those for any bounds, jumps and events."""
        equations, solver = self.equations, NO_CLOSURE
        if self.is_adaptive:
            solver = runge_kutta.build(equations, mode, is_random, lanes, known)
        elif self.is_separate:
            solver = ornstein_uhlenbeck.build(equations, known)
        elif self.is_exact:
            solver = exact_linear.build(equations, lanes, known)
        elif self.is_fixed_step:
            function = self.fixed_step
            if of_mean and self.has_other_solver:
                function = fixed_step.centred(function, equations)
            solver = fixed_step.build(function, mode, lanes, known)
        if equations.is_bounded and solver.is_set and not equations.discrete:
            solver = boundaries.build(equations, solver, lanes, known)
        if equations.jumps:
            solver = jumps.build(equations, solver, lanes, known, self.is_adaptive)
        return events.build(equations, solver, mode, lanes, known) if equations.events else solver

    def observation(self, mode: str, lanes: int, has_samples: bool = True) -> Observation:
        """An observation for one thread's blocks. A simulation has no samples for h to be compared with."""
        return observation.build(self.equations, self.frame, mode, lanes, has_samples)
