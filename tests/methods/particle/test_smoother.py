import numpy as np
import pytest

import statespeech as ss
from tests.linear_models import gaps, oscillator

RICHARDS = ss.Model(
    g=ss.second_order(-1.8, 0.85), h=lambda x: x[:1], v=[0.1, 0], w=ss.PerSample(0.3), x0=ss.Gaussian([0, 0], 0.5)
)


@pytest.mark.parametrize(
    "model, step", [(RICHARDS, None), (oscillator(), 0.1), (oscillator(v=0), None)], ids=["lags", "euler", "no noise"]
)
def test_it_matches_the_exact_smoother_with_singular_v_far_from_the_end(model, step):
    truth = ss.simulate(model, np.arange(8 if np.all(model.v == 0) else 400) * 0.1, step=step, seed=0)
    methods = ss.KushnerStratonovich(4000), ss.EKF()
    result, exact = (ss.smooth(model, truth.t, truth.y, method, step=step, seed=0) for method in methods)
    assert max(gaps(result, exact)) < 0.12


def test_its_error_falls_as_the_count_grows():
    truth = ss.simulate(RICHARDS, np.arange(200), seed=0)
    exact = ss.smooth(RICHARDS, truth.t, truth.y, ss.EKF())
    few, many = (gaps(ss.smooth(RICHARDS, truth.t, truth.y, ss.Zakai(n), seed=0), exact)[0] for n in (300, 19_200))
    assert many < few / 4  # the square-root law gives an eighth


@pytest.mark.parametrize("method", [ss.Zakai(500), ss.EKF(), ss.UKF(), ss.AnalysisBySynthesis()], ids=repr)
def test_sampled_paths_keep_the_constraint_that_singular_v_imposes(method):
    truth = ss.simulate(RICHARDS, np.arange(50), seed=0)
    paths = ss.smooth(RICHARDS, truth.t, truth.y, method, seed=0).sample(20, seed=0)
    np.testing.assert_allclose(paths[:, 1:, 1], paths[:, :-1, 0], atol=1e-5)
    assert len(np.unique(paths[:, 0, 0])) == 20


def test_it_bridges_gaps_in_a_linear_model():
    noise, t = ss.PerSample(cov=np.array([[1, 0.3], [0.3, 0.5]])), np.arange(80.0)
    model = ss.Model(ss.Discrete([[1, 1], [0, 1]]), np.eye(2), [[0.15], [0.3]], noise, ss.Gaussian([0, 0], 2))
    for seed in range(20):
        y = ss.simulate(model, t, seed=seed).y.copy()
        y[0] = y[10:16] = y[-1] = y[20:40:2, 0] = y[50:60, 1] = np.nan
        exact, found = (ss.smooth(model, t, y, method, seed=seed) for method in (ss.EKF(), ss.KushnerStratonovich()))
        assert (abs(found.mean - exact.mean) / exact.std).max() < 1


def test_no_path_rests_on_a_barrier():
    g, h = lambda x: np.r_[4 * (x[:1] - x[:1] ** 3), -x[1:]], lambda x: np.r_[x[:1] ** 2, x[1:]]
    model, t = ss.Model(g, h, 0.3, ss.PerSample(0.3), ss.Gaussian(np.zeros(4), 1)), np.arange(200) * 0.1
    y = ss.simulate(model, t, seed=1).y
    for seed in range(3):
        paths = ss.smooth(model, t, y, ss.KushnerStratonovich(), seed=seed).sample(200, seed=0)
        assert (abs(paths[:, 30:, 0]) < 0.4).mean() < 0.003


def test_a_population_stays_positive_on_every_path():
    g, v = lambda x: np.array([x[0] * (1 - x[1]), x[1] * (x[0] - 1)]), lambda x: 0.6 * x
    model = ss.Model(g, lambda x: x[:1], v, ss.PerSample(0.5), ss.Gaussian([1, 1], 0.1))
    truth = ss.simulate(model, np.arange(100) * 0.3, seed=0)
    assert truth.x.min() < 0.05
    assert (ss.smooth(model, truth.t, truth.y, ss.KushnerStratonovich(), seed=0).particles > 0).all()
