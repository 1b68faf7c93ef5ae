import numpy as np
import pytest

import statespeech as ss

particles = pytest.importorskip("particles")


@pytest.mark.parametrize("method", [ss.KushnerStratonovich, ss.Zakai])
def test_stochastic_volatility_agrees_with_particles_within_standard_errors(method):
    from particles import collectors, state_space_models

    mu, rho, sigma, runs, count = -1.0, 0.95, 0.3, 30, 2000
    rate, spread = -np.log(rho), sigma / np.sqrt(1 - rho**2)
    noise = ss.Density(
        lambda y, hx, t: -0.5 * (np.log(2 * np.pi) + hx[0] + y[0] ** 2 * np.exp(-hx[0])),
        sample=lambda hx, t, rng: np.exp(hx / 2) * rng.normal(),
    )
    model = ss.Model(
        lambda x, t: rate * (mu - x), lambda x, t: x, spread * np.sqrt(2 * rate), noise, ss.Gaussian(mu, spread)
    )
    t = np.arange(60)
    y = ss.simulate(model, t, seed=0).y[:, 0]

    def ours(seed):
        post = ss.filter(model, t, y, method(count), seed=seed)
        return [post.log_likelihood, *post.mean[:, 0], *post.cov[:, 0, 0]]

    def theirs(seed):
        np.random.seed(seed)  # noqa: NPY002 (particles draws from the global state)
        peer = state_space_models.Bootstrap(ssm=state_space_models.StochVol(mu=mu, rho=rho, sigma=sigma), data=y)
        run = particles.SMC(fk=peer, N=count, collect=[collectors.Moments()])
        run.run()
        return [run.logLt, *(moments[name] for name in ("mean", "var") for moments in run.summaries.moments)]

    a, b = (np.array([estimate(seed) for seed in range(runs)]) for estimate in (ours, theirs))
    assert (np.abs(a.mean(axis=0) - b.mean(axis=0)) < 4 * np.sqrt((a.var(axis=0) + b.var(axis=0)) / runs)).all()
