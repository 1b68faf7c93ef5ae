"""The model of Richards et al. (1997), and users' own models of the same form.

The state is (A[t], A[t-1]). A holds the articulatory parameters, each before a tanh that keeps it within the networks'
training range. h is a network from A to RPS-weighted PLP cepstra.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import statespeech as ss
from statespeech.speech.dsp.framing import cut_frames
from statespeech.speech.dsp.front_end import Frames, FrontEnd
from statespeech.speech.dsp.moving import moving_max
from statespeech.speech.dsp.pitch import candidates
from statespeech.speech.dsp.plp import rps_cepstra
from statespeech.speech.models.files import unpack
from statespeech.speech.models.richards_cost import per_parameter, steady_start
from statespeech.speech.models.speech_model import METHODS, Readout, SpeechModel

WINDOW, FFT_SIZE, CEPSTRA = 400, 512, 10
TOP_HERTZ = 4000  # every supported sample rate has this band, so all give the same answer
PERIODIC = 0.6  # autocorrelation
AUDIBLE = 10**-3.0  # power beside the loudest recent frame's

PRIOR_STD = 0.5


class PlpFrontEnd(FrontEnd):
    """Ten RPS-weighted PLP cepstra of each 25 ms of loud, periodic sound."""

    past, ahead = 104, 4

    def observe(self, samples: np.ndarray, bandwidth: float) -> Frames:
        power = power_spectra(cut_frames(samples, WINDOW, self.hop))
        level = power[:, 4:].sum(axis=1)
        loudest = moving_max(level, 100, 2)
        periodic = np.pad(candidates(samples, self.rate, self.hop).strength[:, 0] > PERIODIC, 1)
        voiced = (sliding_window_view(periodic, 3).sum(axis=1) >= 2) & (level > AUDIBLE * loudest)
        return Frames(self.times(len(power)), np.where(voiced[:, None], cepstra(power), np.nan), None, voiced)


def power_spectra(frames: np.ndarray) -> np.ndarray:
    """The power up to `TOP_HERTZ` of frames (T, 400) at 16 kHz."""
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * np.hamming(WINDOW), FFT_SIZE)
    return np.abs(spectra[:, : FFT_SIZE * TOP_HERTZ // PlpFrontEnd.rate + 1]) ** 2


def cepstra(power: np.ndarray) -> np.ndarray:
    """The observation (T, 10) for `power_spectra`."""
    return rps_cepstra(power, 2 * TOP_HERTZ, CEPSTRA)


def build(arrays: Mapping[str, np.ndarray]) -> SpeechModel:
    """The model whose networks and noise `training.richards.train` or `train_model` made."""
    h, noise = unpack(arrays, "h"), arrays["noise"]
    size = len(h.weights[0])
    a1, a2, drive = (per_parameter(name, arrays[name], size) for name in ("a1", "a2", "drive"))
    model = ss.Model(
        g=ss.second_order(a1, a2),
        h=h,
        v=np.r_[drive, np.zeros(size)],
        w=ss.PerSample(cov=noise),
        x0=steady_start(size, PRIOR_STD),
    )
    readers = {name: unpack(arrays, name) for name in ("resonances", "shape", "parameters") if f"{name}.0" in arrays}
    if not readers:
        raise KeyError("resonances.0")
    whiten = np.linalg.inv(np.linalg.cholesky(noise)).T
    codebooks = [(np.tile(entries, 2), h(entries) @ whiten) for entries in arrays["codebooks"]]
    return SpeechModel(
        PlpFrontEnd(),
        model,
        Readout(**readers, model_error=float(arrays["model_error"])),
        METHODS["analysis-by-synthesis"],
        hierarchy=tuple(unpack(arrays, f"coarse{k}") for k in range(len(arrays)) if f"coarse{k}.0" in arrays),
        starts=partial(_nearest_entries, codebooks, whiten),
    )


def _nearest_entries(
    codebooks: list[tuple[np.ndarray, np.ndarray]], whiten: np.ndarray, frames: Frames
) -> tuple[np.ndarray, ...]:
    """For each codebook, the path through the entries that sound most like the frames."""
    whitened = np.nan_to_num(frames.y @ whiten)
    paths = []
    for entries, sounds in codebooks:
        nearest = np.argmin(np.sum(sounds**2, axis=1) - 2 * whitened @ sounds.T, axis=1)
        paths.append(np.where(frames.voiced[:, None], entries[nearest], entries.mean(axis=0)))
    return tuple(paths)
