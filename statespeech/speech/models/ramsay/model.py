"""The default model's SDE. The state is a posture, and h is a network that gives the lossy tube's log resonances.

The phones' targets reach g in one of two ways. `build` takes them from `inputs`, averaged over a phone chain that has
already been run. `joint` makes that chain the model's own `Regimes`.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np

import statespeech as ss
from statespeech.speech.articulation.articulators import RANGE, REST
from statespeech.speech.articulation.dynamics import DIFFUSION, drift
from statespeech.speech.hearing.ear import Ear
from statespeech.speech.models.files import load_model, unpack
from statespeech.speech.models.ramsay.front_end import PhoneFrontEnd
from statespeech.speech.models.ramsay.inputs import NOISE, SPREAD, TARGET
from statespeech.speech.models.ramsay.peaks import regime_moments
from statespeech.speech.models.ramsay.readout import PostureReadout
from statespeech.speech.models.resonance.front_end import ResonanceFrontEnd
from statespeech.speech.models.speech_model import SpeechModel


def build(arrays: Mapping[str, np.ndarray]) -> SpeechModel:
    """The model with this h and this ear. Its formants are measured by the shipped `resonance` model's front end."""
    h = unpack(arrays, "h")
    model = ss.Model(
        g=lambda x, u: drift(x, u[TARGET], u[SPREAD]),
        h=h,
        v=DIFFUSION,
        w=ss.PerSample(lambda u: u[NOISE]),
        x0=ss.Gaussian(REST, std=RANGE),
    )
    front_end = PhoneFrontEnd(
        cast(ResonanceFrontEnd, load_model("resonance").front_end), Ear(arrays), regime_moments(h)
    )
    # h bends sharply near a closure, and there a single linearisation can run away.
    return SpeechModel(front_end, model, PostureReadout(h), ss.EKF(iterations=2))
