"""Random programs over the whole of a run: whatever is traced must give what NumPy gives."""

import math
import warnings

import numpy as np
import pytest

import statespeech as ss

TABLE, SMALL = np.array([3, 200, 0, 100], np.uint8), np.array([1, -2, 0, 4])
LEAVES = ["t", "t", "x[0]", "x[1]", "0.1", "0.2", "49", "3", "-7", "2.5", "TABLE[1]", "SMALL[1]"]
FORMS = [
    *(f"({{}} {symbol} {{}})" for symbol in ("+", "-", "*", "/", "%", "//", "<", ">=", "==", "!=", "&", "|", "^")),
    *(f"np.{name}({{}})" for name in ("floor", "ceil", "trunc", "abs", "sign", "sqrt", "nan_to_num", "logical_not")),
    *(f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum", "fmod", "heaviside", "logical_or", "arctan2")),
    "(-{})",
    "(~{})",
    "(t > {})",
    "(x[0] < {})",
    "np.where({}, {}, {})",
    "np.floor(np.log10(1 + t * 3))",
    "(np.sin(np.pi * t) > 0)",
    "np.interp({}, [0, 5, 5, 90], TABLE)",
    "np.sum(np.array([{}, {}]))",
    "np.diff(np.array([{}, {}]))[0]",
    "(np.array([{}, {}, {}, {}]) @ SMALL)",
    "((np.arange(4) < {}) @ TABLE)",
    "np.any(x > {})",
    "np.nansum([{}, {}])",
    "np.select([{} > 0, t > 30], [{}, 2], 5)",
]
T = np.union1d(np.arange(400.0), np.arange(400) * 0.1)


def expression(rng, depth):
    if depth == 0:
        return rng.choice(LEAVES)
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, rng.integers(depth)) for _ in range(form.count("{}"))))


def values_of(h):
    """At each time, with a state that counts the samples up and down. None if NumPy raises or warns."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error")
        try:
            return np.array([h(np.array([k - 300.0, 49.0 - k]), t) for k, t in enumerate(T)], float)
        except Exception:
            return None


def counter(h):
    return ss.Model(ss.Discrete(lambda x: x + np.array([1, -1])), h, 0, ss.PerSample(0.0), [-300, 49])


def function(source):
    return eval(f"lambda x, t: {source}", {"np": np, "TABLE": TABLE, "SMALL": SMALL})


@pytest.mark.parametrize("seed", range(6))
def test_what_is_traced_is_what_numpy_gives(seed):
    rng, traced, tried = np.random.default_rng(seed), {}, 0
    while len(traced) < 40:
        source = expression(rng, 4)
        expected = values_of(function(source))
        if expected is not None and np.isfinite(expected).all() and np.ptp(expected):
            tried += 1
            if "h: traced" in repr(counter(function(source))):
                traced[source] = expected
    assert len(traced) > 0.6 * tried
    parts = tuple(map(function, traced))
    model = counter(lambda x, t: np.array([1.0 * part(x, t) for part in parts]))
    together = "h: traced" in repr(model)  # one compilation serves all, unless they have too many branches
    for column, (source, expected) in enumerate(traced.items()):
        found = ss.simulate(model if together else counter(parts[column]), T, seed=0).y[:, column * together]
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12, err_msg=source)


def guarded(x, t):
    try:
        return math.log(700 - t * x[0] ** 2)
    except ValueError:
        return -1.0


def counted(x, t):
    counts = np.where(x > 20, 1, 0)
    counts[0] = t / 4
    return counts.sum()


class Dosing:
    def __call__(self, x, t):
        return self.dose(t)

    def dose(self, t):
        return np.array([t > 50, t > 80]).sum()


@pytest.mark.parametrize(
    "h",
    [
        lambda x, t: t % 49 == 0,
        lambda x, t: t % 0.2 < 0.1,
        lambda x, t: x[0] / 49 >= 1,
        lambda x, t: t * 0.1 - 0.3 > 0,
        lambda x, t: (t > 5) + (t > 8),
        lambda x, t: np.interp(t, [0, 5, 9], np.array([1, 1, 0], np.uint8)),
        lambda x, t: np.where(np.nan_to_num(np.sqrt(5 - t)) < 1, 1, 0),
        lambda x, t: np.floor(2.0 ** (t % 5)),
        guarded,
        counted,
        Dosing(),
    ],
)
def test_programs_that_differ_from_their_plain_trace_only_far_from_the_start(h):
    np.testing.assert_allclose(ss.simulate(counter(h), T, seed=0).y[:, 0], values_of(h), rtol=1e-13)


@pytest.mark.parametrize("paths", [1, 3, 21])
def test_many_uses_of_one_function_give_what_numpy_gives(paths):
    """They share a loop, which takes two at a time: here an odd number, and some within others."""

    def f(x):
        return np.tanh(
            np.exp(np.roll(x, 1) / 3) - np.sin(x[:5, None] - x[:5]).sum(axis=1)[np.arange(9) % 5] + np.tanh(x)
        )

    model = ss.Model(ss.Discrete(f), lambda x: x[:1], 0, 1.0, ss.Gaussian(np.zeros(9), 1.0))
    x = ss.simulate(model, np.arange(4), paths, seed=0).x
    np.testing.assert_allclose(x[:, 1:], np.apply_along_axis(f, 2, x[:, :-1]), rtol=1e-12)
