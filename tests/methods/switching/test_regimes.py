import itertools
import pickle

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy.linalg import expm
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, sem

import statespeech as ss

CHAIN, START = np.array([[0.9, 0.08, 0.02], [0.1, 0.8, 0.1], [0.0, 0.3, 0.7]]), np.array([0.5, 0.2, 0.3])
LEVELS = [{"mean": -1.0, "std": 0.6}, {"mean": 0.5, "std": 0.4}, {"mean": 2.0, "std": 1.0}]
HMM = ss.Model(0, lambda p: p.mean, 0, ss.PerSample(lambda p: p.std), 0, regimes=ss.Regimes(LEVELS, CHAIN, start=START))

FLIPS = np.array([[0.8, 0.2], [0.3, 0.7]])
MODES = [{"a": 0.9, "b": 0.5, "v": 0.3, "w": 0.4}, {"a": 0.5, "b": -0.6, "v": 0.6, "w": 0.25}]
SWITCHING = ss.Model(
    g=ss.Discrete(lambda x, p: np.array([0.7 * x[0] + 0.6 * x[1], p.a * x[1] + p.b])),
    h=lambda x: x[:1],
    v=lambda p: np.array([0.1, p.v]),
    w=ss.PerSample(lambda p: p.w),
    x0=ss.Gaussian([0.0, 0.0], std=0.5),
    regimes=ss.Regimes(MODES, FLIPS),
)
METHODS = [ss.GaussianSum(), ss.KushnerStratonovich(300), ss.Zakai(300, "prior")]


def enumerate_histories(y):
    """Every history, its log joint density with y, and the states' law under it, from one dense Gaussian."""
    length, seen = len(y), ~np.isnan(y)
    histories, logs, means, variances = np.array(list(itertools.product((0, 1), repeat=length))), [], [], []
    for history in histories:
        mean, factor = np.zeros((length, 2)), np.zeros((length, 2, 2 * length))
        factor[0, :, :2] = 0.5 * np.eye(2)
        for k, mode in enumerate((MODES[regime] for regime in history[1:]), 1):
            flow = np.array([[0.7, 0.6], [0, mode["a"]]])
            mean[k], factor[k] = flow @ mean[k - 1] + [0, mode["b"]], flow @ factor[k - 1]
            factor[k, :, 2 * k : 2 * k + 2] = np.diag([0.1, mode["v"]])
        observed, noise = factor[seen, 0], np.array([MODES[regime]["w"] for regime in history[seen]])
        cov, cross = observed @ observed.T + np.diag(noise**2), factor @ observed.T
        prior = np.log(0.5) + np.log(FLIPS[history[:-1], history[1:]]).sum()
        logs.append(prior + multivariate_normal(mean[seen, 0], cov).logpdf(y[seen]))
        means.append(mean + cross @ np.linalg.solve(cov, y[seen] - mean[seen, 0]))
        variances.append((factor**2).sum(axis=2) - (cross @ np.linalg.inv(cov) * cross).sum(axis=2))
    weights, means = np.exp(logs - logsumexp(logs)), np.array(means)
    mean = np.tensordot(weights, means, 1)
    std = np.sqrt(np.tensordot(weights, variances + (means - mean) ** 2, 1))
    return logsumexp(logs), weights @ histories, histories[np.argmax(logs)], mean, std


@pytest.fixture(scope="module")
def short():
    y = ss.simulate(SWITCHING, np.arange(8), seed=5).y[:, 0]
    y[3] = np.nan
    return y, [enumerate_histories(y[:end]) for end in range(1, 9)]


@pytest.mark.parametrize(
    ("method", "error", "state_error"),
    [
        (ss.GaussianSum(128, histories=400), 1e-10, 1e-3),
        (ss.GaussianSum(), 0.03, 0.01),
        (ss.KushnerStratonovich(40_000), 0.03, 0.03),
        (ss.Zakai(40_000, "prior"), 0.03, 0.03),
    ],
)
def test_a_short_switching_linear_model_agrees_with_enumeration(method, error, state_error, short):
    y, exact = short
    filtered, smoothed = (verb(SWITCHING, np.arange(8), y, method, seed=0) for verb in (ss.filter, ss.smooth))
    for k, (log_likelihood, second, _, mean, std) in enumerate(exact):
        assert filtered.log_likelihoods[: k + 1].sum() == pytest.approx(log_likelihood, abs=error)
        assert filtered.regime_probabilities[k, 1] == pytest.approx(second[k], abs=error)
        np.testing.assert_allclose([filtered.mean[k], filtered.std[k]], [mean[k], std[k]], atol=error)
    np.testing.assert_allclose(smoothed.regime_probabilities[:, 1], second, atol=error)
    np.testing.assert_array_equal(smoothed.best_regimes, exact[-1][2])
    np.testing.assert_allclose([smoothed.mean, smoothed.std], [mean, std], atol=state_error)
    np.testing.assert_allclose(np.diagonal(smoothed.cov, axis1=1, axis2=2), smoothed.std**2)


@pytest.mark.parametrize(
    ("method", "error"), [(ss.GaussianSum(1), 1e-10), (ss.EKF(), 1e-10), (ss.KushnerStratonovich(5000), 0.05)]
)
def test_a_plain_hmm_agrees_with_hmmlearn(method, error):
    t, peer = np.arange(200), GaussianHMM(3, init_params="")
    y = ss.simulate(HMM, t, seed=1).y
    peer.startprob_, peer.transmat_ = START, CHAIN
    peer.means_, peer.covars_ = np.array([[[level["mean"]], [level["std"] ** 2]] for level in LEVELS]).swapaxes(0, 1)
    filtered, smoothed = ss.filter(HMM, t, y, method, seed=0), ss.smooth(HMM, t, y, method, seed=0)
    assert filtered.log_likelihood == pytest.approx(peer.score(y), rel=1e-10)
    np.testing.assert_allclose(filtered.regime_probabilities[50], peer.predict_proba(y[:51])[-1], atol=1e-10)
    np.testing.assert_allclose(smoothed.regime_probabilities, peer.predict_proba(y), atol=error)
    assert (smoothed.best_regimes != peer.predict(y)).mean() <= error / 5


def test_regimes_that_are_alike_give_the_plain_smoother():
    pendulum = ss.Model(lambda x: np.array([x[1], -np.sin(x[0])]), [[1, 0]], [0, 0.3], 0.1, ss.Gaussian([1, 0], 0.2))
    t = np.arange(50) * 0.2
    y, twice = ss.simulate(pendulum, t, seed=0).y, pendulum.replace(regimes=ss.Regimes([{}, {}], FLIPS))
    plain, found = (ss.smooth(model, t, y, ss.EKF(), step=0.05) for model in (pendulum, twice))
    for name in ("mean", "cov", "innovations", "log_likelihoods"):
        np.testing.assert_allclose(getattr(found, name), getattr(plain, name), atol=1e-11)


def test_simulated_paths_have_the_chains_law_and_each_regimes_dynamics():
    paths = ss.simulate(SWITCHING, np.arange(30), 2000, seed=0)
    before, after = paths.regimes[:, :-1], paths.regimes[:, 1:]
    for regime, mode in enumerate(MODES):
        assert after[before == regime].mean() == pytest.approx(FLIPS[regime, 1], abs=0.012)
        shocks = (paths.x[:, 1:, 1] - mode["a"] * paths.x[:, :-1, 1] - mode["b"])[after == regime] / mode["v"]
        noises = (paths.y[..., 0] - paths.x[..., 0])[paths.regimes == regime] / mode["w"]
        for draws in (shocks, noises):
            assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.025)


def test_rates_give_the_chain_of_continuous_time_at_uneven_times():
    model, t = HMM.replace(regimes=ss.Regimes(LEVELS[:2], rates=[[0, 2], [1, 0]], start=[1, 0])), [3, 3.1, 3.5, 3.6]
    expected = [expm(np.array([[-2, 2], [1, -1]]) * (time - 3))[0] for time in t]
    np.testing.assert_allclose(ss.filter(model, t, [np.nan] * 4, ss.GaussianSum()).regime_probabilities, expected)
    np.testing.assert_allclose(
        ss.simulate(model, t, 10_000, seed=0).regimes.mean(axis=0), np.array(expected)[:, 1], 0.1
    )


@pytest.mark.parametrize("method", METHODS)
def test_evidence_forces_an_alignment_however_unlikely(method):
    onward = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]
    model = HMM.replace(regimes=ss.Regimes(LEVELS, onward, start=[1, 0, 0], evidence=lambda u: np.where(u, -np.inf, 0)))
    forbidden = np.zeros((10, 3))
    forbidden[-1, 1:] = 1
    y = np.full(10, 20.0)
    assert not ss.smooth(model, np.arange(10), y, method, inputs=forbidden, seed=0).best_regimes.any()
    forbidden[4] = 1
    with pytest.raises(ss.NumericalError, match=r"t = 4 .* every regime"):
        ss.filter(model, np.arange(10), y, method, inputs=forbidden)


def test_a_density_may_rule_out_one_regime():
    uniform = ss.Density(lambda y, hx: np.where(abs(y[0] - hx[0]) < 1, np.log(0.5), -np.inf))
    result = ss.filter(HMM.replace(w=uniform), [0, 1, 2], [-1.5, 0.4, 2.5], ss.Zakai(20))
    np.testing.assert_allclose(result.regime_probabilities, np.eye(3))


@pytest.mark.parametrize("method", METHODS)
def test_a_stream_with_regimes_gives_the_batch_result(method):
    t = np.arange(40.0)
    truth, plant = ss.simulate(SWITCHING, t, seed=3), ss.Simulator(SWITCHING, seed=3)
    whole, online = ss.filter(SWITCHING, t, truth.y, method, seed=1), ss.Online(SWITCHING, method, seed=1)
    for k in range(40):
        if k == 20:
            plant, online = pickle.loads(pickle.dumps((plant, online)))
            online.forecast(50)
        estimate = online.update(t[k], plant.advance(t[k]).y)
        np.testing.assert_array_equal(estimate.regime_probabilities, whole.regime_probabilities[k])
        np.testing.assert_array_equal(estimate.mean, whole.mean[k])


def test_threads_do_not_change_the_particles(monkeypatch, short):
    means = []
    for threads in "12":
        monkeypatch.setenv("STATESPEECH_THREADS", threads)
        means.append(ss.filter(SWITCHING, np.arange(8), 5 * short[0], ss.Zakai(12_000), seed=0).mean)
    np.testing.assert_array_equal(*means)


@pytest.mark.parametrize(
    ("regimes", "message"),
    [
        ({"transition": CHAIN.T}, "each row .* sum to 1"),
        ({"transition": FLIPS}, r"must be \(3, 3\)"),
        ({"rates": -CHAIN}, "negative"),
        ({"transition": CHAIN, "start": [1, 1, 1]}, "start must sum to 1"),
        ({}, "either transition"),
    ],
)
def test_a_bad_chain_is_refused(regimes, message):
    with pytest.raises(ss.ModelError, match=message):
        HMM.replace(regimes=ss.Regimes(LEVELS, **regimes))


def test_a_method_that_cannot_switch_says_so():
    with pytest.raises(ss.ModelError, match="cannot follow regimes"):
        ss.smooth(HMM, [0, 1], [0, 0], ss.AnalysisBySynthesis())


def biased_sensor(slow, seed):
    regimes = ss.Regimes([{"a": -1.0}, {"a": 1.0}], [[0.97, 0.03], [0.03, 0.97]])
    g, h = lambda x, p: np.array([3 * (p.a - x[0]), 0]), lambda x: x[:1] + x[1:]
    model = ss.Model(g, h, [0.5, slow], ss.PerSample(0.3), ss.Gaussian([0, 0], std=1), regimes=regimes)
    return model, ss.simulate(model, np.arange(600) * 0.05, seed=seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_constant_that_collapses_while_the_regimes_switch_is_refused_and_liu_west_keeps_it(seed):
    model, truth = biased_sensor(0.0, seed)
    with pytest.raises(ss.NumericalError, match=r"collapsed.*LiuWest"):
        ss.filter(model, truth.t, truth.y, ss.Zakai(300), seed=seed)
    near, post = (ss.filter(model, truth.t, truth.y, m, seed=seed) for m in (ss.GaussianSum(), ss.LiuWest(3000)))
    assert 0.6 < post.std[-1, 1] / near.std[-1, 1] < 2.5
    assert abs(post.mean[-1, 1] - truth.x[-1, 1]) < 3.5 * post.std[-1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_component_that_collapses_while_the_regimes_switch_is_reported(seed):
    model, truth = biased_sensor(1e-4, seed)
    assert "state 1" in ss.filter(model, truth.t, truth.y, ss.Zakai(300), seed=seed).misfits[-1]


@pytest.mark.parametrize("method", [ss.KushnerStratonovich(10), ss.Zakai(10, "prior")], ids=str)
def test_the_likelihood_is_unbiased_with_few_particles(method, short):
    y, exact = short
    runs = [ss.filter(SWITCHING, np.arange(8), y, method, seed=seed) for seed in range(1500)]
    ratios = np.exp([run.log_likelihood - exact[-1][0] for run in runs])
    assert abs(ratios.mean() - 1) < 4 * sem(ratios) < 0.15


def test_the_smoother_counts_a_rare_mode_whatever_the_seed():
    regimes = ss.Regimes([{"v": 0.01}, {"v": 5.0}], [[0.99, 0.01], [0.99, 0.01]])
    model = ss.Model(ss.Discrete(lambda x: x), [[1]], lambda p: p.v, ss.PerSample(0.1), 0, regimes=regimes)
    # Two jumps that cancel, unseen in the gap, have a chance of under 1e-4 but lie 500 deviations out.
    histories = np.array(list(itertools.product((0, 1), repeat=6)))
    steps, chances = np.where(histories, 25, 1e-4), np.where(histories, 0.01, 0.99).prod(axis=1)
    before, whole = steps[:, :3].sum(axis=1), steps.sum(axis=1) + 0.01
    variance = np.average(before - before**2 / whole, weights=chances / np.sqrt(whole))
    for seed in range(4):
        post = ss.smooth(model, np.arange(7), [0] + [np.nan] * 5 + [0], ss.GaussianSum(), seed=seed)
        assert post.std[3, 0] == pytest.approx(np.sqrt(variance), rel=0.1)


@pytest.mark.parametrize("v", [0.005, 0])
def test_one_change_of_drift_is_placed_as_a_sum_over_its_times_places_it(v):
    t, starts, chance = np.arange(200), np.arange(1, 201), 0.01
    regimes = ss.Regimes([{"drift": 0.0}, {"drift": 0.03}], [[1 - chance, chance], [0, 1]], start=[1, 0])
    model = ss.Model(ss.Discrete(lambda x, p: x + p.drift), [[1]], v, ss.PerSample(0.5), ss.Gaussian(0, 1), {}, regimes)
    has_changed, precision = t >= starts[:, None], np.linalg.inv(1 + v**2 * np.minimum.outer(t, t) + np.eye(200) / 4)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = np.cumsum(0.03 * (t >= 100) + v * rng.normal(size=200)) + 0.5 * rng.normal(size=200)
        misses = y - 0.03 * has_changed.cumsum(axis=1)
        logs = (starts - 1) * np.log1p(-chance) + np.log(chance) * (starts < 200)
        logs -= (misses @ precision * misses).sum(axis=1) / 2
        exact = np.exp(logs - logsumexp(logs)) @ has_changed
        assert np.abs(ss.smooth(model, t, y, ss.GaussianSum()).regime_probabilities[:, 1] - exact).max() < 0.1
