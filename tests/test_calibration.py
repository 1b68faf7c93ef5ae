"""A quick share of the suite that writes docs/measurements/calibration.md."""

import numpy as np
import pytest

import statespeech as ss
from benchmarks.calibration import checks
from benchmarks.calibration.cases import FAMILIES, case


@pytest.mark.parametrize("family", FAMILIES)
def test_every_method_and_verb_is_within_its_stated_error(family):
    for name, by_verb in checks.survey(family, range(1 if family == "long runs" else 2)).items():
        whole = checks.tally([outcome for outcomes in by_verb.values() for outcome in outcomes])
        assert not whole.far_off, name
        assert whole.rms < 1.5, name
        if name in checks.PARTICLES:
            assert whole.rms > 0.4, f"{name} overstates its error"
        assert not whole.refused or (family == "constants" and name in checks.PARTICLES), name


def test_the_suite_sees_a_model_that_is_slightly_wrong():
    right = case("singular noise", 0)
    wrong = right._replace(model=right.model.replace(params={"noise": 1.3}))
    for method in (ss.EKF(), ss.Zakai(10_000)):
        assert checks.tally([checks.VERBS["filter"](wrong, method, 0)]).far_off


def test_a_smoother_keeps_the_doubts_of_a_filter_that_lost_a_peak():
    one = case("several modes", 8)
    exact, lost = one.laws(one.y, 1).smoothed, 0
    for seed in range(20):
        post = ss.smooth(one.model, one.t, one.y, ss.KushnerStratonovich(300), seed=seed)
        if np.median(post.std / exact[1]) < 0.5:
            lost += 1
            assert "one may have been lost" in repr(post)
    assert lost


def test_two_gaussian_filters_that_share_a_false_top_do_not_vouch_for_it():
    """The EKF's top is at 0.17, where the UKF's likelihood is 3 lower and the exact one 32 lower."""
    one = case("several modes", 2)
    fit = ss.fit(one.model, one.t, one.y, free="noise", bounds={"noise": (0, None)}, seed=0)
    best = max(one.laws(one.y, noise).log_likelihood for noise in np.arange(0.5, 3, 0.1))
    assert fit.converged and one.laws(one.y, fit.params["noise"]).log_likelihood > best - 0.3


def test_the_grid_smooths_and_draws_a_law_far_narrower_than_the_filters():
    one = case("constants", 6)
    post, (mean, std) = ss.smooth(one.model, one.t, one.y, ss.Grid()), one.laws(one.y, 1).smoothed
    assert np.abs(post.std / std - 1).max() < 0.005
    assert np.abs((post.sample(2000, seed=1).mean(axis=0) - mean) / std).max() < 0.15


def test_the_grid_refuses_paths_that_its_particles_get_wrong():
    one = case("doses", 3)
    post, (mean, std) = ss.smooth(one.model, one.t, one.y, ss.Grid()), one.laws(one.y, 1).smoothed
    assert np.abs((post.mean - mean) / std).max() < 0.02
    with pytest.raises(ss.NumericalError, match="take paths from UKF"):
        post.sample(10, seed=1)
