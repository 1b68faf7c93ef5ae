"""Stretches of the training sentences as other speakers might say them, in other rooms, through other equipment.

Everything but the tempo and the tract's length is done to the band powers, which costs little beside the training.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import signal

from statespeech.speech.hearing import mel
from statespeech.speech.hearing.inventory import PAUSE, PHONES, STAGES
from statespeech.speech.training.ramsay.sentences import Sentence
from statespeech.speech.training.voices import smooth_curves

FRAMES = 240  # in a stretch
SILENCE = STAGES * PHONES.index(PAUSE) + 1
LONGEST_SHARE = 1500 * mel.RATE  # samples that one folder counts for, so that no one voice prevails
_BAND_HERTZ = mel.HERTZ @ mel.BANK / mel.BANK.sum(axis=0)
_NEPERS = np.log(10) / 10  # of power, per dB


class Augmenter:
    """Draws band powers (N, FRAMES, BANDS) and their labels."""

    def __init__(self, sentences: Sequence[Sentence], rng: np.random.Generator) -> None:
        self.sentences, self.rng = sentences, rng
        totals: Counter[object] = Counter()
        for sentence in sentences:
            totals[sentence.folder] += len(sentence.sound)
        chances = np.array([len(one.sound) * min(1, LONGEST_SHARE / totals[one.folder]) for one in sentences])
        self.chances = chances / chances.sum()
        self.banks = [mel.filter_bank(self._warped_hertz()) for _ in range(512)]
        self.white = mel.band_powers(rng.standard_normal(60 * mel.RATE, np.float32))

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rng = self.rng
        picks = rng.choice(len(self.sentences), count, p=self.chances)
        powers, labels, is_heard = map(np.array, zip(*(self._stretch(self.sentences[pick]) for pick in picks)))
        powers /= powers.mean(axis=(1, 2), keepdims=True) + mel.SILENT
        for row in np.flatnonzero(rng.random(count) < 0.25):
            decay = 10 ** (-0.06 / rng.uniform(0.1, 0.7))  # in a frame, from the time for 60 dB
            echo = signal.lfilter([0, 1 - decay], [1, -decay], powers[row], axis=0)
            powers[row] += echo * 10 ** rng.uniform(-1.8, -0.2) * self._noise(1)[0] / self.white.mean(axis=0)
        is_noise = rng.random(count) < 0.03
        powers[is_noise], labels[is_noise] = 0, SILENCE
        powers += self._background(count, is_noise) + np.roll(powers, 1, axis=0) * self._level(count, 0.08, -30, -12)
        powers *= self._colour(count, 4.0) * self._passband(count) * is_heard[..., None]
        return powers, labels

    def _warped_hertz(self) -> np.ndarray:
        """Vocal tract length perturbation (Jaitly and Hinton 2013), with a little of its own for each region."""
        knots = np.array([0, 500, 1500, 2800, 4800, 8000])
        factors = np.exp(self.rng.uniform(-0.16, 0.22) + self.rng.normal(0, 0.025, 4))
        return np.interp(mel.HERTZ, knots, knots * np.r_[1, factors, 1])

    def _stretch(self, sentence: Sentence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At a random tempo, with digital silence where the sentence, or now and then a word's worth of it, ends."""
        rng, hop = self.rng, round(mel.HOP * np.exp(self.rng.uniform(-0.2, 0.25)))
        wanted = hop * (FRAMES if rng.random() > 0.06 else int(rng.integers(30, 120)))
        # Starting outside the sentence and moving in makes its ends as common as the rest.
        first = int(np.clip(rng.integers(-wanted // 4, max(len(sentence.sound) - wanted * 3 // 4, 1)), 0, None))
        first = min(first, max(len(sentence.sound) - wanted, 0))
        heard = mel.band_powers(sentence.samples(first, first + wanted), self.banks[rng.integers(len(self.banks))], hop)
        rows = rng.integers(FRAMES - len(heard) + 1) + np.arange(len(heard))
        powers, labels = np.zeros((FRAMES, mel.BANDS), np.float32), np.full(FRAMES, SILENCE)
        powers[rows] = heard
        labels[rows] = sentence.labels.take((first + hop * np.arange(len(rows)) + mel.HOP // 2) // mel.HOP, mode="clip")
        return powers, labels, powers.any(axis=1)

    def _noise(self, count: int) -> np.ndarray:
        return self.white[self.rng.integers(len(self.white) - FRAMES, size=(count, 1)) + np.arange(FRAMES)]

    def _background(self, count: int, is_alone: np.ndarray) -> np.ndarray:
        """Noise of any slope, which may swell and fade, and where it is alone may start and stop."""
        colour = self._colour(count, 5.0) * (_BAND_HERTZ / 1000) ** self.rng.uniform(-2.2, 0.3, (count, 1, 1))
        swell = smooth_curves(self.rng, count, FRAMES, 1.0, 12) * self.rng.random((count, 1)) ** 3
        swell[is_alone] += self.rng.uniform(0, 14, (is_alone.sum(), 1)) * (swell[is_alone] > 0)
        noise = self._noise(count) * colour.astype(np.float32) * np.exp(swell, dtype=np.float32)[..., None]
        level = self._level(count, 0.45, -40, -5) + is_alone[:, None, None]
        return noise * (level / noise.mean(axis=(1, 2), keepdims=True))

    def _level(self, count: int, chance: float, low: float, high: float) -> np.ndarray:
        """Factors between two levels in dB, or else zero."""
        factors = np.exp(_NEPERS * self.rng.uniform(low, high, count)) * (self.rng.random(count) < chance)
        return factors.astype(np.float32)[:, None, None]

    def _colour(self, count: int, decibels: float) -> np.ndarray:
        curves = smooth_curves(self.rng, count, mel.BANDS, decibels * _NEPERS, 6)
        return np.exp(curves * self.rng.uniform(0.2, 1.5, (count, 1)), dtype=np.float32)[:, None]

    def _passband(self, count: int) -> np.ndarray:
        """A telephone's, a low sample rate's or none."""
        kind = self.rng.random((count, 1))
        narrow, middling = self.rng.uniform(3300, 3900, (count, 1)), self.rng.uniform(4500, 7000, (count, 1))
        top = np.select([kind < 0.12, kind < 0.17], [narrow, middling], 2e4)
        bottom = self.rng.uniform(20, np.where(kind < 0.09, 380, 100))
        loss = (_BAND_HERTZ / top) ** self.rng.uniform(25, 120, (count, 1)) + (bottom / _BAND_HERTZ) ** 6
        return (1 / (1 + loss)).astype(np.float32)[:, None]


def masked(logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """SpecAugment (Park et al. 2019): some runs of bands and of frames are replaced by the stretch's mean."""
    count, frames, bands = logs.shape

    def runs(size: int, number: int, longest: int) -> np.ndarray:
        firsts, lengths = rng.integers(size, size=(count, number, 1)), rng.integers(longest, size=(count, number, 1))
        return ((np.arange(size) >= firsts) & (np.arange(size) < firsts + lengths)).any(axis=1)

    is_hidden = runs(frames, 2, 8)[:, :, None] | runs(bands, 2, 7)[:, None]
    return np.where(is_hidden, logs.mean(axis=(1, 2), keepdims=True), logs)
