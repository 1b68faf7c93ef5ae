import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import fields

import numpy as np
import pytest

import statespeech as ss

PENDULUM = ss.Model(
    g=lambda x, u: np.array([x[1], -9.81 * np.sin(x[0]) - 0.3 * x[1] + u[0]]),
    h=lambda x: np.array([np.sin(x[0]), x[1]]),
    v=[0.0, 0.5],
    w=0.01,
    x0=ss.Gaussian([1.0, 0.0], std=0.2),
)
WALK = ss.Model(g=0.0, h=[[1.0]], v=1.0, w=ss.PerSample(0.7), x0=ss.Gaussian(0.0, std=1.0))
METHODS = [ss.EKF(), ss.EKF(iterations=3), ss.KushnerStratonovich(600), ss.Zakai(600, "prior"), ss.UKF()]
T = 3 + 0.1 * np.arange(60)
INPUTS = np.cos(T)[:, None]


@pytest.fixture(scope="module")
def y():
    y = ss.simulate(PENDULUM, T, inputs=INPUTS, frame=0.1, seed=0).y
    y[7], y[20, 1], y[30:36] = np.nan, np.nan, np.nan
    return y


def stream(method, **options):
    return ss.Online(PENDULUM, method, frame=0.1, seed=1, **options)


def batch(verb, method, y, end=None):
    return verb(PENDULUM, T[:end], y[:end], method, inputs=INPUTS[:end], frame=0.1, seed=1)


@pytest.mark.parametrize("method", METHODS)
def test_single_samples_give_the_batch_result_bit_for_bit(method, y):
    online, whole = stream(method), batch(ss.filter, method, y)
    estimates = [online.update(*sample) for sample in zip(T, y, INPUTS)]
    for name in ("t", "mean", "std", "cov", "innovations", "whitened_innovations"):
        np.testing.assert_array_equal([getattr(estimate, name) for estimate in estimates], getattr(whole, name))
    assert [estimate.log_likelihood for estimate in estimates] == list(whole.log_likelihoods)
    assert online.log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-13)


@pytest.mark.parametrize("method", METHODS)
def test_chunks_give_every_field_of_the_batch_result(method, y):
    online, whole = stream(method), batch(ss.filter, method, y)
    parts = [online.update(T[rows], y[rows], INPUTS[rows]) for rows in np.split(np.arange(60), [1, 2, 19, 33])]
    for field in fields(whole):
        if isinstance(expected := getattr(whole, field.name), np.ndarray) and len(expected) == len(T):
            np.testing.assert_allclose(np.concatenate([getattr(part, field.name) for part in parts]), expected, 1e-13)


@pytest.mark.parametrize("lag", [0, 4])
@pytest.mark.parametrize("method", METHODS)
def test_a_pickled_stream_goes_on_as_the_original_does(method, lag, y):
    online = pickle.loads(pickle.dumps(stream(method, lag=lag)))
    for sample in zip(T[:25], y, INPUTS):
        online.update(*sample)
    copy = pickle.loads(pickle.dumps(online))
    for sample in zip(T[25:], y[25:], INPUTS[25:]):
        np.testing.assert_array_equal(copy.update(*sample).cov, online.update(*sample).cov)
    assert copy.log_likelihood == online.log_likelihood


def test_a_stream_resumes_in_another_process_with_other_threads(tmp_path, monkeypatch):
    method, t = ss.Zakai(20_000), np.arange(8.0)
    monkeypatch.setenv("STATESPEECH_THREADS", "1")
    online = ss.Online(WALK, method, seed=1)
    online.update(t[:5], np.sin(t[:5]))
    (tmp_path / "stream").write_bytes(pickle.dumps(online))
    expected = online.update(t[5:], np.sin(t[5:])).mean[-1, 0]
    monkeypatch.setenv("STATESPEECH_THREADS", "2")
    script = "import pickle, sys, numpy as np; t = np.arange(5, 8); online = pickle.load(open(sys.argv[1], 'rb'))\n"
    script += "print(online.update(t, np.sin(t)).mean[-1, 0])"
    assert float(subprocess.check_output([sys.executable, "-c", script, tmp_path / "stream"])) == expected


@pytest.mark.parametrize("method", [ss.EKF(), ss.UKF()])
def test_a_lagged_estimate_is_the_smoother_of_the_samples_so_far(method, y):
    online = stream(method, lag=5)
    for k, sample in enumerate(zip(T, y, INPUTS)):
        estimate = online.update(*sample)
        assert online.latest.t == T[k]
        if k < 5:
            assert estimate is None
        else:
            smoothed = batch(ss.smooth, method, y, k + 1)
            assert estimate.t == T[k - 5]
            np.testing.assert_allclose(estimate.mean, smoothed.mean[k - 5], 1e-10)
            np.testing.assert_allclose(estimate.cov, smoothed.cov[k - 5], 1e-10)
    np.testing.assert_allclose(online.pending().mean, smoothed.mean[-5:], 1e-10)


@pytest.mark.parametrize("method", [ss.EKF(), ss.Zakai(300)])
def test_lagged_results_do_not_depend_on_the_chunks(method, y):
    whole, online = stream(method, lag=7).update(T, y, INPUTS), stream(method, lag=7)
    parts = [online.update(T[rows], y[rows], INPUTS[rows]) for rows in np.split(np.arange(60), [3, 4, 30])]
    assert [len(part.t) for part in parts] == [0, 0, 23, 30]
    np.testing.assert_array_equal(np.concatenate([part.mean for part in parts]), whole.mean)


def test_lagged_particles_agree_with_the_kalman_smoother():
    t = np.arange(40.0)
    y = ss.simulate(WALK, t, seed=2).y
    exact, particles = ss.Online(WALK, ss.EKF(), lag=3), ss.Online(WALK, ss.Zakai(20_000), lag=3, seed=0)
    for expected, found in [(exact.update(t, y), particles.update(t, y)), (exact.pending(), particles.pending())]:
        np.testing.assert_allclose(found.mean, expected.mean, atol=0.05)
        np.testing.assert_allclose(found.std, expected.std, rtol=0.06)


@pytest.mark.parametrize("method", METHODS)
def test_a_forecast_is_the_filter_with_no_more_samples_and_changes_nothing(method, y):
    online = stream(method)
    online.update(T[:40], y[:40], INPUTS[:40])
    unseen = np.where(np.arange(60)[:, None] < 40, y, np.nan)
    np.testing.assert_array_equal(online.forecast(T[40:], INPUTS[40:]).cov, batch(ss.filter, method, unseen).cov[40:])
    found = online.update(T[40:], y[40:], INPUTS[40:])
    np.testing.assert_array_equal(found.mean, batch(ss.filter, method, y).mean[40:])


@pytest.mark.parametrize(("method", "error"), [(ss.EKF(), 1e-9), (ss.Zakai(20_000), 0.03)])
def test_a_random_walks_forecast_spreads_with_time(method, error):
    online = ss.Online(WALK, method, seed=0, keep=())
    now, ahead = online.update(0, 10), online.forecast(9)
    assert ahead.std**2 == pytest.approx(now.std**2 + 9, rel=error)
    assert ahead.y_std**2 == pytest.approx(now.std**2 + 9 + 0.7**2, rel=error)
    assert ahead.y_mean == pytest.approx(now.mean, rel=error)


@pytest.mark.parametrize("lag", [0, 3])
def test_memory_does_not_grow(lag):
    online, held = ss.Online(WALK, ss.EKF(), lag=lag), []
    tracemalloc.start()
    for k in range(1500):
        online.update(k, 0.5)
        if k in (499, 1499):
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 8 * 1000


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ((T[3], np.zeros(2), np.zeros(1)), "must not go back"),
        ((np.nan, np.zeros(2), np.zeros(1)), "finite"),
        ((T[5], np.array([np.nan, np.inf]), np.zeros(1)), "infinite observation"),
        ((T[5], 0.0, np.zeros(1)), "1 columns"),
        ((T[5], np.zeros(2), np.array([np.nan])), "must be finite"),
        ((T[5], np.zeros(2)), "inputs has 0 columns"),
    ],
)
def test_a_refused_sample_leaves_the_stream_as_it_was(sample, message, y):
    online = stream(ss.EKF())
    online.update(T[:5], y[:5], INPUTS[:5])
    with pytest.raises(ss.ModelError, match=message):
        online.update(*sample)
    np.testing.assert_array_equal(online.update(T[5:], y[5:], INPUTS[5:]).mean, batch(ss.filter, ss.EKF(), y).mean[5:])


def test_a_stream_that_failed_within_a_sample_says_so():
    online = ss.Online(WALK.replace(h=lambda x, t: x * np.sqrt(2.5 - t)), ss.EKF())
    online.update([0, 1, 2], [0, 0, 0])
    with pytest.raises(ss.NumericalError, match="sample 3"):
        online.update(3.0, 0.0)
    with pytest.raises(ss.ModelError, match="cannot go on"):
        online.update(4.0, 0.0)


def test_a_plain_w_needs_a_frame():
    with pytest.raises(ss.ModelError, match="frame="):
        ss.Online(PENDULUM, ss.EKF())


@pytest.mark.parametrize("paths", [None, 3])
def test_a_simulator_draws_what_simulate_does_even_when_pickled(paths):
    whole = ss.simulate(PENDULUM, T, paths, inputs=INPUTS, frame=0.1, seed=4)
    simulator = ss.Simulator(PENDULUM, paths, frame=0.1, seed=4)
    for k in range(10):
        step = simulator.advance(T[k], INPUTS[k])
        np.testing.assert_array_equal(step.x, whole.x[..., k, :])
    rest = pickle.loads(pickle.dumps(simulator)).advance(T[10:], INPUTS[10:])
    np.testing.assert_array_equal(rest.y, whole.y[..., 10:, :])


def test_held_inputs_close_a_feedback_loop_without_delay():
    plant, online = ss.Simulator(PENDULUM, frame=0.1, seed=4), stream(ss.EKF())
    controls, samples = [], []
    for t in T:
        samples.append(plant.advance(t, [0.0]).y)
        controls.append([-3 * online.update(t, samples[-1], [0.0]).mean[1]])
        plant.hold(controls[-1])
        online.hold(controls[-1])
    np.testing.assert_array_equal(samples, ss.simulate(PENDULUM, T, inputs=controls, frame=0.1, seed=4).y)
    replayed = ss.filter(PENDULUM, T, samples, ss.EKF(), inputs=controls, frame=0.1)
    np.testing.assert_array_equal(online.latest.mean, replayed.mean[-1])


@pytest.mark.parametrize("method", [ss.Ensemble(), ss.Grid()])
def test_the_other_methods_stream_pickle_and_forecast(method):
    model, t = WALK.replace(g=lambda x: x - x**3), np.arange(12.0) / 4
    y = ss.simulate(model, t, seed=0).y
    y[9:] = np.nan
    whole, online = ss.filter(model, t, y, method, seed=1), ss.Online(model, method, seed=1)
    for k in range(9):
        online = pickle.loads(pickle.dumps(online))
        np.testing.assert_array_equal(online.update(t[k], y[k]).std, whole.std[k])
    np.testing.assert_array_equal(online.forecast(t[9:]).std, whole.std[9:])


@pytest.mark.parametrize(("method", "error"), [(ss.EKF(), 1e-9), (ss.Zakai(20_000), 0.03)])
def test_a_discrete_model_s_forecast_takes_every_step_on_the_way(method, error):
    online = ss.Online(WALK.replace(g=ss.Discrete(lambda x: 0.9 * x)), method, seed=0)
    now, ahead = online.update(np.arange(5) / 12, [5, 6, 7, 8, 9]), online.forecast([5 / 12, 16 / 12])
    memory = 0.9 ** np.array([1, 12])
    np.testing.assert_allclose(ahead.mean[:, 0], memory * now.mean[-1], error)
    np.testing.assert_allclose(ahead.cov[:, 0, 0], memory**2 * now.cov[-1, 0] + (1 - memory**2) / 0.19, error)


def test_a_discrete_forecast_whose_steps_cannot_be_counted_is_refused():
    model = WALK.replace(g=ss.Discrete(lambda x: 0.9 * x))
    online = ss.Online(model, ss.EKF())
    online.update([0, 1, 2.5], [0, 0, 0])
    with pytest.raises(ss.ModelError, match="time of every step"):
        online.forecast(12)
    with pytest.raises(ss.ModelError, match="time of every step"):
        ss.filter(model, [0, 1, 2, 14], [0, 0, 0, np.nan], ss.EKF())


def test_lagged_particles_agree_with_the_kalman_smoother_when_precise_samples_follow_a_gap():
    model, t = ss.Model([[0, 1], [-4, -1]], [[1, 0]], [0, 1.5], ss.PerSample(1e-3), ss.Gaussian([1, 0], 1)), T
    y = ss.simulate(model, t, seed=0).y
    y[20:28] = np.nan
    exact, found = (ss.Online(model, method, lag=4, seed=0).update(t, y) for method in (ss.EKF(), ss.Zakai(4000)))
    assert (abs(found.mean - exact.mean) < 5 * found.mc_error).all()
    assert (found.mc_error < 0.1 * exact.std)[16:32].all()
    np.testing.assert_allclose(found.std, exact.std, rtol=0.2)


def test_none_is_a_missing_sample_from_the_first_on():
    model = ss.Model(0, [[1], [2]], 1, ss.PerSample(1), ss.Gaussian(0, 1))
    online = ss.Online(model, ss.EKF())
    stds = [online.update(t, y).std for t, y in enumerate([None, [1, 2], [1, 2], None])]
    y = [[np.nan] * 2, [1, 2], [1, 2], [np.nan] * 2]
    assert np.array_equal(stds, ss.filter(model, range(4), y, ss.EKF()).std)


def test_a_discrete_forecast_counts_milliseconds_since_1970():
    online = ss.Online(ss.Model(ss.Discrete(lambda x: x + 1), [[1]], 0, ss.PerSample(1), 0), ss.EKF())
    online.update(1.7e9 + np.arange(10) / 1000, np.arange(10))
    assert online.forecast(1.7e9 + 10.009).mean[0] == 10_009
