"""The SDE of the default model, and how formants and areas are read from its posterior.

dX = -X/τ dt + √(2/τ) dV, where X holds four parameters of the tract's shape and then the speaker's size. h is a
network that gives the lossy tube's log resonances, and each frame's noise comes from the front end through `inputs`.
"""

from collections.abc import Mapping

import numpy as np

import statespeech as ss
from statespeech.speech.front_end import Frames
from statespeech.speech.model import SpeechModel, Tract
from statespeech.speech.model_files import unpack
from statespeech.speech.resonance import shapes
from statespeech.speech.resonance.listener import Listener

TIME_CONSTANTS = np.array([0.2, 0.2, 0.2, 0.2, 10.0])  # seconds
STATES = len(TIME_CONSTANTS)
LASTING = 0.5  # the share of a frame's error variance that its neighbours have too, so that no smoothing removes it


class TractReadout:
    """Formants and shapes at the posterior mean, with their deviations.

    `unheard` is the deviation of each part of the shape that even exact formants would leave.
    """

    def __init__(self, resonances: ss.MLP, shape: ss.MLP, unheard: np.ndarray) -> None:
        self.resonances, self.shape, self.unheard = resonances, shape, unheard
        # The slopes at the origin serve everywhere: h is nearly linear, and `unheard` outweighs the shape's part.
        slopes = np.vstack([network.jacobian(np.zeros(STATES)) for network in (resonances, shape)]).T
        self._to_variances = (slopes[:, None] * slopes).reshape(STATES**2, -1)

    def __call__(self, mean: np.ndarray, cov: np.ndarray, frames: Frames) -> Tract:
        if frames.inputs is None:
            raise ValueError("This model needs each frame's four deviations as the front end's `inputs`.")
        formants, (areas, length) = np.exp(self.resonances(mean)), shapes.tract(self.shape(mean))
        formants[np.isnan(frames.y)] = np.nan
        variances = cov[:, :STATES, :STATES].reshape(-1, STATES**2) @ self._to_variances
        formant_std = formants * np.sqrt((1 - LASTING) * variances[:, :4] + LASTING * frames.inputs[:, :4] ** 2)
        spread = np.sqrt(variances[:, 4:] + self.unheard**2)
        log_area_std = spread[:, :-1] * (1 - areas / shapes.LARGEST_AREA)
        return Tract(formants, formant_std, areas, log_area_std, length, length * spread[:, -1])


def build(arrays: Mapping[str, np.ndarray]) -> SpeechModel:
    """The model whose networks `training.train` made."""
    h = unpack(arrays, "h")
    model = ss.Model(
        g=lambda x, t: -x / TIME_CONSTANTS,
        h=h,
        v=np.sqrt(2 / TIME_CONSTANTS),
        w=ss.PerSample(lambda t, u: u[:4]),
        x0=ss.Gaussian(np.zeros(STATES), std=1.0),
    )
    readout = TractReadout(h, unpack(arrays, "shape"), arrays["unheard"])
    # h bends where two formants meet, and there a single linearisation can run away.
    return SpeechModel(Listener(arrays), model, readout, ss.EKF(iterations=2))
