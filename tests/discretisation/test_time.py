"""What happens between samples: switches in time, and the control of the sub-steps' error."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, special, stats

import statespeech as ss
from tests.interrupts import interrupted_after

T = np.arange(12.0)
DOSES, RAIN = np.arange(14) * 0.77 + 0.1, np.random.default_rng(0).exponential(size=40)
EDGES = [*DOSES, *DOSES + 0.01]


def infusions(t):
    for start in DOSES:
        if start <= t < start + 0.01:
            return 50.0
    return 0.0


FORCES = {
    "more infusions than a trace has branches": (lambda t: sum(50 for d in DOSES if d <= t < d + 0.01), EDGES),
    "infusions that are looked up": (infusions, EDGES),
    "a table indexed by time": (lambda t: RAIN[int(3 * t)], np.arange(34) / 3),
    "a dose": (lambda t: 40.0 * ((t > 8.1) & (t < 8.35)), [8.1, 8.35]),
    "a brief dose": (lambda t: 1e6 if abs(t - 8.3) < 1e-6 else 0.0, [8.3 - 1e-6, 8.3 + 1e-6]),
    "a step at a sample": (lambda t: 1.0 * (t >= 8), []),
    "a wave that starts late": (lambda t: (t > 5) * np.sin(2 * np.pi * t) ** 2, []),
    "regular doses": (lambda t: 50.0 * (t % 1.7 < 0.02), [1.7 * k + end for k in range(7) for end in (0, 0.02)]),
    "the crests of a wave": (lambda t: 9.0 * (np.sin(t) > 0.9999), np.arccos(0.9999) * np.array([-1, 1, -1, 1])),
    "a smooth pulse": (lambda t: 99 * np.exp(-(((t - 8.3) / 0.01) ** 2)), [8.2, 8.3, 8.4]),
    "a periodic bump": (lambda t: np.exp(20 * (np.cos(t - 1) - 1)), [1, 1 + 2 * np.pi]),
    "a periodic spike": (lambda t: 9 * ((1 + np.cos(t - 1.3)) / 2) ** 2000, [1.2, 1.3, 1.4, 7.5, 7.6, 7.7]),
    "windows added as truths": (lambda t: 50 * ((2.31 < t < 2.33) + (7.31 < t < 7.33)), [2.31, 2.33, 7.31, 7.33]),
    "a ramp in a table": (lambda t: np.interp(t, [8.1, 8.15, 8.2], [0, 40, 0]), [8.1, 8.15, 8.2]),
}
FORCES["the crests of a wave"][1][:] += np.pi * np.array([0.5, 0.5, 2.5, 2.5])


def model(g, v=0.05, x0=0.0):
    return ss.Model(g, lambda x: x, v, ss.PerSample(0.1), x0)


def response(force, corners):
    edges = np.union1d(T, corners)
    return sum(integrate.quad(lambda t: force(t) * np.exp(0.1 * (t - 11)), *ends)[0] for ends in pairwise(edges))


@pytest.mark.parametrize("name", FORCES)
def test_forcing_between_samples_is_felt_by_every_method(name):
    force, corners = FORCES[name]
    forced, exact = model(lambda x, t: -0.1 * x + force(t)), response(force, corners)
    runs = [(forced, method) for method in (ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Grid())]
    # In Python each particle costs a call, so there are fewer, with less noise to keep the same Monte Carlo error.
    count = 1000 if "called in Python" in repr(forced) else 20_000
    sampled = forced.replace(v=0.05 * np.sqrt(count / 20_000))
    runs += [(sampled, ss.Zakai(count)), (sampled, ss.Ensemble(count))]
    ends = [ss.forward(one, T, method, seed=0).mean[-1, 0] for one, method in runs]
    ends.append(ss.simulate(forced.replace(v=0), T).x[-1, 0])
    assert ends == pytest.approx([exact] * 7, rel=2e-3, abs=3e-3)


@pytest.mark.parametrize(
    ("g", "error"),
    [
        (lambda x, t: -0.1 * special.j1(0 * x) - 0.1 * x + (1e3 if 8.1 < t < 8.11 else 0), 1e-3),
        (lambda x, t: -0.1 * x + [0, 40][8.1 < float(t) < 8.35], 0.05),
    ],
)
def test_a_dose_is_felt_in_a_drift_that_is_called_in_python(g, error):
    dosed = model(g)
    assert "g: called in Python" in repr(dosed)
    exact = response(lambda t: g(np.zeros(1), t)[0], [8.1, 8.11, 8.35])
    assert ss.forward(dosed, T, ss.EKF()).mean[-1, 0] == pytest.approx(exact, rel=error)


def test_a_dose_may_take_its_time_from_the_inputs():
    dosed = model(lambda t, u: 100.0 * ((u[0] < t) & (t < u[0] + 0.01)), v=0)
    np.testing.assert_allclose(ss.simulate(dosed, T, inputs=T + 0.37).x[:, 0], T, atol=1e-9)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Zakai(100_000)], ids=repr)
def test_a_burst_of_noise_between_samples_adds_its_variance(method):
    burst = model(0, v=lambda t: 0.1 + 9.9 * ((t > 8.1) & (t < 8.12)))
    assert ss.forward(burst, T, method, seed=0).cov[-1, 0, 0] == pytest.approx(0.1098 + 2, rel=0.015)


@pytest.mark.parametrize(("sigma", "times"), [(0.2, 2), (0.2, 5), (0.8, 2)])
@pytest.mark.parametrize(
    "form",
    [lambda x: x, lambda x: (np.ones((20, 1)) @ x)[:1], lambda x: (np.ones((20, 1)) @ x)[None, :5] / 5**0.5],
    ids=["Milstein", "by differences", "without"],
)
def test_geometric_brownian_motion_has_the_right_tails(sigma, times, form):
    growth = model(lambda x: 0.05 * x, lambda x: sigma * form(x), 100.0)
    price = ss.simulate(growth, np.linspace(0, 1, times), paths=400_000, seed=0, observe=False).x[:, -1, 0]
    z = (np.log(price / 100) - 0.05 + sigma**2 / 2) / sigma
    assert [(z < -2).mean(), (z > 2).mean()] == pytest.approx([stats.norm.sf(2)] * 2, rel=0.04)


def test_a_square_root_diffusion_has_its_noncentral_chi_squared_law():
    rate = model(lambda x: 2 * (0.05 - x), lambda x: 0.3 * np.sqrt(np.maximum(x, 0)), 0.05)
    x = ss.simulate(rate, [0, 1], paths=400_000, seed=0, observe=False).x[:, -1, 0]
    scale = 0.09 * -np.expm1(-2) / 8
    exact = stats.ncx2(0.4 / 0.09, 0.05 * np.exp(-2) / scale, scale=scale)
    assert [(x < exact.ppf(0.02)).mean(), (x > exact.ppf(0.98)).mean()] == pytest.approx([0.02] * 2, rel=0.05)


@pytest.mark.parametrize("rate", [5, 7, 50])  # the last two meet a sub-step of exactly 1 / rate
@pytest.mark.parametrize("size", [1, 2])  # the second state has no noise
def test_the_error_is_within_the_tolerance_and_not_far_within(rate, size):
    v, t = np.eye(size)[0] * (2 * rate) ** 0.5, np.arange(30.0)
    nearly_linear = model(lambda x: -rate * x + 1e-9 * x**3, v, np.zeros(size))
    for tolerance in 0.1, 0.01, 1e-3, 1e-5:
        error = np.abs(ss.forward(nearly_linear, t, ss.EKF(), tolerance=tolerance).cov[5:, 0, 0] - 1).max()
        assert error < tolerance and (size == 2 or error > tolerance / 20)


@pytest.mark.parametrize("options", [{"tolerance": 0}, {"tolerance": 2}, {"tolerance": 0.1, "step": 0.1}])
def test_a_tolerance_that_means_nothing_is_refused(options):
    with pytest.raises(ss.ModelError, match="tolerance must"):
        ss.simulate(model(np.sin), T, **options)


def test_a_rejected_path_keeps_its_noise():
    # The second state is the Brownian motion itself. The first turns stiff without warning in the last interval.
    def g(x, u):
        return np.array([-u[0] * np.sinh(x[0]), 0])

    pair = ss.Model(g, lambda x: x, [[1e-2], [1]], ss.PerSample(1), [0, 0])
    calm, stiff = (ss.simulate(pair, [0, 1, 2], 20_000, inputs=[1, u, 0], seed=0).x[:, 2] for u in (1, 300))
    np.testing.assert_allclose(stiff[:, 1], calm[:, 1], atol=1e-9)
    assert stiff[:, 0].var() == pytest.approx(1e-4 / 600, rel=0.03)


@pytest.mark.parametrize(
    "run",
    [
        lambda m, t, step: ss.simulate(m, t, step=step),
        lambda m, t, step: ss.simulate(m, t, paths=5000, step=step),
        *(
            lambda m, t, step, method=method: ss.forward(m, t, method, step=step)
            for method in (ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis(), ss.Zakai(40_000), ss.Ensemble(), ss.Grid())
        ),
    ],
)
def test_an_interrupt_stops_one_interval_that_would_take_hours(run):
    well = model(lambda x: x - x**3, v=1.0, x0=ss.Gaussian(0, 1))
    expected = run(well, [0, 0.1], 0.01)  # compiles
    with interrupted_after(0.2):
        run(well, [0, 9e9], 0.01)
    assert type(run(well, [0, 0.1], 0.01)) is type(expected)


def test_a_periodic_bump_counts_in_full_between_sparse_samples():
    bumps = model(lambda x, t: np.exp(2000 * (np.cos(t - 1) - 1)), v=0)
    assert ss.simulate(bumps, [0, 24]).x[1, 0] == pytest.approx(4 * 2 * np.pi * special.i0e(2000), rel=1e-3)


@pytest.mark.parametrize("window", [lambda x, t: x[0] < t < x[0] + 0.1, lambda x, t: abs(t - x[0]) < 0.05])
def test_a_dose_at_a_time_that_the_state_holds_asks_for_a_step(window):
    late = model(lambda x, t: np.array([0, 10 * window(x, t)]), v=0, x0=[7.3, 0])
    with pytest.raises(ss.ModelError, match="pass a step="):
        ss.simulate(late, [0, 12])
    assert ss.simulate(late, [0, 12], step=1e-4).x[1, 1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF(), ss.Zakai(10_000)])
@pytest.mark.parametrize("swing", [1e3, 1e5])
def test_sub_steps_stay_within_the_spread_of_a_motion_that_dwarfs_it(swing, method):
    linear = ss.Model([[0, 1], [-9, -0.3]], [[1, 0]], [0, 0.3], ss.PerSample(0.01), ss.Gaussian([swing, 0], [1, 2]))
    stepped = linear.replace(g=lambda x: np.array([x[1], -9 * x[0] - 0.3 * x[1] + 1e-14 * np.sin(x[0])]))
    truth = ss.simulate(linear, np.arange(40) * 0.7, seed=0)
    exact, post = ss.filter(linear, truth.t, truth.y, ss.EKF()), ss.filter(stepped, truth.t, truth.y, method, seed=0)
    assert np.abs((post.mean - exact.mean) / exact.std).max() < (0.03 if post.ess is None else 0.1)


def test_a_noiseless_simulation_is_far_more_exact_than_its_samples():
    """A circular orbit, ten times round, seen to a millionth of its radius. Each start gives its own ellipse."""

    def gravity(x):
        return np.concatenate([x[2:], -x[:2] / (x[0] ** 2 + x[1] ** 2) ** 1.5])

    orbit = ss.Model(gravity, lambda x: x[:2], 0, ss.PerSample(1e-6), ss.Gaussian([1, 0, 0, 1], 1e-5))
    truth = ss.simulate(orbit, np.arange(100) * 0.63, seed=0)
    exact = integrate.solve_ivp(lambda _, x: gravity(x), (0, 63), truth.x[0], "DOP853", truth.t, rtol=1e-12, atol=1e-12)
    assert np.abs(truth.x - exact.y.T).max() < 1e-6


def test_no_interrupt_is_swallowed_by_a_drift_that_is_called_in_python():
    called = model(lambda x: np.array([-float(x[0])]))
    ss.simulate(called, [0, 1], step=0.1)  # compiles
    for _ in range(30):
        with interrupted_after(0.01):
            ss.simulate(called, [0, 1], step=1e-6)
