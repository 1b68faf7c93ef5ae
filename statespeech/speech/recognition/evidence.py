"""What each frame says for the labels that `decode` chooses among: by the phone networks, or by formant targets."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from statespeech.speech.alignment.boundaries import FRAME, refined
from statespeech.speech.articulation.targets import regime_targets
from statespeech.speech.hearing.ear import load_ear
from statespeech.speech.hearing.inventory import PAUSE, PHONES, STAGES, VOWELS
from statespeech.speech.io.audio import Recording
from statespeech.speech.io.textgrids import Interval
from statespeech.speech.synthesis import Speaker
from statespeech.speech.synthesis.targets import Targets, english_name
from statespeech.speech.tracking import track

#: Labels that `english_name` leaves, with their phones.
ALIASES = {
    "AX": "AH",
    "ɡ": "G",
    "tʃ": "CH",
    "dʒ": "JH",
    "θ": "TH",
    "ð": "DH",
    "ʃ": "SH",
    "ʒ": "ZH",
    "h": "HH",
    "ŋ": "NG",
}
SHARPNESS = 2.0  # how much more the networks' evidence counts here than in alignment
SPREAD = np.array([0.12, 0.1, 0.08])  # of log formants about their targets, widened as frames repeat each other
WRONG_VOICING = -10.0  # the log-likelihood of a pause in a voiced frame, and of a vowel in an unvoiced one
NEW_LABEL = 0.02  # against a pause, as every movement between two targets passes near others
UNLIKELY = 0.001


class Evidence(NamedTuple):
    """For a pause and then some labels."""

    logs: np.ndarray  #: (T, STAGES · (1 + labels)) log-likelihoods
    bigram: np.ndarray  #: the odds of each after each
    scores: np.ndarray  #: like `logs`: log probabilities, up to a constant in each frame
    #: From the edges of some labels in frames, those labels and the duration, to the edges in seconds.
    times: Callable[[np.ndarray, Sequence[str], float], list[float]]

    def alternatives(self, intervals: Sequence[Interval], names: Sequence[str]) -> Iterator[dict[str, float]]:
        """The labels' probabilities over the middle half of each interval."""
        for start, end, _ in intervals:
            first, last = (
                min(round(time / FRAME / 4), len(self.scores) - 1) for time in (3 * start + end, start + 3 * end)
            )
            shares = softmax(self.scores[first : last + 1], axis=1).mean(axis=0).reshape(-1, STAGES).sum(axis=1)
            yield {names[k]: round(float(shares[k]), 3) for k in np.argsort(-shares) if shares[k] >= UNLIKELY}


def by_phones(recording: Recording, names: Sequence[str], model: str | PathLike[str] | None) -> Evidence:
    """For English phones in ARPAbet or the IPA. Other vowels count as the nearest of them, and consonants as pauses."""
    numbers, ear = [PHONES.index(PAUSE), *map(_phone_number, names)], load_ear(model)
    scores, change = map(np.concatenate, zip(*ear.listen(recording)))

    stand_ins = {other: _stand_in(other, numbers) for other in range(len(PHONES)) if other not in numbers}

    def chosen(logs: np.ndarray) -> np.ndarray:
        stages = logs.reshape(len(logs), -1, STAGES)
        for other, number in stand_ins.items():
            np.maximum(stages[:, number], stages[:, other], out=stages[:, number])
        return stages[:, numbers].reshape(len(logs), -1)

    def times(edges: np.ndarray, labels: Sequence[str], duration: float) -> list[float]:
        phones = {name: PHONES[number] for name, number in zip(names, numbers[1:])}
        return refined(edges, [phones.get(label, PAUSE) for label in labels], change, duration)

    bigram = ear.chain.bigram[np.ix_(numbers, numbers)]
    logs = chosen(SHARPNESS * ear.chain.evidence(scores))
    return Evidence(logs, bigram / bigram.sum(axis=1, keepdims=True), chosen(scores), times)


def by_formants(
    recording: Recording, names: Sequence[str], targets: Targets, model: str | PathLike[str] | None
) -> Evidence:
    """For vowels and glides with formant targets, which are scaled to the tracked length of the tract."""
    tracked = track(recording, model=model)
    is_heard = np.isfinite(tracked.formants[:, :3]).all(axis=1)
    if not is_heard.any():
        raise recording.refusal("it has no voiced speech")
    speaker = Speaker(round(float(np.clip(np.median(tracked.length[is_heard]), 9, 22)), 1), targets=targets)
    aims = np.concatenate([_stages(np.log(speaker.formants(name)[:, :3])) for name in names])
    hertz, std = tracked.formants[is_heard, None, :3], tracked.formant_std[is_heard, None, :3]
    fits = -0.5 * ((np.log(hertz) - aims) ** 2 / (SPREAD**2 + (std / hertz) ** 2)).sum(axis=2)
    logs = np.full((len(is_heard), STAGES + len(aims)), WRONG_VOICING, np.float32)
    logs[~is_heard, :STAGES] = 0.0
    logs[is_heard, STAGES:] = (fits - fits.max(axis=1, keepdims=True)).clip(min=WRONG_VOICING / 2)
    bigram = np.where(np.eye(1 + len(names)), 0.0, NEW_LABEL / len(names))
    bigram[0], bigram[:, 0] = 1 / len(names), 1.0
    return Evidence(
        logs, bigram, logs, lambda edges, _, duration: [0.0, *(FRAME * edges[1:-1]).round(4).tolist(), duration]
    )


def _stand_in(other: int, numbers: Sequence[int]) -> int:
    """Of the numbered phones, the one that is heard for another."""
    vowels = [number for number in numbers if PHONES[number] in VOWELS]
    if PHONES[other] not in VOWELS or not vowels:
        return PHONES.index(PAUSE)
    targets = regime_targets()[:, 0].reshape(len(PHONES), -1)
    return vowels[np.linalg.norm(targets[vowels] - targets[other], axis=1).argmin()]


def _phone_number(label: str) -> int:
    name = ALIASES.get(label) or english_name(label)
    if (name := ALIASES.get(name, name)) not in PHONES:
        raise ValueError(f"{label!r} is not an English phone: choose from {' '.join(PHONES[1:])}, or give its target.")
    return PHONES.index(name)


def _stages(aims: np.ndarray) -> np.ndarray:
    """A label's targets (n, 3) at its start, middle and end."""
    return np.array([np.interp(np.linspace(0, len(aims) - 1, STAGES), range(len(aims)), own) for own in aims.T]).T
