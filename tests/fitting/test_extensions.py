"""`fit` through a user's own method or solver."""

import numpy as np
import pytest

import statespeech as ss
from tests.plain_ekf import PlainEKF

pytestmark = pytest.mark.filterwarnings("error")

T = np.arange(60) * 0.5
MODEL = ss.Model(lambda x, p: -p.rate * x, [[1]], 1.0, ss.PerSample(0.7), ss.Gaussian(0, 1), {"rate": 0.5})
START = MODEL.replace(params={"rate": 3.0})


class Bootstrap(ss.Method):
    """Random, with no innovations and no stated error."""

    def initialise(self, start, rng):
        return start.sample(500, rng)

    def predict(self, law, step):
        return step.propagate(law)

    def update(self, law, step):
        weights = np.exp(step.log_likelihood(law))
        return step.rng.choice(law, len(law), p=weights / weights.sum()), np.log(weights.mean())

    def moments(self, law):
        return law.mean(axis=0), law.var(axis=0, keepdims=True)


class Euler(ss.Solver):
    def step(self, g, v, x, t, dt, dV):
        return x + g(x, t) * dt + v(x, t) @ dV


@pytest.mark.parametrize(("method", "shift", "spread"), [(PlainEKF(), 0.01, 0.01), (Bootstrap(), 0.5, 0.3)])
def test_a_user_s_method_fits_as_the_exact_filter_does(method, shift, spread):
    y = ss.simulate(MODEL, T, seed=0).y
    exact, fit = (ss.fit(START, T, y, one, free="rate", seed=0) for one in (ss.EKF(), method))
    assert fit.converged and fit.method is method
    assert abs(fit.params["rate"] - exact.params["rate"]) < shift * exact.standard_errors["rate"]
    assert fit.standard_errors == pytest.approx(exact.standard_errors, rel=spread)


def test_a_user_s_solver_gives_the_likelihood_that_is_maximised():
    y = ss.simulate(MODEL, T, seed=0).y
    own = ss.fit(START, T, y, free="rate", solver=Euler(), step=0.5)
    built_in, exact = (ss.fit(START, T, y, free="rate", step=step) for step in (0.5, None))
    assert own.converged and own.params == pytest.approx(built_in.params, rel=1e-3)
    assert own.params != pytest.approx(exact.params, rel=0.01)
