import numpy as np
import pytest
from scipy import special

import statespeech as ss
from statespeech.panels.effects import Effects

PARAMS = {"rate": 2.0, "share": 0.25, "levels": np.array([1.0, -4.0]), "dose": 0.0, "noise": 0.5}


def test_an_effect_is_normal_in_the_coordinate_that_its_bounds_give():
    bounds = {"rate": (0, None), "share": (0, 1)}
    effects = Effects(PARAMS, ["noise", "rate"], bounds, ["levels", "rate", "share"], {"dose": [7, 8, 9]}, 3)
    assert effects.population.labels == ["noise", "rate", "levels_sd[0]", "levels_sd[1]", "rate_sd", "share_sd"]
    assert effects.population.start == pytest.approx([0.5, 2, 0.3, 1.2, 0.3, 0.3])

    population, z = np.array([0.6, 3, 0.1, 0.2, 0.3, 0.4]), np.array([1.0, -1, 2, -2])
    own = effects.subject.named(effects.values(population, 1, z))
    assert own.pop("levels") == pytest.approx([1.1, -4.2])
    share = special.expit(special.logit(0.25) - 0.8)
    assert own == pytest.approx({"noise": 0.6, "rate": 3 * np.exp(0.6), "share": share, "dose": 8})


@pytest.mark.parametrize(
    ("random", "known", "message"),
    [
        (["speed"], None, "random must name"),
        (["rate", "rate"], None, "once each"),
        (0.5, None, "random must name"),
        ({"rate": 0}, None, "must start positive"),
        ({"rate": [1, 2]}, None, "must start positive"),
        (None, [1, 2, 3], "known must be a dict"),
        (None, {"dose": [1, 2]}, "one dose for each subject"),
        (None, {"dose": [1, 2, np.nan]}, "known values of dose"),
        (None, {"noise": [1, 2, 3]}, "cannot also be free"),
    ],
)
def test_a_bad_description_is_refused(random, known, message):
    with pytest.raises(ss.ModelError, match=message):
        Effects(PARAMS, ["noise"], {}, random, known, 3)
