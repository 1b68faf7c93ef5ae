"""Read the tract from the posterior over postures, in float32. The formants are the front end's own."""

import numpy as np

import statespeech as ss
from statespeech.codegen.perceptron import activations
from statespeech.speech.articulation import geometry
from statespeech.speech.articulation.articulators import ARTICULATORS, INDEX, REST, SHAPING
from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.models.ramsay import inputs
from statespeech.speech.models.speech_model import Tract

# What the posterior leaves out: no real tract has just this geometry, and the formants' errors last many frames.
GAP_ERROR, LOG_AREA_ERROR, LOG_LENGTH_ERROR, LOG_RESONANCE_ERROR = 0.1, 0.45, 0.04, 0.015
_NAMED = [INDEX[name] for name in ARTICULATORS]


class PostureReadout:
    """Values at the posterior mean, with their deviations √diag(J P Jᵀ)."""

    def __init__(self, h: ss.MLP) -> None:
        self._weights, self._biases = ([array.astype(np.float32) for array in part] for part in (h.weights, h.biases))
        # The gaps and the log length are nearly linear in the posture, so J at rest serves everywhere.
        moved = REST[:SHAPING] + 1e-4 * np.eye(SHAPING + 1, SHAPING)
        shapes = np.c_[geometry.gaps(moved), np.log(geometry.length(moved))]
        slopes = (shapes[:-1] - shapes[-1]) / 1e-4
        self._to_variances = (slopes[:, None] * slopes).reshape(SHAPING**2, -1).astype(np.float32)

    def __call__(self, mean: np.ndarray, cov: np.ndarray, frames: Frames) -> Tract:
        formants = np.exp(frames.y)
        formant_std = formants * inputs.of(frames)[:, inputs.HEARD_STD]
        postures, shaping_cov = mean[:, :SHAPING].astype(np.float32), cov[:, :SHAPING, :SHAPING].astype(np.float32)

        gap, length = geometry.gaps(postures), geometry.length(postures)
        variances = shaping_cov.reshape(len(cov), SHAPING**2) @ self._to_variances
        # The slope of log area is 2 / √(gap² + softness²). Widened by the gap's own doubt, it stays finite at contact.
        gap_variance = variances[:, :-1] + GAP_ERROR**2
        log_area_variance = 4 * gap_variance / (gap**2 + geometry.SOFTNESS**2 + gap_variance) + LOG_AREA_ERROR**2

        log_resonances, slopes = self._linearised(postures)
        resonances = np.exp(log_resonances, dtype=float)
        log_resonance_variance = np.einsum("tij,tij->ti", slopes @ shaping_cov, slopes) + LOG_RESONANCE_ERROR**2
        return Tract(
            formants,
            formant_std,
            geometry.areas(gap),
            np.sqrt(log_area_variance),
            length,
            length * np.sqrt(variances[:, -1] + LOG_LENGTH_ERROR**2),
            resonances=resonances,
            resonance_std=resonances * np.sqrt(log_resonance_variance),
            articulation=mean[:, _NAMED],
            articulation_std=np.sqrt(cov[:, _NAMED, _NAMED]),
        )

    def _linearised(self, postures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h (N, 4) and its Jacobian (N, 4, 9), by backpropagation, since there are fewer outputs than inputs."""
        *hidden, outputs = activations(self._weights, self._biases, postures)
        slopes = self._weights[-1].T
        for units, weight in zip(hidden[::-1], self._weights[-2::-1]):
            slopes = (slopes * (1 - units**2)[:, None]).reshape(-1, weight.shape[1]) @ weight.T
            slopes = slopes.reshape(len(postures), 4, len(weight))
        return outputs, slopes
