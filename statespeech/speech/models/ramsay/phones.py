"""What the phones say about a frame, as moments that can be averaged over the phones' probabilities."""

from functools import cache, lru_cache

import numpy as np

from statespeech.speech.articulation.articulators import POSTURE
from statespeech.speech.articulation.phonetics import Consonant, Segment, segments, segments_by_label
from statespeech.speech.articulation.targets import stage_targets, stages
from statespeech.speech.hearing.inventory import PHONES, STAGES
from statespeech.speech.io.textgrids import Tier
from statespeech.speech.measurement.labels import is_pause
from statespeech.speech.measurement.selection import WORD_TIER

#: The columns: the target's mean and mean square; whether the sound is speech; and whether it is obstructed, so that
#: its peaks come from the nose or from one side of a constriction rather than from the whole tube.
MEAN, SQUARE, SPEECH, OBSTRUCTED = slice(0, len(POSTURE)), slice(len(POSTURE), 2 * len(POSTURE)), -2, -1
LABEL_ERROR = 0.01  # the prior probability that a label has a closure where the sound has none


def _obstructs(sound: Segment) -> bool:
    return isinstance(sound, Consonant) and sound.manner in ("stop", "nasal", "fricative") and sound.place != "glottal"


@lru_cache(maxsize=4096)
def _moments(sounds: tuple[Segment, ...]) -> np.ndarray:
    """A row for each stage of a phone, or of a pause if there are no sounds."""
    mean, spread = stage_targets(sounds).swapaxes(0, 1)
    is_obstructed = [*map(_obstructs, stages(sounds))] if sounds else [False] * STAGES
    return np.column_stack([mean, mean**2 + spread**2, [bool(sounds)] * STAGES, is_obstructed])


@cache
def _regime_moments() -> np.ndarray:
    return np.concatenate([_moments(segments(phone, arpabet=True)) for phone in PHONES])


def averaged(probabilities: np.ndarray) -> np.ndarray:
    """The moments of each frame, from its regimes' probabilities (T, REGIMES).

    These are cubed first. The plain mean of a likely /p/ and a possible /t/ would close the tube nowhere.
    """
    weights = np.square(probabilities, dtype=float) * probabilities
    return weights @ _regime_moments() / weights.sum(axis=1, keepdims=True)


class Transcription:
    """Phones that are known to have been said. Gaps and unknown labels leave their frames to the ear."""

    def __init__(self, tier: Tier) -> None:
        if not isinstance(tier, Tier):
            raise TypeError(f"phones must be a Tier, such as one from read_textgrid, not {type(tier).__name__}.")
        if tier.points:
            raise ValueError(f"The tier {tier.name!r} holds points, but phones need intervals.")
        if WORD_TIER.fullmatch(tier.name):  # short words would pass for X-SAMPA
            raise ValueError(f"The tier {tier.name!r} holds words: give the tier of phones, or the words as `text`.")
        labels = {interval.label for interval in tier.intervals if interval.label.strip()}
        sounds = {label: found for label, found in segments_by_label(labels).items() if found or is_pause(label)}
        if not any(sounds.values()) and (unknown := labels - sounds.keys()):
            raise ValueError(
                f"No label of the tier {tier.name!r} is a phone in ARPAbet, IPA or X-SAMPA: it has {min(unknown)!r}."
            )
        known = sorted(one for one in tier.intervals if one.label in sounds and one.end > one.start)
        self._starts, self._ends = np.array([one[:2] for one in known]).reshape(-1, 2).T
        self._moments = [_moments(sounds[one.label]) for one in known]

    def revise(self, heard: np.ndarray, times: np.ndarray, is_voiced: np.ndarray) -> None:
        """Put the labels' moments in place of those that were heard at these times."""
        phone = np.searchsorted(self._starts, times, side="right") - 1
        rows = np.flatnonzero((phone >= 0) & (times < np.r_[self._ends, 0][phone]))
        if not len(rows):
            return
        phone = phone[rows]
        progress = (times[rows] - self._starts[phone]) / (self._ends - self._starts)[phone]
        stage = np.minimum(STAGES * progress, STAGES - 1).astype(int)
        told = np.array(self._moments[phone[0] : phone[-1] + 1])[phone - phone[0], stage]
        # Formants can correct a wrong vowel, but not open a closed tube. So Bayes' rule weighs a closure by the ear.
        support = np.where(is_voiced[rows] & (told[:, OBSTRUCTED] > 0), heard[rows, OBSTRUCTED], 1.0)
        trust = support / (support + LABEL_ERROR * (1 - support))
        heard[rows] += trust[:, None] * (told - heard[rows])
