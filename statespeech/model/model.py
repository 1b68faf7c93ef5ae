"""The user's description of a hidden process and of how it is observed."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np

from statespeech.codegen.freezing import Freezer
from statespeech.codegen.user_function import CallFailed, UserFunction
from statespeech.errors import ModelError
from statespeech.model.arrays import names
from statespeech.model.bounds import bounds_of, confined
from statespeech.model.distributions import Gaussian
from statespeech.model.dynamics import Discrete, Event, Jump
from statespeech.model.noise import Density
from statespeech.model.regimes import Chain, Regimes
from statespeech.model.traced.equations import Equations, Part, parts_of

FUNCTIONS = ("g", "h", "v", "w", "jumps", "events", "correlation")
PARTS = (*FUNCTIONS, "x0", "regimes", "angles", "accumulate", "lower", "upper", "stratonovich", "states", "channels")


class Parameters(SimpleNamespace):
    """What a callable gets as `p`: both `p.k` and `p["k"]` work."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def _parameter(value: Any) -> Any:
    """Numbers become NumPy's, which tracing treats as data, and arrays read-only copies."""
    if not isinstance(value, int | float | list | tuple | np.ndarray):
        return value
    try:
        array = np.array(value)
    except ValueError:  # arrays of different shapes
        return tuple(map(_parameter, value))  # type: ignore[arg-type]
    array.flags.writeable = False
    return _Whole(value) if type(value) is int else array[()]


class _Whole(np.float64):
    """A float that can also be used as an index."""

    def __index__(self) -> int:
        return int(self)


def parameters(values: Mapping[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType({name: _parameter(value) for name, value in values.items()})


def start_of(x0: Any, params: Mapping[str, Any]) -> Any:
    start = x0(Parameters(**params)) if callable(x0) else x0
    if hasattr(start, "rvs"):
        raise ModelError("a SciPy distribution as x0 must be wrapped, as Independent(distribution, ...)")
    return start if hasattr(start, "sample") and not hasattr(start, "iloc") else Gaussian(start)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """dX = g dt + v dV,  dY = h dt + w dW,  with X distributed as `x0` at the first time.

    g(x, t), h(x, t), v(x, t) and w(x, t) are plain NumPy functions of one state x (d,). One that names an argument `p`
    also gets `params`, and one that names `u` gets the current row of `inputs`.

    g   gives (d,). It may be a constant, a matrix A for A x, or `Discrete`.
    h   gives (m,). It may be a matrix H for H x, or an `MLP`.
    v   gives, or is, a number, a diagonal (d,) or a matrix (d, r).
    w   likewise, for m channels. A sample then stands for ΔY/Δt over a frame, so its noise is w / √frame. For noise
        of a fixed size on each sample use `PerSample`; for other laws, `StudentT` or `Density`.
    x0  a point, a distribution such as `Gaussian` or `Uniform`, or a function of `p` that returns either.

    g and v are zero unless given. h and w are needed only to observe.

    jumps         A list of `Jump`s, which come at random times.
    events        A list of `Event`s, which come at known times.
    accumulate    The components that restart from zero after each sample, such as the cases of one week.
    lower, upper  Bounds that every path keeps: one number, or one for each component, with None for no bound.
    correlation   That of V with W, (r, m), over the interval that ends at each sample. It may be a function of `p`.
    stratonovich  Whether v dV is Stratonovich's integral, not Itô's.
    states        A name for each component of the state.
    channels      A name for each channel.

    With `regimes`, a hidden Markov chain switches some of the parameters; see `Regimes`. `angles` lists the channels
    that are angles in radians, or maps each to its whole turn. One that h computes by `arctan2` is an angle unasked.

    A model keeps the values that its functions' globals and closures had when it was built.
    """

    g: Any = 0.0
    h: Any = None
    v: Any = 0.0
    w: Any = None
    x0: Any = None
    params: Mapping[str, Any] = field(default_factory=dict)
    regimes: Regimes | None = None
    angles: Sequence[int] | Mapping[int, float] = ()
    _: KW_ONLY
    jumps: Sequence[Jump] = ()
    events: Sequence[Event] = ()
    accumulate: Sequence[int | str] = ()
    lower: Any = None
    upper: Any = None
    correlation: Any = None
    stratonovich: bool = False
    states: Sequence[str] | None = None
    channels: Sequence[str] | None = None
    start: Gaussian = field(init=False)
    bounds: np.ndarray = field(init=False)  # (2, d)
    chain: Chain = field(init=False)  # only with regimes
    variants: tuple[Model, ...] = field(init=False)  # the ordinary model that holds in each regime
    _parts: dict[str, Part] = field(init=False)
    _equations: dict[int, Equations] = field(init=False)
    _memo: dict[str, Any] = field(init=False, default_factory=dict)  # shared with copies that differ only in params

    def __post_init__(self) -> None:
        self._check_parts()
        given = {name: getattr(self, name) for name in PARTS} | {"params": dict(self.params or {})}
        freezers = {name: Freezer() for name in given}
        vars(self).update({name: freezers[name](value) for name, value in given.items()})
        params = parameters(self.params)
        if self.regimes is not None:
            chain, parts = Chain(self.regimes, Parameters(**params)), {name: given[name] for name in FUNCTIONS}
            variants = tuple(self.replace(params=values, regimes=None, **parts) for values in chain.sets)
            vars(self).update(vars(variants[0]), params=params, regimes=self.regimes, chain=chain, variants=variants)
            return
        start = self.start_at(params)
        vars(self)["bounds"] = bounds_of(self.lower, self.upper, len(start.mean))
        if self.states is not None and len(self.states) != len(start.mean):
            raise ModelError(f"states has {len(self.states)} names, but x0 has {len(start.mean)} components")
        vars(self).update(params=params, start=start, _parts=parts_of(vars(self)), _equations={})
        if copied := [name for name in "ghvw" if freezers[name].has_instances]:
            self._undo_unfaithful_copies(copied, given)
        if not any(isinstance(part, UserFunction) and "u" in part.wants for part in self._parts.values()):
            with suppress(CallFailed):  # t = 0 may lie outside a function's domain; a run will try its own times
                self.equations()

    def start_at(self, params: Mapping[str, Any]) -> Any:
        """The law at the first time, under these parameters."""
        start = start_of(self.x0, params)
        states = list(self.states or ())
        for given in getattr(start, "names", ()):
            if given != states and set(given) & set(states):
                raise ModelError(f"x0 has the names {given}, but the states are {states}: reorder it")
        return confined(start, bounds_of(self.lower, self.upper, len(start.mean)))

    def _check_parts(self) -> None:
        if self.x0 is None:
            raise ModelError("a Model needs x0, the state at the first time: a point, or a law such as Gaussian")
        if self.h is None and self.w is not None:
            raise ModelError("w is the noise on h, which is missing; to observe the state itself, use h=lambda x: x")
        for name, kind in ("jumps", Jump), ("events", Event):
            listed = getattr(self, name)
            vars(self)[name] = listed = tuple(listed) if isinstance(listed, Iterable) else (listed,)
            if not all(isinstance(one, kind) for one in listed):
                raise ModelError(f"{name} must be a list of {kind.__name__}s, not {listed!r}")
            if listed and isinstance(self.g, Discrete):
                raise ModelError(f"{name} need continuous time: with a Discrete g, make those changes within its f")
        if self.stratonovich and isinstance(self.g, Discrete):
            raise ModelError("stratonovich has no meaning for a Discrete g")
        for name in "states", "channels":
            if getattr(self, name) is not None:
                vars(self)[name] = names(name, getattr(self, name))

    @property
    def draws(self) -> bool:
        """Whether its dynamics draw more than v's normals, as jumps and bounds do, and so can only be simulated."""
        names_rng = any("rng" in getattr(part, "wants", ()) for part in self._parts.values())
        return bool(names_rng or self.jumps or np.isfinite(self.bounds).any())

    @property
    def is_leveraged(self) -> bool:
        """Whether a w that depends on the state is correlated with V, which multiplies two unknowns."""
        return self.correlation is not None and "x" in getattr(self._parts["w"], "wants", ())

    @property
    def needs_particles(self) -> bool:
        """Whether no Kalman method can filter it."""
        starts = [one.start for one in (self.variants if self.regimes else [self])]
        return (
            self.draws
            or self.is_leveraged
            or isinstance(self.w, Density)
            or not all(start.is_gaussian for start in starts)
        )

    def _undo_unfaithful_copies(self, names: list[str], given: Mapping[str, Any]) -> None:
        """A function that knows its objects by their identity or class can tell copies from them, so it keeps them."""
        originals, x = parts_of(given), self.start.mean + 0.3 * self.start.std + 0.01
        for name in names:
            ours, original = self._parts[name], originals[name]
            if not isinstance(ours, UserFunction) or not isinstance(original, UserFunction):
                continue
            if not ours.agrees_with(original, x, Parameters(**self.params)):
                vars(self)[name], self._parts[name] = given[name], original

    def equations(self, time: float = 0.0, inputs: np.ndarray | tuple[()] = ()) -> Equations:
        """The traced form of the model, for inputs as wide as this row."""
        if self.regimes:
            return self.variants[0].equations(time, inputs)
        if len(inputs) not in self._equations:
            self._equations[len(inputs)] = Equations(self, Parameters(**self.params), (time, np.array(inputs, float)))
        return self._equations[len(inputs)]

    def replace(self, **changes: Any) -> Model:
        """A copy with other parts. `params` may hold only the values that change."""
        changes["params"] = {**self.params, **changes.get("params", {})}
        result = replace(self, **changes)
        if len(changes) == 1:
            vars(result)["_memo"] = self._memo
        return result

    def _copy(self, **fields: Any) -> Model:
        """A copy that differs in just these fields, with nothing checked or traced."""
        copy = object.__new__(Model)
        vars(copy).update(vars(self), **fields)
        return copy

    def __deepcopy__(self, memo: Any = None) -> Model:
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        from cloudpickle import dumps  # which takes functions with the values that they read

        params = {name: int(value) if isinstance(value, _Whole) else value for name, value in self.params.items()}
        return _unpickle, (dumps({name: getattr(self, name) for name in PARTS} | {"params": params}),)

    def __repr__(self) -> str:
        lines = [f"Model with {len(self.start.mean)} states"]
        equations = next(reversed(self._equations.values()), None)
        if equations:
            lines[0] += f" and {equations.channels} channels"
        if self.regimes:
            lines[0] += f", in {len(self.variants)} regimes"
        for name in (name for name in self._parts if getattr(self, name, True) is not None):
            lines.append(f"  {name}: {equations.routes[name] if equations else 'traced at the first run'}")
        if equations and (angles := np.flatnonzero(equations.periods)).size:
            lines.append("  angles: " + ", ".join(f"channel {i} turns in {equations.periods[i]:.6g}" for i in angles))
        if self.params:
            lines.append("  params: " + ", ".join(f"{name}={value}" for name, value in self.params.items()))
        return "\n".join(lines)


def _unpickle(saved: bytes) -> Model:
    return Model(**pickle.loads(saved))


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"the first argument must be a Model, not {type(model).__name__}")
