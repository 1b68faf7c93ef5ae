"""The SDE of the default model, and how formants and areas are read from its posterior.

dX = -X/τ dt + √(2/τ) dV, where X holds four parameters of the tract's shape and then the speaker's size. h is a
network that gives the lossy tube's log resonances, and each frame's noise comes from the front end through `inputs`.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

import statespeech as ss
from statespeech.codegen.perceptron import forward
from statespeech.speech.acoustics import shapes
from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.models.files import unpack
from statespeech.speech.models.resonance.front_end import ResonanceFrontEnd
from statespeech.speech.models.speech_model import SpeechModel, Tract

TIME_CONSTANTS = np.array([0.2, 0.2, 0.2, 0.2, 10.0])  # seconds
CORRELATED = 0.5  # the share of a frame's error variance that its neighbours have too, so that no smoothing removes it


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


class TractReadout:
    """Formants and shapes at the posterior mean, with their deviations √diag(J P Jᵀ).

    `residual_std` is the deviation of each part of the shape that even exact formants would leave.
    """

    def __init__(self, resonances: ss.MLP, shape: ss.MLP, residual_std: np.ndarray) -> None:
        self.resonances, self.shape, self.residual_std = resonances, shape, residual_std
        self._states = len(shape.weights[0])
        # J at the origin serves everywhere: h is nearly linear, and `residual_std` outweighs the shape's part.
        slopes = np.vstack([network.jacobian(np.zeros(self._states)) for network in (resonances, shape)]).T
        self._to_variances = (slopes[:, None] * slopes).reshape(self._states**2, -1).astype(np.float32)
        self._resonances, self._shape = _in_float32(resonances), _in_float32(shape)
        self._residual_variance = np.square(residual_std, dtype=np.float32)

    def __call__(self, mean: np.ndarray, cov: np.ndarray, frames: Frames) -> Tract:
        if frames.inputs is None or frames.inputs.shape[1] < 4 or frames.y.shape[1] != 4:
            raise ValueError("This model needs each frame's four formants and deviations as `y` and `inputs`.")
        state = mean[:, : self._states].astype(np.float32)
        cov = cov[:, : self._states, : self._states].astype(np.float32)
        variances = cov.reshape(len(cov), self._states**2) @ self._to_variances

        formants = np.where(np.isnan(frames.y), np.nan, np.exp(self._resonances(state), dtype=float))
        formant_std = formants * np.sqrt((1 - CORRELATED) * variances[:, :4] + CORRELATED * frames.inputs[:, :4] ** 2)
        areas, length = shapes.tract(self._shape(state))
        shape_std = np.sqrt(variances[:, 4:] + self._residual_variance)
        log_area_std = shape_std[:, :-1] * (1 - areas / shapes.LARGEST_AREA)
        return Tract(formants, formant_std, areas, log_area_std, length, length * shape_std[:, -1])


def _in_float32(network: ss.MLP) -> Callable[[np.ndarray], np.ndarray]:
    """That is over four times as fast, and rounds a formant by a few thousandths of a hertz."""
    weights, biases = ([array.astype(np.float32) for array in arrays] for arrays in (network.weights, network.biases))
    return partial(forward, weights, biases)
