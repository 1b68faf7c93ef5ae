"""A simulation that is advanced step by step, so that its inputs can depend on what it has done."""

from typing import Any

import numpy as np

from statespeech.discretisation.problem import Options
from statespeech.model.model import Model
from statespeech.protocols import Solver
from statespeech.results import Trajectories
from statespeech.runtime.faults import require_count
from statespeech.simulation.switching import simulation
from statespeech.streaming.stream import Stream
from statespeech.verbs import trajectories


class Simulator(Stream):
    """`simulate`, a piece at a time. With the same seed, times and inputs it draws the same paths."""

    def __init__(
        self,
        model: Model,
        paths: int | None = None,
        *,
        step: float | None = None,
        solver: Solver | None = None,
        tolerance: float | None = None,
        frame: float | None = None,
        unit: Any = None,
        origin: Any = None,
        seed: int | None = None,
        observe: bool = True,
    ) -> None:
        super().__init__(model, Options(step, tolerance, frame, seed, solver), unit, origin)
        self.paths = None if paths is None else require_count("paths", paths)
        self.observe = observe

    def _start(self) -> Any:
        return simulation(self._problem, self.paths or 1, self.observe)

    def advance(self, t: Any, inputs: Any = None) -> Trajectories:
        """Go on to the times t (T,), with `inputs` (T, k). For one time, no array has an axis for time."""
        sequel, self._labels = self._check(t, None, inputs)
        paths, rows = slice(None) if self.paths else 0, slice(None) if np.ndim(t) else 0
        return trajectories(self._run, self._take(sequel), sequel.t, self._labels, paths, rows)
