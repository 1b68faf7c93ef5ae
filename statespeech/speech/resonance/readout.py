"""How the default model's formants and areas are read from its posterior."""

import numpy as np

import statespeech as ss
from statespeech.kernels.jit import kernel
from statespeech.speech.front_end import Frames
from statespeech.speech.model import Tract
from statespeech.speech.resonance.floats import product, table
from statespeech.speech.resonance.shapes import LARGEST_AREA, SECTIONS, tract

LASTING = 0.5  # the share of a frame's error variance that its neighbours have too, so that no smoothing removes it


class TractReadout:
    """Formants and shapes at the posterior mean, with their deviations.

    `unheard` is the deviation of each part of the shape that even exact formants would leave.
    """

    def __init__(self, resonances: ss.MLP, shape: ss.MLP, unheard: np.ndarray) -> None:
        self.resonances, self.shape, self.unheard = resonances, shape, unheard
        self._resonances, self._shape, self._states = _Rough(resonances), _Rough(shape), len(shape.weights[0])
        # The slopes at the origin serve everywhere: h is nearly linear, and `unheard` outweighs the shape's part.
        slopes = np.vstack([network.jacobian(np.zeros(self._states)) for network in (resonances, shape)]).T
        self._to_variances = table((slopes[:, None] * slopes).reshape(self._states**2, 4 + SECTIONS + 1))

    def __call__(self, mean: np.ndarray, cov: np.ndarray, frames: Frames) -> Tract:
        if frames.inputs is None or frames.inputs.shape[1] < 4:
            raise ValueError("This model needs each frame's four deviations as the front end's `inputs`.")
        state = mean[:, : self._states].astype(np.float32, "C")
        cov = cov[:, : self._states, : self._states].astype(np.float32, "C").reshape(len(mean), self._states**2)
        formants, (areas, length) = np.exp(self._resonances(state)), tract(self._shape(state))
        formants[np.isnan(frames.y)] = np.nan
        inputs = np.ascontiguousarray(frames.inputs, float)
        formant_std, log_area_std, spread = _deviations(product(cov, self._to_variances), inputs, areas, self.unheard)
        return Tract(formants, formants * formant_std, areas, log_area_std, length, length * spread)


@kernel
def _deviations(
    variances: np.ndarray, inputs: np.ndarray, areas: np.ndarray, unheard: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of the log formants, the log areas and the log length, from the posterior's variances of all three."""
    formants, sections, length = np.empty((len(areas), 4)), np.empty_like(areas), np.empty(len(areas))
    for t in range(len(areas)):
        for k in range(4):
            formants[t, k] = np.sqrt((1 - LASTING) * variances[t, k] + LASTING * inputs[t, k] * inputs[t, k])
        for k in range(SECTIONS):
            sections[t, k] = np.sqrt(variances[t, 4 + k] + unheard[k] * unheard[k]) * (1 - areas[t, k] / LARGEST_AREA)
        length[t] = np.sqrt(variances[t, 4 + SECTIONS] + unheard[SECTIONS] * unheard[SECTIONS])
    return formants, sections, length


class _Rough:
    """An `MLP` in float32, whose tanh is several times as fast."""

    def __init__(self, network: ss.MLP) -> None:
        self._layers = [(table(weight), table(bias[None])) for weight, bias in zip(network.weights, network.biases)]
        self._outputs = len(network.biases[-1])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(self._layers):
            x = product(np.tanh(x) if depth else x, weight) + bias
        return x[:, : self._outputs].astype(float)
