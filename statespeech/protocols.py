"""What the verbs ask of a method."""

from collections.abc import Collection
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.model.series import Series
from statespeech.runtime.driver import drive


class Method:
    """Immutable settings. `filter` and `smooth` return the fields of a `Posterior`."""

    on_lattice = False  # whether its law is masses on evenly spaced nodes, each of which stands for a cell

    def start(self, problem: Problem, keep: Collection[str]) -> Any:
        """A `driver.Run` that filters, whose records have a method `results`."""
        raise ModelError(f"{type(self).__name__} needs all the data at once: use smooth, or filter with EKF")

    def filter(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        return self.results(problem, drive(self.start(problem, keep), series))

    def results(self, problem: Problem, record: Any) -> dict[str, Any]:
        return record.results()

    def smooth(self, problem: Problem, series: Series, keep: Collection[str]) -> dict[str, Any]:
        raise ModelError(f"{type(self).__name__} cannot smooth: use filter, or smooth with UKF or KushnerStratonovich")

    def paths(self, problem: Problem, series: Series, count: int, mean: np.ndarray) -> np.ndarray:
        """(count, T, d) draws of the whole path given all the samples. `mean` is that of the result that asks."""
        raise ModelError(f"{type(self).__name__} cannot draw whole paths: use UKF or KushnerStratonovich")

    def require_additive_noise(self, problem: Problem) -> None:
        if problem.equations.has_density:
            raise ModelError(f"{type(self).__name__} cannot use a Density as w: use KushnerStratonovich, Zakai or Grid")
