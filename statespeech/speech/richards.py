"""The model of Richards et al. (1997), with the tract's length as a fifth parameter.

The state is (A[t], A[t-1]). A holds the four parameters of the Distinctive Regions Model and the length, each before
a tanh that keeps it within the networks' training range. h is a 30-30 network from A to RPS-weighted PLP cepstra.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import statespeech as ss
from statespeech.speech import periodicity, plp, regions
from statespeech.speech.front_end import Frames, FrontEnd, cut_frames
from statespeech.speech.model import METHODS, Readout, SpeechModel
from statespeech.speech.model_files import unpack

WINDOW, FFT_SIZE = 400, 512
TOP_HERTZ = 4000  # every supported sample rate has this band, so all give the same answer
PERIODIC = 0.6  # autocorrelation
AUDIBLE = 10**-3.0  # power beside the loudest recent frame's

# Eq. 1: A[t] + a₁ A[t-1] + a₂ A[t-2] is white noise with these deviations. The length changes slowly.
A1 = np.array([-1.6, -1.6, -1.6, -1.6, -0.9995])
A2 = np.array([0.64, 0.64, 0.64, 0.64, 0.0])
DRIVE = np.array([0.05, 0.05, 0.05, 0.05, 0.01])
PRIOR_STD = 0.5
MODEL_ERROR = 0.055  # real tracts are not four-parameter tubes; set so that 90% intervals hold on real vowels
START_LENGTHS = (-0.7, -0.2, 0.2, 0.7)


class PlpFrontEnd(FrontEnd):
    """Ten RPS-weighted PLP cepstra of each 25 ms of loud, periodic sound."""

    past, ahead = 104, 4

    def observe(self, samples: np.ndarray, bandwidth: float) -> Frames:
        power = power_spectra(cut_frames(samples, WINDOW, self.hop))
        level = power[:, 4:].sum(axis=1)
        loudest = sliding_window_view(np.pad(level, (100, 2)), 103).max(axis=1)
        periodic = np.pad(periodicity.candidates(samples, self.rate, self.hop)[1][:, 0] > PERIODIC, 1)
        voiced = (sliding_window_view(periodic, 3).sum(axis=1) >= 2) & (level > AUDIBLE * loudest)
        return Frames(self.times(len(power)), np.where(voiced[:, None], cepstra(power), np.nan), None, voiced)


def power_spectra(frames: np.ndarray) -> np.ndarray:
    """The power up to `TOP_HERTZ` of frames (T, 400) at 16 kHz."""
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * np.hamming(WINDOW), FFT_SIZE)
    return np.abs(spectra[:, : FFT_SIZE * TOP_HERTZ // PlpFrontEnd.rate + 1]) ** 2


def cepstra(power: np.ndarray) -> np.ndarray:
    """The observation (T, 10) for `power_spectra`."""
    return plp.rps_cepstra(power, 2 * TOP_HERTZ)


def build(arrays: Mapping[str, np.ndarray]) -> SpeechModel:
    """The model whose networks and noise `richards_training.train` made."""
    h, noise = unpack(arrays, "h"), arrays["noise"]
    transition = np.block([[np.diag(-A1), np.diag(-A2)], [np.eye(5), np.zeros((5, 5))]])
    model = ss.Model(
        g=ss.Discrete(lambda x, t: transition @ x),
        h=h,
        v=np.vstack([np.diag(DRIVE), np.zeros((5, 5))]),
        w=ss.PerSample(cov=noise),
        x0=ss.Gaussian(np.zeros(10), cov=PRIOR_STD**2 * np.kron([[1, 0.99], [0.99, 1]], np.eye(5))),
    )
    shapes = np.arctanh(regions.codebook(5, extent=0.8))
    codebooks = [np.tile(np.c_[shapes, np.full(len(shapes), length)], 2) for length in START_LENGTHS]
    whiten = np.linalg.inv(np.linalg.cholesky(noise)).T
    return SpeechModel(
        PlpFrontEnd(),
        model,
        Readout(unpack(arrays, "resonances"), unpack(arrays, "shape"), MODEL_ERROR),
        METHODS["analysis-by-synthesis"],
        hierarchy=tuple(unpack(arrays, f"coarse{k}") for k in range(len(arrays)) if f"coarse{k}.0" in arrays),
        starts=partial(_nearest_entries, [(entries, h(entries) @ whiten) for entries in codebooks], whiten),
    )


def _nearest_entries(
    codebooks: list[tuple[np.ndarray, np.ndarray]], whiten: np.ndarray, frames: Frames
) -> tuple[np.ndarray, ...]:
    """For each codebook, the path through the entries that sound most like the frames."""
    heard = np.nan_to_num(frames.y @ whiten)
    paths = []
    for entries, sounds in codebooks:
        nearest = np.argmin(np.sum(sounds**2, axis=1) - 2 * heard @ sounds.T, axis=1)
        paths.append(np.where(frames.voiced[:, None], entries[nearest], entries.mean(axis=0)))
    return tuple(paths)
