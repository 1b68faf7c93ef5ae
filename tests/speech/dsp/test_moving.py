import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from statespeech.speech.dsp.moving import moving_max, moving_mean


@pytest.mark.parametrize("length", [1, 3, 200])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 1), (40, 2), (0, 5)])
def test_the_moving_statistics_are_those_of_each_window(length, before, after):
    x = np.random.default_rng(0).normal(size=length).cumsum().round()
    windows = sliding_window_view(np.pad(x, (before, after), mode="edge"), before + 1 + after)
    np.testing.assert_allclose(moving_mean(x, before, after), windows.mean(axis=1))
    np.testing.assert_array_equal(moving_max(x, before, after), windows.max(axis=1))
