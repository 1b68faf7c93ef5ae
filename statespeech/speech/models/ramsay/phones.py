"""What the phones say about a frame, as moments that can be averaged over the phones' probabilities."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from statespeech.speech.articulation.articulators import INDEX, POSTURE
from statespeech.speech.articulation.geometry import gaps
from statespeech.speech.articulation.phonetics import is_arpabet, segments
from statespeech.speech.articulation.targets import regime_targets, stage_targets
from statespeech.speech.hearing.inventory import PAUSE, PHONES, STAGES
from statespeech.speech.io.textgrids import Tier
from statespeech.speech.measurement.labels import is_pause

#: The columns: the target's mean and mean square; whether the sound is speech; and whether it is obstructed, so that
#: its peaks come from the nose or from one side of a constriction rather than from the whole tube.
MEAN, SQUARE, SPEECH, OBSTRUCTED = slice(0, len(POSTURE)), slice(len(POSTURE), 2 * len(POSTURE)), -2, -1
NARROW = 0.19  # cm: the gap of a fricative, which no approximant reaches
LABEL_ERROR = 0.01  # the prior probability that a label has a closure where the sound has none


def _moments(targets: np.ndarray, is_speech: np.ndarray | bool) -> np.ndarray:
    mean, spread = targets[:, 0], targets[:, 1]
    is_nasal = mean[:, INDEX["velum"]] > 0.5
    is_obstructed = gaps(mean).min(axis=1) < np.where(is_nasal, 0, NARROW)
    return np.column_stack([mean, mean**2 + spread**2, np.broadcast_to(is_speech, len(mean)), is_obstructed])


@cache
def _regime_moments() -> np.ndarray:
    return _moments(regime_targets(), np.repeat([phone != PAUSE for phone in PHONES], STAGES))


def averaged(probabilities: np.ndarray) -> np.ndarray:
    """The moments of each frame, from its regimes' probabilities (T, REGIMES).

    These are cubed first. The plain mean of a likely /p/ and a possible /t/ would close the tube nowhere.
    """
    weights = np.square(probabilities, dtype=float) * probabilities
    return weights @ _regime_moments() / weights.sum(axis=1, keepdims=True)


@lru_cache(maxsize=4096)
def _label_moments(label: str, arpabet: bool) -> np.ndarray | None:
    sounds = segments(label, arpabet)
    return _moments(stage_targets(sounds), True) if sounds else None


class Transcription:
    """Phones that are known to have been said. Pauses, gaps and unknown labels leave the frames to the ear."""

    def __init__(self, tier: Tier) -> None:
        if not isinstance(tier, Tier):
            raise TypeError(f"phones must be a Tier, such as one from read_textgrid, not {type(tier).__name__}.")
        if tier.points:
            raise ValueError(f"The tier {tier.name!r} holds points, but phones need intervals.")
        labels = {interval.label for interval in tier.intervals}
        arpabet = is_arpabet(labels)
        by_label = {label: _label_moments(label, arpabet) for label in labels}
        known = sorted(one for one in tier.intervals if by_label[one.label] is not None and one.end > one.start)
        if not known and (unknown := sorted(label for label in labels if not is_pause(label))):
            raise ValueError(
                f"No label of the tier {tier.name!r} is a phone in ARPAbet, IPA or X-SAMPA: it has {unknown[0]!r}."
            )
        self._starts, self._ends = np.array([one[:2] for one in known]).reshape(-1, 2).T
        self._moments: Sequence[np.ndarray] = [by_label[one.label] for one in known]  # type: ignore[misc]

    def revise(self, heard: np.ndarray, times: np.ndarray, is_voiced: np.ndarray) -> None:
        """Put the labels' moments in place of those that were heard at these times."""
        phone = np.searchsorted(self._starts, times, side="right") - 1
        rows = np.flatnonzero((phone >= 0) & (times < np.r_[self._ends, 0][phone]))
        if not len(rows):
            return
        phone = phone[rows]
        stage = STAGES * (times[rows] - self._starts[phone]) / (self._ends - self._starts)[phone]
        told = np.array(self._moments[phone[0] : phone[-1] + 1])[
            phone - phone[0], np.minimum(stage, STAGES - 1).astype(int)
        ]
        # Formants can correct a wrong vowel, but not open a closed tube. So Bayes' rule weighs a closure by the ear.
        support = np.where(is_voiced[rows] & (told[:, OBSTRUCTED] > 0), heard[rows, OBSTRUCTED], 1.0)
        trust = support / (support + LABEL_ERROR * (1 - support))
        heard[rows] += trust[:, None] * (told - heard[rows])
        heard[rows, SPEECH] = 1.0
