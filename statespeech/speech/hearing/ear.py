"""The part of a speech model that hears phones."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike

import numpy as np

from statespeech.speech.dsp.framing import windows
from statespeech.speech.hearing import mel
from statespeech.speech.hearing.chain import PhoneChain
from statespeech.speech.hearing.network import BLOCK, FULL, QUICK, PhoneNetwork
from statespeech.speech.io.audio import Recording
from statespeech.speech.models.files import load_model
from statespeech.speech.models.speech_model import SpeechModel

QUICK_SHARE = 0.3  # of the log probabilities: it errs elsewhere than the full network, and has a finer sense of time


class Ear:
    """Two networks and the chain that weighs their evidence, from a model file's arrays."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.quick = PhoneNetwork(QUICK, arrays)
        self.chain = PhoneChain(arrays["chain.frequencies"], arrays["chain.bigram"])

    @cached_property
    def full(self) -> PhoneNetwork:
        """Made on first use, as tracking does not need it."""
        return PhoneNetwork(FULL, self._arrays)

    def listen(self, recording: Recording) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Block by block: both networks' log probabilities (n, REGIMES), up to a constant, and the spectral change."""
        for window in windows(recording.resampled(mel.RATE), mel.HOP, BLOCK, self.full.margin):
            powers = mel.band_powers(window.samples)
            both = (1 - QUICK_SHARE) * self.full.from_powers(powers) + QUICK_SHARE * self.quick.from_powers(powers)
            yield both[window.keep], mel.spectral_change(powers)[window.keep]


def load_ear(model: str | PathLike[str] | SpeechModel | None = None) -> Ear:
    """That of the default speech model, or of one like it."""
    ear = getattr(load_model(model).front_end, "ear", None)
    if not isinstance(ear, Ear):
        raise ValueError("This speech model hears no phones: use the default model, or a file of that kind.")
    return ear
