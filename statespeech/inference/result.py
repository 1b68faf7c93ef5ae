"""What `infer` returns."""

import copy
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.fitting.free import Free
from statespeech.inference.chains import Chains
from statespeech.inference.diagnostics import Diagnostics, diagnose
from statespeech.inference.paths import future_path, past_path
from statespeech.kernels.random import generator_for, key_for, settle_seed
from statespeech.model.model import Model
from statespeech.model.sequel import unseen
from statespeech.model.tables import Labels, is_many
from statespeech.results import Trajectories
from statespeech.runtime.faults import require_count
from statespeech.runtime.pool import Pool

FIRST_DRAWS, MOST_DRAWS = 1000, 8000  # in each chain, by default
HOPELESS = 1.5  # an R-hat that more draws would not mend
MOST_LINES = 30  # in a summary


class InferenceWarning(UserWarning):
    """Draws may not stand for the posterior."""


def _by_name(free: Free, values: np.ndarray) -> dict[str, Any]:
    """From (..., numbers)."""
    return {name: values[..., at].reshape(values.shape[:-1] + shape)[()] for name, (at, shape) in free.places.items()}


class Inference:
    """Draws from the posterior of the parameters. It can be pickled, and carried on by `extend`.

    samples              By name, (chains, draws), and then the parameter's own axes
    rhat, ess, tail_ess  By name: R-hat, and the effective numbers of draws in the bulk and in the tails
    statistics           The sampler's own, such as `lp` and `diverging`, each (chains, draws)
    sampler, method      The name of the sampler, and the filter that gave the likelihood
    is_exact             Whether that filter's likelihood is exact or unbiased, so that the posterior is the model's
    warmup               How many iterations each chain threw away
    """

    def __init__(self, chains: Chains, labels: list[Labels], has_many: bool) -> None:
        self._chains, self._labels, self._has_many = chains, labels, has_many
        target, sampler = chains.target, chains.sampler
        self._target, self.labels, self.seed = target, tuple(target.free.labels), target.options.seed
        self.sampler, self.warmup, self.is_exact = sampler.name, chains.warmup, target.is_exact
        self.method = getattr(sampler, "method", target.method)
        self._positions, table = (np.empty((chains.count, 0, len(one))) for one in (target.start, sampler.statistics))
        if chains.length:
            self._positions, table, _ = chains.draws()
        self._values = target.population(self._positions)
        self.samples = _by_name(target.free, self._values)
        self.statistics = dict(zip(sampler.statistics, np.moveaxis(table, -1, 0)))
        self._diagnostics: Diagnostics = diagnose(self._values)
        self.rhat, self.ess, self.tail_ess = (_by_name(target.free, one) for one in self._diagnostics)

    @cached_property
    def subjects(self) -> dict[str, np.ndarray]:
        """For each random parameter, the subjects' own values: (chains, draws, subjects)."""
        target, shape = self._target, (*self._positions.shape[:2], len(self._target.data), -1)
        values = np.reshape([target.subjects(position) for chain in self._positions for position in chain], shape)
        return {
            name: own for name, own in _by_name(target.effects.subject, values).items() if name in target.effects.random
        }

    @property
    def objections(self) -> list[str]:
        """Why the draws may not stand for the posterior. Empty if all is well."""
        found = self._diagnostics.complaints(list(self.labels)) if self._chains.length else ["there are no draws yet"]
        found = [f"{complaint}: call extend for more" for complaint in found]
        if count := int(np.sum(self.statistics.get("diverging", 0))):
            found.append(
                f"{count} trajectories diverged, so part of the posterior may be missing: use tighter priors, and "
                "keep them to values at which the model can run"
            )
        if not self.is_exact:
            name = type(self.method).__name__
            found.append(f"the likelihood of {name} is only approximate for this model: leave method= out")
        return found

    def extend(self, draws: int | None = None, *, executor: Any = None) -> Inference:
        """A result with so many more draws in each chain, just as if they had been asked for at first.

        By default there are 1,000, doubled up to 8,000 while R-hat or the effective sizes are poor.
        """
        return self._extended(draws, executor)

    def _extended(self, draws: int | None, executor: Any) -> Inference:
        chains = copy.copy(self._chains)
        chains.each = list(chains.each)
        before, notes = chains.length, []
        length = before + (FIRST_DRAWS if draws is None else require_count("draws", draws))
        try:
            with chains.pool(executor) as pool, np.errstate(all="ignore"):
                while True:
                    chains.run(pool, length)
                    if not (draws or before) and chains.warm_up_again(pool):
                        continue
                    result = Inference(chains, self._labels, self._has_many)
                    found = result._diagnostics
                    is_worth_more = found.complaints(list(self.labels)) and found.rhat.max() < HOPELESS
                    if draws or not is_worth_more or length - before >= MOST_DRAWS:
                        break
                    length += length - before
        except KeyboardInterrupt:
            result = Inference(chains, self._labels, self._has_many)
            notes.append(f"stopped with {chains.length} draws in each chain")
        if notes := notes + result.objections:
            warnings.warn("; ".join(notes), InferenceWarning, stacklevel=3)
        return result

    def model(self, chain: int, draw: int, subject: int = 0) -> Model:
        """The model under one draw."""
        target = self._target
        return target.model.replace(
            params=target.effects.subject.named(target.subjects(self._positions[chain, draw])[subject])
        )

    def _per_subject(
        self, job: Callable[..., Any], more: Sequence[tuple], paths: int, seed: int, executor: Any
    ) -> list[list]:
        """The job's result under draws from all over the chains, which are the same for every subject."""
        if not self._chains.length:
            raise ModelError("there are no draws yet: call extend")
        every = self._positions.reshape(-1, self._positions.shape[2])
        order = generator_for(seed, "parameters").permutation(len(every))
        chosen = every[np.resize(order, require_count("paths", paths))]
        items = [
            (self.method, position, subject, key_for(seed, f"path {n} of {subject}"), *own)
            for subject, own in enumerate(more)
            for n, position in enumerate(chosen)
        ]
        with Pool(executor, copy.copy, self._target) as pool:
            results = pool.map(job, items, "paths")
        return [results[start : start + len(chosen)] for start in range(0, len(results), len(chosen))]

    def paths(self, paths: int = 200, *, seed: int | None = None, executor: Any = None) -> Any:
        """Draws of the state's path given the data, as `Trajectories` with x (paths, T, d); for several series, a list.

        Each has its own draw of the parameters, so their uncertainty is included.
        """
        seed, data = settle_seed(seed), self._target.data
        found = self._per_subject(past_path, [()] * len(data), paths, seed, executor)
        results = [
            Trajectories(series.t.copy(), np.array(x), None, seed, None, labels=labels)
            for series, x, labels in zip(data, found, self._labels)
        ]
        return results if self._has_many else results[0]

    def forecast(
        self, t: Any, paths: int = 200, *, inputs: Any = None, seed: int | None = None, executor: Any = None
    ) -> Any:
        """The same at the later times t, with draws of y too. Without `inputs`, each series' last row holds.

        Several series may each have their own, as lists of t and of any inputs.
        """
        seed, sequels, labels = settle_seed(seed), [], []
        count = len(self._labels)
        times, rows = (t, inputs or [None] * count) if is_many(t, None) else ([t] * count, [inputs] * count)
        if not len(times) == len(rows) == count:
            raise ModelError(f"a forecast needs one vector of times, or one for each of the {count} series")
        for series, own, later, given in zip(self._target.data, self._labels, times, rows):
            place = series.whole().part(len(series.t), len(series.t))
            ahead, own = (own.read if np.ndim(later) else own.read_one)(later, *unseen(place, later, given))
            sequels.append(ahead)
            labels.append(own)
        found = self._per_subject(future_path, [(ahead,) for ahead in sequels], paths, seed, executor)
        results = []
        for ahead, pairs, own in zip(sequels, found, labels):
            x, y = zip(*pairs)
            results.append(
                Trajectories(ahead.t, np.array(x), None if y[0] is None else np.array(y), seed, None, labels=own)
            )
        return results if self._has_many else results[0]

    def to_dataframe(self) -> Any:
        """A pandas table with a column for each of the `labels`, indexed by (chain, draw)."""
        import pandas

        index = pandas.MultiIndex.from_product(map(range, self._values.shape[:2]), names=["chain", "draw"])
        return pandas.DataFrame(self._values.reshape(-1, len(self.labels)), index, self.labels)

    def to_arviz(self) -> Any:
        """A `DataTree` for ArviZ. A random parameter's values by subject are NAME_subject."""
        try:
            from arviz_base import from_dict
        except ImportError:
            raise ImportError("to_arviz needs ArviZ: pip install arviz") from None
        own = (
            {f"{name}_subject": values for name, values in self.subjects.items()} if self._target.effects.random else {}
        )
        flags = {
            name: values > 0
            for name, values in self.statistics.items()
            if name in ("diverging", "accepted", "independent")
        }
        tree = from_dict(
            {"posterior": self.samples | own, "sample_stats": self.statistics | flags},
            dims={name: ["subject"] for name in own},
        )
        tree["posterior"].attrs |= {"sampler": self.sampler, "likelihood": "exact" if self.is_exact else "approximate"}
        return tree

    def plot(self, names: Sequence[str] | str | None = None) -> Any:
        """A Matplotlib figure of each chain's draws, and of their density beside the prior's."""
        from statespeech.plots.chains import draw_chains

        return draw_chains(self._values, self._target.free, self._target.priors, names)

    def __repr__(self) -> str:
        chains, draws = self._values.shape[:2]
        likelihood = f"{self.method}{'' if self.is_exact else ', an APPROXIMATE likelihood'}"
        lines = [f"Inference by {self.sampler} on {likelihood}: {chains} chains of {draws} draws"]
        if draws:
            width = max(map(len, self.labels))
            lines.append(
                " " * (width + 2) + "".join(f"{name:>11}" for name in ("mean", "std", "5%", "95%", "R-hat", "ESS"))
            )
            for label, values, rhat, ess in zip(self.labels[:MOST_LINES], self._values.T, *self._diagnostics[:2]):
                numbers = values.mean(), values.std(), *np.quantile(values, [0.05, 0.95])
                cells = "".join(f"{number:11.4g}" for number in numbers)
                lines.append(f"  {label:<{width}}{cells}{min(rhat, 999):11.3f}{ess:11.0f}")
            lines += [f"  and {len(self.labels) - MOST_LINES} more"] * (len(self.labels) > MOST_LINES)
        return "\n".join([*lines, *(f"  {objection}" for objection in self.objections)])
