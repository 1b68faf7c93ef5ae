"""Pitch and periodicity from the autocorrelation of a window, divided by the window's own (Boersma 1993)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statespeech.kernels.jit import kernel
from statespeech.speech.audio import Audio, Recording
from statespeech.speech.front_end import cut_frames
from statespeech.speech.windows import windows

LOWEST, HIGHEST = 60.0, 650.0
WINDOW_SECONDS = 0.05
PERIODIC = 0.5  # the autocorrelation above which a frame has a pitch
CANDIDATES = 6
OCTAVE_COST = 0.03  # every multiple of the period is a period too, so favour the shortest
JUMP_COST = 0.25  # per octave from the pitch of the neighbouring frames
NEIGHBOURS = 12
RATE, HOP = 8000, 80


def pitch(
    audio: Audio | Recording, sample_rate: float | None = None, *, channel: int | str | None = None
) -> np.ndarray:
    """The pitch (T,) in Hz every 10 ms from time 0, from 60 to 650 Hz. NaN where the sound is not periodic."""
    recording = Recording.of(audio, sample_rate, channel)
    pieces = windows(recording.resampled(RATE), HOP, frames=500, margin=NEIGHBOURS + 3)
    return np.concatenate([_follow(*candidates(piece.samples, RATE, HOP))[piece.keep] for piece in pieces])


def candidates(samples: np.ndarray, rate: int, hop: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's likeliest pitches (T, 6) in Hz, best first, and the autocorrelation at each: 1 if periodic."""
    from scipy import fft  # twice as fast as NumPy's on many short rows

    width, longest = round(WINDOW_SECONDS * rate), int(rate / LOWEST) + 2
    size, taper = fft.next_fast_len(width + longest, real=True), np.hanning(width).astype(np.float32)
    frames = cut_frames(samples, width, hop)
    offset = frames.mean(axis=1, keepdims=True)
    power = np.abs(fft.rfft((frames - offset) * taper, size)) ** 2
    # Rumble correlates with itself at every lag, and high harmonics make peaks too sharp to interpolate.
    bins = fft.rfftfreq(size, 1 / rate).astype(np.float32)
    power *= (bins > 0.8 * LOWEST) / (1 + (bins / 1800) ** 8)
    own = fft.irfft(np.abs(fft.rfft(taper, size)) ** 2, size)[:longest]
    # Resampling a constant leaves a periodic rounding error, which is not a voice.
    return _best_peaks(fft.irfft(power, size)[:, :longest] / own, (1e-5 * offset[:, 0]) ** 2, float(rate))


@kernel
def _best_peaks(correlation: np.ndarray, least_power: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """`candidates`, from each frame's autocorrelation. Places that no peak fills have no strength."""
    hertz, strength = np.full((len(correlation), CANDIDATES), HIGHEST), np.zeros((len(correlation), CANDIDATES))
    scores = np.empty(CANDIDATES)
    for t, row in enumerate(correlation):
        scores[:] = OCTAVE_COST * np.log2(HIGHEST)
        for lag in range(int(rate / HIGHEST), len(row) - 1 if row[0] > least_power[t] else 0):
            before, at, after = row[lag - 1], row[lag], row[lag + 1]
            if at > before and at >= after:
                shift = 0.5 * (after - before) / ((at - before) + (at - after))
                pitch, height = rate / (lag + shift), min((at + 0.25 * (after - before) * shift) / row[0], 1)
                score, place = height + OCTAVE_COST * np.log2(pitch), CANDIDATES
                while place and score > scores[place - 1]:
                    place -= 1
                for k in range(CANDIDATES - 1, place, -1):
                    scores[k], hertz[t, k], strength[t, k] = scores[k - 1], hertz[t, k - 1], strength[t, k - 1]
                if place < CANDIDATES:
                    scores[place], hertz[t, place], strength[t, place] = score, pitch, height
    return hertz, strength


def _follow(hertz: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Choose in each frame the candidate that is both strong and near the median of its neighbours' best."""
    octaves = np.log2(hertz)
    best = np.where(strength[:, 0] > PERIODIC, octaves[:, 0], np.inf)
    near = np.sort(sliding_window_view(np.pad(best, NEIGHBOURS, constant_values=np.inf), 2 * NEIGHBOURS + 1))
    median = np.take_along_axis(near, np.isfinite(near).sum(axis=1, keepdims=True) // 2, 1)
    jump = np.where(np.isfinite(median), np.abs(octaves - median), 0)
    chosen = np.arange(len(hertz)), np.argmax(strength + OCTAVE_COST * octaves - JUMP_COST * jump, axis=1)
    path = np.where((strength[:, 0] > PERIODIC) & (strength[chosen] > 0.7 * PERIODIC), hertz[chosen], np.nan)
    # Noise can look periodic for one frame, but seldom at one pitch for two.
    continued = np.abs(np.diff(np.log2(path), prepend=np.nan, append=np.nan)) < 0.25
    return np.where(continued[:-1] | continued[1:], path, np.nan)
