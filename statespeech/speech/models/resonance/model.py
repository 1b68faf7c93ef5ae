"""The SDE of the default model.

dX = -X/τ dt + √(2/τ) dV, where X holds four parameters of the tract's shape and then the speaker's size. h is a
network that gives the lossy tube's log resonances, and each frame's noise comes from the front end through `inputs`.
"""

from collections.abc import Mapping

import numpy as np

import statespeech as ss
from statespeech.speech.models.files import unpack
from statespeech.speech.models.resonance.front_end import ResonanceFrontEnd
from statespeech.speech.models.resonance.readout import TractReadout
from statespeech.speech.models.speech_model import SpeechModel

TIME_CONSTANTS = np.array([0.2, 0.2, 0.2, 0.2, 10.0])  # seconds


def build(arrays: Mapping[str, np.ndarray]) -> SpeechModel:
    """The model whose networks `training.train` made."""
    h = unpack(arrays, "h")
    model = ss.Model(
        g=lambda x, t: -x / TIME_CONSTANTS,
        h=h,
        v=np.sqrt(2 / TIME_CONSTANTS),
        w=ss.PerSample(lambda t, u: u[:4]),
        x0=ss.Gaussian(np.zeros(len(TIME_CONSTANTS)), std=1.0),
    )
    readout = TractReadout(h, unpack(arrays, "shape"), arrays["unheard"])
    # h bends where two formants meet, and there a single linearisation can run away.
    return SpeechModel(ResonanceFrontEnd(arrays), model, readout, ss.EKF(iterations=2))
