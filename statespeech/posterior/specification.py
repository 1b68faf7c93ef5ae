"""What made a result. One seed gives one result, so whatever was too large to keep can be worked out again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.protocols import Method
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.points import PointMethod, window_length


def show(readers: Sequence[Any], fields: dict[str, Any]) -> None:
    """Show readers (see `expectations`) the law that these fields of a result hold."""
    points, weights = fields.get("particles"), fields.get("weights")
    for reader in readers:
        if points is None or weights is None:
            reader.from_gaussian(fields["mean"], fields["std"], fields["cov"])
            continue
        length = window_length(*points.shape[1:])
        for start in range(0, len(points), length):
            rows = slice(start, start + length)
            reader(rows, points[rows], weights[rows])


def can_filter(method: Estimator) -> bool:
    return type(method).start is not Estimator.start


def require_whole_law(method: Method) -> None:
    if not method.is_gaussian:
        raise ModelError(
            "this method gives only the law's mean and covariance. If the law is Gaussian, set is_gaussian = True "
            "in its class"
        )


@dataclass(frozen=True)
class RunSpecification:
    verb: str
    method: Estimator
    problem: Problem

    def run(self, keep: Collection[str], readers: Sequence[Any]) -> dict[str, Any]:
        """The fields of the result. The readers see its law, which for a filter is never all in memory at once."""
        estimate, problem = getattr(self.method, self.verb), self.problem
        if not readers:
            return estimate(problem, keep)
        require_whole_law(self.method)
        if isinstance(self.method, PointMethod) and self.verb == "filter" and "particles" not in keep:
            return estimate(problem, keep, lambda *law: [reader(*law) for reader in readers])
        fields = estimate(problem, (*keep, "cov", "particles"))
        if problem.model.regimes and fields.get("particles") is None:
            raise ModelError("with regimes this method gives only the law's moments: use KushnerStratonovich or Zakai")
        show(readers, fields)
        return fields if "cov" in keep else fields | {"cov": None}

    def repeat(self, reader: Any, mean: np.ndarray) -> None:
        if not np.array_equal(self.run((), [reader])["mean"][:, : mean.shape[1]], mean):
            raise ModelError(
                "this result did not keep its whole law, and running it again gives another mean: "
                'the mean or a callable has been changed. Pass keep=("cov", "particles") to keep the law'
            )

    def paths(self, count: int, seed: int | None, mean: np.ndarray) -> np.ndarray:
        problem = Problem(self.problem.model, self.problem.series, self.problem.options._replace(seed=seed))
        return self.method.paths(problem, count, mean)
