import numpy as np
import pytest
from scipy import stats

import statespeech as ss

PARTS = {"g": lambda x, t: -x, "h": np.ones((10, 2)), "v": 1.0, "w": 0.1, "x0": ss.Gaussian([1, 1], std=1)}
MODEL, T, Y = ss.Model(**PARTS), np.arange(30) * 0.1, np.zeros((30, 10))
RUNS = {
    "simulate": lambda model, **options: ss.simulate(model, T, seed=0, **options),
    "EKF": lambda model, **options: ss.filter(model, T, Y * np.nan, ss.EKF(), **options),
    "particles": lambda model, **options: ss.filter(model, T, Y * np.nan, ss.Zakai(16), seed=0, **options),
    "smoother": lambda model, **options: ss.smooth(model, T, Y * np.nan, ss.AnalysisBySynthesis(), **options),
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": lambda x, t: x[:1]}, "g gives 1 values, but x0 has 2"),
        ({"g": lambda x, t: x[:, None]}, r"g must give a vector .* not shape \(2, 1\)"),
        ({"g": lambda x, t: None}, "g must return an array of real numbers, not None"),
        ({"g": lambda x, t: x * 1j}, "g must return an array of real numbers"),
        ({"g": lambda x, t, k: x}, "argument `k` that nothing fills"),
        ({"h": ss.MLP([np.ones((3, 1))], [[0]])}, "MLP takes 3 inputs but got 2"),
        ({"v": [1, 2, 3]}, r"v has shape \(3,\)"),
        ({"x0": stats.gamma(2)}, "Independent"),
        ({"v": np.nan}, "v must be finite"),
        ({"w": [1, 2]}, "h gives 10 channels"),
        ({"w": -1}, "w must not be negative"),
        ({"w": ss.PerSample(cov=np.eye(10) - 0.5)}, "positive semi-definite"),
        ({"w": ss.Density(lambda y, hx, t: y - hx)}, "must give one number"),
        ({"g": lambda x, t, p: p.k * x}, "g raised AttributeError"),
        ({"g": lambda x, t, u: u}, "needs `inputs=`"),
    ],
)
def test_an_ill_formed_model_is_refused_with_its_cause(change, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.simulate(ss.Model(**PARTS | change), T)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:, :1]}, "y has 1 columns, but the model observes 10"),
        ({"y": Y.T}, "one row for each of the 30 times"),
        ({"y": np.where(T[:, None] > 1, np.inf, Y)}, r"y\[11, 0\] is inf.*infinite observation"),
        ({"y": Y + 1j}, "real numbers"),
        ({"t": T[::-1]}, r"sorted .* t\[1\]"),
        ({"t": np.where(T > 2, np.nan, T)}, "t must be finite"),
        ({"t": T**2}, "needs frame="),
        ({"t": [], "y": []}, "one or more times"),
        ({"step": 0}, "step must be a positive number"),
        ({"step": 1e-15}, "sub-steps"),
        ({"inputs": T * np.nan}, r"inputs\[0, 0\] is nan"),
        ({"method": ss.AnalysisBySynthesis()}, "use smooth"),
        ({"model": MODEL.replace(w=0), "method": ss.Zakai()}, "w must be finite, and positive"),
        ({"model": MODEL.replace(w=ss.Density(lambda y, hx, t: 0.0))}, "use KushnerStratonovich"),
    ],
)
def test_bad_data_and_options_are_refused_with_their_cause(change, message):
    with pytest.raises(ss.ModelError, match=message):
        ss.filter(**{"model": MODEL, "t": T, "y": Y, "method": ss.EKF()} | change)


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_callable_that_raises_mid_run_is_named_with_its_error(run):
    def g(x, t):
        if t > 1.5:
            raise KeyError("no table for this time")
        return -x

    with pytest.raises(ss.ModelError, match=r"g raised KeyError .*no table.* t = 1\.[56]") as caught:
        run(MODEL.replace(g=g))
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize("step", [None, 0.01])
@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_path_that_blows_up_is_an_error_with_its_time(run, step):
    with pytest.raises(ss.NumericalError, match=r"blew up.* t = 1"):
        run(MODEL.replace(g=lambda x, t: x**2, v=1e-3, x0=[1, 1]), step=step)


@pytest.mark.parametrize("method", [ss.EKF(), ss.EKF(3), ss.Zakai(16)])
def test_an_observation_that_is_nan_is_an_error(method):
    with pytest.raises(ss.NumericalError, match=r"h or the observation's density is not finite at t = 0 "):
        ss.filter(MODEL.replace(h=lambda x, t: np.log(-x[:1])), T, Y[:, 0], method, seed=0)


def test_an_impossible_observation_is_an_error():
    boxed = MODEL.replace(h=[[1, 0]], w=ss.Density(lambda y, hx, t: np.where(abs(y - hx) < 1, 0, -np.inf)))
    with pytest.raises(ss.NumericalError, match=r"t = 0\.1 .* zero density"):
        ss.filter(boxed, T[:2], [1, 100], ss.Zakai(), seed=0)


def test_a_request_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        ss.simulate(MODEL, T, paths=10**11)


def test_what_a_callable_raised_in_one_run_does_not_reach_the_next():
    def h(x, t):
        if float(t) > 2:
            raise RuntimeError("too late")
        return x

    model = ss.Model(lambda x: -x, h, 1.0, ss.PerSample(0.01), ss.Gaussian(0, 1))
    for method in ss.EKF(), ss.Zakai(100):
        with pytest.raises(ss.ModelError, match="too late"):
            ss.filter(model, np.arange(5), np.zeros(5), method, seed=0)
        assert ss.filter(model, np.arange(3), np.ones(3), method, seed=0).mean[-1] == pytest.approx(1, abs=0.02)
