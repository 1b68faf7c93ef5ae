import numpy as np
import pytest
from scipy import optimize, signal

from statespeech.speech.acoustics import tube


def random_areas(count, spread=0.6):
    modes = np.cos(np.pi * np.arange(1, 9)[:, None] * (np.arange(32) + 0.5) / 32)
    weights = np.random.default_rng(0).normal(0, spread, (count, 8)) / np.sqrt(np.arange(1, 9))
    return 2.5 * np.exp(weights @ modes)


@pytest.mark.parametrize("sections", [1, 7, 40])
def test_a_uniform_lossless_tube_is_a_quarter_wave_resonator(sections):
    frequency, bandwidth = tube.resonances(np.full(sections, 3.0), 17.5, count=6, lossy=False)
    np.testing.assert_allclose(frequency, [500, 1500, 2500, 3500, 4500, 5500], rtol=1e-10)
    assert not bandwidth.any()


def test_two_lossless_tubes_resonate_where_their_reactances_cancel():
    root = optimize.brentq(lambda f: np.tan(2 * np.pi * f * 8 / 35000) ** 2 - 7, 1, 1000)
    np.testing.assert_allclose(tube.resonances([1, 7], 16, 2, lossy=False)[0], [root, 35000 / 16 - root], rtol=1e-9)


def test_a_uniform_lossy_tube_has_the_known_resonances():
    frequency, bandwidth = tube.resonances(np.full(20, 5.0), 17.5, count=3)
    np.testing.assert_allclose(frequency, [502, 1412, 2354], atol=2)
    np.testing.assert_allclose(bandwidth, [36, 69, 121], atol=2)


def test_every_peak_of_the_transfer_function_is_a_resonance():
    areas, hertz = random_areas(100), np.arange(0, 3500, 4.0)
    gains = np.abs(tube.transfer(areas, 17.0, hertz))
    for gain, frequency, bandwidth in zip(gains, *tube.resonances(areas, 17.0, count=6)):
        peaks = hertz[signal.find_peaks(gain)[0]]
        assert len(peaks) >= 2
        for peak in peaks[peaks > 100]:
            assert (np.abs(frequency - peak) < 4 + bandwidth / 2).any()


def test_resonances_are_distinct_ordered_and_damped():
    frequency, bandwidth = tube.resonances(random_areas(2000), 16.0)
    assert (np.diff(frequency) > 0.1).all()
    assert (bandwidth > 0).all()


def test_batches_broadcast_and_missing_shapes_stay_missing():
    areas = random_areas(3)
    areas[1] = np.nan
    frequency, _ = tube.resonances(areas, [[14.0], [18.0]])
    assert frequency.shape == (2, 3, 4)
    assert np.isnan(frequency[:, 1]).all()
    np.testing.assert_array_equal(frequency[1, 2], tube.resonances(areas[2], 18.0)[0])


def test_a_zero_area_is_refused():
    with pytest.raises(ValueError, match="must be positive"):
        tube.resonances([1.0, 0.0], 17.0)


def test_following_the_poles_along_a_path_finds_the_same_ones_even_across_jumps():
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 1, (400, 24)) * rng.choice([0.01, 0.1, 1.5], (400, 1), p=[0.6, 0.35, 0.05])
    areas, length = 3 * np.exp(2 * np.sin(np.cumsum(steps, axis=0) / 2)), np.linspace(12, 19, 400)
    followed, found = (
        np.array(tube.resonances(areas, length, 8, is_path=True)),
        np.array(tube.resonances(areas, length, 8)),
    )
    np.testing.assert_allclose(followed[..., :-1], found[..., :-1], rtol=1e-4)
