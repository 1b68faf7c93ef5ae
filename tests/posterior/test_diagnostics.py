import numpy as np
import pytest

import statespeech as ss
from tests.linear_models import oscillator

T = np.arange(500) * 0.1


@pytest.mark.parametrize("w", [ss.PerSample(0.1), ss.StudentT(0.1), ss.StudentT(0.1, dof=1.5)], ids=repr)
@pytest.mark.parametrize("length", [3, 30, 3000])
def test_the_right_model_raises_no_alarm(w, length):
    model = oscillator(w=w)
    truths = ss.simulate(model, np.arange(length) * 0.1, paths=50, seed=0)
    assert [line for y in truths.y for line in ss.filter(model, truths.t, y, ss.EKF()).misfits] == []


@pytest.mark.parametrize(
    "changes, complaint",
    [
        ({"w": ss.PerSample(0.03)}, "too small"),
        ({"w": ss.StudentT(0.02)}, "too small"),
        ({"w": 0.1}, "too large"),
        ({"v": [0, 0.05]}, "correlated"),
        ({"h": lambda x: x[:1] + 0.7}, "biased"),
    ],
)
def test_the_summary_says_how_a_wrong_model_is_wrong(changes, complaint):
    result = ss.filter(oscillator(**changes), T, ss.simulate(oscillator(), T, seed=0).y, ss.EKF())
    assert "does not seem to fit" in repr(result) and complaint in repr(result)


def test_an_outlier_is_named_with_its_time_and_so_is_a_collapse_of_the_particles():
    y = ss.simulate(oscillator(), T, seed=0).y
    y[200] += 5
    summary = repr(ss.filter(oscillator(), T, y, ss.Zakai(proposal="prior"), seed=0))
    assert "at t = 20; try w=StudentT" in summary and "particles counted at t = 20" in summary
