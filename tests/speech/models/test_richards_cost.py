import numpy as np
import pytest
from scipy.optimize import least_squares

import statespeech as ss
from statespeech import speech
from tests.speech.sounds import SAMPLE


@pytest.mark.parametrize(("k", "a1", "a2", "drive"), [(3.0, -1.6, 0.64, 1.0), (0.2, [-2, -1.2], [1, 0.3], 0.05)])
def test_analysis_by_synthesis_minimises_equation_one_as_the_paper_writes_it(k, a1, a2, drive):
    rng = np.random.default_rng(0)
    net = ss.MLP([rng.normal(0, 0.5, (2, 5)), rng.normal(0, 1, (5, 4))], [np.zeros(5), np.zeros(4)], states=[0, 1])
    shapes = np.sin(np.arange(20)[:, None] * [0.2, 0.3])
    y = net(shapes) + rng.normal(0, 0.1, (20, 4))

    def residuals(flat):
        a = flat.reshape(-1, 2)
        return np.r_[k**0.5 * (net(a) - y).ravel(), (a[2:] + a1 * a[1:-1] + a2 * a[:-2]).ravel()]

    best = least_squares(residuals, shapes.ravel(), method="lm", xtol=1e-14, ftol=1e-14)
    model = ss.Model(h=net, **speech.richards_cost(2, k, a1, a2, drive))
    post = ss.smooth(model, np.arange(20), y, ss.AnalysisBySynthesis(starts=[np.tile(shapes, 2)], tolerance=0))
    assert post.cost * drive**2 == pytest.approx(2 * best.cost, rel=1e-8)
    np.testing.assert_allclose(post.mean[:, :2].ravel(), best.x, atol=1e-5)


def test_a_smaller_k_gives_smoother_tracks():
    def roughness(k):
        model = speech.load_model("richards").replace(**speech.richards_cost(5, k, -1.6, 0.64, drive=0.05))
        # Eq. 1 puts no cost on the first two shapes, whatever k is.
        return np.nanmean(np.diff(speech.track(SAMPLE, model=model).formants[2:], 2, axis=0) ** 2)

    assert roughness(1e-3) < roughness(1e-1) / 4


@pytest.mark.parametrize("change", [{"k": 0}, {"k": np.nan}, {"a1": [1, 2, 3]}, {"drive": -1}, {"size": 0}])
def test_a_bad_setting_is_named(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} must"):
        speech.richards_cost(**{"size": 2, "k": 1, "a1": -1, "a2": 0} | change)
