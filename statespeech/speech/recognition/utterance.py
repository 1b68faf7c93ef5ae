"""What the recogniser hears of one vowel or word: its formants against normalised time, its pitch and its duration."""

from typing import NamedTuple

import numpy as np

from statespeech.speech.dsp.framing import frame_power
from statespeech.speech.dsp.pitch import HOP, RATE, median_pitch, pitch
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.tracking import track

LONGEST_SECONDS = 30
PHASES = (np.arange(16) + 0.5) / 16  # the shares of the utterance at which it is sampled
QUIET, LOUD = -15.0, -7.0  # dB beside the loudest voiced frame: between them, a frame counts for part of its time
FEWEST_FRAMES = 3


class Utterance(NamedTuple):
    """One vowel or word, in natural logarithms of Hz and of seconds."""

    formants: np.ndarray  #: (16, 3) F1 to F3 at `PHASES`
    formant_std: np.ndarray
    pitch: float  #: NaN if there is none, as in a whisper
    duration: float


def hear(
    audio: Audio | Recording | Utterance, sample_rate: float | None = None, *, channel: int | str | None = None
) -> Utterance:
    """Track a recording of one vowel or word. Time runs only while the voice is loud, so silence does not count."""
    if isinstance(audio, Utterance):
        return audio
    recording = Recording.of(audio, sample_rate, channel)
    if recording.duration > LONGEST_SECONDS:
        raise recording.refusal(f"it lasts {recording.duration:.0f} s, and one word may take at most {LONGEST_SECONDS}")
    tracked = track(recording, model="resonance")  # it needs no phones, and stored recognisers learned from it
    samples = recording.samples(RATE)
    measured = tracked.voiced & np.isfinite(tracked.formants[:, :3]).all(axis=1)
    if measured.sum() < FEWEST_FRAMES:
        raise recording.refusal("it has no voiced speech")
    frames = np.minimum(np.round(tracked.time[measured] * RATE / HOP).astype(int), (len(samples) - 1) // HOP)
    power = frame_power(samples - samples.mean(), HOP)[frames]
    weight = np.interp(power / power.max(), 10 ** (np.linspace(QUIET, LOUD, 9) / 10), np.linspace(0, 1, 9))
    loud = weight > 0
    phase = (np.cumsum(weight) - weight / 2)[loud] / weight.sum()
    hertz, std = tracked.formants[measured][loud, :3], tracked.formant_std[measured][loud, :3]
    sampled = np.column_stack([np.interp(PHASES, phase, column) for column in np.c_[np.log(hertz), std / hertz].T])
    median = median_pitch(pitch(samples, RATE).take(frames[weight > 0.5], mode="clip"))
    seconds = weight.sum() * (tracked.time[1] - tracked.time[0])
    return Utterance(sampled[:, :3], sampled[:, 3:], float(np.log(median)), float(np.log(seconds)))
