"""The SDE of the default model, and how formants and areas are read from its posterior.

dX = -X/τ dt + √(2/τ) dV, where X holds four parameters of the tract's shape and then the speaker's size. h is a
network that gives the lossy tube's log resonances, and each frame's noise comes from the front end through `inputs`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

import statespeech as ss
from statespeech.speech.front_end import Frames
from statespeech.speech.model import SpeechModel, Tract
from statespeech.speech.model_files import unpack
from statespeech.speech.resonance import shapes
from statespeech.speech.resonance.listener import Listener

TIME_CONSTANTS = np.array([0.2, 0.2, 0.2, 0.2, 10.0])  # seconds


@dataclass(frozen=True)
class TractReadout:
    """Formants and shapes at the posterior mean, with their deviations."""

    resonances: ss.MLP
    shape: ss.MLP
    unheard: np.ndarray  #: the deviation of each part of the shape that no formants would remove

    def __call__(self, mean: np.ndarray, cov: np.ndarray, frames: Frames) -> Tract:
        formants, (areas, length) = np.exp(self.resonances(mean)), shapes.tract(self.shape(mean))
        # The shape's slopes at the origin serve everywhere, as the state's share of the deviation is the smaller.
        slopes = self.shape.jacobian(np.zeros(5)).T
        heard = cov[:, :5, :5].reshape(-1, 25) @ (slopes[:, None] * slopes).reshape(25, -1)
        spread = np.sqrt(heard + self.unheard**2)
        log_area_std = spread[:, :-1] * (1 - areas / shapes.LARGEST_AREA)
        return Tract(formants, formants * frames.inputs, areas, log_area_std, length, length * spread[:, -1])


def build(arrays: Mapping[str, np.ndarray]) -> SpeechModel:
    """The model whose networks `training.train` made."""
    h = unpack(arrays, "h")
    model = ss.Model(
        g=lambda x, t: -x / TIME_CONSTANTS,
        h=h,
        v=np.sqrt(2 / TIME_CONSTANTS),
        w=ss.PerSample(lambda t, u: u[:4]),
        x0=ss.Gaussian(np.zeros(5), std=1.0),
    )
    return SpeechModel(Listener(arrays), model, TractReadout(h, unpack(arrays, "shape"), arrays["unheard"]), ss.EKF())
