"""How the default model's formants and areas are read from its posterior."""

import numpy as np

import statespeech as ss
from statespeech.kernels import inline, kernel
from statespeech.kernels._numba.simd import load, store
from statespeech.kernels.audio.float32 import FLOATS, product, table
from statespeech.kernels.maths import TANH_SCALE, float32_tanh_fraction, hold_for_tanh
from statespeech.speech.acoustics.shapes import LARGEST_AREA, SECTIONS, area
from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.models.speech_model import Tract

LASTING = 0.5  # the share of a frame's error variance that its neighbours have too, so that no smoothing removes it
_area = inline(area)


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
        if frames.inputs is None or frames.inputs.shape[1] < 4 or frames.y.shape[1] != 4:
            raise ValueError("This model needs each frame's four formants and deviations as `y` and `inputs`.")
        state = mean[:, : self._states].astype(np.float32, "C")
        cov = cov[:, : self._states, : self._states].astype(np.float32, "C").reshape(len(mean), self._states**2)
        outputs = self._resonances(state), self._shape(state), product(cov, self._to_variances)
        y, inputs = np.ascontiguousarray(frames.y, float), np.ascontiguousarray(frames.inputs, float)
        return Tract(*_tract(*outputs, y, inputs, self.unheard))


@kernel
def _tract(
    resonances: np.ndarray,
    shape: np.ndarray,
    variances: np.ndarray,
    y: np.ndarray,
    inputs: np.ndarray,
    unheard: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of a `Tract`, from the two networks' outputs and the posterior's variance of each."""
    formants, formant_std = np.empty_like(y), np.empty_like(y)
    areas, log_area_std = np.empty((len(y), SECTIONS)), np.empty((len(y), SECTIONS))
    length, length_std = np.empty(len(y)), np.empty(len(y))
    for t in range(len(y)):
        for k in range(4):
            formants[t, k] = np.nan if np.isnan(y[t, k]) else np.exp(resonances[t, k])
            variance = (1 - LASTING) * variances[t, k] + LASTING * inputs[t, k] * inputs[t, k]
            formant_std[t, k] = formants[t, k] * np.sqrt(variance)
        for k in range(SECTIONS):
            areas[t, k] = _area(shape[t, k])
        for k in range(SECTIONS):
            spread = np.sqrt(variances[t, 4 + k] + unheard[k] * unheard[k])
            log_area_std[t, k] = spread * (1 - areas[t, k] * (1 / LARGEST_AREA))
        length[t] = np.exp(shape[t, SECTIONS])
        length_std[t] = length[t] * np.sqrt(variances[t, 4 + SECTIONS] + unheard[SECTIONS] * unheard[SECTIONS])
    return formants, formant_std, areas, log_area_std, length, length_std


class _Rough:
    """An `MLP` in float32, whose tanh is several times as fast. Its outputs are followed by padding."""

    def __init__(self, network: ss.MLP) -> None:
        self._layers = [(table(weight), table(bias[None])) for weight, bias in zip(network.weights, network.biases)]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(self._layers, 1):
            x = product(x, weight)
            _activate(x, bias, depth < len(self._layers))
        return x


@kernel
def _activate(x: np.ndarray, bias: np.ndarray, hidden: bool) -> None:
    for t in range(len(x)):
        for column in range(0, x.shape[1], FLOATS):
            value = load(x, t, column) + load(bias, 0, column)
            if hidden:
                above, below = float32_tanh_fraction(hold_for_tanh(value))
                value = TANH_SCALE * above / below
            store(x, t, column, value)
