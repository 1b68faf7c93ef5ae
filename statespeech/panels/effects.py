"""How the subjects of a panel differ: by random effects, and by values that are known.

With c for `Free`'s coordinate, subject i has the value φᵢ of a random parameter, where

    c(φᵢ) = c(μ) + σ zᵢ,    zᵢ ~ N(0, 1), independently for each subject and each effect.

So φᵢ is log-normal if it has one bound, logit-normal if it has two, and otherwise normal. Its median is μ.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from statespeech.errors import ModelError
from statespeech.fitting.free import Free, within
from statespeech.model.arrays import frozen

FIRST_SPREAD = 0.3  # unless one is given: in a bounded coordinate, or else as a share of the value


class Effects:
    """The map from the population's parameters and a subject's standard normal effects z to that subject's values.

    population  What is estimated: the `free` params, and then the spread σ of each random one, as NAME_sd.
    subject     What a subject's filter needs: the free params, any other random ones, and the known ones.
                A `Family` of these serves every subject.
    columns     The place in `subject` of each effect. An array has an effect, and a spread, for each element.

    A random param that is not free keeps the model's value as its μ.
    """

    def __init__(
        self,
        params: Mapping[str, Any],
        free: Sequence[str],
        bounds: Mapping[str, Any],
        random: Mapping[str, Any] | Iterable[str] | str | None,
        known: Mapping[str, Any] | None,
        subjects: int,
    ) -> None:
        self.random = _random_names(params, random, subjects)
        self.known = _known_values(params, {} if known is None else known, subjects)
        if both := [name for name in self.known if name in free or name in self.random]:
            raise ModelError(f"{both[0]} is known for each subject, so it cannot also be free or random")
        if not free and not self.random:
            raise ModelError(f"free must name some of the model's params {list(params)}")

        unknown = [*free, *(name for name in self.random if name not in free)]
        limits = Free(params, unknown, bounds)  # which checks those names, and that the bounds are theirs
        self.subject = Free(params, [*unknown, *self.known], bounds)
        places = np.arange(len(limits.labels))
        self.columns = np.array([i for name in self.random for i in places[limits.places[name][0]]], int)

        given = random if isinstance(random, Mapping) else {}
        spreads = {f"{name}_sd": _first_spread(limits, name, given.get(name)) for name in self.random}
        own_bounds = {name: pair for name, pair in bounds.items() if name in free}
        self.bounds: Mapping[str, Any] = own_bounds | dict.fromkeys(spreads, (0.0, None))  # the population's
        self.population = Free({**params, **spreads}, [*free, *spreads], self.bounds)
        self.shared = len(self.population.labels) - len(self.columns)  # how many numbers lead both vectors

        self._rows = np.tile(self.subject.start, (subjects, 1))
        for name, values in self.known.items():
            self._rows[:, self.subject.places[name][0]] = values.reshape(subjects, -1)

    @property
    def labels(self) -> list[str]:
        """Of the effects."""
        return [self.subject.labels[column] for column in self.columns]

    def law(self, population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """c(μ) and σ, each (effects,), given the population's values."""
        typical = np.concatenate([population[: self.shared], self.subject.start[self.shared :]])
        return self.subject.coordinates(typical)[self.columns], population[self.shared :]

    def values(self, population: np.ndarray, subjects: Any, z: np.ndarray) -> np.ndarray:
        """In the order of `subject`, (..., size), for effects z (..., effects).

        `subjects` is one subject's number, or an array of them that broadcasts against z's leading axes.
        """
        centres, spreads = self.law(population)
        values = np.empty((*z.shape[:-1], self._rows.shape[1]))
        values[...] = self._rows[subjects]
        values[..., : self.shared] = population[: self.shared]
        for effect, column in enumerate(self.columns):
            coordinates = centres[effect] + spreads[effect] * z[..., effect]
            values[..., column] = within(coordinates, self.subject.low[column], self.subject.high[column])
        return values


def _random_names(params: Mapping[str, Any], random: Any, subjects: int) -> list[str]:
    if random is None:
        return []
    names = list(random) if isinstance(random, Iterable) and not isinstance(random, str) else [random]
    if not all(isinstance(name, str) and name in params and names.count(name) == 1 for name in names):
        raise ModelError(f"random must name some of the model's params {list(params)}, once each, not {random!r}")
    if taken := [name for name in names if f"{name}_sd" in params]:
        raise ModelError(f"the spread of {taken[0]} is called {taken[0]}_sd, so rename the model's param of that name")
    if names and subjects < 2:
        raise ModelError("random effects need several subjects: give y as a list, with a series for each")
    return names


def _known_values(params: Mapping[str, Any], known: Any, subjects: int) -> dict[str, np.ndarray]:
    if not isinstance(known, Mapping) or not known.keys() <= params.keys():
        given = list(known) if isinstance(known, Mapping) else type(known).__name__
        raise ModelError(f"known must be a dict from some of the model's params {list(params)} to values, not {given}")
    checked = {name: frozen(f"the known values of {name}", values) for name, values in known.items()}
    for name, values in checked.items():
        if values.shape != (wanted := (subjects, *np.shape(params[name]))):
            raise ModelError(f"known needs one {name} for each subject, in shape {wanted}, not {values.shape}")
    return checked


def _first_spread(free: Free, name: str, given: Any) -> np.ndarray:
    place, shape = free.places[name]
    if given is None:
        sizes = np.where(free.bounded | (free.start == 0), 1.0, np.abs(free.start))
        return FIRST_SPREAD * sizes[place].reshape(shape)
    spread = frozen(f"the spread of {name}", given)
    if spread.shape not in ((), shape) or not (spread > 0).all():
        raise ModelError(f"the spread of {name} must start positive, as a number or in shape {shape}, not {given!r}")
    return np.broadcast_to(spread, shape)
