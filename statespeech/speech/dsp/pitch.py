"""Pitch by Boersma's (1993) method: peaks of each frame's autocorrelation, and the best path through them."""

import statistics
from functools import cache
from typing import NamedTuple

import numpy as np

from statespeech.kernels import inline, kernel
from statespeech.speech.dsp.framing import cut_frames, windows
from statespeech.speech.dsp.moving import moving_max
from statespeech.speech.io.audio import Audio, Recording

LOWEST, HIGHEST = 60.0, 1100.0
RATE, HOP = 8000, 80
WINDOW_SECONDS = 0.05
CANDIDATES = 6
# Hum and rumble correlate with themselves at long lags, and so halve the pitch. A low voice still has its harmonics.
# High harmonics make peaks too sharp to interpolate.
PASSBAND = 115.0, 1100.0
FLOOR = 0.05  # of a spectrum's peak is taken off, since the noise between harmonics counts against short periods
# Noise that rings in a formant is this strong at lag zero, and fades in these seconds. No weaker peak is a pitch.
RINGING, RINGING_SECONDS = 0.88, 0.008

# Boersma's parameters.
VOICING_THRESHOLD = 0.55  # the strength that a pitch needs, if it is `MIDDLE`
SILENCE_THRESHOLD = 0.03  # of the greatest amplitude within `CONTEXT`
OCTAVE_COST = 0.022  # every multiple of the period is a period too, so favour the shortest
OCTAVE_JUMP_COST = 0.5
VOICED_UNVOICED_COST = 0.2
MIDDLE = 150.0  # Hz
CONTEXT = 200  # frames on either side


class Candidates(NamedTuple):
    """The likeliest pitches of T frames, best first. Places that no peak fills have no strength."""

    hertz: np.ndarray  #: (T, CANDIDATES)
    strength: np.ndarray  #: (T, CANDIDATES) from 0 to 1, which is periodic
    amplitude: np.ndarray  #: (T,) in the band that was searched, at any scale


def pitch(
    audio: Audio | Recording, sample_rate: float | None = None, *, channel: int | str | None = None
) -> np.ndarray:
    """The pitch (T,) in Hz every 10 ms from time 0, from 60 to 1,100 Hz. NaN where the sound is not periodic."""
    recording = Recording.of(audio, sample_rate, channel)
    pieces = windows(recording.resampled(RATE), HOP, frames=500, margin=3)
    tables = (np.column_stack(candidates(piece.samples, RATE, HOP))[piece.keep] for piece in pieces)
    stretches = windows(tables, 1, frames=6000, margin=2 * CONTEXT)
    return np.concatenate([_follow(stretch.samples)[stretch.keep] for stretch in stretches])


def median_pitch(contour: np.ndarray) -> float:
    """Of the periodic frames, or NaN if there are none."""
    return statistics.median(contour[np.isfinite(contour)].tolist() or [np.nan])


def candidates(samples: np.ndarray, rate: int, hop: int) -> Candidates:
    """The peaks of each frame's generalised autocorrelation, once that is divided by the window's autocorrelation.

    It is the transform of the spectrum's magnitude rather than its power, in which one strong hum or formant would
    outweigh all the harmonics. The root of a peak's height is on about the scale of the ordinary autocorrelation.
    """
    from scipy import fft  # twice as fast as NumPy's on many short rows

    size, taper, passband, untaper = _tables(rate)
    frames = cut_frames(samples, len(taper), hop)
    offset = frames.mean(axis=1, keepdims=True)
    magnitude = np.abs(fft.rfft((frames - offset) * taper, size)) * passband
    magnitude = np.maximum(magnitude - FLOOR * magnitude.max(axis=1, keepdims=True), 0)
    correlation = fft.irfft(magnitude, size)[:, : len(untaper)] * untaper
    # Resampling a constant leaves a periodic rounding error, which is not a voice.
    hertz, strength = _best_peaks(correlation, 3e-5 * np.abs(offset[:, 0]), float(rate))
    return Candidates(hertz, strength, correlation[:, 0])


@cache
def _tables(rate: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The transform's size, the window, each bin's gain, and the reciprocal of the window's autocorrelation."""
    from scipy import fft

    width, longest = round(WINDOW_SECONDS * rate), int(rate / LOWEST) + 3
    size = fft.next_fast_len(width + longest, real=True)
    taper, bins = np.hanning(width).astype(np.float32), fft.rfftfreq(size, 1 / rate).astype(np.float32)
    passband = np.sqrt((1 - 1 / (1 + (bins / PASSBAND[0]) ** 6)) / (1 + (bins / PASSBAND[1]) ** 8))
    own = fft.irfft(np.abs(fft.rfft(taper, size)) ** 2, size)[:longest]
    return size, taper, passband, own[0] / own


@kernel
def _best_peaks(correlation: np.ndarray, least_amplitude: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The pitches and strengths of `Candidates`, from each frame's autocorrelation."""
    hertz, strength = np.full((len(correlation), CANDIDATES), LOWEST), np.zeros((len(correlation), CANDIDATES))
    scores = np.empty(CANDIDATES)
    for t, row in enumerate(correlation):
        if not row[0] > least_amplitude[t]:
            continue
        scores[:] = 0
        for lag in range(int(rate / HIGHEST), len(row) - 2):
            if row[lag] > max(row[lag - 1], 0) and row[lag] >= row[lag + 1]:
                shift, top = _interpolate(row, lag)
                pitch = rate / (lag + shift)
                height = np.sqrt(min(top / row[0], row[0] / top))  # only a swelling sound gives a peak above 1
                if height < RINGING * np.exp(-1 / (pitch * RINGING_SECONDS)):
                    continue
                score, place = height + OCTAVE_COST * np.log2(pitch), CANDIDATES
                while place and score > scores[place - 1]:
                    place -= 1
                for k in range(CANDIDATES - 1, place, -1):
                    scores[k], hertz[t, k], strength[t, k] = scores[k - 1], hertz[t, k - 1], strength[t, k - 1]
                if place < CANDIDATES:
                    scores[place], hertz[t, place], strength[t, place] = score, pitch, height
    return hertz, strength


@inline
def _interpolate(row: np.ndarray, lag: int) -> tuple[float, float]:
    """How far a peak lies from a lag, by a parabola, and its height, by the quartic through five points.

    The parabola's own height falls short at a sharp peak, and a multiple of the period that lies on a sample would win.
    """
    first = (row[lag + 1] - row[lag - 1]) / 2
    second = (row[lag + 1] - row[lag]) + (row[lag - 1] - row[lag])
    third = (row[lag + 2] - row[lag - 2]) / 2 - 2 * first
    fourth = row[lag + 2] + row[lag - 2] - 2 * row[lag] - 4 * second
    shift = -first / second
    return shift, row[lag] + shift * (first / 2 + (shift * shift - 1) * (third / 6 + shift * fourth / 24))


def _follow(table: np.ndarray) -> np.ndarray:
    """The pitch of each frame, from the fields of `Candidates` side by side."""
    hertz, strength, amplitude = table[:, :CANDIDATES], table[:, CANDIDATES:-1], table[:, -1]
    loudest = moving_max(np.ascontiguousarray(amplitude), CONTEXT, CONTEXT)
    loudness = amplitude / np.maximum(loudest, 1e-30)
    unvoiced = VOICING_THRESHOLD + np.maximum(2 - loudness * (1 + VOICING_THRESHOLD) / SILENCE_THRESHOLD, 0)
    octaves = np.log2(hertz / MIDDLE)
    voiced = np.where(strength > 0, strength + OCTAVE_COST * octaves, -np.inf)
    path = _best_path(octaves, np.column_stack([voiced, unvoiced]))
    return np.column_stack([hertz, np.full(len(hertz), np.nan)])[np.arange(len(path)), path]


@kernel
def _best_path(octaves: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The Viterbi path (T,) through candidates at these octaves. `merit` has a last column, for being unvoiced."""
    count, unvoiced = octaves.shape
    best = merit.copy()
    came_from = np.zeros(merit.shape, np.intp)
    for t in range(1, count):
        for k in range(unvoiced + 1):
            most = -np.inf
            for j in range(unvoiced + 1):
                if j == unvoiced or k == unvoiced:
                    cost = VOICED_UNVOICED_COST * (j != k)
                else:
                    cost = OCTAVE_JUMP_COST * abs(octaves[t, k] - octaves[t - 1, j])
                if best[t - 1, j] - cost > most:
                    most = best[t - 1, j] - cost
                    came_from[t, k] = j
            best[t, k] += most
    path = np.empty(count, np.intp)
    path[-1] = best[-1].argmax()
    for t in range(count - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path
