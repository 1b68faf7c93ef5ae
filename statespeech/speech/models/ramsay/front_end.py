"""The default model's front end: the formants that are heard, and the targets of the phones that are heard or told."""

from dataclasses import dataclass, replace

import numpy as np

from statespeech.speech.articulation.dynamics import anticipate
from statespeech.speech.dsp.front_end import Frames, FrontEnd
from statespeech.speech.hearing.ear import Ear
from statespeech.speech.hearing.inventory import STAGES
from statespeech.speech.io.textgrids import Tier
from statespeech.speech.models.ramsay import heard, inputs, peaks, phones
from statespeech.speech.models.resonance.front_end import ResonanceFrontEnd

TUBE_ERROR = np.array([0.02, 0.01, 0.01, 0.03])  # of log resonances: h's own, and what so simple a tube cannot fit
# How far a murmur's peaks lie from the oral tube's resonances, widened because one error lasts some six frames.
OBSTRUCTED_ERROR = np.array([0.5, 0.35, 0.15, 0.2])
LEAST_LOG = -20.0  # of a probability, so that no power of it underflows, which is slow
CHAIN_FRAMES = 100  # beyond which the phone chain and the articulators' plan have forgotten a frame


@dataclass(frozen=True, eq=False)
class PhoneFrontEnd(FrontEnd):
    """Gives `y` (T, 4), the log formants in Hz, and the columns that `inputs` lists."""

    formants: ResonanceFrontEnd
    ear: Ear
    resonances: np.ndarray  #: `peaks.regime_moments`
    is_live: bool = (
        False  #: if so, nothing waits for later frames: no choice of peaks, chain, anticipation or smoothing
    )
    transcription: phones.Transcription | None = None
    start: float = 0.0  #: the transcription's time at the first sample

    def __post_init__(self) -> None:
        context = 0 if self.is_live else CHAIN_FRAMES
        past, ahead = max(self.formants.past, self.ear.quick.past), max(self.formants.ahead, self.ear.quick.ahead + 1)
        vars(self).update(past=past + context, ahead=ahead + context)

    def live(self) -> FrontEnd:
        return replace(self, is_live=True)

    def told(self, tier: Tier) -> FrontEnd:
        return replace(self, transcription=phones.Transcription(tier))

    def starting_at(self, time: float) -> FrontEnd:
        return replace(self, start=time) if self.transcription else self

    def speaking(self, frames: Frames) -> np.ndarray:
        return frames.voiced | (inputs.of(frames)[:, inputs.SPEECH] > 0.5)

    def observe(self, samples: np.ndarray, bandwidth: float) -> Frames:
        log_posteriors = self.ear.quick(samples)
        expected = None if self.is_live else peaks.expected(_exp(log_posteriors), self.resonances)
        t, y, std, voiced = self.formants.observe(samples, bandwidth, expected)
        assert std is not None
        log_posteriors[voiced, :STAGES] = LEAST_LOG  # the network may take a long, steady vowel for a pause
        if self.is_live:
            probabilities = _exp(log_posteriors)
        else:
            probabilities = self.ear.chain.probabilities(log_posteriors)
            y, std = heard.smoothed(y, std)
        moments = phones.averaged(probabilities)
        if self.transcription:
            self.transcription.revise(moments, t + self.start, voiced)
        target, spread = _matched(moments)
        if not self.is_live:
            anticipate(target, spread, self.hop / self.rate)

        known = np.empty((len(t), inputs.WIDTH))
        obstructed = moments[:, phones.OBSTRUCTED, None]
        known[:, inputs.NOISE] = np.sqrt(std**2 + TUBE_ERROR**2 + obstructed**2 * OBSTRUCTED_ERROR**2)
        # A row of inputs holds until the next frame, so it has that frame's target.
        following = np.minimum(np.arange(1, len(t) + 1), len(t) - 1)
        known[:, inputs.TARGET], known[:, inputs.SPREAD] = target[following], spread[following]
        known[:, inputs.HEARD_STD], known[:, inputs.SPEECH] = std, moments[:, phones.SPEECH]
        return Frames(t, y, known, voiced)


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(logs, LEAST_LOG))


def _matched(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread of the Gaussian with these moments."""
    mean = moments[:, phones.MEAN].copy()
    return mean, np.sqrt(moments[:, phones.SQUARE] - mean**2)
