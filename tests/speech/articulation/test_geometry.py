import numpy as np
import pytest

from statespeech.speech import tube
from statespeech.speech.articulation.articulators import RANGE, REST, posture
from statespeech.speech.articulation.geometry import area_function


@pytest.mark.parametrize(
    ("moved", "cm_from_lips"),
    [
        ({"lip_aperture": 0.0}, (0, 1)),
        ({"tip_height": 0.0}, (1.5, 3)),
        ({"tip_height": 0.0, "tip_front": -1.0}, (3, 4)),
        ({"body_height": 0.7, "body_front": 0.8}, (4, 5.5)),
        ({"body_height": 1.1, "body_front": -0.2}, (5.5, 7.5)),
        ({"body_height": -0.4, "body_front": -0.7, "root_front": -0.55}, (10, 13.5)),
    ],
)
def test_each_articulator_closes_the_tube_in_its_own_place(moved, cm_from_lips):
    areas, length = area_function(posture(**moved))
    assert areas.min() < 0.03
    assert cm_from_lips[0] < length * (31.5 - areas.argmin()) / 32 < cm_from_lips[1]


def test_the_tract_at_rest_sounds_like_a_neutral_vowel():
    hertz = tube.resonances(*area_function(posture(size=0.03)))[0]
    np.testing.assert_allclose(hertz, [500, 1500, 2500, 3500], rtol=0.1)


def test_a_batch_of_postures_gives_each_ones_tube_in_its_own_precision():
    postures = REST + 3 * RANGE * np.random.default_rng(0).standard_normal((2, 5, len(REST)))
    areas, length = area_function(postures.astype(np.float32))
    assert areas.dtype == length.dtype == np.float32 and (areas > 0).all()
    np.testing.assert_allclose(areas[1, 3], area_function(postures[1, 3])[0], rtol=1e-4)


def test_an_unknown_articulator_is_refused():
    with pytest.raises(ValueError, match="no articulator 'jaw'"):
        posture(jaw=1.0)
