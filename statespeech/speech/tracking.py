"""From a recording to formants and vocal tract shapes."""

from os import PathLike
from typing import Any

import numpy as np

from statespeech.speech.alignment.aligner import align
from statespeech.speech.dsp.framing import Window, windows
from statespeech.speech.dsp.front_end import Frames
from statespeech.speech.dsp.screening import Screen, skip_silence
from statespeech.speech.io.audio import Audio, Recording
from statespeech.speech.io.textgrids import Tier
from statespeech.speech.models.clipping import CLIPPED_SHARE, widened
from statespeech.speech.models.files import load_model
from statespeech.speech.models.speech_model import SpeechModel, Tract
from statespeech.speech.result import Track

WINDOW_SECONDS, MARGIN_SECONDS = 60, 3


def track(
    audio: Audio | Recording,
    sample_rate: float | None = None,
    *,
    text: str | None = None,
    phones: Tier | None = None,
    model: str | PathLike[str] | SpeechModel | None = None,
    method: Any = None,
    channel: int | str | None = None,
    seed: int = 0,
) -> Track:
    """Estimate the formants, the articulators and the tract's shape every 10 ms, with error bars.

    Args:
        audio: a sound file, or samples (n,) or (n, channels), at 8 to 384 kHz and at most 6 hours long.
        sample_rate: in Hz, for samples only.
        text: what was said, in English, if it is known. It is aligned first, to give `phones`.
        phones: a tier of phones in ARPAbet, IPA or X-SAMPA, if they are known. They never change the formants.
        model: a shipped name, a model file or a `SpeechModel`. The default is the most accurate shipped one.
        method: a method such as `ss.Zakai(particles=500)`, or one of the names "ekf", "kushner-stratonovich",
            "zakai" and "analysis-by-synthesis". The default is the model's own.
        channel: 0, 1, ... or "left" or "right". By default the strongest, unless the channels hold different sounds.
        seed: for the particle methods.

    Raises:
        AudioError: if the audio is empty, truncated, unreadable, not finite or past a limit.
    """
    recording = Recording.of(audio, sample_rate, channel)
    speech = load_model(model)
    method, front_end = speech.choose(method), speech.front_end
    if text is not None and phones is not None:
        raise ValueError("Give either `text` or `phones`, not both.")
    if text is not None:
        phones = align(recording, text=text, model=speech).phones
    if phones is not None:
        front_end = front_end.told(phones)
    frame_rate = front_end.rate / front_end.hop
    screen = Screen(recording.rate / frame_rate)
    skipped, blocks = skip_silence(recording.blocks(), recording.rate, front_end)
    blocks = recording.resampled(front_end.rate, screen.watch(blocks))
    margin = max(round(MARGIN_SECONDS * frame_rate), front_end.past, front_end.ahead)

    def track_window(window: Window) -> Track:
        frames = front_end.starting_at((skipped + window.first) / frame_rate).observe(
            window.samples, recording.rate / 2
        )
        frames, clipped = screen.apply(frames, window.first)
        if skipped + window.first:
            frames = frames._replace(t=front_end.times(len(frames.t), skipped + window.first))
        posterior, keep = speech.infer(frames, method, seed + window.first), window.keep
        piece = read_out(speech, posterior.mean[keep], posterior.cov[keep], frames.part(keep), clipped[keep])
        return Track.join([_silence(front_end.times(skipped), piece), piece]) if skipped and not window.first else piece

    return Track.join(map(track_window, windows(blocks, front_end.hop, round(WINDOW_SECONDS * frame_rate), margin)))


def read_out(speech: SpeechModel, mean: np.ndarray, cov: np.ndarray, frames: Frames, clipped: np.ndarray) -> Track:
    """The track that a posterior (T, d), (T, d, d) implies for frames with these `clipped` shares, from `Screen`."""
    spoken = np.flatnonzero(speech.front_end.speaking(frames) & ~np.isnan(clipped))
    # With no speech, the first frame still shows how many columns there are.
    rows = spoken if len(spoken) else slice(1)
    tract = widened(speech.readout(mean[rows], cov[rows], frames.part(rows)), clipped[rows])
    measures = {}
    for name, values in zip(Tract._fields, tract):
        if values is not None:
            measures[name] = column = np.empty((len(mean), *values.shape[1:]))
            column.fill(np.nan)
            column[spoken] = values[: len(spoken)]
    return Track(frames.t, frames.voiced, **measures, clipped=clipped > CLIPPED_SHARE)


def _silence(time: np.ndarray, like: Track) -> Track:
    """Frames with nothing in them, and the columns of another track."""
    _, *columns = vars(like).values()
    return Track(time, *(np.full((len(time), *c.shape[1:]), False if c.dtype == bool else np.nan) for c in columns))
