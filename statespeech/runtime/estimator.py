"""What the verbs ask of a method that runs over whole chunks of samples, as all the built-in ones do."""

from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.protocols import Method
from statespeech.runtime.driver import drive
from statespeech.runtime.fixed_lag import FixedLag


class Estimator(Method):
    """Immutable settings. `filter` and `smooth` return the fields of a `Posterior`."""

    on_lattice = False  # whether its law is masses on evenly spaced nodes, each of which stands for a cell
    is_gaussian = True  # unless its results hold weighted points, or have regimes

    @property
    def name(self) -> str:
        return type(self).__name__

    def start(self, problem: Problem, keep: Collection[str]) -> Any:
        """A run that filters, for `drive`."""
        raise ModelError(f"{self.name} needs all the data at once: use smooth, or filter with EKF")

    def filter(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        return self.results(problem, drive(self.start(problem, keep), problem.series))

    def results(self, problem: Problem, record: Any) -> dict[str, Any]:
        return record.results()

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        raise ModelError(f"{self.name} cannot smooth: use filter, or smooth with UKF or KushnerStratonovich")

    def paths(self, problem: Problem, count: int, mean: np.ndarray) -> np.ndarray:
        """(count, T, d) draws of the whole path given all the samples. `mean` is that of the result that asks."""
        raise ModelError(f"{self.name} cannot draw whole paths: use UKF or KushnerStratonovich")

    def fixed_lag(self, keep: Collection[str], lag: int) -> FixedLag:
        raise ModelError(f"{self.name} cannot smooth with a fixed lag: use EKF, UKF or a particle filter")

    def require_additive_noise(self, problem: Problem) -> None:
        if problem.equations.has_density:
            raise ModelError(f"{self.name} cannot use a Density as w: use KushnerStratonovich, Zakai or Grid")
