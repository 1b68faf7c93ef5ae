"""Draws from `rng`, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import statespeech as ss

COUNT = 400_000
LEVELS = np.array([1e-4, 1e-3, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 1 - 1e-4])
# The parameters are in the state, so that each law compiles once.
LAWS = {
    "uniform": (lambda a, b: stats.uniform(a, b - a), [(-1, 3)]),
    "normal": (stats.norm, [(2, 3)]),
    "lognormal": (lambda a, b: stats.lognorm(b, scale=np.exp(a)), [(1, 0.5)]),
    "laplace": (stats.laplace, [(1, 2)]),
    "exponential": (lambda a: stats.expon(scale=a), [(3,)]),
    "chisquare": (stats.chi2, [(1,)]),
    "standard_t": (stats.t, [(0.7,), (5,)]),
    "geometric": (stats.geom, [(0.3,), (1e-9,)]),
    "gamma": (lambda a, b: stats.gamma(a, scale=b), [(0.02, 1), (0.999, 2), (1, 1), (4.5, 3), (1e12, 1)]),
    "beta": (stats.beta, [(0.05, 2), (0.5, 0.5), (3, 1e6), (40, 7)]),
    "poisson": (stats.poisson, [(1e-3,), (2.5,), (29.99,), (30,), (700,), (1e9,)]),
    "binomial": (
        stats.binom,
        [(1, 0.5), (59, 0.5), (60, 0.5), (762, 0.03), (762, 0.97), (5000, 0.8), (1e12, 1e-11), (1e9, 0.3)],
    ),
    "negative_binomial": (stats.nbinom, [(0.1, 0.01), (20, 0.4), (3, 0.999)]),
}


def one_step(f, start, paths=COUNT):
    return ss.simulate(ss.Model(ss.Discrete(f), x0=start), [0, 1], paths, seed=0).x[:, 1]


def draws(name, parameters, paths=COUNT):
    def f(x, rng):
        return np.append(getattr(rng, name)(*x[1:]), x[1:])

    assert "g: traced" in repr(ss.Model(ss.Discrete(f), x0=[0, *parameters]))
    return one_step(f, [0, *parameters], paths)[:, 0]


def assert_follows(values, law):
    """The share below each of its quantiles, out to one in 10,000, is within chance."""
    edges = law.ppf(LEVELS)
    below = np.searchsorted(np.sort(values), edges, "right")
    shares = law.cdf(edges)
    assert (stats.binom.cdf(below, len(values), shares) > 1e-5).all()
    assert (stats.binom.sf(below - 1, len(values), shares) > 1e-5).all()


@pytest.mark.parametrize(("name", "parameters"), [(name, one) for name in LAWS for one in LAWS[name][1]])
def test_draws_follow_their_law_into_the_tails(name, parameters):
    assert_follows(draws(name, parameters), LAWS[name][0](*parameters))


@pytest.mark.parametrize(("name", "parameters"), [("poisson", (31,)), ("binomial", (70, 0.45)), ("binomial", (9, 0.2))])
def test_each_count_has_its_mass(name, parameters):
    values, law = draws(name, parameters, 2_000_000), LAWS[name][0](*parameters)
    expected = law.pmf(np.arange(100)) * len(values)
    found = np.bincount(values.astype(int), minlength=100)[expected > 10]
    assert stats.chi2.sf(((found - expected[expected > 10]) ** 2 / expected[expected > 10]).sum(), len(found)) > 1e-3


@pytest.mark.parametrize("chance", [lambda a: 1 - np.exp(-a), lambda a: -np.expm1(-a)])
def test_a_chance_that_is_written_from_a_rate_gives_the_same_law(chance):
    for n, a in (762, 0.01), (762, 0.2), (20, 2.0), (762, 4.0):
        values = one_step(lambda x, rng: np.array([rng.binomial(x[0], chance(x[1])), x[1]]), [n, a])[:, 0]
        assert_follows(values, stats.binom(n, chance(a)))


def test_huge_means_keep_their_spread():
    for values, law in (
        (draws("poisson", [1e15]), stats.poisson(1e15)),
        (draws("binomial", [4e15, 0.5]), stats.binom(4e15, 0.5)),
    ):
        assert_follows((values - law.mean()) / law.std(), stats.norm())


@pytest.mark.parametrize(
    ("name", "parameters", "value"),
    [
        ("poisson", [0], 0),
        ("binomial", [0, 0.3], 0),
        ("binomial", [7, 0], 0),
        ("binomial", [7, 1], 7),
        ("gamma", [0, 1], 0),
        ("negative_binomial", [3, 1], 0),
        ("geometric", [1], 1),
    ],
)
def test_a_law_with_one_value_gives_it(name, parameters, value):
    assert (draws(name, parameters, 1000) == value).all()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("poisson", [-1]),
        ("binomial", [2.5, 0.5]),
        ("binomial", [-1, 0.5]),
        ("binomial", [5, 1.1]),
        ("gamma", [-0.5, 1]),
        ("normal", [0, -1]),
        ("beta", [0, 1]),
    ],
)
def test_parameters_out_of_range_are_an_error(name, parameters):
    with pytest.raises(ss.NumericalError, match="out of range"):
        one_step(lambda x, rng: np.append(getattr(rng, name)(*x[1:]), x[1:]), [0, *parameters], 1000)


def test_vector_draws_have_their_marginals_and_sums():
    def f(x, rng):
        counts = rng.multinomial(x[0], [0.2, x[1], 0.0, 0.8 - x[1]])
        return np.concatenate([counts, rng.dirichlet([0.3, 2.0]), rng.multivariate_normal([0, 1], [[4, 1], [1, 1]])])

    x = one_step(f, [50, 0.5, 0, 0, 0, 0, 0, 0])
    assert (x[:, :4].sum(axis=1) == 50).all() and not x[:, 2].any()
    for column, law in {
        0: stats.binom(50, 0.2),
        1: stats.binom(50, 0.5),
        3: stats.binom(50, 0.3),
        4: stats.beta(0.3, 2),
    }.items():
        assert_follows(x[:, column], law)
    assert_follows(x[:, 6] - x[:, 7], stats.norm(-1, 3**0.5))


def test_draws_are_independent_of_each_other_of_v_and_of_other_steps_and_paths():
    model = ss.Model(ss.Discrete(lambda rng: np.append(rng.random(3), 0)), v=[0, 0, 0, 1], x0=np.zeros(4))
    x = ss.simulate(model, [0, 1, 2], COUNT, seed=0).x[:, 1:].reshape(COUNT // 2, -1)
    ranks = stats.rankdata(x, axis=0) / len(x) - 0.5
    correlations = np.corrcoef(np.hstack([ranks, ranks**2]).T) - np.eye(32)
    assert np.abs(correlations).max() < 4.5 / len(x) ** 0.5


def test_a_function_that_cannot_be_traced_gets_a_seeded_generator():
    model = ss.Model(ss.Discrete(lambda x, rng: rng.binomial(x, 0.5) + rng.hypergeometric(5, 5, 3)), x0=[10])
    assert "it uses rng.hypergeometric" in repr(model)
    first, again = (ss.simulate(model, [0, 1], 4000, seed=1).x for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert first[:, 1].mean() == pytest.approx(6.5, abs=0.12)


def test_only_some_parts_may_draw():
    with pytest.raises(ss.ModelError, match="Random numbers are for a Discrete g"):
        ss.Model(lambda x, rng: rng.normal(x), x0=0)


def test_a_density_s_sample_compiles_and_does_not_depend_on_the_chunks():
    w = ss.Density(lambda y, hx: stats.poisson.logpmf(y[0], hx[0]), sample=lambda hx, rng: rng.poisson(hx))
    model = ss.Model(h=lambda x: x, w=w, x0=4.0)
    y = ss.simulate(model, np.arange(200_000), seed=0).y
    assert_follows(y[:, 0], stats.poisson(4))
    simulator = ss.Simulator(model, seed=0)
    np.testing.assert_array_equal(
        np.vstack([simulator.advance(t).y for t in np.split(np.arange(600), [1, 7, 300])]), y[:600]
    )


def test_a_density_that_fails_on_a_partly_missing_sample_says_so():
    w = ss.Density(lambda y, hx: stats.poisson.logpmf(y, hx).sum())
    with pytest.raises(ss.NumericalError, match="Some of that sample is missing"):
        ss.filter(ss.Model(h=lambda x: x, w=w, x0=[4, 8]), [0, 1], [[4, 8], [5, np.nan]], ss.KushnerStratonovich())


def test_a_step_cannot_be_a_duration():
    with pytest.raises(ss.ModelError, match="unit of time"):
        ss.Discrete(lambda x: x, dt=np.timedelta64(1, "W"))
