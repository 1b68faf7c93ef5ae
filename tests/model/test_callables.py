"""What a model makes of its callables: their arguments, the values that they read, and random draws."""

import copy
import pickle
import random
import sys
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import interpolate, stats

import statespeech as ss

RATE, RNG = 1.0, np.random.default_rng(0)


def identity(x):
    return x


def decay(x):
    return -RATE * x


def model_of(g=0, w=1.0, h=identity, v=0, **more):
    return ss.Model(g, h, v, w, 1.0, **more)


class Noisy:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return x - (self.rng.random() < 1e-3)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x - (RNG.random() < 1e-3),
        lambda x, t: x - (RNG.poisson(1) if t > 50 else 0),
        lambda x: x - (np.random.default_rng().random() < 1e-3),
        lambda x: x - (np.random.rand() < 1e-3),  # noqa: NPY002
        lambda x: x - (random.random() < 1e-3),
        lambda x: x - stats.bernoulli.rvs(1e-3),
        lambda x: x - RNG.binomial(int(x[0]), 0.5),
        partial(lambda x, rng: x - (rng.random() < 1e-3), rng=RNG),
        Noisy(),
    ],
)
def test_a_callable_that_draws_random_numbers_is_refused(f):
    with pytest.raises(ss.ModelError, match="draws random numbers"):
        model_of(ss.Discrete(f))


def test_a_seeded_generator_inside_a_callable_is_a_constant():
    assert "g: traced" in repr(model_of(lambda x: np.random.default_rng(3).random() * x))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"g": ss.Discrete(lambda x, dt: x + dt)}, "`dt` that nothing fills"),
        ({"g": lambda x, theta: -theta * x}, "read p.theta"),
        ({"g": lambda x, T: -x / T}, "`T` that nothing fills"),
        ({"g": lambda x, t0: -x / t0}, "`t0` that nothing fills"),
        ({"g": lambda x, t_half: -x / t_half}, "`t_half` that nothing fills"),
        ({"w": ss.PerSample(lambda state: 0.1 * state)}, "`state` that nothing fills"),
        ({"v": lambda sigma: sigma, "params": {"sigma": 2}}, "would get x and not the parameter"),
        ({"g": lambda x, days: x / days, "params": {"days": 2}}, "would get t and not the parameter"),
        ({"h": np.exp, "w": ss.Density(lambda y, x: -abs(y - x))}, "name its argument `hx`"),
    ],
)
def test_an_argument_never_silently_gets_something_else(parts, message):
    with pytest.raises(ss.ModelError, match=message):
        model_of(**parts)


@pytest.mark.parametrize(
    "h", [lambda time, state: state + time, lambda x, unused: x + 2, lambda angle, t_k: angle + t_k]
)
def test_an_argument_that_is_named_like_a_time_or_never_read_gets_the_time(h):
    assert ss.simulate(model_of(h=h, w=ss.PerSample(0)), [2.0]).y[0, 0] == 3


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.replace(v=0), identity]
)
def test_a_copy_keeps_the_values_that_the_model_was_built_with(again, monkeypatch):
    table, settings, matrix = np.array([1.0]), SimpleNamespace(rate=1.0), [[-1.0]]
    drifts = [decay, matrix, lambda x, u: -table * x, lambda x: -settings.rate * x, lambda x: -float(x[0]) * table]
    models = [model_of(g) for g in drifts]
    monkeypatch.setitem(globals(), "RATE", 5.0)
    table[0] = settings.rate = matrix[0][0] = 5.0
    ends = [ss.simulate(again(model), [0, 1], inputs=[0, 0]).x[1, 0] for model in models]
    assert ends == pytest.approx([np.exp(-1)] * 5, rel=1e-3)


def test_annotations_may_name_what_only_a_type_checker_knows(monkeypatch):
    def f(x: Unknown) -> Unknown:  # noqa: F821
        def inner(x: Unknown):  # noqa: F821
            return -RATE * x

        return inner(x)

    model = model_of(ss.Discrete(f))
    monkeypatch.setitem(globals(), "RATE", 5.0)
    assert ss.simulate(copy.deepcopy(model).replace(w=2.0), [0, 1], seed=0).x[1, 0] == -1


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")
def test_a_lazily_imported_module_is_read_when_the_model_is_built(tmp_path, monkeypatch):
    (tmp_path / "lazy_constants.py").write_text("RATE = 2.0")
    monkeypatch.syspath_prepend(tmp_path)
    exec("lazy import lazy_constants\ndef f(x): return lazy_constants.RATE * x", script := {"__name__": "script"})
    model = model_of(ss.Discrete(script["f"]))
    __import__("lazy_constants").RATE = 5.0
    assert ss.simulate(model.replace(w=2.0), [0, 1], seed=0).x[1, 0] == 2


def test_a_fit_uses_the_values_that_the_model_was_built_with():
    models = [model_of(h=lambda p: p.mean + shift, params={"mean": 0.0}) for shift in (1.0, 2.0)]  # noqa: B023
    assert ss.fit(models[0], [0, 1], [4.5, 5.5], free="mean").params["mean"] == pytest.approx(4, abs=1e-3)


@pytest.mark.parametrize("again", [identity, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.replace(v=0)])
def test_a_copy_keeps_what_methods_classes_and_wrappers_read(again, monkeypatch):
    class Plant:
        gain = 1.0

        @property
        def rate(self):
            return RATE * self.gain

        def __call__(self, x):
            return -self.rate * x

    plant, table, each = Plant(), interpolate.interp1d([-9, 9], [9.0, -9.0]), np.vectorize(decay)
    models = [model_of(g) for g in (plant, lambda x: plant(x), lambda x: table(x), lambda x: each(x))]
    monkeypatch.setitem(globals(), "RATE", 5.0)
    Plant.gain, table.y[:] = 5.0, 0
    for model in models:
        assert ss.simulate(again(model), [0, 1]).x[1, 0] == pytest.approx(np.exp(-1), rel=1e-3)


def test_a_draw_that_begins_late_in_the_run_is_refused():
    rain = np.array([0, 0, 1, 1])
    with pytest.raises(ss.ModelError, match="draws random numbers"):
        ss.simulate(model_of(lambda x, t: -x + (RNG.normal() if rain[int(t)] else 0)), [0, 1, 2, 3])


@pytest.mark.parametrize("is_number", [lambda a: np.isscalar(a), lambda a: isinstance(a, float)])
def test_a_callable_that_asks_for_a_type_gets_numpy_s_answer(is_number):
    model = model_of(1, h=lambda x: min(x[0], 1000) if is_number(x[0]) else x[0], w=ss.PerSample(0))
    assert ss.simulate(model, [0, 2000]).y[1, 0] == 1000


@pytest.mark.parametrize("table", [dict, OrderedDict])
@pytest.mark.parametrize("key", [identity, id, lambda one: type(one)])
def test_objects_that_serve_as_keys_are_still_found(table, key):
    class Species:
        def size(self):
            return 1

    species = Species()
    rates = table({key(species): 1.0})
    for g in (lambda x: -rates.get(key(species), 0) * species.size() * x, lambda x, u: -rates[key(species)] * x):
        model = model_of(g).replace(v=0)
        assert ss.simulate(model, [0, 1], inputs=[[0], [0]]).x[1, 0] == pytest.approx(np.exp(-1), rel=1e-3)


def test_classes_that_cache_delegate_or_compare_keep_working():
    @dataclass(frozen=True)
    class Settings:
        half_life: float

        @cached_property
        def rate(self):
            return np.log(2) / self.half_life

    class Wrapper:
        def __init__(self, settings):
            self.settings = settings

        def __getattr__(self, name):
            return getattr(self.settings, name)

    settings, wrapper = Settings(1.0), Wrapper(Settings(1.0))
    cached = pickle.loads(pickle.dumps(model_of(lambda x: -settings.rate * x)))
    compared = model_of(lambda x: -settings.rate * (settings == Settings(1.0)) * x)
    for model in (cached, compared, model_of(lambda x: -wrapper.rate * x)):
        assert ss.simulate(model, [0, 1]).x[1, 0] == pytest.approx(0.5, rel=1e-3)
