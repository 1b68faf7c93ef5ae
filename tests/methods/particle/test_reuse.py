"""A run takes over the guided proposal of an earlier one, which must leave no trace in its results."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statespeech as ss

PENDULUM = ss.Model(
    lambda x: np.array([x[1], -9 * np.sin(x[0])]),
    lambda x: np.sin(x[:1]),
    [0, 0.5],
    0.005,
    ss.Gaussian([1, 0], 0.3),
)
T = np.arange(20) * 0.1
OPTIONS = [{}, {"tolerance": 0.001}, {"step": 0.05}, {"step": 0.02}, {"frame": 0.05}]


@pytest.fixture(scope="module")
def y():
    y = ss.simulate(PENDULUM, T, seed=0).y
    y[8:12] = np.nan
    return y


def means(model, y, seed, **options):
    return ss.filter(model, T, y, ss.Zakai(100), seed=seed, **options).mean


def test_a_run_is_the_same_whatever_ran_before(y):
    model = PENDULUM.replace()
    for options in OPTIONS:
        first = means(PENDULUM.replace(), y, 0, **options)
        assert np.array_equal(means(model, y, 0, **options), first)
        means(model, -y[::-1], 1, **options)
        assert np.array_equal(means(model, y, 0, **options), first)


def test_simultaneous_runs_of_one_model_do_not_disturb_each_other(y):
    alone = [means(PENDULUM, y, seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(lambda seed: means(PENDULUM, y, seed), range(40))), alone)
