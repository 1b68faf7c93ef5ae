import numpy as np
import pytest

import statespeech as ss
from tests.linear_models import oscillator

TRUTH = ss.simulate(oscillator(), np.arange(20) * 0.1, seed=0)


@pytest.mark.parametrize("method", [ss.EKF(), ss.Zakai()], ids=repr)
def test_a_result_draws_its_median_and_the_truth_for_each_state(method):
    result = ss.filter(oscillator(), TRUTH.t, TRUTH.y, method)
    median, truth = result.plot(TRUTH).axes[1].lines
    np.testing.assert_array_equal(median.get_ydata(), result.quantile(0.5)[:, 1])
    np.testing.assert_array_equal(truth.get_ydata(), TRUTH.x[:, 1])
    (panel,) = result.plot(states=0, density=True).axes
    assert panel.collections[0].get_array().shape[1] == 20


def test_a_simulation_draws_its_states_and_observations():
    assert [panel.get_ylabel() for panel in TRUTH.plot().axes] == ["x[0]", "x[1]", "y[0]"]
