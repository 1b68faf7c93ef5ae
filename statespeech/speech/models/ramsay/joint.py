"""The default model as one switching model, in which the formants and the phones bear on each other.

`track` runs the chain first and the smoother second. That is far quicker, and loses little, because the phone network
has already heard the formants.
"""

from dataclasses import replace

import numpy as np

import statespeech as ss
from statespeech.speech.articulation.dynamics import drift
from statespeech.speech.articulation.targets import regime_targets
from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.hearing.ear import load_ear
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.models.files import load_model
from statespeech.speech.models.ramsay.inputs import WIDTH
from statespeech.speech.models.speech_model import SpeechModel


def joint_model(
    audio: Audio | Recording, sample_rate: float | None = None, model: SpeechModel | None = None
) -> tuple[ss.Model, Frames]:
    """A model with a regime for each stage of each phone, and a recording's frames, for `ss.GaussianSum`.

    The frames' inputs end with the phone network's evidence for each regime.
    """
    speech, recording = load_model(model), Recording.of(audio, sample_rate)
    front_end, ear = speech.front_end, load_ear(speech)
    samples, bandwidth, chain = recording.samples(front_end.rate), recording.rate / 2, ear.chain
    frames = front_end.observe(samples, bandwidth)
    evidence = chain.evidence(ear.quick(samples))
    params = [{"target": target, "spread": spread} for target, spread in regime_targets()]
    regimes = replace(chain.regimes, params=params, evidence=lambda u: u[WIDTH:])
    switching = speech.model.replace(g=lambda x, p: drift(x, p.target, p.spread), regimes=regimes)
    return switching, frames._replace(inputs=np.c_[frames.inputs, evidence])
