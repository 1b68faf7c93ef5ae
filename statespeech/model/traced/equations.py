"""A model's functions as checked, traced expressions, and the block functions that are composed from them."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from statespeech.codegen.graph import FIRST_INPUT, TIME, Reads, is_affine, reach, reads_of, walk
from statespeech.codegen.program import BlockFunction
from statespeech.codegen.symbols import LARGE_MATRIX, is_symbolic, leaves, lift, matmul, symbolic
from statespeech.codegen.trace import Point, trace, values_at
from statespeech.codegen.user_function import UserFunction
from statespeech.errors import ModelError
from statespeech.model.arrays import covariance_factor, frozen
from statespeech.model.distributions import Gaussian
from statespeech.model.dynamics import Discrete
from statespeech.model.noise import Density, PerSample, StudentT
from statespeech.model.series import Series, refuse_cells
from statespeech.model.traced.angles import nearest, traced_periods, tried_periods, with_declared
from statespeech.model.traced.noise_structure import NoiseStructure, is_zero, nonzero

MOST_NOISE_OPERATIONS = 50_000  # Python could give v's entries, but their product with the noise must still compile
Part = UserFunction | np.ndarray


def parts_of(g: Any, h: Any, v: Any, w: Any) -> dict[str, Part]:
    """Each of g, h, v and w without its wrapper, as a function or a constant."""
    if isinstance(w, PerSample):
        w = w.std if w.cov is None else w.cov
    roles = {
        "g": ("x", "t"),
        "h": ("x", "t"),
        "v": ("x", "t"),
        "w": ("y", "hx", "t") if isinstance(w, Density) else ("t",),
    }
    w = w.f if isinstance(w, Density) else w.scale if isinstance(w, StudentT) else w
    given = {"g": g.f if isinstance(g, Discrete) else g, "h": h, "v": v, "w": w}
    return {
        name: UserFunction(name, part, roles[name]) if callable(part) else frozen(name, part)
        for name, part in given.items()
    }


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
    """`example` is a time and a row of inputs at which the functions can be called."""

    def __init__(
        self,
        parts: Mapping[str, Part],
        discrete: bool,
        law: Any,
        start: Gaussian,
        p: Any,
        example: tuple[float, np.ndarray],
        angles: Sequence[int] | Mapping[int, float],
    ) -> None:
        self.parts, self.discrete, self.law, self.start, self.p, self.example = parts, discrete, law, start, p, example
        self.size, self.inputs = len(start.mean), len(example[1])
        self.x, self.known = leaves("state", range(self.size)), leaves("known", range(FIRST_INPUT + self.inputs))
        self.arguments = {"x": self.x, "t": self.known[TIME], "u": self.known[FIRST_INPUT:]}
        self.routes: dict[str, str] = {}
        self._derived: dict[Any, Any] = {}

        self.g, self.h = self._vector("g"), self._vector("h")
        if len(self.g) != self.size:
            raise ModelError(f"g gives {len(self.g)} values, but x0 has {self.size} components")
        self.v = self._diffusion()
        self.noises = self.v.shape[1]
        if self.v.size > 400 and is_symbolic(self.v) and len(walk(self.shock(1))) > MOST_NOISE_OPERATIONS:
            raise ModelError(
                f"v takes more than {MOST_NOISE_OPERATIONS:,} operations, too many to compile: "
                "give it fewer columns, or write it as np.diag(scales) @ a constant matrix"
            )
        self.has_density = isinstance(law, Density)
        self.channels = (self.has_density and law.channels) or len(self.h)
        self.y = leaves("known", range(len(self.known), len(self.known) + self.channels))
        self.periods = with_declared(self._periods(), angles)
        # What the methods compare with a sample: h, with each angle turned to lie as near to it as it can.
        self.nearest_h = nearest(self.h, self.y, self.periods) if self.channels == len(self.h) else self.h
        self.dof = float(law.dof) if isinstance(law, StudentT) else math.inf
        self.per_sample = isinstance(law, PerSample | StudentT | Density)
        self.w = self._density() if self.has_density else self._noise()

    def express(self, name: str, part: Part, observed: int = 0, **arguments: Any) -> np.ndarray:
        """A constant or a function of x, t, u and `arguments`, as an array of symbols and numbers."""
        if isinstance(part, np.ndarray):
            self.routes[name] = "constant"
            return lift(part)
        if "u" in part.wants and not self.inputs:
            raise ModelError(f"{name} names an argument `u`, so the call needs `inputs=`, with one row for each time")
        outputs, self.routes[name] = trace(part, arguments | self.arguments, self.p, self.points(observed))
        return outputs

    def points(self, observed: int = 0) -> list[Point]:
        """Three near the start, at which the functions can be tried."""
        (time, inputs), mean, std = self.example, self.start.mean, self.start.std
        spread = np.where(std > 0, std, np.where(mean != 0, np.abs(mean) / 4, 1.0))
        return [
            {
                "state": mean + i * spread * _scatter(self.size, i),
                "known": np.concatenate([[time + 0.37 * i, 1, 1], inputs, np.full(observed, 1.0 + i)]),
            }
            for i in range(3)
        ]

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
        return values[:, moves.any(axis=0)]  # a noise that moves nothing need not be drawn

    def _noise(self) -> np.ndarray:
        """The standard deviations (m,) or the covariance (m, m) of the noise, in unit time for a plain w."""
        values, channels = self.express("w", self.parts["w"]), self.channels
        given_cov = isinstance(self.law, PerSample) and self.law.cov is not None
        if values.ndim > (1 if self.dof < math.inf else 2) or values.shape[:1] not in ((), (channels,)):
            raise ModelError(f"w has shape {values.shape}, but h gives {channels} channels")
        if given_cov and values.ndim == 2 and values.shape[1] != channels:
            raise ModelError(f"w's covariance has shape {values.shape}, but h gives {channels} channels")
        if is_symbolic(values):
            values = symbolic(values)
        else:
            values = frozen("w", values)
            if values.ndim < 2 and (values < 0).any():
                raise ModelError(f"w must not be negative, but is {values}")
            if values.ndim == 2 and given_cov:
                covariance_factor("w's covariance", values)
        if np.ndim(values) == 2:
            return np.asarray(values if given_cov else values @ values.T)
        return np.full(channels, np.asarray(np.sqrt(values) if given_cov else values))

    def _density(self) -> np.ndarray:
        density = self.parts["w"]
        is_identity = len(self.h) == self.size and all(a is b for a, b in zip(self.h, self.x))
        if isinstance(density, UserFunction) and density.guessed.get("x") == "hx" and not is_identity:
            raise ModelError("a Density gets h(x), not the state, so name its argument `hx`")
        values = self.express("w", density, self.channels, y=self.y, hx=symbolic(self.nearest_h))
        if values.size != 1:
            raise ModelError(f"a Density must give one number, not shape {values.shape}; sum it over the channels")
        return values.reshape(1)

    def require_suitable(self, series: Series) -> None:
        """Refuse samples of another width, and inputs that are missing where they are needed."""
        if series.y.shape[1] != self.channels:
            raise ModelError(f"y has {series.y.shape[1]} columns, but the model observes {self.channels} channels")
        if self.inputs and (is_missing := np.isnan(series.inputs)).any():
            is_needed = ~np.isnan(series.y) @ self._inputs_of_channels | self._inputs_read([*self.g, *self.v.flat])
            remedy = "it must be finite, unless only the missing channels of that sample read it"
            refuse_cells("inputs", series.inputs, is_missing & is_needed, series.t, remedy)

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
        """Whether the state's exact transition is Gaussian, and depends on time only through the inputs."""
        reads, diffusion_reads = reads_of(self.g), reads_of(self.v.flat)
        return is_affine(self.g) and not (reads | diffusion_reads) & Reads.TIME and not diffusion_reads & Reads.STATE

    @cached_property
    def is_linear_gaussian(self) -> bool:
        """Whether the state and the samples are jointly Gaussian, given a Gaussian start."""
        is_additive = self.dof == math.inf and not self.has_density and not reads_of(self.v.flat) & Reads.STATE
        return is_additive and is_affine([*self.g, *self.nearest_h])

    @cached_property
    def is_time_invariant(self) -> bool:
        """Whether it is linear and Gaussian, and time and the inputs move only the means."""
        is_constant = self.is_linear and self.dof == math.inf and not reads_of([*self.v.flat, *self.w.flat])
        return is_constant and is_affine([*self.g, *self.nearest_h], Reads.STATE | Reads.TIME | Reads.KNOWN)

    def taken_as_nonlinear(self) -> Equations:
        """A copy for which no method takes a short cut."""
        other = copy.copy(self)
        vars(other).update(is_linear=False, is_linear_gaussian=False, is_time_invariant=False)
        return other

    @cached_property
    def noise_structure(self) -> NoiseStructure:
        return NoiseStructure(self.g, self.v, self.routes["v"].startswith("called"), self.start, self.points())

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
