"""The Gaussian-sum filter and smoother for models with regimes. Their steps are in `mixture` and `smoother`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from statespeech.discretisation.problem import Problem
from statespeech.errors import ModelError
from statespeech.methods.switching.mixture import Mixture, advance, filter_bank
from statespeech.methods.switching.moment_matching import UNWHITENED, hypotheses
from statespeech.methods.switching.smoother import smooth_states
from statespeech.methods.switching.trellis import Edges, Trellis
from statespeech.model.distributions import require_gaussian, require_proper
from statespeech.model.series import Chunk
from statespeech.runtime.driver import drive
from statespeech.runtime.estimator import Estimator
from statespeech.runtime.faults import raise_fault, require_count, require_memory
from statespeech.runtime.record import Record, record

GAUSSIANS, FEWEST_COMPONENTS = 64, 8  # by default: in all, and for each regime


class MixtureRun:
    def __init__(self, problem: Problem, keep: Collection[str], components: int, iterations: int) -> None:
        self.problem, self.keep, self.components = problem, keep, components
        self.trellis = Trellis(len(problem.variants))
        count = len(problem.variants) * components
        require_memory(count * 3.0 * (problem.size + 2) ** 2, f"filtering with {components:,} components", "use fewer")
        bank, held = filter_bank(problem, iterations, smoothing=False), hypotheses(record(problem, count, ("cov",)))
        self.mixture = Mixture(problem.sizes, bank=bank, held=held, count=count)

    def record(self, length: int) -> Record:
        return record(self.problem, length, self.keep, regimes=len(self.problem.variants))

    def advance(self, chunk: Chunk, record: Record, offset: int) -> None:
        chain = self.problem.model.chain
        matrices, which = chain.transitions(chunk)
        moves = np.count_nonzero(matrices, axis=(1, 2))[which].sum() if self.mixture.keeps_edges else matrices[0].size
        piece = Edges(T=len(which), most=moves * self.components)
        evidence = chain.log_evidence(chunk)
        with np.errstate(divide="ignore"):
            code = advance(self.mixture, chunk, np.log(matrices), which, evidence, record, offset, piece)
        raise_fault(code, self.problem, chunk)
        if self.mixture.keeps_edges:
            self.trellis.extend(piece)


@dataclass(frozen=True)
class GaussianSum(Estimator):
    """Extended Kalman filters for a model with regimes.

    components  How many Gaussians each regime keeps: by default 64 shared among the regimes, and at least 8. With one,
                this is the interacting-multiple-model filter. With as many as there are histories, it is exact for a
                linear model, and for a plain HMM it always is.
    iterations  As for `EKF`.
    histories   Under `smooth`, the most Gaussians that are followed back through each sample: the most probable ones.
                By default four times the components, and at least 32.
    """

    components: int | None = None
    iterations: int = 1
    histories: int | None = None

    def __post_init__(self) -> None:
        given = [name for name in vars(self) if name == "iterations" or getattr(self, name) is not None]
        vars(self).update({name: require_count(name, getattr(self, name)) for name in given})

    def components_for(self, regimes: int) -> int:
        return self.components or max(GAUSSIANS // regimes, FEWEST_COMPONENTS)

    def start(self, problem: Problem, keep: Collection[str]) -> MixtureRun:
        self.require_additive_noise(problem)
        for variant in problem.model.variants if problem.model.regimes else [problem.model]:
            require_gaussian(variant.start)
            require_proper(variant.start, self.name)
        if not problem.model.regimes:
            raise ModelError("GaussianSum is for a model with regimes: use EKF")
        return MixtureRun(problem, keep, self.components_for(len(problem.variants)), self.iterations)

    def results(self, problem: Problem, record: Record) -> dict[str, Any]:
        return record.results() | UNWHITENED

    def smooth(self, problem: Problem, keep: Collection[str]) -> dict[str, Any]:
        run = self.start(problem, keep)
        run.mixture.keeps_edges = True
        filtered = drive(run, problem.series)
        trellis = run.trellis
        trellis.close(run.mixture.held.weights)
        if filtered.std.any():  # a state that is known exactly, as in a plain HMM, is already smoothed
            histories = self.histories or 4 * max(run.components, FEWEST_COMPONENTS)
            smooth_states(problem, self.iterations, trellis.likely_nodes(histories), filtered)
        filtered.regime_probabilities = trellis.probabilities()
        return self.results(problem, filtered) | {"best_regimes": trellis.best()}
