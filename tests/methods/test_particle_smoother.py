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
