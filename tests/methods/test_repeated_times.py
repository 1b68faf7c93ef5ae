"""Samples that share a time observe one state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statespeech as ss
from tests.linear_models import rms
from tests.references import dense_posterior, discretise

T = np.array([3.0, 3, 3.5, 4, 4, 4, 4.5, 5, 5, 5.5, 6, 6])
Y = np.array([0.9, 1.3, 0.2, -0.5, np.nan, -0.1, np.nan, np.nan, 0.8, 0.4, -0.3, 0.1])[:, None]
IS_REPEAT = np.r_[False, np.diff(T) == 0]
ONE, NOTHING = np.eye(1), (np.eye(1), np.zeros(1), np.zeros((1, 1)))
DECAY = ss.Model(-ONE, ONE, 1.0, ss.PerSample(0.3), ss.Gaussian(1.0, 0.5))
EULER = 0.75**2 * ONE, np.zeros(1), 0.25 * (1 + 0.75**2) * ONE
CASES = {  # a model, its options, and its transition over half a unit of time
    "exact": (DECAY, {}, discretise(-ONE, ONE, 0.5)),
    "adaptive": (DECAY.replace(g=lambda x: -x + 1e-12 * np.sin(x)), {}, discretise(-ONE, ONE, 0.5)),
    "euler": (DECAY, {"step": 0.25}, EULER),
    "discrete": (DECAY.replace(g=ss.Discrete(0.5 * ONE), w=0.3 * 0.5**0.5), {}, (0.5 * ONE, np.zeros(1), ONE)),
}
METHODS = [
    (ss.EKF(), 0.01),
    (ss.UKF(), 0.01),
    (ss.Grid(), 0.02),
    (ss.AnalysisBySynthesis(), 0.01),
    (ss.Ensemble(5000), 0.07),
    (ss.KushnerStratonovich(5000), 0.07),
    (ss.Zakai(5000, "prior"), 0.07),
]


def exact(step, t=T, y=Y):
    return dense_posterior([step if span else NOTHING for span in np.diff(t)], ONE, 0.09 * ONE, [1.0], 0.25 * ONE, y)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("method", "error"), METHODS, ids=repr)
def test_every_method_agrees_with_the_joint_gaussian(case, method, error):
    model, options, step = CASES[case]
    answer = exact(step)
    verbs = [(ss.filter, *answer[:2])] * (not isinstance(method, ss.AnalysisBySynthesis))
    verbs += [(ss.smooth, *answer[2:4])] * (not isinstance(method, ss.Ensemble))
    for verb, mean, cov in verbs:
        found, std = verb(model, T, Y, method, seed=0, **options), np.sqrt(cov[:, 0])
        assert rms((found.mean - mean) / std) < error
        assert rms(found.std / std - 1) < error
        assert found.log_likelihood == pytest.approx(answer.log_likelihood, abs=3 * error)


@pytest.mark.parametrize("case", CASES)
def test_a_path_stands_still_and_its_samples_differ(case):
    model, options, _ = CASES[case]
    posterior = ss.smooth(model, T, Y, ss.Zakai(200), seed=0, **options)
    for paths in 1, 200:
        drawn = ss.simulate(model, T, paths, seed=0, **options)
        for x in drawn.x, posterior.sample(paths, seed=0):
            assert_array_equal(np.diff(x[..., 0]) == 0, np.tile(IS_REPEAT[1:], (paths, 1)))
        assert np.diff(drawn.y[..., 0]).all()


def test_the_steady_state_is_left_for_a_repeat():
    t = np.sort(np.r_[np.arange(70), 33, 34, 34, 69]) / 2
    y = np.sin(np.arange(len(t)))[:, None]
    answer = exact(CASES["exact"][2], t, y)
    found = ss.filter(DECAY, t, y, ss.EKF())
    assert_allclose(found.mean, answer.filtered_mean, atol=1e-10)
    assert found.log_likelihood == pytest.approx(answer.log_likelihood)


@pytest.mark.parametrize("method", [ss.EKF(), ss.Zakai(300)], ids=repr)
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_stream_gives_the_batch_result_and_counts_its_steps(method, origin):
    model, t = CASES["discrete"][0].replace(w=ss.PerSample(0.3)), origin + T / 5
    online, whole = ss.Online(model, method, seed=0), ss.filter(model, t, Y, method, seed=0)
    assert_array_equal([online.update(*sample).mean for sample in zip(t, Y)], whole.mean)
    later = t[-1] + np.array([0, 0.3, 0.3])
    assert_array_equal(online.forecast(later).mean, whole.forecast(later).mean)
    assert_allclose(
        whole.forecast(later).mean, whole.mean[-1] * [[1], [1 / 8], [1 / 8]], atol=0.2 * (method != ss.EKF())
    )


@pytest.mark.parametrize(("method", "error"), [(ss.EKF(), 1e-9), (ss.Zakai(5000), 0.05)], ids=repr)
def test_a_lagged_stream_smooths(method, error):
    online = ss.Online(DECAY, method, lag=4, seed=0)
    online.update(T, Y)
    assert_allclose(online.pending().mean, exact(CASES["exact"][2]).smoothed_mean[-4:], atol=error)


def test_a_user_s_method_and_proposal_are_not_asked_to_cross_a_repeat():
    spans = []

    class Still(ss.Method):
        def initialise(self, start, rng):
            return start.mean, start.cov

        def predict(self, law, step):
            spans.append(step.dt)
            return law

        def update(self, law, step):
            return law, 0.0

        def moments(self, law):
            return law

    class Blind(ss.Proposal):
        def propose(self, x, step):
            spans.append(step.dt)
            return step.propagate(x), np.zeros(len(x))

    ss.filter(DECAY, T, Y, Still())
    found = ss.smooth(DECAY, T, Y, ss.Zakai(5000, Blind()), seed=0)
    assert set(spans) == {0.5}
    assert_allclose(found.mean, exact(CASES["exact"][2]).smoothed_mean, atol=0.05)


def test_accumulators_and_events_are_not_repeated():
    model = ss.Model([1.0, 0.0], x0=[0, 0], accumulate=[0], events=[ss.Event([4], lambda x: x + np.array([0, 1]))])
    expected = np.column_stack([0.5 * (T > 3), T > 4])
    assert_allclose(ss.simulate(model, T).x, expected, atol=1e-12)
    assert_allclose(ss.forward(model, T, ss.EKF()).mean, expected, atol=1e-12)


@pytest.mark.parametrize("chain", [{"transition": [[0.6, 0.4], [0.3, 0.7]]}, {"rates": [[0, 1], [2, 0]]}])
def test_samples_at_one_time_share_a_regime_as_channels_would(chain):
    regimes = ss.Regimes([{"push": -1.0}, {"push": 2.0}], **chain)
    model = DECAY.replace(g=lambda x, p: p.push - x, regimes=regimes)
    assert not np.diff(ss.simulate(model, T, 50, seed=0).regimes)[:, IS_REPEAT[1:]].any()
    times, last = np.unique(T), np.r_[~IS_REPEAT[1:], True]
    wide = np.array([np.r_[Y[time == T, 0], np.nan, np.nan][:3] for time in times])
    for verb in ss.filter, ss.smooth:
        expected = verb(model.replace(h=np.ones((3, 1))), times, wide, ss.GaussianSum(64, histories=128))
        for method, error in (ss.GaussianSum(64, histories=128), 1e-6), (ss.Zakai(4000), 0.05):
            found = verb(model, T, Y, method, seed=0)
            assert_allclose(found.regime_probabilities[last], expected.regime_probabilities, atol=error)
            assert_allclose(found.mean[last], expected.mean, atol=error)
            assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=3 * error)


def test_fit_finds_the_noise_from_replicates():
    model = DECAY.replace(v=1e3, w=ss.PerSample(lambda p: p.noise), x0=ss.Gaussian(0, 1e3), params={"noise": 1.0})
    t = np.repeat(np.arange(20.0), 3)
    y = ss.simulate(model, t, seed=0).y
    within = np.sqrt(y.reshape(20, 3).var(axis=1, ddof=1).mean())
    assert ss.fit(model, t, y, free="noise").params["noise"] == pytest.approx(within, rel=1e-3)
