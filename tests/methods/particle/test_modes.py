"""Precise samples that two distant states explain equally well, from a vague start. Symmetry gives the answer."""

import numpy as np
import pytest

import statespeech as ss

BEACONS = np.array([[-3.0, 0], [3, 0]])


def ranges(x):
    return np.sqrt(((x - BEACONS) ** 2).sum(axis=-1))


@pytest.mark.parametrize("start", [ss.Uniform([-50, -50], [50, 50]), ss.Gaussian([0, 0], 30), ss.Gaussian([0, 0], 100)])
def test_both_sides_of_two_beacons_are_kept(start):
    model, y = ss.Model(0, ranges, 0.2, ss.PerSample(0.05), start), [ranges(np.array([2.0, 3.0]))]
    assert min(ss.filter(model, [0], y, ss.Zakai(), seed=seed).std[0, 1] for seed in range(100)) > 2


@pytest.mark.parametrize("width", [10, 1000])
def test_modes_that_are_close_beside_the_start_s_width_are_told_apart(width):
    model = ss.Model(0, np.square, 0.1, ss.PerSample(0.01), ss.Gaussian(0, width))
    for seed in range(20):
        post = ss.filter(model, [0], [1], ss.Zakai(), seed=seed)
        assert abs(post.mean[0, 0]) < 0.15 and post.ess[0] > 900
