import numpy as np
import pytest

import statespeech as ss

particles = pytest.importorskip("particles")


def test_the_particle_smoother_and_the_grid_agree_with_backward_sampling_in_particles():
    from particles import state_space_models

    rho, sigma, runs, count = 0.95, 0.3, 20, 2000
    noise = ss.Density(lambda y, hx: -0.5 * (hx[0] + y[0] ** 2 * np.exp(-hx[0])))
    start = ss.Gaussian(0.0, sigma / np.sqrt(1 - rho**2))
    model = ss.Model(ss.Discrete(lambda x: rho * x), lambda x: x, sigma, noise, start)
    t, y = np.arange(40), np.random.default_rng(0).standard_t(5, 40)

    def ours(method, seed):
        result = ss.smooth(model, t, y, method, seed=seed)
        return np.concatenate([result.mean[:, 0], result.std[:, 0]])

    def theirs(seed):
        np.random.seed(seed)  # noqa: NPY002 (particles draws from the global state)
        peer = state_space_models.Bootstrap(ssm=state_space_models.StochVol(mu=0, rho=rho, sigma=sigma), data=y)
        run = particles.SMC(fk=peer, N=count, store_history=True)
        run.run()
        paths = np.array(run.hist.backward_sampling_mcmc(count))
        return np.concatenate([paths.mean(axis=1), paths.std(axis=1)])

    a, b = np.array([ours(ss.Zakai(count), seed) for seed in range(runs)]), np.array([theirs(s) for s in range(runs)])
    assert (np.abs(a.mean(axis=0) - b.mean(axis=0)) < 4 * np.sqrt((a.var(axis=0) + b.var(axis=0)) / runs)).all()
    assert (np.abs(ours(ss.Grid(), 0) - b.mean(axis=0)) < 4.5 * b.std(axis=0) / np.sqrt(runs)).all()
    assert a.std(axis=0).mean() < 1.5 * b.std(axis=0).mean()
