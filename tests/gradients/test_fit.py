import numpy as np
import pytest

import statespeech as ss


def test_a_vector_autoregression_gets_the_estimates_of_least_squares_from_few_runs():
    size, rng = 5, np.random.default_rng(0)
    truth = ss.Model(ss.Discrete(rng.normal(size=(size, size)) / 4), v=1.0, x0=np.ones(size))
    x = ss.simulate(truth, np.arange(300), seed=0).x
    parts = ss.Discrete(lambda x, p: p.A @ x), np.eye(size), 1.0, ss.PerSample(0), x[0], {"A": np.zeros((size, size))}
    fit = ss.fit(ss.Model(*parts), np.arange(300), x, free="A")
    errors = np.sqrt(np.diag(np.linalg.inv(x[:-1].T @ x[:-1])))
    assert fit.converged and fit.evaluations < size**4 / 3  # a Hessian by differences alone would take size⁴
    np.testing.assert_allclose(fit.params["A"], np.linalg.lstsq(x[:-1], x[1:])[0].T, atol=1e-5)
    np.testing.assert_allclose(fit.standard_errors["A"], np.tile(errors, (size, 1)), rtol=1e-5)


def test_a_network_in_h_is_learned_from_samples_alone():
    rng, t = np.random.default_rng(0), np.arange(1500)
    truth = ss.Model(ss.Discrete([[0.9]]), lambda x: np.r_[x, np.sin(x)], 0.4, ss.PerSample(0.1), ss.Gaussian(0, 1))
    net = ss.MLP([rng.normal(size=(1, 6)), rng.normal(size=(6, 1)) / 10], [rng.normal(size=6), [0.0]])
    unknown = truth.replace(h=lambda x, p: np.r_[x, p.net(x)], params={"net": net})
    with pytest.warns(ss.FitWarning):
        fit = ss.fit(unknown, t, ss.simulate(truth, t, seed=0).y, ss.EKF(), free="net")
    x = np.linspace(-1.5, 1.5, 31)[:, None]
    assert np.abs(fit.params["net"](x) - np.sin(x)).max() < 0.1
    assert "net[18]" in repr(fit)
