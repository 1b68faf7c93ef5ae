"""The marginal likelihood of a panel: each subject's filter likelihood, integrated over that subject's effects.

    Lᵢ(θ) = ∫ p(yᵢ | θ, z) N(z; 0, I) dz ≈ Σₖ wₖ |Bᵢ| p(yᵢ | θ, zᵢₖ) N(zᵢₖ; 0, I) / N(xₖ; 0, I),    zᵢₖ = ẑᵢ + Bᵢ xₖ

N(ẑᵢ, Bᵢ Bᵢᵀ) is the Laplace approximation to the effects' posterior, found afresh at each θ, and (xₖ, wₖ) is a rule for
the standard normal. That is adaptive Gaussian quadrature, or importance sampling (Pinheiro and Bates 1995). A particle
filter's estimate of p(yᵢ | θ, z) is unbiased, so it adds noise to Lᵢ but no bias.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statespeech.discretisation.problem import Options
from statespeech.errors import NumericalError
from statespeech.fitting.family import Family
from statespeech.fitting.likelihood import Likelihood
from statespeech.model.model import Model
from statespeech.model.series import Series
from statespeech.panels import subjects as tasks
from statespeech.panels.effects import Effects
from statespeech.panels.filters import Filters
from statespeech.panels.modes import Laplace, find_modes, prior
from statespeech.panels.rules import Rule, rules_for
from statespeech.protocols import Method
from statespeech.runtime.pool import Pool

# In a subject's posterior standard deviations, for a smooth likelihood and then for a noisy one:
WIDTH, NOISY_WIDTH = 0.1, 1.5  # of a finite difference
LAST_STEP, NOISY_LAST_STEP = 0.3, 0.7  # of Newton's method
SEPARATE = 5.0  # from the mode to another that the nodes would miss
# In the prior's standard deviations:
SCATTER = 2.0  # to the starts of the searches for other modes
RADII = (1.0, 2.0, 4.0, 8.0)  # at which a start is sought for a subject whose samples are impossible at the others
LEAST_SPREAD = 1e-6  # as a share of its start; below it, what the samples say of an effect is lost in rounding
MOST_NODES_AT_ONCE = 2**18


class Panel(NamedTuple):
    """What every likelihood of one fit shares."""

    model: Model
    effects: Effects
    data: list[Series]
    options: Options


class Runner(NamedTuple):
    """Where the subjects run. Within another pool's job they stay on its thread, and need none."""

    executor: Any
    pools: ExitStack  # which ends their threads
    bar: Any  # counts the evaluations


class Integral(NamedTuple):
    """Of one subject."""

    terms: np.ndarray  # see `subjects.integrate`
    values: np.ndarray  # the subject's parameters at each node
    shares: np.ndarray  # the nodes' posterior probabilities


class PanelLikelihood(Likelihood):
    """A function of the population's values. Where each search for a mode starts is held, as the sub-steps are."""

    def __init__(self, panel: Panel, method: Method, rule: Rule | None = None, runner: Runner | None = None) -> None:
        self.panel = panel
        model, self.effects, data, options = panel
        super().__init__(Family(model, self.effects.subject, data), method, options)
        # Iterated filtering and exact gradients know of no effects.
        self.is_particle_filter = False
        self.has_gradient = False
        self.runner = executor, pools, _ = runner or Runner(None, ExitStack(), None)
        pool = pools.enter_context(Pool(executor, Filters, model, self.effects.subject, data, method, options))
        self.subjects = tasks.Subjects(pool, executor is not None)
        self.everyone = np.arange(len(data))
        self.rules = rules_for(len(self.effects.columns), len(data))
        self.rule = rule or self.rules[0]
        self.share = 1.0  # of each series
        self.is_noisy: bool | None = None  # until it has run
        self.missed = np.zeros(len(data))  # the log-likelihood that each subject loses at other modes
        self.forget()

    def forget(self) -> None:
        super().forget()
        self.held = prior(len(self.data), len(self.effects.columns))
        self.held_at: np.ndarray | None = None  # the population's values

    def model_at(self, values: np.ndarray) -> Model:
        """A typical subject's, with the model's own values of the known params."""
        named, model = self.effects.population.named(values), self.panel.model
        return model.replace(params={name: value for name, value in named.items() if name in model.params})

    def with_method(self, method: Method, panel: Panel | None = None) -> PanelLikelihood:
        """The same through another method, with all that this one holds."""
        other = PanelLikelihood(panel or self.panel, method, self.rule, self.runner)
        vars(other).update({name: vars(self)[name] for name in ("rate", "held", "held_at", "missed", "evaluations")})
        return other

    def by(self, method: Method) -> PanelLikelihood:
        return self.with_method(method, self.panel._replace(options=self.options._replace(seed=0)))

    def by_rule(self, rule: Rule) -> PanelLikelihood:
        other = copy.copy(self)
        other.rule = rule
        return other

    def of_first(self, share: float) -> PanelLikelihood:
        early = copy.copy(self)
        early.share = share
        early.evaluations = 0
        return early

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each subject's log-likelihood."""
        return np.array([integral.terms.sum() for integral in self.integrals(values)])

    def terms(self, values: np.ndarray, draw: int = 0) -> np.ndarray:
        return np.concatenate([integral.terms for integral in self.integrals(values, draw)])

    def integrals(self, values: np.ndarray, draw: int = 0) -> Iterator[Integral]:
        self.evaluations += 1
        if self.runner.bar is not None:
            self.runner.bar.update()
        laplace = self._laplace(values, draw)[0] if len(self.effects.columns) else self.held
        _, x, log_weights, rotations = self.rule
        size = max(MOST_NODES_AT_ONCE // len(x), 1)
        for numbers in np.split(self.everyone, self.everyone[size::size]):
            factor = laplace.of(numbers).factor()
            z = laplace.mode[numbers, None] + x @ (factor if rotations is None else factor @ rotations[numbers]).mT
            logs = log_weights + np.linalg.slogdet(factor).logabsdet[:, None] + (np.vecdot(x, x) - np.vecdot(z, z)) / 2
            own = self.effects.values(values, numbers[:, None], z)
            answers = self.subjects.each(tasks.integrate, self.rate, numbers, own, logs, draw=draw, share=self.share)
            for number, nodes, (terms, shares) in zip(numbers.tolist(), own, answers):
                if not math.isfinite(terms[-1]):
                    self._raise_for(values, number)
                yield Integral(terms, nodes, shares)

    def results(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The filters' fields at one draw of the effects from their posterior, where a true model's innovations are
        standard normal. The log-likelihoods, and their variances, are the panel's.
        """
        integrals, rng = list(self.integrals(values)), np.random.default_rng(0)
        drawn = np.array([rng.choice(one.values, p=one.shares) for one in integrals])
        parts = self.subjects.each(tasks.results, self.rate, self.everyone, drawn)
        for part, integral in zip(parts, integrals):
            part["log_likelihoods"] = integral.terms
            if "log_likelihood_variances" in part:
                part["log_likelihood_variances"] *= integral.shares @ integral.shares
        names = max(parts, key=len)
        return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}

    def _raise_for(self, values: np.ndarray, number: int) -> None:
        """What stops this subject's filter, with no effects."""
        own = self.effects.values(values, number, np.zeros((1, len(self.effects.columns))))
        self.subjects.each(tasks.raise_fault, self.rate, np.array([number]), own)
        raise NumericalError(f"in series {number}, the samples are impossible at every value of the effects")

    def _log_posterior(self, values: np.ndarray, draw: int, numbers: np.ndarray, z: np.ndarray) -> np.ndarray:
        own = self.effects.values(values, numbers[:, None], z)
        logs = self.subjects.each(tasks.log_likelihoods, self.rate, numbers, own, draw=draw, share=self.share)
        return np.nan_to_num(np.array(logs) - np.vecdot(z, z) / 2, nan=-np.inf, neginf=-np.inf)

    def _guess(self, values: np.ndarray) -> Laplace:
        """The held approximations, moved to the law that the effects have at these values."""
        if self.held_at is None:
            return self.held
        centres, spreads = self.effects.law(values)
        old_centres, old_spreads = self.effects.law(self.held_at)
        old_spreads = np.maximum(old_spreads, LEAST_SPREAD * self.effects.law(self.effects.population.start)[1])
        return self.held.under_other_prior((centres - old_centres) / old_spreads, spreads / old_spreads)

    def _laplace(self, values: np.ndarray, draw: int = 0) -> tuple[Laplace, np.ndarray, np.ndarray]:
        """As `find_modes` gives it, from the guess or, if that is clearly worse, from the prior."""
        f = partial(self._log_posterior, values, draw)
        guess, unmoved = self._guess(values), prior(*self.held.mode.shape)
        at_guess, at_zero = f(self.everyone, np.stack([guess.mode, unmoved.mode], axis=1)).T
        at_start = np.where(is_worse := at_guess < at_zero - 1, at_zero, at_guess)
        start = guess.unless(is_worse, unmoved)
        for number in np.flatnonzero(at_start == -np.inf).tolist():  # as counts may be, far from their own mode
            points = np.concatenate([radius * self._sides for radius in RADII])
            heights = f(np.array([number]), points[None])[0]
            if heights.max() == -np.inf:
                self._raise_for(values, number)
            start.mode[number] = points[heights.argmax()]
            at_start[number] = heights.max()
        if self.is_noisy is None:
            again = self._log_posterior(values, draw + 1, self.everyone, start.mode[:, None])[:, 0]
            self.is_noisy = not np.array_equal(again, at_start)
        return find_modes(f, start, at_start, *self._lengths)

    @property
    def _sides(self) -> np.ndarray:
        """A unit step to each side in each effect."""
        axes = np.eye(len(self.effects.columns))
        return np.concatenate([axes, -axes])

    @property
    def _lengths(self) -> tuple[float, float]:
        return (NOISY_WIDTH, NOISY_LAST_STEP) if self.is_noisy else (WIDTH, LAST_STEP)

    def _highest_modes(self, values: np.ndarray) -> Laplace:
        """Search also from each side of each effect's prior, and note the mass at any other modes."""
        f = partial(self._log_posterior, values, 0)
        best, heights, _ = self._laplace(values)
        masses = heights - np.linalg.slogdet(best.precision).logabsdet / 2
        lesser = np.full(len(masses), -np.inf)
        start = prior(*best.mode.shape)
        for side in self._sides:
            scattered = start._replace(mode=start.mode + SCATTER * side)
            heights = f(self.everyone, scattered.mode[:, None])[:, 0]
            other, heights, has_converged = find_modes(f, scattered, heights, *self._lengths)
            is_separate = has_converged & (best.distance(other.mode) > SEPARATE)
            others = np.where(is_separate, heights - np.linalg.slogdet(other.precision).logabsdet / 2, -np.inf)
            is_higher = others > masses + 1
            best = best.unless(is_higher, other)
            lesser = np.maximum(lesser, np.where(is_higher, masses, others))
            masses = np.where(is_higher, others, masses)
        self.missed = np.logaddexp(lesser - masses, 0)
        return best

    def settle_substeps(self, values: np.ndarray, capped: bool = False) -> bool:
        """And the starts of the searches for modes. From close by each takes one step, so the likelihood is smooth."""
        has_changed = super().settle_substeps(values, capped)
        if not len(self.effects.columns):
            return has_changed
        best = self._highest_modes(values)
        distance = best.distance(self._guess(values).mode).max()
        if self.held_at is None or distance > (2 * NOISY_LAST_STEP if self.is_noisy else LAST_STEP / 2):
            self.held = best
            self.held_at = values.copy()
            return True
        return has_changed

    def _needed(self, values: np.ndarray, most_substeps: int) -> float:
        """At each subject's mode, and two standard deviations to each side."""
        guess = self._guess(values)
        z = guess.mode[:, None] + np.vstack([np.zeros(len(self.effects.columns)), 2 * self._sides]) @ guess.factor().mT
        own = self.effects.values(values, self.everyone[:, None], z)
        return max(self.subjects.each(tasks.needed_substeps, self.rate, self.everyone, own, most=most_substeps))
