"""Speak a recording again from its tracked shapes."""

from os import PathLike
from types import SimpleNamespace
from typing import Any

import numpy as np

from statespeech.speech.acoustics.source_filter import RATE, upsample
from statespeech.speech.dsp.framing import frame_power
from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.dsp.pitch import pitch as find_pitch
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.models.files import load_model
from statespeech.speech.models.speech_model import SpeechModel
from statespeech.speech.synthesis.sound import (
    FRAME,
    HOP,
    LONGEST_SECONDS,
    check_length,
    check_pitch,
    fade,
    phonate,
    poles,
)
from statespeech.speech.synthesis.take import Take
from statespeech.speech.tracking import track


def resynthesise(
    audio: Audio | Recording,
    sample_rate: float | None = None,
    *,
    length: float | None = None,
    pitch: float | None = None,
    draw: bool = False,
    unvoiced: bool = True,
    model: str | PathLike[str] | SpeechModel | None = None,
    channel: int | str | None = None,
    seed: int | None = None,
) -> Take:
    """Track a recording, and voice its shapes through the tube with its own loudness and pitch contour.

    Args:
        length: scales the tract so that its median length is this, in cm.
        pitch: scales the contour so that its median is this, in Hz.
        draw: follow a path drawn from the posterior, and not its mean.
        unvoiced: copy the unvoiced sounds, which the tube cannot make, from the recording. Otherwise they are silent.

    The other arguments are those of `track`, but the default model is `resonance`: this voices the tube alone, and
    that model's shapes have the formants that were heard even in a nasal.
    """
    if length is not None:
        check_length(length)
    if pitch is not None:
        check_pitch(pitch)
    recording = Recording.of(audio, sample_rate, channel)
    if recording.duration > LONGEST_SECONDS:
        raise recording.refusal(f"it lasts {recording.duration:.0f} s, and resynthesis takes at most {LONGEST_SECONDS}")
    rng = np.random.default_rng(seed)
    speech = load_model(model or "resonance")
    tracked = track(recording, model=_drawing(speech) if draw else speech, seed=int(rng.integers(2**62)))
    contour = find_pitch(recording)
    original = recording.samples(RATE)
    if not (tracked.voiced.any() and np.isfinite(contour).any()):
        raise recording.refusal("it has no voiced speech")

    time = np.arange(-(-len(original) // HOP) + 1) * FRAME
    voiced = np.interp(time, tracked.time, tracked.voiced) >= 0.5
    areas = np.column_stack([_bridged(time, tracked.time, column) for column in tracked.areas.T])
    lengths = _bridged(time, tracked.time, tracked.length, length)
    hertz = _bridged(time, np.arange(len(contour)) * FRAME, contour, pitch)
    frequency, bandwidth = poles(areas, lengths)
    voice = phonate(frequency, bandwidth, hertz, rng)

    original = np.pad(original - original.mean(), (0, len(voice) - len(original)))
    gain = np.sqrt(frame_power(original, HOP) / frame_power(voice, HOP))
    samples = voice * upsample(np.r_[gain, 0] * fade(voiced), HOP)
    if unvoiced:
        samples += original * upsample(1 - fade(voiced), HOP)
    samples = samples[: round(recording.duration * RATE)] / max(np.abs(samples).max() / 0.99, 1)
    return Take(time, voiced, frequency[:, :4], hertz, areas, lengths, samples)


def _drawing(speech: SpeechModel) -> SpeechModel:
    """The same model, which reports a path drawn from its posterior in place of the mean."""

    class Drawing(SpeechModel):
        def infer(self, frames: Frames, method: Any, seed: int) -> Any:
            posterior = speech.infer(frames, method, seed)
            return SimpleNamespace(mean=posterior.sample(paths=1, seed=seed)[0], cov=posterior.cov)

    return Drawing(speech.front_end, speech.model, speech.readout, speech.method)


def _bridged(time: np.ndarray, known_time: np.ndarray, values: np.ndarray, median: float | None = None) -> np.ndarray:
    """Positive values at other times, carried across their gaps, and scaled to any given median."""
    known = np.isfinite(values)
    scale = 1.0 if median is None else median / np.median(values[known])
    return scale * np.exp(np.interp(time, known_time[known], np.log(values[known])))
