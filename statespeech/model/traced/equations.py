"""A model's functions as checked, traced expressions, and the block functions that are composed from them."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from statespeech.codegen.derivatives import ito_correction
from statespeech.codegen.graph import FIRST_INPUT, STEP, TIME, Reads, is_affine, reach, reads_of, substitute, walk
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import LARGE_MATRIX, apply, is_symbolic, leaves, lift, matmul
from statespeech.codegen.trace import Point, Trace, trace, values_at
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.model.arrays import component_numbers, frozen
from statespeech.model.dynamics import Discrete
from statespeech.model.noise import Density, PerSample, StudentT
from statespeech.model.series import Series, refuse_cells
from statespeech.model.traced.angles import nearest, traced_periods, tried_periods, with_declared
from statespeech.model.traced.noise_structure import NoiseStructure, is_zero, nonzero
from statespeech.model.traced.observation_noise import log_density, noise_part, noise_size

MOST_NOISE_OPERATIONS = 50_000  # Python could give v's entries, but their product with the noise must still compile
Part = UserFunction | np.ndarray


def _part(name: str, value: Any, *extras: str) -> Part:
    return UserFunction(name, value, ("x", "t"), ("p", "u", *extras)) if callable(value) else frozen(name, value)


def parts_of(given: Mapping[str, Any]) -> dict[str, Part]:
    """Each of a model's functions or constants without its wrapper."""
    g, h, v = given["g"], given["h"], given["v"]
    if isinstance(g, Discrete):
        step = ["dt"] if g.dt else []
        parts = {"g": _part("g", g.f, "rng", *step), "v": _part("v", v, *step)}
    else:
        parts = {"g": _part("g", g), "v": _part("v", v)}
    parts |= {"h": _part("h", () if h is None else h), "w": noise_part(given["w"])}
    parts = {name: parts[name] for name in "ghvw"}
    if (correlation := given["correlation"]) is not None:
        parts["correlation"] = (
            UserFunction("correlation", correlation, ())
            if callable(correlation)
            else frozen("correlation", correlation)
        )
    for i, jump in enumerate(given["jumps"]):
        parts[f"jumps[{i}].rate"] = _part(f"jumps[{i}].rate", jump.rate)
        parts[f"jumps[{i}].size"] = _part(f"jumps[{i}].size", jump.size, "rng")
    for i, event in enumerate(given["events"]):
        parts[f"events[{i}].effect"] = _part(f"events[{i}].effect", event.effect, "rng")
    return parts


def _scatter(count: int, phase: int) -> np.ndarray:
    """Irregular numbers in (-1, 1)."""
    return np.sin(np.arange(1.0, count + 1) * (12.9 + 7.3 * phase))


def sparse_product(v: np.ndarray, z: np.ndarray, scale: Any = 1) -> list[Any]:
    """v z, times `scale`, with no terms for v's zeros."""
    terms = [[(entry, j) for j, entry in enumerate(row) if not is_zero(entry)] for row in v]
    if sum(map(len, terms)) >= len(v) + LARGE_MATRIX:
        return [value * scale for value in matmul(v, z)]
    return [sum((entry * scale * z[j] for entry, j in row), 0.0) for row in terms]


class Equations:
    """Those of a `Model`. `example` is a time and a row of inputs at which the functions can be called."""

    def __init__(self, model: Any, p: Any, example: tuple[float, np.ndarray]) -> None:
        law, start = model.w, model.start
        self.parts: Mapping[str, Part] = model._parts
        self.law, self.start, self.p, self.example = law, start, p, example
        self.discrete = isinstance(model.g, Discrete)
        self.draws: bool = model.draws
        self.bounds: np.ndarray = model.bounds
        self.is_bounded = bool(np.isfinite(self.bounds).any())
        self.longest_step = model.g.dt if self.discrete else None
        self.size, self.inputs = len(start.mean), len(example[1])
        self.x, self.known = leaves("state", range(self.size)), leaves("known", range(FIRST_INPUT + self.inputs))
        self.arguments = {"x": self.x, "t": self.known[TIME], "u": self.known[FIRST_INPUT:]}
        self.seeds = leaves("noise", range(2))  # the normals whose bits seed `rng`
        self.seed = apply("seed_of", *self.seeds)
        self.routes: dict[str, str] = {}
        self._derived: dict[Any, Any] = {}

        self.g, self.h = self._vector("g"), np.empty(0, object) if model.h is None else self._vector("h")
        if len(self.g) != self.size:
            raise ModelError(f"g gives {len(self.g)} values, but x0 has {self.size} components")
        self.v = self._diffusion()
        self.noises = self.v.shape[1]
        if self.v.size > 400 and is_symbolic(self.v) and len(walk(self.shock(1))) > MOST_NOISE_OPERATIONS:
            raise ModelError(
                f"v takes more than {MOST_NOISE_OPERATIONS:,} operations, too many to compile: "
                "give it fewer columns, or write it as np.diag(scales) @ a constant matrix"
            )
        if model.stratonovich:
            # Just within the bounds, as on one it may be 0 × ∞, though it has a limit.
            within = dict(zip(map(id, self.x), self.clip(self.x, 1e-13)))
            extras = substitute(ito_correction(self.x, self.v), within)
            self.g = lift([g + extra for g, extra in zip(self.g, extras)])
        if self.is_bounded:  # a solver's stages may stray outside
            inside = dict(zip(map(id, self.x), self.clip(self.x)))
            self.g, self.v = (lift(substitute(part.flat, inside)).reshape(part.shape) for part in (self.g, self.v))
        if "correlation" in self.parts:
            self.express("correlation", self.parts["correlation"])
        self.accumulated = component_numbers("accumulate", model.accumulate, model.states, self.size)
        self.jumps = [self._jump(f"jumps[{i}]") for i in range(len(model.jumps))]
        self.events = [
            (event.times, self._effect(f"events[{i}].effect", event.times)) for i, event in enumerate(model.events)
        ]
        self.has_density = isinstance(law, Density)
        self.channels = (self.has_density and law.channels) or len(self.h)
        self.y = leaves("known", range(len(self.known), len(self.known) + self.channels))
        self.periods = with_declared(self._periods(), model.angles)
        if model.channels is not None and len(model.channels) != self.channels:
            raise ModelError(f"channels has {len(model.channels)} names, but the model observes {self.channels}")
        # What the methods compare with a sample: h, with each angle turned to lie as near to it as it can.
        self.nearest_h = nearest(self.h, self.y, self.periods) if self.channels == len(self.h) else self.h
        self.dof = float(law.dof) if isinstance(law, StudentT) else math.inf
        self.per_sample = law is None or isinstance(law, PerSample | StudentT | Density)
        self.w = log_density(self) if self.has_density else noise_size(self)

    def express(self, name: str, part: Part, observed: int = 0, **arguments: Any) -> np.ndarray:
        """A constant or a function of x, t, u and `arguments`, as an array of symbols and numbers."""
        outputs, self.routes[name] = self.trace(part, self.points(observed), **arguments)
        return outputs

    def trace(self, part: Part, points: Sequence[Point] = (), **arguments: Any) -> Trace:
        """The same with its route, for what may be no part of the model."""
        if isinstance(part, np.ndarray):
            return Trace(lift(part), "constant")
        if "u" in part.wants and not self.inputs:
            raise ModelError(
                f"{part.name} names an argument `u`, so the call needs `inputs=`, with one row for each time"
            )
        arguments |= self.arguments | {"dt": self.known[STEP], "rng": self.seed}
        return trace(part, arguments, self.p, points or self.points())

    def points(self, observed: int = 0, times: Sequence[float] = ()) -> list[Point]:
        """Three near the start, at which the functions can be tried."""
        (time, inputs), mean, std = self.example, self.start.mean, self.start.std
        spread = np.where((std > 0) & (std < math.inf), std, np.where(mean != 0, np.abs(mean) / 4, 1.0))
        states = [mean + i * spread * _scatter(self.size, i) for i in range(3)]
        if self.draws:  # counts must stay whole, and positive
            states = [np.where(mean % 1 == 0, np.abs(np.ceil(x)) * np.where(mean < 0, -1, 1), x) for x in states]
        at, step = np.resize(times, 3) if len(times) else time + 0.37 * np.arange(3), self.longest_step or 1.0
        return [
            {
                "state": states[i],
                "noise": _scatter(2, i),
                "known": np.concatenate([[at[i], step, step**0.5, step], inputs, np.full(observed, 1.0 + i)]),
            }
            for i in range(3)
        ]

    def clip(self, x: Iterable[Any], margin: float = 0.0) -> list[Any]:
        """The nearest state within the bounds, by a margin that is relative to each."""
        sizes = np.where(np.isfinite(self.bounds), np.abs(self.bounds) + 1e-40, 0.0)
        lows, highs = self.bounds + [[margin], [-margin]] * sizes
        x = [value if low == -math.inf else apply("maximum", value, low) for value, low in zip(x, lows)]
        return [value if high == math.inf else apply("minimum", value, high) for value, high in zip(x, highs)]

    def _change(self, name: str, values: np.ndarray) -> np.ndarray:
        if values.shape != (self.size,) and (self.size, values.shape) != (1, ()):
            raise ModelError(f"{name} must give one value for each of the {self.size} states, not shape {values.shape}")
        return values.reshape(-1)

    def _jump(self, name: str) -> tuple[Any, np.ndarray]:
        rate, size = (self.express(f"{name}.{part}", self.parts[f"{name}.{part}"]) for part in ("rate", "size"))
        if rate.size != 1 or not (is_symbolic(rate) or 0 <= rate.item() < math.inf):
            given = f"shape {rate.shape}" if rate.size != 1 else rate.item()
            raise ModelError(f"{name}.rate must be one number that is not negative, not {given}")
        return rate.item(), self._change(f"{name}.size", size)

    def _effect(self, name: str, times: Sequence[float]) -> np.ndarray:
        values, self.routes[name] = self.trace(self.parts[name], self.points(times=times))
        return self._change(name, values)

    def _vector(self, name: str) -> np.ndarray:
        part = self.parts[name]
        values = self.express(name, part)
        if isinstance(part, np.ndarray) and part.ndim == 2 and part.shape[1] == self.size:
            return lift(matmul(part, self.x))
        if isinstance(part, np.ndarray) and part.ndim == 0 and name == "g":
            return np.full(self.size, values, object)
        if values.ndim > 1 or values.size == 0:
            raise ModelError(
                f"{name} must give a vector for a state of {self.size} components, not shape {values.shape}"
            )
        return values.reshape(-1)

    def _periods(self) -> np.ndarray:
        h, points = self.parts["h"], self.points()
        if isinstance(h, UserFunction) and self.routes["h"].startswith("called"):
            return tried_periods(h, [values_at(point, self.arguments) | {"p": self.p} for point in points], len(self.h))
        return traced_periods(self.h, points[0])

    def _diffusion(self) -> np.ndarray:
        """v as a (d, r) matrix."""
        values = self.express("v", self.parts["v"])
        if values.ndim > 2 or values.shape[:1] not in ((), (self.size,)):
            raise ModelError(
                f"v has shape {values.shape}, but for {self.size} states it must be a number, "
                f"a diagonal ({self.size},) or a matrix ({self.size}, r)"
            )
        if values.ndim < 2:
            values = np.diag(np.broadcast_to(values, self.size))
        moves = nonzero(values) if is_symbolic(values) else frozen("v", values)
        self.is_moving = moves.any(axis=0)
        return values[:, self.is_moving]  # a noise that moves nothing need not be drawn

    def require_suitable(self, series: Series) -> None:
        """Refuse samples of another width, and inputs that are missing where they are needed."""
        if self.law is None:
            raise ModelError("to take in samples a model needs h and w, such as h=lambda x: x, w=PerSample(std)")
        if series.y.shape[1] != self.channels:
            raise ModelError(f"y has {series.y.shape[1]} columns, but the model observes {self.channels} channels")
        if self.inputs and (is_missing := np.isnan(series.inputs)).any():
            is_needed = ~np.isnan(series.y) @ self._inputs_of_channels | self._inputs_read(self.dynamics)
            remedy = "it must be finite, unless only the missing channels of that sample read it"
            refuse_cells("inputs", series.inputs, is_missing & is_needed, series.t, remedy)

    @property
    def effects(self) -> list[Any]:
        return [value for _, effect in self.events for value in effect]

    @property
    def dynamics(self) -> list[Any]:
        """All that moves the state."""
        jumps = [value for rate, size in self.jumps for value in (rate, *size)]
        return [*self.g, *self.v.flat, *jumps, *self.effects]

    def _inputs_read(self, outputs: Iterable[Any]) -> np.ndarray:
        read = [node.detail - FIRST_INPUT for node in walk(outputs) if node.name == "known"]
        return np.isin(np.arange(self.inputs), read)

    @cached_property
    def _inputs_of_channels(self) -> np.ndarray:
        """(m, k): which inputs each channel reads."""
        if self.has_density:
            return np.tile(self._inputs_read(self.w), (self.channels, 1))
        noises = np.diag(self.w) if self.w.ndim > 1 else self.w
        return np.array([self._inputs_read(channel) for channel in zip(self.h, noises)])

    @cached_property
    def is_linear(self) -> bool:
        """Whether the state's exact transition is Gaussian, and depends on time only through the inputs and events."""
        reads, diffusion_reads = reads_of(self.g), reads_of(self.v.flat)
        is_gaussian = is_affine([*self.g, *self.effects]) and not (self.draws or diffusion_reads & Reads.STATE)
        return is_gaussian and not (reads | diffusion_reads) & Reads.TIME

    @cached_property
    def is_heteroscedastic(self) -> bool:
        """Whether the size of the samples' noise depends on the state."""
        return not self.has_density and bool(reads_of(self.w.flat) & Reads.STATE)

    @cached_property
    def is_linear_gaussian(self) -> bool:
        """Whether the state and the samples are jointly Gaussian, given a Gaussian start."""
        is_additive = (
            self.dof == math.inf and not self.has_density and not reads_of([*self.v.flat, *self.w.flat]) & Reads.STATE
        )
        return is_additive and not self.draws and is_affine([*self.g, *self.effects, *self.nearest_h])

    @cached_property
    def is_time_invariant(self) -> bool:
        """Whether it is linear and Gaussian, and time and the inputs move only the means."""
        is_constant = self.is_linear and self.dof == math.inf and not reads_of([*self.v.flat, *self.w.flat])
        return (
            is_constant
            and not self.events
            and is_affine([*self.g, *self.nearest_h], Reads.STATE | Reads.TIME | Reads.KNOWN)
        )

    def underived(self) -> Equations:
        """A copy to be changed, with nothing that has been worked out from these."""
        other = copy.copy(self)
        for name in [name for name in vars(self) if isinstance(getattr(Equations, name, None), cached_property)]:
            delattr(other, name)
        other._derived = {}
        return other

    def taken_as_nonlinear(self) -> Equations:
        """A copy for which no method takes a short cut."""
        other = copy.copy(self)
        vars(other).update(is_linear=False, is_linear_gaussian=False, is_time_invariant=False)
        return other

    @cached_property
    def noise_structure(self) -> NoiseStructure:
        is_drawn = np.array([bool(reads_of([value]) & Reads.NOISE) for value in self.g])
        for _, size in self.jumps:
            is_drawn |= nonzero(size)
        for _, effect in self.events:
            is_drawn |= [bool(reads_of([value]) & Reads.NOISE) for value in effect]
        return NoiseStructure(
            self.g, self.v, is_drawn, self.routes["v"].startswith("called"), self.start, self.points()
        )

    @cached_property
    def calls_python(self) -> bool:
        return any(route.startswith("called") for route in self.routes.values())

    def derived(self, build: Callable[..., Any], *arguments: Hashable) -> Any:
        """What `build` makes of these equations and arguments, worked out once."""
        key = build, *arguments
        if key not in self._derived:
            self._derived[key] = build(self, *arguments)
        return self._derived[key]

    @cached_property
    def reach(self) -> int:
        return reach(self.h)

    def shock(self, scale: Any) -> list[Any]:
        """v z, times `scale`."""
        return sparse_product(self.v, leaves("noise", range(self.noises)), scale)

    @cached_property
    def drift(self) -> BlockFunction:
        return BlockFunction(self.g)

    @cached_property
    def slope(self) -> BlockFunction:
        """g + v z, whose derivatives are a linear model's matrices."""
        return BlockFunction(g + shock for g, shock in zip(self.g, self.shock(1)))

    @cached_property
    def measurement(self) -> BlockFunction:
        return BlockFunction(self.h)

    @cached_property
    def measurement_near_sample(self) -> BlockFunction:
        """With a `Density`, its logarithm is one more output."""
        if not (self.has_density or self.periods.any()):
            return self.measurement
        return BlockFunction([*self.nearest_h, *(self.w if self.has_density else ())])

    @cached_property
    def noise(self) -> BlockFunction:
        return BlockFunction(self.w.flat)
