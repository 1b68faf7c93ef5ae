"""Find how a TextGrid's times relate to a recording's. The offset is the TextGrid's time less the recording's."""

from collections.abc import Sequence

import numpy as np

from statespeech.speech.io.audio import Sound
from statespeech.speech.io.audio_files import PRAAT_SKIPS
from statespeech.speech.io.textgrids import Interval, TextGrid
from statespeech.speech.measurement.intervals import time_within
from statespeech.speech.result import Track

FRAME = 0.0101  # s: aligners round a TextGrid's ends to their frames
DECODER_DELAY = 0.15  # s: lengths that differ by less may be those of two decoders, which the sound cannot tell apart
AAC_FRAME = 1024
FEWEST_VOWELS, RUN = 8, 20  # from which, and over how many at a time, their fit to the voice is judged
BETTER_FIT = 0.15  # in the share of the vowels' time that is voiced, which chance puts near 0.6 and the truth near 0.95


def offset_of(grid: TextGrid, sound: Sound) -> float:
    """The offset in seconds that the two lengths imply. A ValueError says why, if they imply none."""
    duration, length = sound.duration, grid.end - grid.start
    spans = f"its TextGrid runs from {grid.start:.3f} to {grid.end:.3f} s, and the sound lasts {duration:.3f} s"
    if lags := sound.reader.decoder_lags():
        return _mp3_offset(grid, sound, lags, spans)
    if abs(length - duration) <= FRAME:
        return grid.start
    overhang, rounding = grid.end - duration, _last_digit(grid.end)
    is_near = abs(grid.start) <= 2 * FRAME and abs(overhang) < DECODER_DELAY
    has_delay = is_near and sound.reader.keeps_delay()
    padding = AAC_FRAME / sound.rate if sound.reader.codec == "aac" else 0  # which older decoders leave at the end
    fits = overhang <= max(FRAME, padding, min(rounding, 0.1))
    # Praat gives every MP3 a length of this form, which a WAV that it saves keeps.
    from_praat = any(abs((seconds * sound.rate + PRAAT_SKIPS + 1) % 576 - 1) < 0.01 for seconds in (length, duration))
    if is_near and (has_delay or from_praat or not (fits or rounding >= 0.1)):
        raise ValueError(f"{spans}, as if one is an MP3's or another decoder's copy: use the file that it was drawn on")
    if abs(grid.start) > 2 * FRAME and not (grid.start > 0 and fits):
        raise ValueError(f"{spans}, so the two cannot be lined up: cut both to the same stretch")
    return 0.0


def _mp3_offset(grid: TextGrid, sound: Sound, lags: dict[int, int], spans: str) -> float:
    """Decoders differ in what they trim from the ends, and so in both length and timing."""
    length, rounding = (grid.end - grid.start) * sound.rate, _last_digit(grid.end)
    found = {lag for size, lag in lags.items() if abs(length - size) <= max(1.5, min(rounding, 0.001) * sound.rate)}
    if abs(length - sound.length) <= max(1.5, min(rounding, FRAME) * sound.rate):
        found = {0}
    elif len(found) != 1:
        raise ValueError(
            f"{spans}, so it is not known which MP3 decoder it was drawn on, and they differ by up to 70 ms: "
            "save the sound as WAV from the program that made the TextGrid"
        )
    return grid.start + found.pop() / sound.rate


def _last_digit(seconds: float) -> float:
    """How coarsely a time was rounded."""
    return next((10.0**-digits for digits in range(7) if round(seconds, digits) == seconds), 0.0)


def require_fit(grid: TextGrid, offset: float, duration: float, vowels: Sequence[Interval], track: Track) -> None:
    """Where the lengths differ, the offset is a guess. Raise if the vowels fit the voicing far better at another."""
    slack = (grid.end - grid.start) - duration
    if abs(slack) < DECODER_DELAY or len(track) < 2 or not vowels:
        return
    from scipy import signal

    step = float(track.time[1] - track.time[0])
    # Vowels that lie further out than a day are beyond any recording that was cut from the same one.
    count = round(min(grid.end - grid.start, 86_400) / step) + 1
    is_vowel = np.zeros(count)
    for start, end, _ in vowels:
        is_vowel[max(round((start - grid.start) / step), 0) : max(round((end - grid.start) / step), 0)] = 1
    # Each lag lays the shorter of the two within the longer.
    voiced, covered = (signal.correlate(is_vowel, x, "valid", "fft") for x in (1.0 * track.voiced, np.ones(len(track))))
    offsets = grid.start + step * signal.correlation_lags(count, len(track), "valid")
    assumed = np.abs(offsets - offset).argmin()
    share = np.where(covered >= max(0.7 * covered[assumed], 0.5), voiced / np.maximum(covered, 0.5), 0)
    # A few vowels fit well somewhere in any long recording, so there two of them must miss the voice.
    margin = BETTER_FIT if slack > 0 else np.clip(2 / len(vowels), BETTER_FIT, 0.7)
    if share.max() > share[assumed] + margin and covered[assumed] > 0.5:
        raise ValueError(
            f"its TextGrid lasts {grid.end - grid.start:.2f} s and the sound {duration:.2f} s, and the vowels do not "
            "lie on the voice, as if one was cut without the other: cut both to the same stretch"
        )


def misaligned_stretches(vowels: Sequence[Interval], offset: float, track: Track) -> np.ndarray:
    """The stretches (n, 2), in the TextGrid's time, in which the vowels lie on the voice no more than by chance.

    That is so after a cut in the middle, in another recording's TextGrid, and where an aligner lost its way.
    """
    spans = np.array(sorted(vowel[:2] for vowel in vowels if vowel.end > vowel.start)).reshape(-1, 2) - offset
    spans = spans[(spans[:, 0] >= track.time[0]) & (spans[:, 1] <= track.time[-1])]
    if len(spans) < FEWEST_VOWELS or np.diff(spans).sum() < 0.1 * FEWEST_VOWELS:
        return np.empty((0, 2))
    edges = np.r_[track.time[0], (track.time[:-1] + track.time[1:]) / 2, track.time[-1]]
    voiced = edges[np.diff(track.voiced, prepend=False, append=False)].reshape(-1, 2)
    run = min(RUN, len(spans))

    def voiced_share(stretches: np.ndarray) -> np.ndarray:
        shares = time_within(voiced, stretches) / np.diff(stretches)[:, 0]
        return np.convolve(shares, np.ones(run) / run, "valid")

    share, chance = voiced_share(spans), voiced_share(np.clip(spans + np.array([-1, 1]), *track.time[[0, -1]]))
    # Noise and whisper lower both, but leave the vowels well ahead, or leave too little voice to judge by.
    first = np.flatnonzero((share < np.minimum(1.25 * chance, 0.72)) & (chance > 0.25))
    return np.column_stack([spans[first, 0], spans[first + run - 1, 1]]) + offset
