import numpy as np

from statespeech.speech import tube
from statespeech.speech.articulation.articulators import REST
from statespeech.speech.articulation.geometry import area_function
from statespeech.speech.models.files import unpack
from statespeech.speech.training.ramsay.tract import train_tract


def test_a_brief_training_learns_the_resonances_of_the_tube_at_rest():
    h = unpack(train_tract(seed=0, steps=2000), "h")
    np.testing.assert_allclose(np.exp(h(REST)), tube.resonances(*area_function(REST))[0], rtol=0.05)
