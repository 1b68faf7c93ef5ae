import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statespeech as ss
from statespeech.runtime import driver
from tests.interrupts import interrupted_after


def g(x, t):
    return np.array([x[1], -9.81 * np.sin(x[0])])


def h(x, t):
    return np.array([np.sin(x[0]), np.exp(x[1] / 4)])


PENDULUM = ss.Model(g, h, [0, 0.5], ss.PerSample(0.03), ss.Gaussian([1, 0], std=0.2))
LINEAR = PENDULUM.replace(g=lambda x, u: u[0] - x, w=ss.StudentT(0.03))
SLOW = PENDULUM.replace(g=lambda x: np.array([x[1] - x[0], 0]), v=[0.5, 1e-4])
T = np.cumsum(np.random.default_rng(0).choice([0.02, 0.05], 60))


def everything(model, step=None, count=300):
    options = {"step": step, "inputs": np.cos(T), "seed": 1}
    one, many = ss.simulate(model, T, **options), ss.simulate(model, T, paths=count, **options)
    posteriors = [ss.filter(model, T, one.y, method, **options) for method in (ss.EKF(2), ss.Zakai(count))]
    posteriors.append(ss.smooth(model, T, one.y, ss.EKF(), **options))
    return [
        one.x,
        one.y,
        many.x,
        many.y,
        *(part for post in posteriors for part in (post.mean, post.cov, post.log_likelihoods)),
    ]


def assert_same_bits(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(("model", "step"), [(PENDULUM, None), (PENDULUM, 0.01), (LINEAR, None), (SLOW, 0.01)])
def test_a_run_in_chunks_equals_the_whole_run_bit_for_bit(model, step, monkeypatch):
    monkeypatch.setattr(driver, "FIRST_CHUNK", len(T))
    whole = everything(model, step)
    monkeypatch.setattr(driver, "FIRST_CHUNK", 7)
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    assert_same_bits(everything(model, step), whole)


@pytest.mark.parametrize("paths", [1, 3, 7])
@pytest.mark.parametrize("step", [0.02, 1e-4, None])
def test_few_paths_take_runs_of_equal_intervals_as_they_take_each_alone(paths, step, monkeypatch):
    model = PENDULUM if step else PENDULUM.replace(g=ss.Discrete(lambda x: np.sin(x[::-1])))
    t = np.r_[np.arange(700) / 32, 22 + T, 30 + np.arange(50) / 16]
    whole = ss.simulate(model, t, paths, step=step, seed=0)
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    alone = ss.simulate(model, t, paths, step=step, seed=0)
    assert_same_bits((whole.x, whole.y), (alone.x, alone.y))


@pytest.mark.parametrize("model", [PENDULUM, LINEAR, SLOW])
def test_the_number_of_threads_changes_no_bit(model, monkeypatch):
    monkeypatch.setenv("STATESPEECH_THREADS", "1")
    alone = everything(model, count=12_000)
    monkeypatch.setenv("STATESPEECH_THREADS", "3")
    assert_same_bits(everything(model, count=12_000), alone)


def test_a_run_is_not_affected_by_those_before_it():
    model = PENDULUM.replace()
    first = everything(model)
    for _ in range(2):  # these leave their workspaces behind, one of them full of NaN
        with pytest.raises(ss.NumericalError):
            ss.filter(model, T, np.full((len(T), 2), 1e300), ss.EKF(2), inputs=T)
        ss.filter(model, T, -first[1], ss.Zakai(300), inputs=T, seed=5)
        assert_same_bits(everything(model), first)


def pendulum_with_many(count):
    return everything(PENDULUM, count=count)


def test_concurrent_callers_and_worker_processes_get_the_same_bits():
    expected = pendulum_with_many(8000)
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(pendulum_with_many, [8000] * 2))
    start = "fork" if sys.platform == "linux" else "spawn"  # only Linux forks safely
    with multiprocessing.get_context(start).Pool(1) as workers:
        results.append(workers.apply_async(pendulum_with_many, [8000]).get(120))
    for result in results:
        assert_same_bits(result, expected)


def test_a_filter_s_memory_does_not_grow_with_particles_times_steps():
    def peak(steps):
        t = np.arange(steps) * 0.01
        tracemalloc.start()
        ss.filter(PENDULUM, t, np.ones((steps, 2)) * np.nan, ss.Zakai(20_000), step=0.01, seed=0)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)  # compiles
    assert peak(500) < 1.2 * peak(5)


@pytest.mark.parametrize(("times", "paths"), [(10_000, 300), (2, 3_000_000)], ids=["many times", "many paths"])
def test_an_interrupt_stops_a_run_that_would_take_hours(times, paths):
    t = np.linspace(0, 1000, times)
    ss.simulate(PENDULUM, t[:2] / 1000, paths=2, step=0.01)  # compiles
    with interrupted_after(0.3):
        ss.simulate(PENDULUM, t, paths=paths, step=1e-6 if times > 2 else 2e-3)
