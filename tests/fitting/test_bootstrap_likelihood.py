"""The lean bootstrap filter is the general one, whose likelihood other tests hold to closed forms."""

import numpy as np
import pytest

import statespeech as ss
from statespeech.discretisation.problem import Options
from statespeech.fitting.family import Family
from statespeech.fitting.free import Free
from statespeech.fitting.likelihood import Likelihood
from statespeech.model.series import check_series

SHARED = dict(h=lambda x: x, v=0.5, w=ss.PerSample(0.4), params={"a": 0.8})
DECAY = dict(SHARED, g=lambda x, p: -p.a * x)
MODELS = {
    "a start that is a function": dict(DECAY, x0=lambda p: ss.Gaussian(p.a, std=p.a)),
    "a start that is not Gaussian": dict(DECAY, x0=ss.Uniform(-1, 1)),
    "correlation": dict(DECAY, x0=lambda p: ss.Gaussian(p.a, std=1), correlation=0.5),
    "sub-steps, jumps, events and bounds": dict(
        DECAY, x0=0.5, lower=-1, jumps=[ss.Jump(lambda p: p.a, 0.3)], events=[ss.Event([2.2], lambda x: x + 1)]
    ),
}
T = np.arange(30) * 0.5


def likelihood_of(model, ys, count):
    family = Family(model, Free(model.params, ["a"], {}), [check_series(T, y) for y in ys])
    return Likelihood(family, ss.KushnerStratonovich(count, "prior"), Options(seed=3))


@pytest.mark.parametrize("count", [101, 1500])
@pytest.mark.parametrize("name", MODELS)
def test_the_terms_are_the_general_filters_whatever_ran_before(name, count):
    model = ss.Model(**MODELS[name])
    ys = ss.simulate(model, T, paths=2, seed=0).y.copy()
    ys[0, 4:7] = np.nan
    likelihood, values = likelihood_of(model, ys, count), np.array([0.7])
    for _ in "adaptive", "held":
        first = likelihood.terms(values)
        assert abs(likelihood.terms(values, draw=1) - first).max() > 1e-3
        likelihood.terms(3 * values, draw=2)
        np.testing.assert_array_equal(likelihood.terms(values), first)
        np.testing.assert_allclose(likelihood.results(values)["log_likelihoods"], first, atol=1e-9)
        likelihood.settle_substeps(values)


def test_a_fault_is_raised_and_leaves_no_trace():
    model = ss.Model(**DECAY, x0=1.0)
    likelihood = likelihood_of(model, [np.zeros(len(T))], 100)
    before = likelihood.terms(np.array([0.8]))
    with pytest.raises(ss.NumericalError, match="blew up"):
        likelihood.terms(np.array([-1e4]))
    np.testing.assert_array_equal(likelihood.terms(np.array([0.8])), before)
